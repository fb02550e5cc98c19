import { z } from 'zod';
import type { LabelSelector } from '../../kubernetes/selectors.js';
import type { ClusterAffinity, ResourceSelector } from '../policy.js';
import { fields, rule, type Reject } from './check.js';
import { apiVersion, dnsLabel, kind, labelKey, labels, labelValue, objectName } from './names.js';

const requirement = fields({
  key: labelKey,
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
  values: z.array(labelValue).optional(),
}).check(
  rule(({ operator, values = [] }, reject) => {
    const takesValues = operator === 'In' || operator === 'NotIn';
    if (takesValues && values.length === 0) reject(['values'], `needs at least one entry with ${operator}.`);
    if (!takesValues && values.length > 0) reject(['values'], `cannot be combined with ${operator}. Remove it.`);
  }),
);

export const labelSelector: z.ZodType<LabelSelector> = fields({
  matchLabels: labels.optional(),
  matchExpressions: z.array(requirement).optional(),
});

const fieldRequirement = fields({
  key: z.enum(['provider', 'region', 'zone']),
  operator: z.enum(['In', 'NotIn']),
  values: z.array(z.string()).optional(),
});

export const affinityFields = {
  clusterNames: z.array(z.string()).optional(),
  exclude: z.array(z.string()).optional(),
  labelSelector: labelSelector.optional(),
  fieldSelector: fields({ matchExpressions: z.array(fieldRequirement).optional() }).optional(),
};

export const clusterAffinity: z.ZodType<ClusterAffinity> = fields(affinityFields);

function orAny(schema: z.ZodString): z.ZodString {
  return z.string().check(
    rule((value, reject) => {
      const issue = value === '*' ? undefined : schema.safeParse(value).error?.issues[0];
      if (issue) reject([], `${issue.message} "*" matches any.`);
    }),
  );
}

export const resourceSelector: z.ZodType<ResourceSelector> = fields({
  apiVersion: orAny(apiVersion),
  kind: orAny(kind),
  namespace: dnsLabel.optional(),
  name: objectName.optional(),
  labelSelector: labelSelector.optional(),
});

/** A namespaced policy reaches only its own namespace. */
export function rejectOtherNamespaces(selectors: readonly ResourceSelector[], own: string, reject: Reject): void {
  selectors.forEach(({ namespace = own }, index) => {
    if (namespace === own) return;
    reject(
      ['spec', 'resourceSelectors', index, 'namespace'],
      `must be the policy's own namespace, ${own}. Move the policy, or use the cluster-scoped kind.`,
    );
  });
}
