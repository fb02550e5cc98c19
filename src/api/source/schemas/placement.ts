import { z } from 'zod';
import type { Toleration } from '../cluster.js';
import type { ClusterAffinity, Placement, ReplicaScheduling, SpreadConstraint } from '../policy.js';
import { fields, repeats, rule, type Reject } from './check.js';
import { labelKey, labelValue } from './names.js';
import { affinityFields, clusterAffinity } from './selectors.js';

const namedAffinity = {
  affinityName: labelKey.max(32).describe('A name, which must be unique in its list.'),
  ...affinityFields,
};

const toleration = fields({
  key: labelKey.optional().describe('The key of the taint to tolerate. Without one, `Exists` tolerates every taint.'),
  operator: z
    .enum(['Exists', 'Equal'])
    .optional()
    .describe('`Equal` compares the value, and `Exists` accepts any. Defaults to `Equal`.'),
  value: labelValue.optional().describe('The value of the taint to tolerate.'),
  effect: z
    .enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute'])
    .optional()
    .describe('The effect to tolerate. Defaults to every effect.'),
  tolerationSeconds: z
    .int()
    .optional()
    .describe(
      'How long a `NoExecute` taint is tolerated. On `cluster.karmada.io/unreachable` or `not-ready`, this enables failover. Defaults to forever.',
    ),
}).check(rule(checkToleration));

const spreadConstraint = fields({
  spreadByField: z
    .enum(['cluster', 'region', 'zone', 'provider'])
    .optional()
    .describe(
      'The field that groups clusters. Any other field also needs a constraint on `cluster`. Defaults to `cluster`, unless `spreadByLabel` is set.',
    ),
  spreadByLabel: labelKey.optional().describe('The label that groups clusters, instead of a field.'),
  minGroups: z.int().min(0).optional().describe('The fewest groups to use. Defaults to 1.'),
  maxGroups: z.int().min(0).optional().describe('The most groups to use. Defaults to no limit.'),
});

const replicaScheduling = fields({
  replicaSchedulingType: z
    .enum(['Duplicated', 'Divided'])
    .optional()
    .describe('`Duplicated` gives each cluster the full count, and `Divided` splits it. Defaults to `Divided`.'),
  replicaDivisionPreference: z
    .enum(['Weighted', 'Aggregated'])
    .optional()
    .describe(
      '`Weighted` splits by weight, and `Aggregated` uses as few clusters as have room. Defaults to `Weighted`.',
    ),
  weightPreference: fields({
    staticWeightList: z
      .array(
        fields({
          targetCluster: clusterAffinity.describe('The clusters that each get this weight.'),
          weight: z.int().min(1).describe('The weight, relative to the other clusters.'),
        }),
      )
      .optional()
      .describe('Fixed weights. A cluster that matches no entry gets no replicas.'),
    dynamicWeight: z
      .enum(['AvailableReplicas'])
      .optional()
      .describe(
        'Weighs each cluster by the number of replicas that it has room for. This wins over `staticWeightList`.',
      ),
  })
    .optional()
    .describe('The weights for `Weighted`. Defaults to equal weights.'),
});

const grouping = fields({
  groupByLabelKey: labelKey.describe('Workloads with the same value for this label form a group.'),
}).optional();

const workloadAffinity = fields({
  affinity: grouping.describe('Keeps a group of workloads on the same clusters.'),
  antiAffinity: grouping.describe('Keeps a group of workloads on different clusters.'),
}).check(
  rule(({ affinity, antiAffinity }, reject) => {
    if (affinity && affinity.groupByLabelKey === antiAffinity?.groupByLabelKey) {
      reject(
        ['antiAffinity', 'groupByLabelKey'],
        'must differ from affinity.groupByLabelKey, because one group cannot be kept both together and apart.',
      );
    }
  }),
);

export const placement: z.ZodType<Placement> = fields({
  clusterAffinity: clusterAffinity.optional().describe('The clusters to choose from. Defaults to all.'),
  clusterAffinities: z
    .array(
      fields({
        ...namedAffinity,
        overflowAffinities: z
          .array(fields(namedAffinity))
          .optional()
          .describe(
            'Further groups that take, in order, the replicas that do not fit. Needs `dynamicWeight` or `Aggregated`.',
          ),
      }),
    )
    .optional()
    .describe('Groups of clusters that are tried in order. Set either this or `clusterAffinity`.'),
  clusterTolerations: z.array(toleration).optional().describe('The cluster taints that the resources tolerate.'),
  spreadConstraints: z
    .array(spreadConstraint)
    .check(rule(checkSpread))
    .optional()
    .describe('How many clusters, regions, zones, providers or label values to spread over.'),
  replicaScheduling: replicaScheduling
    .optional()
    .describe('How replicas are shared among the clusters. Without it, each cluster gets the full count.'),
  workloadAffinity: workloadAffinity.optional().describe('Places workloads with, or apart from, other workloads.'),
}).check(rule(checkAffinities));

function checkToleration({ key, operator, value }: Toleration, reject: Reject): void {
  if (key === undefined && operator !== 'Exists')
    reject(['operator'], 'must be Exists when there is no key. Set it, or add a key.');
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
    reject(['clusterAffinities', index, 'affinityName'], 'is already in use in this list. Choose another name.');
  }
  terms.forEach((term, index) => {
    const tiers = term.overflowAffinities ?? [];
    if (tiers.length === 0) return;
    const path = ['clusterAffinities', index, 'overflowAffinities'];
    if (isEmpty(term))
      reject(
        path,
        'needs a term that selects clusters to fill first. Add clusterNames or a selector to the same entry of clusterAffinities.',
      );
    if (!followsCapacity(placement.replicaScheduling)) {
      reject(path, 'needs replicas that are divided by dynamicWeight or as Aggregated. Set replicaScheduling.');
    }
    for (const tier of repeats([term, ...tiers].map(({ affinityName }) => affinityName))) {
      reject(
        [...path, tier - 1, 'affinityName'],
        'is already in use in this entry of clusterAffinities. Choose another name.',
      );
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
