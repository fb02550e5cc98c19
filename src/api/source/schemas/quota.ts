import { z } from 'zod';
import { formatAmounts, parseQuantity } from '../../kubernetes/quantity.js';
import type { FederatedQuota } from '../source.js';
import { fields, repeats, rule, type Unlocated } from './check.js';
import { quantity } from './cluster.js';
import { envelope, metadata } from './metadata.js';
import { clusterNameSchema, dnsSubdomain, labelKey } from './names.js';

const resources = z.record(z.string(), quantity).check(
  rule((list, reject) => {
    for (const name of Object.keys(list)) {
      if (!labelKey.safeParse(name).success)
        reject([name], 'is not a resource name, such as requests.cpu or count/pods.');
    }
  }),
);

const spec = fields({
  overall: resources.describe(
    'The totals, by resource name. They must cover every resource and the sum of the assignments. Without assignments, nothing is limited.',
  ),
  staticAssignments: z
    .array(
      fields({
        clusterName: clusterNameSchema.describe('The cluster, which can have only one assignment.'),
        hard: resources.describe("The cluster's limits, by resource name."),
      }),
    )
    .default([])
    .describe('Each entry becomes a ResourceQuota in its cluster.'),
}).check(
  rule(({ overall, staticAssignments }, reject) => {
    for (const index of repeats(staticAssignments.map((each) => each.clusterName))) {
      reject(['staticAssignments', index, 'clusterName'], 'already has an assignment. Merge the two.');
    }
    const totals = new Map<string, bigint>();
    staticAssignments.forEach(({ hard }, index) => {
      for (const [name, amount] of Object.entries(hard)) {
        if (Object.hasOwn(overall, name)) totals.set(name, (totals.get(name) ?? 0n) + (parseQuantity(amount) ?? 0n));
        else reject(['staticAssignments', index, 'hard', name], 'is not in spec.overall. Add it there.');
      }
    });
    for (const [name, total] of totals) {
      if (total <= (parseQuantity(overall[name] ?? '') ?? total)) continue;
      const assigned = formatAmounts(new Map([[name, total]]))[name];
      reject(
        ['overall', name],
        `is less than the ${assigned} that the clusters are assigned. Raise it, or assign less.`,
      );
    }
  }),
);

export const quotaSchema: z.ZodType<Unlocated<FederatedQuota>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain.max(63)),
  spec: spec.describe("The total quota, and each cluster's part."),
})
  .transform(({ metadata: { namespace = 'default', ...rest }, spec }): Unlocated<FederatedQuota> => (locate) => ({
    ...rest,
    namespace,
    overall: spec.overall,
    assignments: spec.staticAssignments.map((each, index) => ({
      ...each,
      location: locate(['spec', 'staticAssignments', index]),
    })),
  }))
  .describe('Gives each listed cluster a ResourceQuota of the same name and namespace.');
