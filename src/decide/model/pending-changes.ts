import { ClusterSet, mergeGroups } from '../../api/ledger/cluster-set.js';
import type { Binding, ReleasedGroup, Wait } from '../../api/ledger/ledger.js';
import { ensure, groupBy } from '../../base/collections.js';
import { sameJsonCached } from '../../base/json.js';

/** One object going from one Work to another on some clusters. Without `from` it is created; without `to`, deleted. */
export interface WorkChange {
  readonly clusters: ClusterSet;
  readonly from?: ReleasedGroup;
  readonly to?: ReleasedGroup;
}

export interface WorkDeletion extends WorkChange {
  readonly from: ReleasedGroup;
}

/** What placement wants for one resource. */
export interface DesiredBinding {
  readonly binding: Omit<Binding, 'released' | 'granted' | 'vacated' | 'move'>;
  /** The Works that the gates are asked to let out, as `mergeGroups` gives them. */
  readonly wanted: readonly ReleasedGroup[];
  readonly previous: Binding | undefined;
}

const sameWork = (a?: ReleasedGroup, b?: ReleasedGroup): boolean =>
  a?.work.id === b?.work.id && a?.replicas === b?.replicas;

const on = (clusters: ClusterSet, group: ReleasedGroup): ReleasedGroup =>
  group.clusters === clusters ? group : { ...group, clusters };

/** Splits two lists of groups into the pieces on which both are uniform. Unchanged pieces are among them. */
export function pairGroups(before: readonly ReleasedGroup[], after: readonly ReleasedGroup[]): WorkChange[] {
  const aligned = (from: ReleasedGroup, index: number): boolean =>
    from.clusters === after[index]?.clusters && from.name === after[index].name;
  if (before.length === after.length && before.every(aligned)) {
    return before.map((from, index) => ({ clusters: from.clusters, from, to: after[index] }));
  }
  if (before.length === 0) return after.map((to) => ({ clusters: to.clusters, to }));
  if (after.length === 0) return before.map((from) => ({ clusters: from.clusters, from }));

  const shape = [before, after]
    .map((side) => side.map(({ clusters, name = '' }) => `${clusters.id}/${name}`))
    .join(' ');
  if (recentPieces.size > SHAPES_KEPT) recentPieces.clear();
  return ensure(recentPieces, shape, () => piecesOf(before, after)).map(({ clusters, from, to }) => ({
    clusters,
    from: before[from],
    to: after[to],
  }));
}

/** Clusters, and the index of their group on each side. -1 stands for none. */
interface Piece {
  readonly clusters: ClusterSet;
  readonly from: number;
  readonly to: number;
}

/** When a cluster joins, most resources have the same sets before and after. */
const recentPieces = new Map<string, Piece[]>();
const SHAPES_KEPT = 64;

function piecesOf(before: readonly ReleasedGroup[], after: readonly ReleasedGroup[]): Piece[] {
  const slots = new Map<string, { cluster: string; from: number; to: number }>();
  for (const [side, groups] of [['from', before] as const, ['to', after] as const]) {
    groups.forEach(({ clusters, name }, index) => {
      for (const cluster of clusters.names) {
        const key = name === undefined ? cluster : `${cluster}/${name}`;
        ensure(slots, key, () => ({ cluster, from: -1, to: -1 }))[side] = index;
      }
    });
  }
  return [...groupBy(slots.values(), ({ from, to }) => (from + 1) * (after.length + 1) + to + 1).values()].map(
    (alike) => ({
      clusters: ClusterSet.of(alike.map(({ cluster }) => cluster)),
      from: alike[0]?.from ?? -1,
      to: alike[0]?.to ?? -1,
    }),
  );
}

export function changesBetween(before: readonly ReleasedGroup[], after: readonly ReleasedGroup[]): WorkChange[] {
  return pairGroups(before, after).filter(({ from, to }) => !sameWork(from, to));
}

/** One resource's changes on their way through the gates. A gate lets a change out, or keeps the old Work and says why. */
export class PendingChanges {
  granted = ClusterSet.EMPTY;
  move: Binding['move'];
  #changes: WorkChange[] = [];
  readonly #kept: ReleasedGroup[] = [];
  /** What is wanted is what is out. Its groups are then not in `#kept`, since there may be a thousand. */
  readonly #isSteady: boolean;
  readonly #waits: Wait[];

  constructor(
    readonly proposal: DesiredBinding,
    readonly before: readonly ReleasedGroup[],
  ) {
    this.#waits = [...proposal.binding.waits];
    this.#isSteady = sameJsonCached(before, proposal.wanted);
    for (const change of this.#isSteady ? [] : pairGroups(before, proposal.wanted)) {
      if (change.to && sameWork(change.from, change.to)) this.#kept.push(on(change.clusters, change.to));
      else this.#changes.push(change);
    }
  }

  /** The changes that no gate has held so far. */
  get changes(): readonly WorkChange[] {
    return this.#changes;
  }

  get deletions(): WorkDeletion[] {
    return this.#changes.filter(
      (change): change is WorkDeletion => change.from !== undefined && change.to === undefined,
    );
  }

  /** Holds one of `changes` on some clusters, which keep their old Work or get `instead`. Returns what is left of it. */
  hold<Held extends WorkChange>(change: Held, wait: Wait, instead = change.from): Held {
    const held = change.clusters.intersect(wait.clusters);
    if (held.size === 0) return change;
    const rest = this.#remove(change, held);
    if (instead) this.#kept.push({ ...instead, clusters: held });
    this.#waits.push({ ...wait, clusters: held });
    return rest;
  }

  /** Sends another Work than the one wanted to some clusters. That change has the later gates still to pass. */
  amend(change: WorkChange, wait: Wait, to: ReleasedGroup): WorkChange {
    const clusters = change.clusters.intersect(wait.clusters);
    if (clusters.size === 0) return change;
    const rest = this.#remove(change, clusters);
    this.#changes.push({ clusters, from: change.from, to });
    this.#waits.push({ ...wait, clusters });
    return rest;
  }

  /** Gives some clusters a Work that placement did not ask for. */
  add(group: ReleasedGroup, wait: Wait): void {
    this.#kept.push(group);
    this.#waits.push(wait);
  }

  #remove<Split extends WorkChange>(change: Split, clusters: ClusterSet): Split {
    const rest = { ...change, clusters: change.clusters.minus(clusters) };
    this.#changes = this.#changes.flatMap((each) => (each !== change ? [each] : rest.clusters.size > 0 ? [rest] : []));
    return rest;
  }

  /** Records a wait that holds no change. */
  note(wait: Wait): void {
    this.#waits.push(wait);
  }

  /** What the clusters would run if no further gate held anything. */
  get released(): readonly ReleasedGroup[] {
    const { wanted } = this.proposal;
    if (this.#isSteady) return this.#kept.length === 0 ? wanted : mergeGroups([...wanted, ...this.#kept]);
    return mergeGroups([...this.#kept, ...this.#changes.flatMap(({ clusters, to }) => (to ? [on(clusters, to)] : []))]);
  }

  get waits(): Wait[] {
    // A resource that waits as a whole, before it has any cluster, says so all the same.
    return [...this.proposal.binding.waits.filter(({ clusters }) => clusters.size === 0), ...mergeGroups(this.#waits)];
  }
}
