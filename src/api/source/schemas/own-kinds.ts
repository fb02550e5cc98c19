import type { z } from 'zod';
import type { JsonObject } from '../../../base/json.js';
import { suggest } from '../../../base/suggest.js';
import type { SourceLocation } from '../../diagnostics.js';
import { groupOf } from '../../kubernetes/identity.js';
import { API_VERSIONS } from '../../kubernetes/well-known.js';
import type { Chart } from '../chart.js';
import type { Cluster } from '../cluster.js';
import type { ClusterTaintPolicy } from '../taint-policy.js';
import type { Notifier } from '../notifier.js';
import type { OverridePolicy } from '../override.js';
import type { PropagationPolicy } from '../policy.js';
import type { Rollout } from '../rollout.js';
import type { DeletionApproval, FederatedQuota, FleetSettings, WorkloadRebalancer } from '../source.js';
import { approvalSchema } from './approval.js';
import { chartSchema } from './chart.js';
import type { FieldProblem, Unlocated } from './check.js';
import { clusterSchema, clusterWarnings } from './cluster.js';
import { type WrittenScaler, cronScalerSchema } from './cron-scaler.js';
import { type Customization, customizationSchema } from './customization.js';
import { taintPolicySchema } from './failover.js';
import { fleetSchema } from './fleet.js';
import { notifierSchema } from './notifier.js';
import { clusterOverridePolicySchema, overridePolicySchema, overrideWarnings } from './override.js';
import { clusterPropagationPolicySchema, propagationPolicySchema } from './propagation.js';
import { quotaSchema } from './quota.js';
import { rebalancerSchema } from './rebalancer.js';
import { rolloutSchema } from './rollout.js';

/** The lists that the kinds which configure a fleet are parsed into, each with the type of its entries. */
export interface DeclaredObjects {
  charts: Chart;
  clusters: Cluster;
  policies: PropagationPolicy;
  approvals: DeletionApproval;
  overrides: OverridePolicy;
  quotas: FederatedQuota;
  rebalancers: WorkloadRebalancer;
  customizations: Customization;
  rollouts: Rollout;
  notifiers: Notifier;
  taintPolicies: ClusterTaintPolicy;
  scalers: WrittenScaler;
  fleets: { readonly settings: FleetSettings; readonly location: SourceLocation };
}

type Reading = {
  [List in keyof DeclaredObjects]: {
    readonly into: List;
    readonly schema: z.ZodType<Omit<DeclaredObjects[List], 'location'> | Unlocated<DeclaredObjects[List]>>;
  };
}[keyof DeclaredObjects];

/** A kind in one of gitmada's or Karmada's API groups. A kind without a schema is reported as not implemented. */
export type OwnKind = {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespaced?: true;
  readonly warnings?: (object: JsonObject) => FieldProblem[];
} & (Reading | { readonly schema?: undefined });

const { gitmada, cluster, policy, binding, work, apps, config } = API_VERSIONS;

export const OWN_KINDS: readonly OwnKind[] = [
  { apiVersion: cluster, kind: 'Cluster', into: 'clusters', schema: clusterSchema, warnings: clusterWarnings },
  {
    apiVersion: policy,
    kind: 'PropagationPolicy',
    namespaced: true,
    into: 'policies',
    schema: propagationPolicySchema,
  },
  { apiVersion: policy, kind: 'ClusterPropagationPolicy', into: 'policies', schema: clusterPropagationPolicySchema },
  { apiVersion: gitmada, kind: 'Fleet', into: 'fleets', schema: fleetSchema },
  { apiVersion: gitmada, kind: 'DeletionApproval', into: 'approvals', schema: approvalSchema },
  { apiVersion: gitmada, kind: 'Chart', namespaced: true, into: 'charts', schema: chartSchema },
  { apiVersion: gitmada, kind: 'Rollout', into: 'rollouts', schema: rolloutSchema },
  { apiVersion: gitmada, kind: 'Notifier', into: 'notifiers', schema: notifierSchema },
  {
    apiVersion: policy,
    kind: 'OverridePolicy',
    namespaced: true,
    into: 'overrides',
    schema: overridePolicySchema,
    warnings: overrideWarnings,
  },
  {
    apiVersion: policy,
    kind: 'ClusterOverridePolicy',
    into: 'overrides',
    schema: clusterOverridePolicySchema,
    warnings: overrideWarnings,
  },
  { apiVersion: policy, kind: 'FederatedResourceQuota', namespaced: true, into: 'quotas', schema: quotaSchema },
  { apiVersion: policy, kind: 'ClusterTaintPolicy', into: 'taintPolicies', schema: taintPolicySchema },
  { apiVersion: binding, kind: 'ResourceBinding' },
  { apiVersion: binding, kind: 'ClusterResourceBinding' },
  { apiVersion: work, kind: 'Work' },
  { apiVersion: config, kind: 'ResourceInterpreterCustomization', into: 'customizations', schema: customizationSchema },
  { apiVersion: config, kind: 'ResourceInterpreterWebhookConfiguration' },
  { apiVersion: apps, kind: 'WorkloadRebalancer', into: 'rebalancers', schema: rebalancerSchema },
  { apiVersion: 'autoscaling.karmada.io/v1alpha1', kind: 'FederatedHPA' },
  {
    apiVersion: 'autoscaling.karmada.io/v1alpha1',
    kind: 'CronFederatedHPA',
    namespaced: true,
    into: 'scalers',
    schema: cronScalerSchema,
  },
  { apiVersion: 'networking.karmada.io/v1alpha1', kind: 'MultiClusterService' },
  { apiVersion: 'networking.karmada.io/v1alpha1', kind: 'MultiClusterIngress' },
  { apiVersion: 'remedy.karmada.io/v1alpha1', kind: 'Remedy' },
  { apiVersion: 'search.karmada.io/v1alpha1', kind: 'ResourceRegistry' },
  { apiVersion: 'operator.karmada.io/v1alpha1', kind: 'Karmada' },
];

const BY_KIND = new Map(OWN_KINDS.map((row) => [row.kind, row]));

/**
 * Looks a kind up in `OWN_KINDS`. Returns a problem if the kind or apiVersion looks like a misspelling of one of those,
 * and undefined for an ordinary resource.
 */
export function findOwnKind(apiVersion: string, kind: string): OwnKind | FieldProblem | undefined {
  const group = groupOf(apiVersion);
  const row = BY_KIND.get(kind);
  if (row?.apiVersion === apiVersion) return row;
  const inOwnGroup = /(^|\.)(karmada|gitmada)\.io$/.test(group);
  if (row) {
    // Other projects define Cluster and Rollout too. A dotted group that does not resemble ours is an ordinary resource.
    if (!inOwnGroup && group.includes('.') && !suggest(group, [groupOf(row.apiVersion)])) return undefined;
    const message = `${kind} is not in ${apiVersion}. Did you mean "${row.apiVersion}"?`;
    return { path: ['apiVersion'], code: 'UnknownApiVersion', message };
  }
  if (!inOwnGroup) return undefined;
  const meant = suggest(kind, BY_KIND.keys());
  const implemented = OWN_KINDS.filter(({ schema }) => schema).map((each) => each.kind);
  const hint = meant ? `Did you mean "${meant}"?` : `The kinds that configure a fleet are ${implemented.join(', ')}.`;
  return { path: ['kind'], code: 'UnknownKind', message: `${apiVersion} has no kind ${kind}. ${hint}` };
}
