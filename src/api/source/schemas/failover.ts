import { z } from 'zod';
import { type Failover, PURGE_MODES, parseJsonPath } from '../failover.js';
import type { ClusterTaintPolicy } from '../taint-policy.js';
import { fields, repeats, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { dnsSubdomain, labelKey, labelValue } from './names.js';
import { clusterAffinity } from './selectors.js';

const statePreservation = fields({
  rules: z
    .array(
      fields({
        aliasLabelName: labelKey.describe('The label to set on the new copy.'),
        jsonPath: z
          .string()
          .refine(
            (path) => parseJsonPath(path) !== undefined,
            'must be a plain path into the status, such as "{.jobStatus.jobID}".',
          )
          .describe("A plain path into the old copy's status, such as `{.jobStatus.jobID}`."),
      }),
    )
    .min(1)
    .describe('The values to copy. Nothing is evicted until each gives a valid label value.'),
})
  .meta({
    title: 'StatePreservation',
    description:
      "Copies values from the old copy's status into labels of the new copy. Needs `purgeMode: Directly` and a single new cluster.",
  })
  .optional();

export const failover: z.ZodType<Failover> = fields({
  cluster: fields({
    purgeMode: z
      .enum(['Directly', 'Gracefully'])
      .default('Gracefully')
      .describe(
        '`Gracefully` deletes the old copy once the new one is healthy. `Directly` deletes it before the new one starts.',
      ),
    statePreservation,
  })
    .optional()
    .describe('Enables failover from silent clusters. Also governs evictions by taints and drains.'),
  application: fields({
    decisionConditions: fields({
      tolerationSeconds: z
        .int()
        .min(0)
        .default(300)
        .describe('How long the workload may be unhealthy without a break.'),
    }).describe('When the workload counts as failed.'),
    // Before 1.15 Karmada had only the names Immediately and Graciously, and until 1.18 it accepted old and new.
    purgeMode: z
      .enum([...PURGE_MODES, 'Immediately', 'Graciously'])
      .default('Gracefully')
      .transform((mode) => (mode === 'Immediately' ? 'Directly' : mode === 'Graciously' ? 'Gracefully' : mode))
      .describe(
        'As for `cluster`, and `Never` keeps the old copy. `Immediately` and `Graciously` are older names for `Directly` and `Gracefully`.',
      ),
    gracePeriodSeconds: z
      .int()
      .min(1)
      .optional()
      .describe(
        "Under `Gracefully`, how long the old copy waits for the new one to become healthy. Defaults to the Fleet's `moveGracePeriod`.",
      ),
    statePreservation,
  })
    .check(
      rule(({ purgeMode, gracePeriodSeconds }, reject) => {
        if (gracePeriodSeconds !== undefined && purgeMode !== 'Gracefully')
          reject(['gracePeriodSeconds'], 'needs purgeMode: Gracefully. Remove this field, or change the purgeMode.');
      }),
    )
    .optional()
    .describe('Enables failover from clusters on which the workload is unhealthy. Needs `propagateDeps: true`.'),
});

const conditions = z
  .array(
    fields({
      conditionType: z.string().describe("The type of the cluster's condition, such as `Ready`."),
      operator: z
        .enum(['In', 'NotIn'])
        .describe("Whether the condition's status must be among `statusValues`, or must not."),
      statusValues: z
        .array(z.enum(['True', 'False', 'Unknown'], 'must be "True", "False" or "Unknown", in quotes.'))
        .min(1)
        .describe('The statuses to compare with, in quotes.'),
    }),
  )
  .optional();

export const taintPolicySchema: z.ZodType<Omit<ClusterTaintPolicy, 'location'>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: fields({
    targetClusters: clusterAffinity.optional().describe('The clusters that the policy applies to. Defaults to all.'),
    addOnConditions: conditions.describe('The taints are added when all of these hold.'),
    removeOnConditions: conditions.describe(
      'The taints are removed when all of these hold. This wins over `addOnConditions`.',
    ),
    taints: z
      .array(
        fields({
          key: labelKey.describe("The taint's key."),
          value: labelValue.optional().describe("The taint's value."),
          effect: z
            .enum(['NoSchedule', 'NoExecute'])
            .describe('`NoSchedule` keeps new resources out. `NoExecute` also evicts.'),
        }),
      )
      .min(1)
      .check(
        rule((taints, reject) => {
          for (const index of repeats(taints.map(({ key, effect }) => `${key}:${effect}`)))
            reject([index], 'repeats the key and effect of an earlier taint. Remove one.');
        }),
      )
      .describe('The taints to add and remove.'),
  }).describe('The taints, and the conditions that add and remove them.'),
})
  .transform(({ metadata: { name }, spec }) => ({ name, ...spec }))
  .describe("Adds and removes taints according to each cluster's conditions. Policies run in name order.");
