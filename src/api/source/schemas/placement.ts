import { z } from 'zod';
import type { ClusterAffinity, Placement, ReplicaScheduling, SpreadConstraint, Toleration } from '../policy.js';
import { fields, repeats, rule, type Reject } from './check.js';
import { labelKey, labelValue } from './names.js';
import { affinityFields, clusterAffinity } from './selectors.js';

const namedAffinity = { affinityName: labelKey.max(32), ...affinityFields };

const toleration = fields({
  key: labelKey.optional(),
  operator: z.enum(['Exists', 'Equal']).optional(),
  value: labelValue.optional(),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).optional(),
  tolerationSeconds: z.int().optional(),
}).check(rule(checkToleration));

const spreadConstraint = fields({
  spreadByField: z.enum(['cluster', 'region', 'zone', 'provider']).optional(),
  spreadByLabel: labelKey.optional(),
  minGroups: z.int().min(0).optional(),
  maxGroups: z.int().min(0).optional(),
});

const replicaScheduling = fields({
  replicaSchedulingType: z.enum(['Duplicated', 'Divided']).optional(),
  replicaDivisionPreference: z.enum(['Weighted', 'Aggregated']).optional(),
  weightPreference: fields({
    staticWeightList: z.array(fields({ targetCluster: clusterAffinity, weight: z.int().min(1) })).optional(),
    dynamicWeight: z.enum(['AvailableReplicas']).optional(),
  }).optional(),
});

const grouping = fields({ groupByLabelKey: labelKey }).optional();

const workloadAffinity = fields({ affinity: grouping, antiAffinity: grouping }).check(
  rule(({ affinity, antiAffinity }, reject) => {
    if (affinity && affinity.groupByLabelKey === antiAffinity?.groupByLabelKey) {
      reject(['antiAffinity', 'groupByLabelKey'], 'must differ from the key of affinity.');
    }
  }),
);

export const placement: z.ZodType<Placement> = fields({
  clusterAffinity: clusterAffinity.optional(),
  clusterAffinities: z
    .array(fields({ ...namedAffinity, overflowAffinities: z.array(fields(namedAffinity)).optional() }))
    .optional(),
  clusterTolerations: z.array(toleration).optional(),
  spreadConstraints: z.array(spreadConstraint).check(rule(checkSpread)).optional(),
  replicaScheduling: replicaScheduling.optional(),
  workloadAffinity: workloadAffinity.optional(),
}).check(rule(checkAffinities));

function checkToleration({ key, operator, value }: Toleration, reject: Reject): void {
  if (key === undefined && operator !== 'Exists') reject(['operator'], 'must be Exists when there is no key.');
  if (operator === 'Exists' && value !== undefined) reject(['value'], 'cannot be combined with Exists. Remove it.');
}

function checkSpread(constraints: readonly SpreadConstraint[], reject: Reject): void {
  constraints.forEach(({ spreadByField, spreadByLabel, minGroups = 0, maxGroups = 0 }, index) => {
    if (spreadByField && spreadByLabel) {
      reject([index, 'spreadByLabel'], 'cannot be combined with spreadByField. Give each its own constraint.');
    }
    if (maxGroups > 0 && maxGroups < minGroups) reject([index, 'maxGroups'], 'must be at least minGroups.');
  });
  const byField = constraints.map((each) => each.spreadByField ?? (each.spreadByLabel ? undefined : 'cluster'));
  for (const index of repeats(byField)) reject([index], `spreads by ${byField[index]} a second time. Remove one.`);
  if (byField.some(Boolean) && !byField.includes('cluster')) {
    reject([], 'spreads by a field, so it also needs a constraint with "spreadByField: cluster".');
  }
}

function checkAffinities(placement: Placement, reject: Reject): void {
  const terms = placement.clusterAffinities ?? [];
  if (placement.clusterAffinity && terms.length > 0) {
    reject(['clusterAffinities'], 'cannot be combined with clusterAffinity. Keep one of them.');
  }
  for (const index of repeats(terms.map(({ affinityName }) => affinityName))) {
    reject(['clusterAffinities', index, 'affinityName'], 'is already in use. Choose another.');
  }
  terms.forEach((term, index) => {
    const tiers = term.overflowAffinities ?? [];
    if (tiers.length === 0) return;
    const path = ['clusterAffinities', index, 'overflowAffinities'];
    if (isEmpty(term)) reject(path, 'needs a term that selects clusters. Add clusterNames or a selector beside it.');
    if (!followsCapacity(placement.replicaScheduling)) {
      reject(path, 'needs replicas that are divided by dynamicWeight or as Aggregated. Set replicaScheduling.');
    }
    for (const tier of repeats([term, ...tiers].map(({ affinityName }) => affinityName))) {
      reject([...path, tier - 1, 'affinityName'], 'is already in use. Choose another.');
    }
  });
}

function isEmpty({ clusterNames, exclude, labelSelector, fieldSelector }: ClusterAffinity): boolean {
  return !clusterNames?.length && !exclude?.length && !labelSelector && !fieldSelector;
}

function followsCapacity(scheduling: ReplicaScheduling | undefined): boolean {
  if (scheduling === undefined || scheduling.replicaSchedulingType === 'Duplicated') return false;
  return scheduling.replicaDivisionPreference === 'Aggregated' || Boolean(scheduling.weightPreference?.dynamicWeight);
}
