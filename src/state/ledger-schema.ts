import { z } from 'zod';
import type { Manifest } from '../api/kubernetes/identity.js';
import type { Binding, CronState, Gate, Member } from '../api/ledger/ledger.js';
import type { RunResult } from '../api/ledger/remembered-runs.js';
import { RUN_OUTCOMES, type Run, SHARE_STATES, WITHDRAWALS } from '../api/protocol/jobs.js';
import { EVICTION_REASONS, PURGE_MODES } from '../api/source/failover.js';
import type { ClusterAffinity } from '../api/source/policy.js';
import { ADMITTED_CLUSTER_MARKS, ROLLOUT_STATES, type RolloutRecord, type ScaleRecord } from '../api/source/rollout.js';
import { YamlError, parseStoredYaml } from '../base/yaml/index.js';
import { isOid } from '../git/objects/codec.js';
import { listOf } from './format.js';
import { internedClusterSet, internedPolicy, internedWork } from './interned.js';
import { rulesSchema, shareCountsSchema } from './shared-schemas.js';

const text = z.string().optional();
const flag = z.boolean().optional();
const oid = z.string().refine(isOid, 'Not a git object id');
const count = z.number().int().min(0);

const resource = z.object({ apiVersion: z.string(), kind: z.string(), namespace: text, name: z.string() });

export const headerSchema = z.object({
  fleetId: z.string(),
  epoch: count,
  sequence: count,
  source: z.object({ commit: z.string(), tree: oid }).optional(),
  rules: rulesSchema.optional(),
  evictionsPaidAt: z.number().optional(),
  clock: z
    .object({
      at: z.number(),
      setBacks: listOf(z.number()).optional(),
      setBackAt: z.number().optional(),
      leap: z.object({ after: z.number(), before: z.number() }).optional(),
      checkedAt: z.number().optional(),
      sweptAt: z.number().optional(),
    })
    .optional(),
  departures: listOf(z.object({ name: z.string(), stateRepo: z.string(), since: z.number() })).optional(),
  refused: z
    .object({
      commit: text,
      diagnostics: z.array(
        z.object({
          severity: z.enum(['error', 'warning']),
          code: z.string(),
          message: z.string(),
          file: text,
          line: count.optional(),
        }),
      ),
    })
    .optional(),
});

export const membersSchema: z.ZodType<Member[]> = listOf(
  z.object({
    name: z.string(),
    membershipId: z.string(),
    since: count,
    heartbeatSeconds: z.number().positive(),
    takesTurns: flag,
    liveness: z.enum(['NeverReported', 'Reporting', 'Silent']),
    hadWorks: z.boolean().optional(),
    lastHeartbeat: text,
    lastSerial: z.number().optional(),
    sealedSince: count.optional(),
    stateRepo: text,
    agentKeys: z.array(z.string()).optional(),
    taints: z
      .array(
        z.object({
          key: z.string(),
          value: text,
          effect: z.enum(['NoSchedule', 'NoExecute']),
          since: z.number(),
          policy: text,
        }),
      )
      .optional(),
    leaving: z.object({ approved: flag, keepWorkloads: flag, emptied: flag }).optional(),
  }),
);

export const runSchema: z.ZodType<Run> = z.object({
  id: z.string(),
  resource,
  token: z.string(),
  createdAt: z.number(),
  removedAt: z.number().optional(),
  divided: z.boolean(),
  whole: z.boolean(),
  copies: count,
  sealed: flag,
  completions: count,
  parallelism: count,
  backoffLimit: z.number(),
  shares: z.array(
    shareCountsSchema.extend({
      cluster: z.string(),
      membershipId: z.string(),
      ordinal: count,
      copy: count,
      completions: count,
      parallelism: count,
      backoffLimit: z.number().optional(),
      startBy: text,
      withdraw: z.enum(WITHDRAWALS).optional(),
      state: z.enum(SHARE_STATES),
    }),
  ),
  outcome: z.enum(RUN_OUTCOMES).optional(),
});

export const runResultSchema: z.ZodType<RunResult> = z.object({
  outcome: z.enum(RUN_OUTCOMES).optional(),
  divided: flag,
  whole: flag,
  copies: count.optional(),
  sealed: flag,
  shares: listOf(
    shareCountsSchema.pick({ succeeded: true, failed: true }).extend({
      clusters: listOf(z.string()),
      ordinal: count,
      copy: count.optional(),
      completions: count,
      state: z.enum(SHARE_STATES),
    }),
  ),
});

function manifestIn(yaml: string): unknown {
  try {
    return parseStoredYaml(yaml);
  } catch (error) {
    if (error instanceof YamlError) return undefined;
    throw error;
  }
}

const names = z.array(z.string()).optional();
const requirements = z.array(z.looseObject({ key: z.string(), operator: z.string(), values: names })).optional();
/** Only what matching relies on, so that a later release may add to it. */
const affinity = z.looseObject({
  clusterNames: names,
  exclude: names,
  labelSelector: z
    .looseObject({ matchLabels: z.record(z.string(), z.string()).optional(), matchExpressions: requirements })
    .optional(),
  fieldSelector: z.looseObject({ matchExpressions: requirements }).optional(),
});

const named = z.object({ apiVersion: z.string(), kind: z.string(), metadata: z.object({ name: z.string() }) });

const firedVariant = z.object({
  // It is stored as YAML text, because JSON.parse would round an int64.
  manifest: z
    .string()
    .transform(manifestIn)
    .pipe(z.custom<Manifest>((value) => named.safeParse(value).success)),
  targetCluster: affinity.transform((value) => value as ClusterAffinity).optional(),
});

const skipped = z.object({ after: z.number().optional(), before: z.number() });

export const cronSchema: z.ZodType<CronState> = z.object({
  resource,
  since: z.number().optional(),
  lastTick: z.number().optional(),
  skipped: listOf(skipped.extend({ state: z.enum(['Unwatched', 'Resumed']).optional() })).optional(),
  lastSuccess: z.number().optional(),
  jobs: z.array(z.object({ tick: z.number(), variants: z.tuple([firedVariant], firedVariant) })),
});

const clusters = internedClusterSet;
const assignment = z.object({ clusters, replicas: count.optional() });

export const bindingSchema: z.ZodType<Binding> = z.object({
  resource,
  removed: flag,
  template: text,
  everywhere: flag,
  run: text,
  firedBy: text,
  vacated: z.array(z.object({ clusters, sequence: count })).optional(),
  claim: z
    .object({
      policy: z.object({ namespace: text, name: z.string() }),
      spec: internedPolicy,
    })
    .optional(),
  schedule: z
    .object({
      reason: z.enum(['Success', 'NoClusterFit', 'Unschedulable', 'SchedulerError']),
      message: text,
      assignments: z.array(assignment),
      replicas: count.optional(),
      request: z.record(z.string(), z.string()).optional(),
      affinityName: text,
      basis: text,
      rebalance: flag,
    })
    .optional(),
  evictions: z
    .array(
      z.object({
        clusters,
        reason: z.enum(EVICTION_REASONS),
        purgeMode: z.enum(PURGE_MODES),
        sequence: count,
        basis: z.string(),
        purged: flag,
        state: z.object({ cluster: z.string(), labels: z.record(z.string(), z.string()) }).optional(),
      }),
    )
    .optional(),
  unhealthy: z.array(z.object({ clusters, since: z.number() })).optional(),
  move: z.object({ gaining: clusters, since: z.number().optional() }).optional(),
  requiredBy: z.array(z.object({ resource, clusters })).optional(),
  target: z.array(assignment.extend({ name: text, work: text })),
  released: z.array(assignment.extend({ name: text, suspended: flag, work: internedWork })),
  // Any gate is read, so that a later release may add one without a new format.
  waits: z.array(
    z.object({
      clusters,
      gate: z.string().transform((gate) => gate as Gate),
      reason: z.string(),
      message: z.string(),
    }),
  ),
  granted: clusters.optional(),
});

export const rolloutsSchema: z.ZodType<RolloutRecord[]> = z.array(
  z.object({
    name: z.string(),
    revision: z.string(),
    stable: z.object({ revision: text, tree: oid.optional() }).optional(),
    state: z.enum(ROLLOUT_STATES),
    stage: count,
    stageName: text,
    message: text,
    admitted: z.array(
      z.object({ clusters, since: z.number().optional(), mark: z.enum(ADMITTED_CLUSTER_MARKS).optional() }),
    ),
    healthySince: z.number().optional(),
    proven: flag,
    recoveredAt: z.number().optional(),
  }),
);

const scaleState = {
  seen: z.record(z.string(), z.number()),
  fired: z.object({ rule: z.string(), at: z.number(), replicas: count, base: count }).optional(),
};

export const scalesSchema: z.ZodType<ScaleRecord[]> = z.array(
  z.object({
    target: resource,
    ...scaleState,
    skipped: listOf(skipped.extend({ ...scaleState, isOneTick: flag })).optional(),
  }),
);

export const spentSchema = z.array(z.string());
