import { type Diagnostic, type SourceLocation, warningAt } from '../../api/diagnostics.js';
import { type Manifest, groupKindOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { placementSelectorsOf } from '../../api/source/affinity.js';
import { selectableAs } from '../../api/source/chart.js';
import { type ClusterAffinity, type ResourceSelector, describePolicy } from '../../api/source/policy.js';
import type { Source } from '../../api/source/source.js';
import { concatenated, ensure } from '../../base/collections.js';
import { objectAt } from '../../base/json.js';
import { didYouMean } from '../../base/suggest.js';
import { ignoresSpread } from '../../scheduler/schedule.js';
import type { ResourcePlacement } from '../model/placement.js';
import { TemplateFinder } from './near-misses.js';

/** Each search reads the name of every cluster. */
const CLUSTER_SEARCHES = 200;

interface Advice {
  readonly diagnostic: Diagnostic;
  /** It does not hold if this OverridePolicy was applied after all, to labels that a ClusterOverridePolicy gave. */
  readonly unlessApplied?: string;
}

const adviceBySource = new WeakMap<Source, readonly Advice[]>();

/** Parts of policies that are valid and do not do what they seem to. */
export function aboutPolicies(source: Source, drafts: readonly ResourcePlacement[]): Diagnostic[] {
  const advice = ensure(adviceBySource, source, () => [
    ...aboutSelectors(source),
    ...[...aboutClusterNames(source), ...aboutSpread(source), ...aboutTolerationSeconds(source)].map((diagnostic) => ({
      diagnostic,
    })),
  ]);
  const applied = new Set<string | undefined>();
  if (advice.some(({ unlessApplied }) => unlessApplied)) {
    for (const { overrides = [] } of concatenated(drafts, ({ rendered }) => rendered)) {
      for (const { policy } of overrides) applied.add(describePolicy(policy, 'OverridePolicy'));
    }
  }
  return advice.filter(({ unlessApplied }) => !applied.has(unlessApplied)).map(({ diagnostic }) => diagnostic);
}

/** The hub makes Jobs of a CronJob that it fires, and policies may select those. */
function withFleetJob(manifest: Manifest): Manifest[] {
  const { namespace, name, annotations } = manifest.metadata;
  if (groupKindOf(manifest) !== 'CronJob.batch' || annotations?.[ANNOTATIONS.cron] !== 'Fleet') return [manifest];
  const metadata = { ...objectAt(manifest, 'spec', 'jobTemplate', 'metadata'), namespace, name };
  return [manifest, { apiVersion: 'batch/v1', kind: 'Job', metadata }];
}

function aboutSelectors({ templates, policies, overrides }: Source): Advice[] {
  const finder = new TemplateFinder(
    [...templates.values()]
      .flatMap(({ variants }) => variants.flatMap((variant) => [variant, ...(variant.hooks ?? [])]))
      .flatMap(({ manifest }) => selectableAs(manifest))
      .flatMap(withFleetJob),
  );
  const unmatched = (
    policy: string,
    selectors: readonly ResourceSelector[],
    location: SourceLocation,
  ): (Advice & { selector: ResourceSelector })[] =>
    selectors.flatMap((selector, index) => {
      if (finder.find(selector)) return [];
      const what = [selector.apiVersion, selector.kind, selector.name].filter(Boolean).join(' ');
      const sentences = [
        `resourceSelectors[${index}] of ${policy} (${what}) matches nothing.`,
        ...finder.nearMisses(selector),
        'Correct or remove it.',
      ];
      return { selector, diagnostic: warningAt(location, 'SelectsNothing', sentences.join(' ')) };
    });
  const relabels = overrides.some(({ namespace }) => namespace === undefined);
  return [
    ...policies.flatMap((policy) => unmatched(describePolicy(policy), policy.spec.resourceSelectors, policy.location)),
    ...overrides.flatMap((policy) => {
      const name = describePolicy(policy, 'OverridePolicy');
      return unmatched(name, policy.resourceSelectors, policy.location).map(({ selector, diagnostic }) => ({
        diagnostic,
        unlessApplied: relabels && policy.namespace !== undefined && selector.labelSelector ? name : undefined,
      }));
    }),
  ];
}

/** A name that is like no other may be that of a cluster yet to join, so it draws no warning. */
function aboutClusterNames({ clusters, policies, overrides }: Source): Diagnostic[] {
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
        : ensure(hints, name, () => (hints.size < CLUSTER_SEARCHES ? didYouMean(name, known) : ''));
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

function aboutSpread({ policies }: Source): Diagnostic[] {
  return policies
    .filter(({ spec: { placement } }) => placement.spreadConstraints?.length && ignoresSpread(placement))
    .map((policy) => {
      const message = `${describePolicy(policy)} divides by static weights, so its spreadConstraints do not limit how many clusters are used. Remove them, or divide by dynamicWeight.`;
      return warningAt(policy.location, 'SpreadIgnored', message);
    });
}

function aboutTolerationSeconds({ policies }: Source): Diagnostic[] {
  return policies.flatMap((policy) =>
    (policy.spec.placement.clusterTolerations ?? []).flatMap(({ effect = 'NoExecute', tolerationSeconds }, index) => {
      if (tolerationSeconds === undefined || effect === 'NoExecute') return [];
      const message = `clusterTolerations[${index}].tolerationSeconds of ${describePolicy(policy)} has no effect, because a ${effect} taint evicts nothing. Remove it, or write "effect: NoExecute".`;
      return warningAt(policy.location, 'NoEffect', message);
    }),
  );
}
