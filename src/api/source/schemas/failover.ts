import { z } from 'zod';
import { type ClusterTaintPolicy, type Failover, PURGE_MODES, parseJsonPath } from '../failover.js';
import { fields, repeats, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { dnsSubdomain, labelKey, labelValue } from './names.js';
import { clusterAffinity } from './selectors.js';

const statePreservation = fields({
  rules: z
    .array(
      fields({
        aliasLabelName: labelKey,
        jsonPath: z
          .string()
          .refine(
            (path) => parseJsonPath(path) !== undefined,
            'must be a plain path into the status, such as "{.jobStatus.jobID}".',
          ),
      }),
    )
    .min(1),
}).optional();

export const failover: z.ZodType<Failover> = fields({
  cluster: fields({
    purgeMode: z.enum(['Directly', 'Gracefully']).default('Gracefully'),
    statePreservation,
  }).optional(),
  application: fields({
    decisionConditions: fields({ tolerationSeconds: z.int().min(0).default(300) }),
    // Karmada knew only the last two before 1.15, and took both spellings until 1.18.
    purgeMode: z
      .enum([...PURGE_MODES, 'Immediately', 'Graciously'])
      .default('Gracefully')
      .transform((mode) => (mode === 'Immediately' ? 'Directly' : mode === 'Graciously' ? 'Gracefully' : mode)),
    gracePeriodSeconds: z.int().min(1).optional(),
    statePreservation,
  })
    .check(
      rule(({ purgeMode, gracePeriodSeconds }, reject) => {
        if (gracePeriodSeconds !== undefined && purgeMode !== 'Gracefully')
          reject(['gracePeriodSeconds'], 'needs purgeMode: Gracefully. Remove it.');
      }),
    )
    .optional(),
});

const conditions = z
  .array(
    fields({
      conditionType: z.string(),
      operator: z.enum(['In', 'NotIn']),
      statusValues: z
        .array(z.enum(['True', 'False', 'Unknown'], 'must be "True", "False" or "Unknown", in quotes.'))
        .min(1),
    }),
  )
  .optional();

export const taintPolicySchema: z.ZodType<Omit<ClusterTaintPolicy, 'location'>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: fields({
    targetClusters: clusterAffinity.optional(),
    addOnConditions: conditions,
    removeOnConditions: conditions,
    taints: z
      .array(fields({ key: labelKey, value: labelValue.optional(), effect: z.enum(['NoSchedule', 'NoExecute']) }))
      .min(1)
      .check(
        rule((taints, reject) => {
          for (const index of repeats(taints.map(({ key, effect }) => `${key}:${effect}`)))
            reject([index], 'repeats a key and effect. Remove it.');
        }),
      ),
  }),
}).transform(({ metadata: { name }, spec }) => ({ name, ...spec }));
