import { z } from 'zod';
import type { ResourceRef } from '../../kubernetes/identity.js';
import type { CronScaler } from '../rollout.js';
import { fields, notImplemented, repeats, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { apiVersion, dnsSubdomain, kind, objectName } from './names.js';
import { cronSchedule, timeZone } from './times.js';

const onlyForAutoscalers = notImplemented('It is for a FederatedHPA. Target the workload, with targetReplicas.');

const scaleRule = fields({
  name: z.string().min(1).max(32),
  schedule: cronSchedule,
  timeZone: timeZone.optional(),
  suspend: z.boolean().default(false),
  targetReplicas: z.int32().min(0),
  targetMinReplicas: onlyForAutoscalers,
  targetMaxReplicas: onlyForAutoscalers,
  // The ledger's own history is the history.
  successfulHistoryLimit: z.int().min(1).max(32).optional(),
  failedHistoryLimit: z.int().min(0).max(32).optional(),
}).transform(({ targetMinReplicas, targetMaxReplicas, successfulHistoryLimit, failedHistoryLimit, ...kept }) => kept);

/** As it is written. The target's `apiVersion` may be left out, and then the rest of the source tells it. */
export type WrittenScaler = Omit<CronScaler, 'target'> & {
  readonly target: Omit<ResourceRef, 'apiVersion'> & { readonly apiVersion?: string };
};

export const cronScalerSchema: z.ZodType<Omit<WrittenScaler, 'location'>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: fields({
    scaleTargetRef: fields({ apiVersion: apiVersion.optional(), kind, name: objectName }),
    rules: z
      .array(scaleRule)
      .min(1)
      .check(
        rule((rules, reject) => {
          for (const index of repeats(rules.map(({ name }) => name)))
            reject([index, 'name'], 'is that of an earlier rule. Rename it.');
        }),
      ),
  }),
}).transform(({ metadata: { name, namespace = 'default' }, spec: { scaleTargetRef, rules } }) => ({
  namespace,
  name,
  target: { ...scaleTargetRef, namespace },
  rules,
}));
