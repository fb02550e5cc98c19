import type { Manifest, ResourceKey } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf, mergeGroups } from '../../../api/ledger/cluster-set.js';
import type { Claim, Group, ReleasedGroup } from '../../../api/ledger/ledger.js';
import { type Run, type Share, isActive, isHandedBack } from '../../../api/protocol/jobs.js';
import { isDeleteHook, isHookRun } from '../../../api/source/chart.js';
import type { Template } from '../../../api/source/source.js';
import { earliest } from '../../../base/collections.js';
import { parseDuration } from '../../../base/duration.js';
import { strategyOf } from '../../../scheduler/divide.js';
import { type ScheduleResult, countsByCluster } from '../../../scheduler/schedule.js';
import { tieBreakFor } from '../../../scheduler/webster.js';
import type { PassContext } from '../../model/context.js';
import { primaryManifest } from '../../model/manifests.js';
import type { RenderedGroup, ResourcePlacement } from '../../model/placement.js';
import { renderWaits } from '../../model/render-errors.js';
import { suspendedAmong } from '../../model/suspension.js';
import type { DeclaredWait } from '../../model/waits.js';
import { policyWaits } from '../../place/claims.js';
import { releasedWorks } from '../../place/lifecycle.js';
import { clustersWithVariant } from '../../place/template-filters.js';
import { type RenderContext, workOptionsOf } from '../../render/context.js';
import { renderWorks } from '../../render/rendering.js';
import { withOutcome } from './allocations.js';
import { asSelected, followsNewClusters, handoverOf, runsOnEveryCluster } from './annotations.js';
import { withdraw } from './handover.js';
import { isPaused, shareNameOf, sizesOf } from './identity.js';
import { checkRun, checkVariantEdits, editedJobMessage } from './lint.js';
import type { JobRuns } from './runs.js';
import { allowedClusters, jobPlacement } from './scheduling.js';
import { type SplitOptions, resize, splitJob } from './split.js';
import { type StartObstacle, editedJobWaits, handoverWaits, startWait } from './waits.js';
import { type ReleasedShares, cachedShareWork, releasedShares } from './works.js';

/** A Job in the source, and what is known of it before its run is advanced. */
interface JobState {
  readonly job: Manifest;
  /** The run at the start of the pass. */
  readonly before: Run;
  readonly releasedWorkOf: ReleasedShares;
  /** By cluster: the whole Job as that cluster would get it now. Empty if the Works are to stay as they are. */
  readonly rendered: ReadonlyMap<string, RenderedGroup>;
}

interface Progress {
  readonly run: Run;
  readonly waits: readonly DeclaredWait[];
  readonly wakeAt?: number;
}

/** Turns a Job's schedule into shares of its run, and those shares into Works. */
export function placeShares(
  given: ResourcePlacement,
  runs: JobRuns,
  context: PassContext & RenderContext,
): ResourcePlacement {
  const { key, template, schedule, scheduling, claim } = given;
  const job = primaryManifest(template);
  const placement = { ...given, diagnostics: [...given.diagnostics, ...checkVariantEdits(given, context)] };
  const { run: before, isEdited } = runs.runOf(key, job);
  const released = releasedWorks(key, context);
  const rendered = isEdited ? new Map<string, RenderedGroup>() : renderWholeJob(placement, released, context);
  if (!schedule && before.shares.length === 0) return placement;

  const state = { job, before, releasedWorkOf: releasedShares(released), rendered };
  const progress: Progress =
    scheduling && claim && !isEdited
      ? advanceRun(state, { key, scheduling, claim }, context)
      : { run: before, waits: handoverWaits(before, context.members, () => false) };
  const run = withOutcome(progress.run);
  const failures = [...new Set(rendered.values())].flatMap(({ clusters, error }) => (error ? { clusters, error } : []));
  const waits = [
    ...placement.waits,
    ...progress.waits,
    ...failures.map(({ clusters, error }) => renderWaits.wait(error.code, clusters, error.message)),
    ...(isEdited ? [editedJobWaits.wait('ImmutableJob', ClusterSet.EMPTY, editedJobMessage(run))] : []),
  ];
  const warnings = checkRun(run, template, { isEdited, releasedWorkOf: state.releasedWorkOf });
  return {
    ...placement,
    ...shareWorks(run, state, template, context),
    run,
    schedule: needsSchedule(run, template) ? schedule : { reason: 'Success', assignments: [] },
    wakeAt: earliest([progress.wakeAt, placement.wakeAt]),
    // A finished run needs no policy, so a problem with its policy is nothing to wait for.
    waits: run.outcome ? waits.filter((wait) => !policyWaits.matches(wait)) : waits,
    diagnostics: [...placement.diagnostics, ...failures.map(({ error }) => error), ...warnings],
  };
}

/** A finished run gives up its schedule, unless clusters that join later are still to get a copy. */
function needsSchedule(run: Run, template: Template): boolean {
  return !run.outcome || (followsNewClusters(run, primaryManifest(template)) && !template.firedBy);
}

/** Renders the undivided Job, with overrides, for each cluster that has a share or is assigned one. */
function renderWholeJob(
  placement: ResourcePlacement,
  released: readonly ReleasedGroup[],
  context: RenderContext,
): Map<string, RenderedGroup> {
  const { template, claim, schedule, scheduling, waits } = placement;
  const isFrozen = !scheduling && waits.length > 0;
  if (!claim || isFrozen) return new Map();
  const clusters = clustersOf([...released, ...(schedule?.assignments ?? [])]);
  // A Job that the hub created from a CronJob ignores `preserveResourcesOnDeletion`. Otherwise the CronJob's history
  // limits could never delete it from the cluster.
  const options = { ...workOptionsOf([claim]), ...(template.firedBy && { preserveOnDeletion: false }) };
  const groups = renderWorks({ ...placement, template: asSelected(template) }, [{ clusters }], options, context);
  return new Map(groups.flatMap((group) => group.clusters.names.map((cluster) => [cluster, group] as const)));
}

/** Withdraws the shares that must leave their clusters, applies a new parallelism, and gives out the remaining work. */
function advanceRun(
  { job, before, rendered }: JobState,
  { key, scheduling, claim }: { key: ResourceKey; scheduling: ScheduleResult; claim: Claim },
  { fleet, reports, members, now }: PassContext,
): Progress {
  const placement = jobPlacement(job, claim.spec.placement);
  const duplicates = strategyOf(placement) === 'Duplicated';
  const assigned = countsByCluster(scheduling.schedule.reason === 'Success' ? scheduling.schedule.assignments : []);
  const suspended = suspendedAmong(ClusterSet.of(members.keys()), claim);
  const obstacleOn = (cluster: string): StartObstacle | 'RenderFailed' | undefined => {
    const work = rendered.get(cluster)?.work;
    if (!work) return 'RenderFailed';
    if (isPaused(work.work.manifest)) return 'Paused';
    if (suspended.has(cluster)) return 'Suspended';
    return fleet.get(cluster).liveness === 'Reporting' ? undefined : 'NotReporting';
  };
  const options: SplitOptions = {
    assigned,
    sizesFor: (cluster) =>
      obstacleOn(cluster) ? undefined : sizesOf(rendered.get(cluster)?.work?.work.manifest ?? job),
    members,
    duplicates,
    everyCluster: runsOnEveryCluster(job),
    startWithinMs: parseDuration(job.metadata.annotations?.[ANNOTATIONS.startWithin] ?? ''),
    now,
    tieBreak: tieBreakFor(key),
  };

  const allowed = allowedClusters(scheduling, placement, fleet);
  const mustLeave = (cluster: string): boolean => assigned.size > 0 && !allowed.has(cluster) && !suspended.has(cluster);
  const sizes = sizesOf(job);
  // Until the first share is placed, the run follows every edit to the Job's counts and to whether the policy divides
  // it. After that only `backoffLimit` and `parallelism` can change, which happens below.
  const sized = before.shares.length === 0 ? { ...before, ...sizes, divided: !duplicates } : before;
  const withdrawn = withdraw(
    { ...sized, backoffLimit: sizes.backoffLimit },
    { handover: handoverOf(job), mustLeave, reports },
  );
  const resized = sizes.parallelism > 0 ? resize(withdrawn, sizes.parallelism, options.tieBreak) : withdrawn;
  const { run, waitingFor } = splitJob(resized, options);

  const starts = waitingFor.flatMap((cluster) => {
    const obstacle = obstacleOn(cluster);
    return obstacle && obstacle !== 'RenderFailed' ? [startWait(run, obstacle, cluster)] : [];
  });
  const deadline = run.createdAt + (options.startWithinMs ?? 0);
  const wakeAt = waitingFor.length > 0 && deadline > now ? deadline : undefined;
  return { run, waits: [...handoverWaits(run, members, mustLeave), ...starts], wakeAt };
}

/**
 * Builds the Work of each share. A finished share keeps its Work, so that its Job and the Job's logs stay in the
 * cluster until the template is removed. If a share was withdrawn so that its remaining completions can run elsewhere,
 * its Work is dropped.
 */
function shareWorks(
  run: Run,
  { before, releasedWorkOf, rendered }: JobState,
  template: Template,
  { fleet, cache }: PassContext,
): Pick<ResourcePlacement, 'rendered' | 'dropped'> {
  const keepsWork = keepsWorkOf(template, fleet);
  const groups: RenderedGroup[] = [];
  const dropped: Group[] = [];
  run.shares.forEach((share, index) => {
    const group = { clusters: ClusterSet.of([share.cluster]), name: shareNameOf(run, share) };
    const released = releasedWorkOf(run, share);
    const { work: fresh, overrides } = rendered.get(share.cluster) ?? {};
    const isNew = index >= before.shares.length && isActive(share);
    const fixed = released ?? (isNew ? fresh : undefined);
    if (released && isHandedBack(share)) dropped.push(group);
    else if (fixed && keepsWork(share)) {
      const work = cachedShareWork(run, share, { fixed, latest: fresh ?? fixed }, cache);
      groups.push({ ...group, replicas: isActive(share) ? share.parallelism : undefined, work, overrides });
    }
  });
  return { rendered: mergeGroups(groups), dropped };
}

/**
 * The template of a hook's Job lasts until the slowest cluster is done with it, so each cluster gives up its Job when
 * the template no longer names that cluster. A delete hook that has been called off must not even finish.
 */
function keepsWorkOf(template: Template, fleet: PassContext['fleet']): (share: Share) => boolean {
  const job = primaryManifest(template);
  const clusters = isHookRun(job) ? clustersWithVariant(template, fleet) : fleet.all;
  return (share) => clusters.has(share.cluster) || (isActive(share) && !isDeleteHook(job));
}
