import type { Report } from '../../api/protocol/report.js';
import type { StateBranch } from '../../fleet/state-branch-reader.js';
import type { ObjectStore } from '../../git/object-store.js';
import { type Oid, TREE_MODE } from '../../git/objects/codec.js';
import { treeChanges } from '../../git/objects/tree-changes.js';
import type { RefUpdate } from '../../git/remote.js';
import { STATUS_REFS, clusterOfRef } from '../../state/refs.js';
import {
  type ClusterCommits,
  type StateStamp,
  StateTreeWriter,
  writeStateBranchCommit,
} from '../../state/state-branch.js';
import { earlierWork } from './earlier-work.js';

/**
 * The branch restarts from a parentless commit once it has gained this much, before compression, so that the host can
 * drop its history. A thousand commits, the limit for every branch, could take gigabytes in a large fleet.
 */
export const RESTART_BYTES = 128 * 2 ** 20;

const NO_COMMITS: ClusterCommits = { earlier: [] };

/** What one push changes on the branch. */
export interface StateChanges {
  /** By cluster: the status commits that agents have pushed. */
  readonly statuses?: ReadonlyMap<string, Oid>;
  /** The hub's own updates of work and status refs. */
  readonly updates?: readonly RefUpdate[];
  /** If given, the entries of all other clusters are removed. */
  readonly members?: Pick<ReadonlySet<string>, 'has'>;
  /** Reports that have landed, or land with this push. They tell which earlier work commits are still needed. */
  readonly reports?: ReadonlyMap<string, Report>;
}

export type NewStateBranch = StateBranch & Required<Pick<StateBranch, 'commit' | 'stamp'>>;

/** Writes the next commit of `gitmada/state`. Use one instance throughout, since it skips what has not changed. */
export class NextState {
  readonly #trees = new StateTreeWriter();
  /** The report by which each entry's earlier work commits were last chosen. */
  readonly #trimmedFor = new WeakMap<ClusterCommits, { readonly report?: Report }>();

  constructor(private readonly store: ObjectStore) {}

  /** The commit replaces `base`. */
  write(base: StateBranch, changes: StateChanges, stamp: Omit<StateStamp, 'bytes'>): NewStateBranch {
    const { store } = this;
    const clusters = this.#entries(base.clusters, changes);
    const tree = this.#trees.write(store, clusters);
    // History that no trusted hub wrote is not continued.
    const tip = base.stamp && base.commit !== undefined ? store.readCommit(base.commit) : undefined;
    const gained = tip ? gainedBytes(store, tree, tip.tree, new Set()) : 0;
    const total = (tip?.parents.length ? (base.stamp?.bytes ?? 0) : 0) + gained;
    const restarts = !tip || total > RESTART_BYTES;
    const whole = { ...stamp, bytes: restarts ? 0 : total };
    const commit = writeStateBranchCommit(store, { tree, previous: restarts ? undefined : base.commit, stamp: whole });
    return { commit, stamp: whole, clusters };
  }

  #entries(before: StateBranch['clusters'], changes: StateChanges): Map<string, ClusterCommits> {
    const { statuses = [], updates = [], members, reports } = changes;
    const entries = new Map(before);
    const entryOf = (cluster: string): ClusterCommits => entries.get(cluster) ?? NO_COMMITS;
    for (const [cluster, status] of statuses) entries.set(cluster, { ...entryOf(cluster), status });
    for (const { ref, to } of updates) {
      const cluster = clusterOfRef(ref) ?? '';
      const { work, earlier, status } = entryOf(cluster);
      if (ref.startsWith(STATUS_REFS)) entries.set(cluster, { work, earlier, status: to });
      else entries.set(cluster, { work: to, earlier: work ? [work, ...earlier] : earlier, status });
    }
    for (const [cluster, entry] of entries) {
      if (members?.has(cluster) === false || (entry.work ?? entry.status) === undefined) entries.delete(cluster);
      else if (reports) entries.set(cluster, this.#trimmed(entry, reports.get(cluster)));
    }
    return entries;
  }

  #trimmed(entry: ClusterCommits, report: Report | undefined): ClusterCommits {
    const last = this.#trimmedFor.get(entry);
    if (entry.earlier.length === 0 || (last && last.report === report)) return entry;
    const earlier = earlierWork(this.store, entry.work, entry.earlier, report);
    const trimmed = earlier.length === entry.earlier.length ? entry : { ...entry, earlier };
    this.#trimmedFor.set(trimmed, { report });
    return trimmed;
  }
}

/** The size of the objects under `tree` that `before` lacks at the same path. */
function gainedBytes(store: ObjectStore, tree: Oid, before: Oid | undefined, seen: Set<Oid>): number {
  if (tree === before) return 0;
  const { data } = store.read(tree);
  let bytes = data.length;
  for (const { name, mode, oid, was } of treeChanges(data, before === undefined ? undefined : store.read(before).data)
    .changed) {
    // Earlier work commits were on the branch already, under another name.
    if (name === 'earlier' || seen.has(oid)) continue;
    seen.add(oid);
    bytes += mode === TREE_MODE ? gainedBytes(store, oid, was, seen) : store.has(oid) ? store.read(oid).data.length : 0;
  }
  return bytes;
}
