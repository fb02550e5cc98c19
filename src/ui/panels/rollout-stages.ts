import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Binding } from '../../api/ledger/ledger.js';
import { matchesAffinity } from '../../api/source/affinity.js';
import type { Rollout, RolloutRecord, RolloutStage } from '../../api/source/rollout.js';
import type { Source } from '../../api/source/source.js';
import { THE_REST } from '../../decide/features/rollouts/progress.js';
import { rolloutsSelecting } from '../../decide/features/rollouts/selection.js';
import { primaryManifest, workManifest } from '../../decide/model/manifests.js';
import type { FleetObservation } from '../../status/read/watcher.js';
import { isFine } from '../row-group.js';
import { rowsOf } from '../rows.js';
import type { KeyedGroup } from './section.js';

export interface StageView extends RolloutStage {
  /** The Rollout's own state for the current stage. A stage is `Skipped` if the Rollout passed it and updated nothing. */
  readonly state: RolloutRecord['state'] | 'Skipped' | 'Queued';
  readonly isCurrent: boolean;
  /** The stage's clusters that have, or are to have, one of the Rollout's resources. */
  readonly clusters: ClusterSet;
  /** Those that may take the new revision. Each is `healthy`, `noStatus`, or in `problems`. */
  readonly updated: ClusterSet;
  readonly healthy: ClusterSet;
  /** None of the Rollout's resources on these clusters has a status to judge by. */
  readonly noStatus: ClusterSet;
  readonly problems: readonly KeyedGroup[];
  /** Those that are reporting, and have to wait for their turn. */
  readonly waiting: ClusterSet;
}

/** Sorts the clusters into a Rollout's stages as the hub does: each goes to the first stage that targets it. */
export function stagesOf(
  observation: FleetObservation,
  rollout: Rollout,
  record: RolloutRecord,
): { stages: StageView[]; resources: ResourceKey[] } {
  const { source, fleet, silent } = observation;
  const following = [...fleet.ledger.bindings].filter(([key, binding]) => follows(source, key, binding) === rollout);
  const rows = rowsOf(observation);
  const open = following.flatMap(([key]) =>
    (rows.get(key) ?? []).flatMap((each) => (isFine(each) ? [] : { ...each, key })),
  );
  const proven = clustersOf(
    following.flatMap(([key]) => rows.get(key)?.filter(({ look }) => look === 'Healthy') ?? []),
  );
  const admitted = record.state === 'Complete' ? fleet.clusters.minus(silent) : clustersOf(record.admitted);
  let rest = clustersOf(following.flatMap(([, { target, released }]) => [...target, ...released]));
  rest = rest.intersect(fleet.clusters);

  const stages = [...rollout.stages, THE_REST].flatMap((stage, index): StageView[] => {
    const clusters = rest.intersect(targetsOf(stage, source));
    rest = rest.minus(clusters);
    if (stage === THE_REST && clusters.size === 0) return [];
    const updated = clusters.intersect(admitted);
    const judged = ClusterSet.union([updated, clusters.intersect(silent)]);
    const problems = open
      .map((group) => ({ ...group, clusters: group.clusters.intersect(judged) }))
      .filter((group) => group.clusters.size > 0);
    const isCurrent = record.state !== 'Complete' && index === record.stage;
    const passed = updated.size > 0 ? 'Complete' : 'Skipped';
    const state = isCurrent ? record.state : record.state === 'Complete' || index < record.stage ? passed : 'Queued';
    const fine = updated.minus(clustersOf(problems));
    const [healthy, noStatus, waiting] = [fine.intersect(proven), fine.minus(proven), clusters.minus(judged)];
    return [{ ...stage, state, isCurrent, clusters, updated, healthy, noStatus, problems, waiting }];
  });
  return { stages, resources: following.map(([key]) => key) };
}

function follows(source: Source, key: ResourceKey, { released: [group], firedBy }: Binding): Rollout | undefined {
  const template = source.templates.get(key);
  const manifest = template ? primaryManifest(template) : group && workManifest(group);
  return manifest && firedBy === undefined ? rolloutsSelecting(manifest, source)[0] : undefined;
}

function targetsOf({ targetCluster }: RolloutStage, { clusters }: Source): ClusterSet {
  const matching = clusters.filter((cluster) => !targetCluster || matchesAffinity(targetCluster, cluster));
  return ClusterSet.of(matching.map(({ name }) => name));
}
