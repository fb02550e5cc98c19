import { z } from 'zod';
import type { ResourceRef } from '../../kubernetes/identity.js';
import type { CronScaler } from '../rollout.js';
import { fields, notImplemented, repeats, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { apiVersion, dnsSubdomain, kind, objectName } from './names.js';
import { cronSchedule, timeZone } from './times.js';

const onlyForAutoscalers = notImplemented(
  'This field scales a FederatedHPA. Target the workload itself, and set targetReplicas.',
);

const scaleRule = fields({
  name: z.string().min(1).max(32).describe("The rule's name, which must be unique in this object."),
  schedule: cronSchedule.describe('When the rule fires, as a cron schedule. `@every` is not allowed.'),
  timeZone: timeZone.optional().describe("The schedule's IANA time zone. Defaults to UTC."),
  suspend: z.boolean().default(false).describe('Stops the rule from firing.'),
  targetReplicas: z.int32().min(0).describe('The total replica count to set.'),
  targetMinReplicas: onlyForAutoscalers,
  targetMaxReplicas: onlyForAutoscalers,
  successfulHistoryLimit: z.int().min(1).max(32).optional().describe('Has no effect. Only the last firing is kept.'),
  failedHistoryLimit: z.int().min(0).max(32).optional().describe('Has no effect. Only the last firing is kept.'),
}).transform(({ targetMinReplicas, targetMaxReplicas, successfulHistoryLimit, failedHistoryLimit, ...kept }) => kept);

/** A CronFederatedHPA whose target may lack `apiVersion`. The loader later finds the target by kind and name. */
export type WrittenScaler = Omit<CronScaler, 'target'> & {
  readonly target: Omit<ResourceRef, 'apiVersion'> & { readonly apiVersion?: string };
};

export const cronScalerSchema: z.ZodType<Omit<WrittenScaler, 'location'>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: fields({
    scaleTargetRef: fields({
      apiVersion: apiVersion
        .optional()
        .describe("The workload's API group and version. Without it, the workload is found by kind and name."),
      kind: kind.describe("The workload's kind."),
      name: objectName.describe("The workload's name."),
    }).describe('A workload in the same namespace. It can be of any kind with replicas, except Job.'),
    rules: z
      .array(scaleRule)
      .min(1)
      .check(
        rule((rules, reject) => {
          for (const index of repeats(rules.map(({ name }) => name)))
            reject([index, 'name'], 'is already the name of an earlier rule. Rename one of them.');
        }),
      )
      .describe('The counts to set, and when.'),
  }).describe('The workload and its schedule.'),
})
  .transform(({ metadata: { name, namespace = 'default' }, spec: { scaleTargetRef, rules } }) => ({
    namespace,
    name,
    target: { ...scaleTargetRef, namespace },
    rules,
  }))
  .describe("Sets a workload's total replica count on a schedule.");
