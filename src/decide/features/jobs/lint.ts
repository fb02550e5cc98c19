import { type Diagnostic, errorAt, warningAt } from '../../../api/diagnostics.js';
import { describeResource } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf, restrictGroups } from '../../../api/ledger/cluster-set.js';
import { withoutValuesIds } from '../../../api/protocol/chart-tokens.js';
import { type Run, isActive } from '../../../api/protocol/jobs.js';
import type { WorkFile } from '../../../api/protocol/work.js';
import { chartOf, isHookRun } from '../../../api/source/chart.js';
import type { Template } from '../../../api/source/source.js';
import { canonicalJson, valueAt } from '../../../base/json.js';
import type { PassContext } from '../../model/context.js';
import type { ResourcePlacement } from '../../model/placement.js';
import { workOptionsOf } from '../../render/context.js';
import { renderWorks } from '../../render/rendering.js';
import { runsOnEveryCluster } from './annotations.js';
import { isPaused, runIdOf } from './identity.js';
import type { ReleasedShares } from './works.js';

const HOW_TO_RERUN = `To start a new run, give the annotation ${ANNOTATIONS.run} a new value`;

export function editedJobMessage({ resource }: Run): string {
  return `${describeResource(resource)} has been placed, so an edit to its spec is not applied: Kubernetes does not let that part of a Job's spec change. ${HOW_TO_RERUN}`;
}

/** The most important thing to tell a Job's author about its run, if there is anything. */
export function checkRun(
  run: Run,
  template: Template,
  { isEdited, releasedWorkOf }: { isEdited: boolean; releasedWorkOf: ReleasedShares },
): Diagnostic[] {
  const [{ manifest, location }] = template.variants;
  const job = describeResource(run.resource);
  if (isEdited) return [errorAt(location, 'ImmutableJob', `${editedJobMessage(run)}.`)];
  const lost = ClusterSet.of(
    run.shares.filter(({ state }) => state === 'Lost').map(({ cluster }) => cluster || 'an unknown cluster'),
  );
  if (lost.size > 0) {
    const message = `${job}: the hub cannot tell how far its share on ${lost.toString()} got, and does not repeat it. To run the rest, perhaps a second time, annotate the Job ${ANNOTATIONS.jobHandover}: Force.`;
    return [warningAt(location, 'JobLost', message)];
  }
  if (run.sealed && runsOnEveryCluster(manifest) && !template.firedBy && !isHookRun(manifest)) {
    const message = `${job} is given to no further cluster, because the ledger was recovered and the hub cannot tell where it has run. ${HOW_TO_RERUN}.`;
    return [warningAt(location, 'JobSealed', message)];
  }
  const hasWorks = run.shares.some((share) => isActive(share) || releasedWorkOf(run, share));
  if (run.outcome && run.shares.length > 0 && !hasWorks) {
    const message = `${job} has already run (${run.outcome}), and does not run again. ${HOW_TO_RERUN}.`;
    return [warningAt(location, 'JobAlreadyRan', message)];
  }
  if (isPaused(manifest) && run.shares.some(isActive)) {
    const message = `${job} is suspended or has a parallelism of 0, so it gets no new share, but its existing shares keep running: Kubernetes does not count a pod that succeeds while its Job is being suspended, and would run it again.`;
    return [warningAt(location, 'JobNotSuspended', message)];
  }
  return [];
}

const podTemplateOf = ({ work }: WorkFile): string =>
  canonicalJson(withoutValuesIds(valueAt(work.manifest, 'spec', 'template') ?? null));

/**
 * A template has several variants if it is written differently for different clusters, as with Kustomize overlays. Only
 * the first variant identifies a Job's run. So an edit to the pods of another variant starts no new run, and never
 * reaches a cluster that already has a share. This warns about such edits.
 */
export function checkVariantEdits(placement: ResourcePlacement, context: PassContext): Diagnostic[] {
  const [first, ...others] = placement.template.variants;
  const binding = context.ledger.bindings.get(placement.key);
  if (others.length === 0 || binding?.run !== runIdOf(first.manifest)) return [];
  const fix =
    chartOf(first.manifest) === undefined
      ? `give ${ANNOTATIONS.run} a new value in the first entry of spec.sources that has it`
      : "change the Job through the Chart's own values, and not only through per-cluster values";
  // These Works are only compared, so they must not count towards the size limit.
  const unmetered = { ...context, sizes: undefined };
  return others.flatMap(({ targetCluster, location }) => {
    const released = restrictGroups(binding.released, context.fleet.matching(targetCluster));
    const fresh = renderWorks(
      placement,
      [{ clusters: clustersOf(released) }],
      workOptionsOf([placement.claim]),
      unmetered,
    );
    const outdated = ClusterSet.union(
      fresh.map(({ clusters, work }) =>
        clustersOf(released.filter((group) => work && podTemplateOf(group.work) !== podTemplateOf(work))).intersect(
          clusters,
        ),
      ),
    );
    if (outdated.size === 0) return [];
    const message = `${describeResource(placement.resource)} has changed for ${outdated.toString()}, and does not run again: only its first variant starts a new run. To run it again on all its clusters, ${fix}.`;
    return warningAt(location, 'JobNotRerun', message);
  });
}
