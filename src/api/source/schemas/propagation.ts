import { z } from 'zod';
import type { PropagationPolicy, PropagationSpec, ResourceSelector } from '../policy.js';
import { fields, rule } from './check.js';
import { failover } from './failover.js';
import { envelope, metadata } from './metadata.js';
import { dnsSubdomain } from './names.js';
import { placement } from './placement.js';
import { rejectOtherNamespaces, resourceSelector } from './selectors.js';

const suspension = fields({
  dispatching: z.boolean().optional(),
  dispatchingOnClusters: fields({ clusterNames: z.array(z.string()).optional() }).optional(),
}).check(
  rule(({ dispatching, dispatchingOnClusters }, reject) => {
    if (dispatching && dispatchingOnClusters?.clusterNames?.length) {
      reject(['dispatchingOnClusters'], 'cannot be combined with "dispatching: true". Keep one of them.');
    }
  }),
);

const spec: z.ZodType<PropagationSpec> = fields({
  resourceSelectors: z.array(resourceSelector).min(1),
  placement: placement.default({}),
  priority: z
    .int()
    .min(-(2 ** 31))
    .max(2 ** 31 - 1)
    .default(0),
  preemption: z.enum(['Always', 'Never']).optional(),
  propagateDeps: z.boolean().default(false),
  association: z.boolean().optional(),
  dependentOverrides: z.array(dnsSubdomain).optional(),
  schedulerName: z.string().optional(),
  conflictResolution: z.enum(['Abort', 'Overwrite']).default('Abort'),
  activationPreference: z.enum(['Lazy']).optional(),
  suspension: suspension.optional(),
  preserveResourcesOnDeletion: z.boolean().default(false),
  schedulePriority: fields({
    priorityClassSource: z.enum(['KubePriorityClass']),
    priorityClassName: dnsSubdomain,
  }).optional(),
  failover: failover.optional(),
})
  .check(
    rule((spec, reject) => {
      if (spec.failover?.application && !spec.propagateDeps)
        reject(
          ['failover', 'application'],
          'needs propagateDeps: true, so that what the workload needs moves with it.',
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

const policy = fields({ ...envelope, metadata: metadata(dnsSubdomain), spec });

export const clusterPropagationPolicySchema: z.ZodType<Omit<PropagationPolicy, 'location'>> = policy.transform(
  ({ metadata: { name }, spec }) => ({ name, spec }),
);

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
  }));
