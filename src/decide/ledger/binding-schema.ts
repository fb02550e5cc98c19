import { z } from 'zod';
import type { Binding } from '../../api/ledger/ledger.js';
import { EVICTION_REASONS, PURGE_MODES } from '../../api/source/failover.js';
import { stored } from '../../state/ledger-storage.js';

const { text, flag, count, resource, clusters } = stored;
const assignment = z.object({ clusters, replicas: count.optional() });

const scheduleSchema = z.object({
  reason: z.enum(['Success', 'NoClusterFit', 'Unschedulable', 'SchedulerError']),
  message: text,
  assignments: z.array(assignment),
  replicas: count.optional(),
  request: z.record(z.string(), z.string()).optional(),
  affinityName: text,
  basis: text,
  rebalance: flag,
});

const evictionSchema = z.object({
  clusters,
  reason: z.enum(EVICTION_REASONS),
  purgeMode: z.enum(PURGE_MODES),
  sequence: count,
  basis: z.string(),
  purged: flag,
  state: z.object({ cluster: z.string(), labels: z.record(z.string(), z.string()) }).optional(),
});

const placed = {
  template: text,
  claim: z.object({ policy: z.object({ namespace: text, name: z.string() }), spec: stored.policy }).optional(),
  schedule: scheduleSchema.optional(),
  evictions: z.array(evictionSchema).optional(),
  unhealthy: z.array(z.object({ clusters, since: z.number() })).optional(),
};

export const bindingSchema: z.ZodType<Binding> = z.object({
  resource,
  removed: flag,
  everywhere: flag,
  run: text,
  firedBy: text,
  vacated: z.array(z.object({ clusters, sequence: count })).optional(),
  ...placed,
  move: z.object({ gaining: clusters, since: z.number().optional() }).optional(),
  requiredBy: z.array(z.object({ resource, clusters })).optional(),
  target: z.array(assignment.extend({ name: text, work: text })),
  released: z.array(assignment.extend({ name: text, suspended: flag, work: stored.work })),
  // Any gate and reason are accepted, so that a later release can add some without a new format.
  waits: z.array(
    z.object({ clusters, gate: z.string(), reason: z.string(), message: z.string(), since: z.number().optional() }),
  ),
  granted: clusters.optional(),
  recreateGrants: z.array(z.object({ cluster: z.string(), work: z.string(), uid: text, sequence: count })).optional(),
  users: z.array(z.object({ name: z.string(), ...placed })).optional(),
} satisfies Record<keyof Binding, z.ZodType>);
