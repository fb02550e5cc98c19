import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import { groupBy } from '../../../base/collections.js';
import { formatAge } from '../../../base/duration.js';
import type { Change, PastDecision } from '../../history/describe-decision.js';
import type { Concern } from '../../overview/concerns.js';
import { describeResources } from '../../subjects.js';
import type { Cells } from '../cells.js';
import type { ListingContext } from '../row.js';
import type { RowQuery } from '../select.js';
import { type EventSubjects, eventSubjects } from './event-subjects.js';

/** One line of `get events`. It is about whole clusters if it has no resources, and about the source if it has neither. */
interface Entry {
  readonly when: string;
  readonly state: string;
  readonly reason: string;
  readonly message: string;
  readonly resources: readonly ResourceKey[];
  readonly clusters: ClusterSet;
}

/** A decision that changes many resources in different ways would push everything else off the screen. */
const LINES_PER_DECISION = 10;

/**
 * For `get events`: the hub's recent decisions, and then what is wrong or waiting now. As in kubectl, the newest comes
 * last, and among the present concerns the worst does.
 */
export function eventCells(
  decisions: readonly PastDecision[],
  concerns: readonly Concern[],
  query: RowQuery,
  context: ListingContext,
): Cells[] {
  const subjects = eventSubjects(query, context);
  const narrow = narrowing(query, subjects, context);
  const isNarrowed = (query.name ?? query.namespace ?? query.selector ?? context.cluster) !== undefined;
  const past = decisions.toReversed().flatMap((decision) => {
    const entries = entriesOf(decision, context.now).flatMap(narrow);
    // In a narrowed list, a commit that changed nothing of it is noise.
    if (isNarrowed && entries.every(({ resources, clusters }) => resources.length + clusters.size === 0)) return [];
    const [first] = entries;
    const left = entries.length - LINES_PER_DECISION;
    if (!first || left < 2) return entries;
    const message = `And ${left} more changes. Narrow the list with -n, -l or a name`;
    return [...entries.slice(0, LINES_PER_DECISION), { ...first, resources: [], clusters: ClusterSet.EMPTY, message }];
  });
  const present = concerns
    .toReversed()
    .flatMap((concern) => narrow({ ...concern, when: 'now', clusters: ClusterSet.of(concern.clusters) }));
  // Saying that nothing is failing would be a false comfort after a typo.
  if (query.name !== undefined && subjects.bindings.length + past.length + present.length === 0) {
    const where = query.namespace === undefined ? '' : ` in the namespace ${query.namespace}`;
    throw new Error(
      `No placed resource or Chart matches "${query.name}"${where}. "gitmada get bindings" lists what is placed.`,
    );
  }
  return [...past, ...present].map(({ when, state, reason, resources, clusters, message }) => ({
    WHEN: when,
    STATE: state,
    REASON: reason,
    RESOURCE: describeResources(resources) || '-',
    CLUSTERS: clusters.toString() || '-',
    MESSAGE: message,
  }));
}

/** Resources that changed alike share one entry. */
function entriesOf({ time, notes, changes }: PastDecision, now: number): Entry[] {
  const entry = ({ text, clusters = ClusterSet.EMPTY }: Change, resources: readonly ResourceKey[]): Entry => ({
    when: `${formatAge(now - time)} ago`,
    state: '-',
    reason: 'Decision',
    message: text,
    resources,
    clusters,
  });
  const all = [...changes].flatMap(([key, list]) => list.map((change) => ({ key, change })));
  const alike = groupBy(all, ({ change }) => `${change.clusters?.id} ${change.text}`);
  return [
    ...notes.map((note) => entry(note, [])),
    ...[...alike.values()].flatMap((list) =>
      list[0]
        ? entry(
            list[0].change,
            list.map(({ key }) => key),
          )
        : [],
    ),
  ];
}

/** Cuts an entry down to what the query selects. A cluster's own entries count if a selected resource is there. */
function narrowing(
  { name, namespace, selector }: RowQuery,
  { bindings, has }: EventSubjects,
  { cluster }: ListingContext,
): (entry: Entry) => Entry[] {
  const isSelective = (name ?? namespace ?? selector) !== undefined;
  const hosts = clustersOf(bindings.flatMap(({ released }) => released));
  return (entry) => {
    const resources = entry.resources.filter(has);
    let { clusters } = entry;
    if (cluster !== undefined) clusters = clusters.filter((each) => each === cluster);
    if (isSelective && entry.resources.length === 0) clusters = clusters.intersect(hosts);
    const isEmptied =
      (resources.length === 0 && entry.resources.length > 0) || (clusters.size === 0 && entry.clusters.size > 0);
    return isEmptied ? [] : [{ ...entry, resources, clusters }];
  };
}
