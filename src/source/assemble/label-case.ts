import { type Diagnostic, type SourceLocation, warningAt } from '../../api/diagnostics.js';
import { fieldValues, placementSelectorsOf } from '../../api/source/affinity.js';
import type { Chart } from '../../api/source/chart.js';
import type { Cluster } from '../../api/source/cluster.js';
import { type ClusterAffinity, describePolicy } from '../../api/source/policy.js';
import type { Source } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import { compareText } from '../../base/json.js';
import { plural } from '../../base/words.js';

export const LABEL_CASE = 'LabelCase';

interface Origin {
  readonly subject: string;
  readonly location: SourceLocation;
}

/** One value of a label, or of provider, region or zone, as a Cluster or a selector writes it. */
interface Use extends Origin {
  readonly key: string;
  readonly value: string;
  readonly onCluster: boolean;
}

const FIELDS = ['provider', 'region', 'zone'] as const;

/**
 * Warns of label values that differ only in letter case. Selectors are case-sensitive, so a cluster labelled `Prod`
 * would silently get nothing from a policy that selects `prod`.
 */
export function labelCaseWarnings(source: Source, charts: readonly Chart[]): Diagnostic[] {
  const uses = [...source.clusters.flatMap(usesOfCluster), ...selectorsOf(source, charts).flatMap(usesOfSelector)];
  return [...groupBy(uses, ({ key, value }) => `${key}=${value.toLowerCase()}`).values()].flatMap((alike) => {
    const spellings = [...groupBy(alike, ({ value }) => value).values()] as [Use, ...Use[]][];
    const [usual, ...others] = spellings.length > 1 ? spellings.sort(usualFirst) : [];
    return usual ? others.map((odd) => warningFor(odd, usual[0])) : [];
  });
}

function usualFirst(a: readonly [Use, ...Use[]], b: readonly [Use, ...Use[]]): number {
  const clusters = (uses: readonly Use[]): number => uses.filter(({ onCluster }) => onCluster).length;
  // The usual spelling is the one on most Clusters, and then the one with most uses. On a tie, prefer lower case, which
  // is more likely intended. Lower case sorts after upper case, so `b` is compared with `a`.
  return clusters(b) - clusters(a) || b.length - a.length || compareText(b[0].value, a[0].value);
}

function warningFor([odd, ...more]: readonly [Use, ...Use[]], usual: Use): Diagnostic {
  const says = ({ subject, onCluster, key, value }: Use): string =>
    `${subject} ${onCluster ? 'has' : 'selects by'} ${key}=${value}`;
  const others = new Set(more.map(({ subject }) => subject).filter((subject) => subject !== odd.subject)).size;
  const also = others > 0 ? `, as ${others === 1 ? 'does' : 'do'} ${plural(others, 'other object')}` : '';
  const message = `${says(odd)}${also}, but ${says(usual)} at ${usual.location.file}:${usual.location.line}. Selectors are case-sensitive, so these values do not match. Use one spelling everywhere.`;
  return warningAt(odd.location, LABEL_CASE, message);
}

function usesOfCluster(cluster: Cluster): Use[] {
  const { name, labels, location } = cluster;
  const fields = FIELDS.flatMap((field) =>
    fieldValues(cluster, field).map((value) => [`spec.${field}`, value] as const),
  );
  return [...Object.entries(labels), ...fields].map(([key, value]) => ({
    subject: `Cluster ${name}`,
    location,
    key,
    value,
    onCluster: true,
  }));
}

type Selector = Origin & { readonly affinity: ClusterAffinity | undefined };

function usesOfSelector({ affinity: { labelSelector = {}, fieldSelector = {} } = {}, ...origin }: Selector): Use[] {
  const { matchLabels = {}, matchExpressions = [] } = labelSelector;
  return [
    ...Object.entries(matchLabels).map(([key, value]) => ({ key, values: [value] })),
    ...matchExpressions,
    ...(fieldSelector.matchExpressions ?? []).map(({ key, values }) => ({ key: `spec.${key}`, values })),
  ].flatMap(({ key, values = [] }) =>
    // A selector that lists one value in several spellings does so on purpose, and draws no warning.
    [...groupBy(new Set(values), (value) => value.toLowerCase()).values()].flatMap(([value = '', another]) =>
      another === undefined ? [{ ...origin, key, value, onCluster: false }] : [],
    ),
  );
}

function selectorsOf(
  { policies, overrides, rollouts, taintPolicies, fleet }: Source,
  charts: readonly Chart[],
): Selector[] {
  const of = (
    subject: string,
    location: SourceLocation,
    affinities: readonly (ClusterAffinity | undefined)[],
  ): Selector[] => affinities.map((affinity) => ({ subject, location, affinity }));
  const targets = (parts: readonly { targetCluster?: ClusterAffinity }[]): (ClusterAffinity | undefined)[] =>
    parts.map(({ targetCluster }) => targetCluster);
  return [
    ...policies.flatMap((each) => of(describePolicy(each), each.location, placementSelectorsOf(each.spec.placement))),
    ...overrides.flatMap((each) =>
      each.rules.flatMap((rule) => of(describePolicy(each, 'OverridePolicy'), rule.location, [rule.targetCluster])),
    ),
    ...rollouts.flatMap(({ name, location, stages }) => of(`Rollout ${name}`, location, targets(stages))),
    ...taintPolicies.flatMap((each) => of(`ClusterTaintPolicy ${each.name}`, each.location, [each.targetClusters])),
    ...(fleet.sources ?? []).flatMap((root) =>
      of(`The Fleet's source ${root.path}`, root.location, [root.targetCluster]),
    ),
    ...charts.flatMap((each) =>
      of(`Chart ${each.namespace}/${each.name}`, each.location, targets(each.valuesByCluster)),
    ),
  ];
}
