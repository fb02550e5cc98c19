import { type Diagnostic, type SourceLocation, warningAt } from '../../api/diagnostics.js';
import { placementSelectorsOf } from '../../api/source/affinity.js';
import { type ClusterAffinity, describePolicy } from '../../api/source/policy.js';
import type { Source } from '../../api/source/source.js';
import { ensure } from '../../base/collections.js';
import { didYouMean } from '../../base/suggest.js';
import { ignoresSpread } from '../../scheduler/schedule.js';
import { cachedPerObject } from '../model/derived.js';
import type { LintCheck } from './lint.js';

/** Each search for a similar name reads the name of every cluster, so only this many searches are made. */
const MAX_CLUSTER_SEARCHES = 200;

/** Finds parts of policies that are valid, but do not do what they seem to. */
export const checkPolicies: LintCheck = ({ source }) => policyWarnings(source);

const policyWarnings = cachedPerObject((source: Source): Diagnostic[] => [
  ...checkClusterNames(source),
  ...checkSpread(source),
  ...checkTolerationSeconds(source),
]);

/**
 * Warns about a cluster name in a policy that looks like a misspelling of a Cluster in the source. Other unknown names
 * get no warning, since they may belong to clusters that have yet to join.
 */
function checkClusterNames({ clusters, policies, overrides }: Source): Diagnostic[] {
  const known = new Set(clusters.map(({ name }) => name));
  const hints = new Map<string, string>();
  const check = (
    policy: string,
    affinities: readonly (ClusterAffinity | undefined)[],
    location: SourceLocation,
  ): Diagnostic[] => {
    const names = new Set(affinities.flatMap((each) => [...(each?.clusterNames ?? []), ...(each?.exclude ?? [])]));
    return [...names].flatMap((name) => {
      const hint = known.has(name)
        ? ''
        : ensure(hints, name, () => (hints.size < MAX_CLUSTER_SEARCHES ? didYouMean(name, known) : ''));
      return hint
        ? warningAt(
            location,
            'UnknownCluster',
            `${policy} names the cluster "${name}", which is not in the source.${hint}`,
          )
        : [];
    });
  };
  return [
    ...policies.flatMap((policy) => {
      const { placement, suspension } = policy.spec;
      return check(
        describePolicy(policy),
        [...placementSelectorsOf(placement), suspension?.dispatchingOnClusters],
        policy.location,
      );
    }),
    ...overrides.flatMap((policy) =>
      policy.rules.flatMap(({ targetCluster, location }) =>
        check(describePolicy(policy, 'OverridePolicy'), [targetCluster], location),
      ),
    ),
  ];
}

function checkSpread({ policies }: Source): Diagnostic[] {
  return policies
    .filter(({ spec: { placement } }) => placement.spreadConstraints?.length && ignoresSpread(placement))
    .map((policy) => {
      const message = `${describePolicy(policy)} divides by static weights, so its spreadConstraints do not limit how many clusters are used. Remove them, or divide by dynamicWeight.`;
      return warningAt(policy.location, 'SpreadIgnored', message);
    });
}

function checkTolerationSeconds({ policies }: Source): Diagnostic[] {
  return policies.flatMap((policy) =>
    (policy.spec.placement.clusterTolerations ?? []).flatMap(({ effect = 'NoExecute', tolerationSeconds }, index) => {
      if (tolerationSeconds === undefined || effect === 'NoExecute') return [];
      const message = `clusterTolerations[${index}].tolerationSeconds of ${describePolicy(policy)} has no effect, because a ${effect} taint evicts nothing. Remove it, or write "effect: NoExecute".`;
      return warningAt(policy.location, 'NoEffect', message);
    }),
  );
}
