import { z } from 'zod';
import type { PropagationPolicy, PropagationSpec, ResourceSelector } from '../policy.js';
import { fields, rule } from './check.js';
import { failover } from './failover.js';
import { envelope, metadata } from './metadata.js';
import { dnsSubdomain } from './names.js';
import { placement } from './placement.js';
import { rejectOtherNamespaces, resourceSelector } from './selectors.js';

const suspension = fields({
  dispatching: z.boolean().optional().describe('Suspends all clusters.'),
  dispatchingOnClusters: fields({ clusterNames: z.array(z.string()).optional().describe('The clusters to suspend.') })
    .optional()
    .describe('Suspends some clusters.'),
}).check(
  rule(({ dispatching, dispatchingOnClusters }, reject) => {
    if (dispatching && dispatchingOnClusters?.clusterNames?.length) {
      reject(['dispatchingOnClusters'], 'cannot be combined with "dispatching: true". Keep one of them.');
    }
  }),
);

const spec: z.ZodType<PropagationSpec> = fields({
  resourceSelectors: z
    .array(resourceSelector)
    .min(1)
    .describe('The resources to place. A resource must match at least one entry.'),
  placement: placement.default({}).describe('Where the resources go. Defaults to a full copy on every cluster.'),
  priority: z
    .int()
    .min(-(2 ** 31))
    .max(2 ** 31 - 1)
    .default(0)
    .describe('If several policies of one kind select a resource, the highest priority wins.'),
  preemption: z.enum(['Always', 'Never']).optional().describe('Has no effect. A better policy always takes over.'),
  propagateDeps: z
    .boolean()
    .default(false)
    .describe('Also places the ConfigMaps, Secrets, claims and ServiceAccount that a resource refers to.'),
  association: z.boolean().optional().describe('Deprecated, and has no effect.'),
  dependentOverrides: z
    .array(dnsSubdomain)
    .optional()
    .describe(
      'Holds the resources as they are until these override policies exist. They are OverridePolicies in the same namespace, or for a ClusterPropagationPolicy, ClusterOverridePolicies.',
    ),
  schedulerName: z
    .string()
    .optional()
    .describe('Any name but `default-scheduler` leaves the resources as they are, with a warning.'),
  conflictResolution: z
    .enum(['Abort', 'Overwrite'])
    .default('Abort')
    .describe('If an unmanaged object of the same name exists, `Abort` reports a conflict and `Overwrite` adopts it.'),
  activationPreference: z
    .enum(['Lazy'])
    .optional()
    .describe(
      '`Lazy` applies a new or edited policy to each resource only when that resource next changes. Defaults to at once.',
    ),
  suspension: suspension.optional().describe('Holds all changes, including deletions, and stops drift repair.'),
  preserveResourcesOnDeletion: z
    .boolean()
    .default(false)
    .describe('Orphans the objects in the clusters instead of deleting them.'),
  schedulePriority: fields({
    priorityClassSource: z.enum(['KubePriorityClass']).describe('Where the priority comes from.'),
    priorityClassName: dnsSubdomain.describe('A PriorityClass, which must be in the source.'),
  })
    .optional()
    .describe(
      'When room is scarce, resources with a higher priority are scheduled first. Nothing is evicted for them.',
    ),
  failover: failover
    .optional()
    .describe('When to move the resources off a failing cluster. By default an outage moves nothing.'),
})
  .check(
    rule((spec, reject) => {
      if (spec.failover?.application && !spec.propagateDeps)
        reject(
          ['failover', 'application'],
          "needs propagateDeps: true, so that the workload's ConfigMaps and Secrets move with it.",
        );
    }),
  )
  .transform(({ preemption, association, ...kept }) => ({
    ...kept,
    propagateDeps: kept.propagateDeps || kept.resourceSelectors.some(isServiceImport),
  }));

function isServiceImport({ apiVersion, kind }: ResourceSelector): boolean {
  return apiVersion === 'multicluster.x-k8s.io/v1alpha1' && kind === 'ServiceImport';
}

const policy = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: spec.describe('What to place, and where.'),
});

export const clusterPropagationPolicySchema: z.ZodType<Omit<PropagationPolicy, 'location'>> = policy
  .transform(({ metadata: { name }, spec }) => ({ name, spec }))
  .describe('Places resources of any namespace, and cluster-scoped ones, on clusters.');

export const propagationPolicySchema: z.ZodType<Omit<PropagationPolicy, 'location'>> = policy
  .check(
    rule(({ metadata, spec }, reject) =>
      rejectOtherNamespaces(spec.resourceSelectors, metadata.namespace ?? 'default', reject),
    ),
  )
  .transform(({ metadata: { name, namespace = 'default' }, spec }) => ({
    namespace,
    name,
    spec: { ...spec, resourceSelectors: spec.resourceSelectors.map((selector) => ({ ...selector, namespace })) },
  }))
  .describe('Places resources of its own namespace on clusters.');
