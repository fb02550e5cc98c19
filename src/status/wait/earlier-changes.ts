import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import { divide } from '../commit/coverage.js';
import type { Judgement } from '../commit/verdict.js';
import { type FleetSnapshot, standingConcerns } from '../overview/concerns.js';
import { isProblem } from '../progress/placement-status.js';

/**
 * The changes of earlier commits that one wait has seen under way. A wait that names no commit covers them too, since
 * the tip may be someone else's edit of the README. They stay covered if they then fail.
 */
export class EarlierChanges {
  readonly #seen = new Map<ResourceKey, ClusterSet>();

  /** Adds these changes, on the clusters `asked`, to what a commit answers for. */
  addTo(judgement: Judgement, snapshot: FleetSnapshot, asked: ClusterSet): Judgement {
    const { scope, others } = judgement;
    for (const concern of standingConcerns(snapshot, judgement, asked).filter((each) => !isProblem(each))) {
      const clusters = ClusterSet.of(concern.clusters);
      for (const key of concern.resources)
        this.#seen.set(key, ClusterSet.union([this.#seen.get(key) ?? ClusterSet.EMPTY, clusters]));
    }
    const { inside, outside } = divide(others, ({ key, binding }) => {
      const clusters = binding?.firedBy === undefined ? this.#seen.get(key) : undefined;
      return clusters && { clusters: clusters.intersect(asked), isWhole: false };
    });
    const clusters = ClusterSet.union([scope.clusters, clustersOf(inside.flatMap(({ groups }) => groups))]);
    return { ...judgement, scope: { ...scope, statuses: [...scope.statuses, ...inside], clusters }, others: outside };
  }
}
