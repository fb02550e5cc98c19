import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import { describeResource } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf, restrictGroups } from '../../../api/ledger/cluster-set.js';
import type { Binding } from '../../../api/ledger/ledger.js';
import type { WorkFile } from '../../../api/protocol/work.js';
import { chartOf } from '../../../api/source/chart.js';
import { canonicalJson, valueAt } from '../../../base/json.js';
import type { PlacementContext, ResourcePlacement } from '../../model/placement.js';
import { optionsOf, renderWorks } from '../../render/rendering.js';
import { isJob, runIdOf } from './identity.js';

const podsOf = ({ work }: WorkFile): string => canonicalJson(valueAt(work.manifest, 'spec', 'template'));

/** The first variant alone identifies a Job's run. An edit to another never reaches a cluster that has its share. */
export function unappliedEdits(
  draft: ResourcePlacement,
  binding: Binding | undefined,
  context: PlacementContext,
): Diagnostic[] {
  const [first, ...others] = draft.template.variants;
  if (others.length === 0 || !isJob(first.manifest) || binding?.run !== runIdOf(first.manifest)) return [];
  const mend =
    chartOf(first.manifest) === undefined
      ? `give ${ANNOTATIONS.run} a new value in the first entry of spec.sources that has it`
      : "change it by the Chart's own values";
  return others.flatMap(({ targetCluster, location }) => {
    const published = restrictGroups(binding.released, context.fleet.matching(targetCluster));
    const fresh = renderWorks(draft, [{ clusters: clustersOf(published) }], optionsOf([draft.claim]), context);
    const behind = ClusterSet.union(
      fresh.map(({ clusters, work }) =>
        clustersOf(published.filter((group) => work && podsOf(group.work) !== podsOf(work))).intersect(clusters),
      ),
    );
    if (behind.size === 0) return [];
    const message = `${describeResource(draft.resource)} has changed for ${behind.toString()}, and does not run again: only its first variant starts a new run. To run it again on all its clusters, ${mend}.`;
    return warningAt(location, 'JobNotRerun', message);
  });
}
