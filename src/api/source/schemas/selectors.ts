import { z } from 'zod';
import type { LabelSelector } from '../../kubernetes/selectors.js';
import type { ClusterAffinity, ResourceSelector } from '../policy.js';
import { fields, rule, type Reject } from './check.js';
import { apiVersion, dnsLabel, kind, labelKey, labels, labelValue, objectName } from './names.js';

const requirement = fields({
  key: labelKey.describe("The label's key."),
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']).describe('How the label is compared with `values`.'),
  values: z.array(labelValue).optional().describe('The values for `In` and `NotIn`.'),
}).check(
  rule(({ operator, values = [] }, reject) => {
    const takesValues = operator === 'In' || operator === 'NotIn';
    if (takesValues && values.length === 0) reject(['values'], `needs at least one entry with ${operator}.`);
    if (!takesValues && values.length > 0) reject(['values'], `cannot be combined with ${operator}. Remove it.`);
  }),
);

export const labelSelector: z.ZodType<LabelSelector> = fields({
  matchLabels: labels.optional().describe('Labels that must have exactly these values.'),
  matchExpressions: z.array(requirement).optional().describe('Requirements that must all hold.'),
}).meta({ title: 'LabelSelector', description: 'Selects objects by their labels, as in Kubernetes.' });

const fieldRequirement = fields({
  key: z.enum(['provider', 'region', 'zone']).describe("The field of the Cluster's `spec`."),
  operator: z.enum(['In', 'NotIn']).describe('How the field is compared with `values`.'),
  values: z.array(z.string()).optional().describe('The values to compare with.'),
});

export const affinityFields = {
  clusterNames: z.array(z.string()).optional().describe('Selects only these clusters.'),
  exclude: z.array(z.string()).optional().describe('Never selects these clusters.'),
  labelSelector: labelSelector.optional().describe('Selects clusters by their labels.'),
  fieldSelector: fields({
    matchExpressions: z.array(fieldRequirement).optional().describe('Requirements that must all hold.'),
  })
    .optional()
    .describe('Selects clusters by provider, region or zone.'),
};

export const clusterAffinity: z.ZodType<ClusterAffinity> = fields(affinityFields).meta({
  title: 'ClusterAffinity',
  description: 'Selects the clusters that match every field that is set.',
});

function orAny(schema: z.ZodString): z.ZodString {
  return z.string().check(
    rule((value, reject) => {
      const issue = value === '*' ? undefined : schema.safeParse(value).error?.issues[0];
      if (issue) reject([], `${issue.message} "*" matches any.`);
    }),
  );
}

export const resourceSelector: z.ZodType<ResourceSelector> = fields({
  apiVersion: orAny(apiVersion).describe('The API group and version, or `"*"` for any.'),
  kind: orAny(kind).describe('The kind, or `"*"` for any.'),
  namespace: dnsLabel
    .optional()
    .describe("The namespace. Defaults to the policy's own, or to all for a cluster-scoped kind."),
  name: objectName.optional().describe('Selects one resource by name. `labelSelector` is then ignored.'),
  labelSelector: labelSelector.optional().describe('Selects resources by their labels.'),
}).meta({ title: 'ResourceSelector', description: 'Selects resources of the source.' });

/** A namespaced policy may select resources only in its own namespace. */
export function rejectOtherNamespaces(selectors: readonly ResourceSelector[], own: string, reject: Reject): void {
  selectors.forEach(({ namespace = own }, index) => {
    if (namespace === own) return;
    reject(
      ['spec', 'resourceSelectors', index, 'namespace'],
      `must be the policy's own namespace, ${own}. Move the policy, or use the cluster-scoped kind.`,
    );
  });
}
