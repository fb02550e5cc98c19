import { describeResource, identityOf } from '../../../api/kubernetes/identity.js';
import { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { Rollout, RolloutRecord, RolloutStage } from '../../../api/source/rollout.js';
import { groupBy } from '../../../base/collections.js';
import { timestampOf } from '../../../base/time.js';
import type { HeldDependency } from './dependencies.js';
import { type RolloutCluster, UpdatedClusters, inferAdmitted, isAwaited, namesOf } from './updated-clusters.js';

/** The implicit last stage, for the clusters that no stage targets. */
export const THE_REST: RolloutStage = { name: 'the rest', maxUnavailable: '100%', soakMs: 0, windows: [] };

export interface RolloutInputs extends Pick<RolloutRecord, 'revision' | 'basis' | 'stable'> {
  /** The git tree of the source that has this revision. */
  readonly tree: string | undefined;
  readonly last: RolloutRecord | undefined;
  readonly dependencies?: readonly HeldDependency[];
  readonly now: number;
}

export interface RolloutProgress {
  readonly record: RolloutRecord;
  readonly wakeAt?: number;
}

/** Why a Rollout cannot leave its current stage yet. */
interface Stop extends Pick<RolloutRecord, 'state' | 'message' | 'healthySince' | 'recoveredAt'> {
  readonly wakeAt?: number;
}

/** Takes one Rollout as far as the state of its clusters allows. */
export function advanceRollout(
  rollout: Rollout,
  inputs: RolloutInputs,
  clusters: readonly RolloutCluster[],
): RolloutProgress {
  const { revision, basis, stable, tree, last } = inputs;
  const start = { name: rollout.name, revision, basis, stable, state: 'Progressing', stage: 0, admitted: [] } as const;
  const complete: RolloutProgress = { record: { ...start, stable: { revision, basis, tree }, state: 'Complete' } };
  if (stable?.revision === revision) return complete;
  // A revision that changes no cluster needs no stages. That is the case when a Rollout is added to a running fleet.
  const isUnchanged = clusters.every(({ current }) => current);
  if (isUnchanged && (last?.state ?? 'Complete') === 'Complete') return complete;

  let record: RolloutRecord = last?.revision === revision ? { ...last, basis, stable } : start;
  if (record === start && last?.recoveredAt !== undefined) {
    if (isUnchanged && clusters.every(({ reported, healthy }) => healthy || !reported)) return complete;
    record = { ...start, admitted: inferAdmitted(clusters), recoveredAt: last.recoveredAt };
  }
  return runStages(rollout, record, clusters, inputs) ?? complete;
}

/** What the checks of one stage share. */
interface StageRun {
  readonly stages: readonly RolloutStage[];
  readonly clusters: readonly RolloutCluster[];
  /** The clusters that the Rollout waits for, by the index of their stage. */
  readonly awaited: ReadonlyMap<number, RolloutCluster[]>;
  readonly updated: UpdatedClusters;
  /** The dependencies that admitted clusters wait for, and that the Rollout has yet to release. */
  readonly dependencies: readonly HeldDependency[];
  readonly deadlineMs: number;
  readonly now: number;
}

/** Passes one stage after another until one has to wait. Returns undefined once the last stage has passed. */
function runStages(
  { stages: declared, progressDeadlineMs: deadlineMs }: Rollout,
  start: RolloutRecord,
  clusters: readonly RolloutCluster[],
  { now, dependencies: held = [] }: RolloutInputs,
): RolloutProgress | undefined {
  const hasRest = clusters.some(({ stage, involved }) => involved && stage === declared.length);
  const stages = hasRest ? [...declared, THE_REST] : declared;
  const awaited = groupBy(clusters.filter(isAwaited), ({ stage }) => stage);
  const updated = UpdatedClusters.of(start.admitted, clusters, { deadlineMs, now });
  const unavailable = ClusterSet.of(updated.unavailable().map(({ name }) => name));
  const dependencies = held
    .map((each) => ({ ...each, waiting: each.waiting.intersect(unavailable) }))
    .filter(({ waiting }) => waiting.size > 0);
  const run = { stages, clusters, awaited, updated, dependencies, deadlineMs, now };

  let record = start;
  for (let stage = Math.min(start.stage, stages.length - 1); stage < stages.length; stage++) {
    const stop =
      halt(record, run) ??
      haltForOrder(stage, record, run) ??
      awaitReports(record, run) ??
      awaitStage(stage, record, run);
    if (stop) {
      const { wakeAt, state, message, healthySince, recoveredAt } = stop;
      const stageName = `${stages[stage]?.name} (${stage + 1} of ${stages.length})`;
      return {
        record: {
          ...record,
          state,
          message,
          stage,
          stageName,
          admitted: updated.toRecord(),
          healthySince,
          recoveredAt,
        },
        wakeAt: wakeAt === Infinity ? undefined : wakeAt,
      };
    }
    record = { ...record, healthySince: undefined, proven: record.proven ?? (awaited.has(stage) || undefined) };
  }
  return undefined;
}

function halt({ proven = false, recoveredAt }: RolloutRecord, { updated }: StageRun): Stop | undefined {
  const reason = updated.reasonToHalt(proven);
  return reason === undefined
    ? undefined
    : { state: 'Halted', message: `${reason}. Push a fix, or revert`, recoveredAt };
}

/** A stage cannot end while it waits for a dependency that only a later stage brings. */
function haltForOrder(index: number, { recoveredAt }: RolloutRecord, run: StageRun): Stop | undefined {
  for (const { need, waiting, on } of run.dependencies) {
    const later = run.clusters.filter(({ name, stage }) => stage > index && on.has(name));
    if (later.length === 0) continue;
    const message = `On ${waiting.toString()}, the new revision waits for ${describeResource(identityOf(need))}, which reaches ${namesOf(later)} only in a later stage. Move ${namesOf(later)} to this stage, or leave the dependency out of the Rollout`;
    return { state: 'Halted', message, recoveredAt };
  }
  return undefined;
}

/**
 * A stage without a reporting cluster is skipped. But the Rollout waits if no cluster at all is reporting, or if
 * clusters are still reconnecting after a recovery. It would otherwise complete without having tested the revision.
 */
function awaitReports(
  { recoveredAt, proven }: RolloutRecord,
  { clusters, awaited, deadlineMs, now }: StageRun,
): Stop | undefined {
  const involved = clusters.filter((cluster) => cluster.involved);
  const unreported = involved.filter(({ liveness }) => liveness === 'NeverReported');
  const wakeAt = (recoveredAt ?? -Infinity) + deadlineMs;
  if (unreported.length > 0 && now < wakeAt) {
    const message = `The ledger was recovered, so the Rollout allows until ${timestampOf(wakeAt)} for ${namesOf(unreported)} to report`;
    return { state: 'Waiting', message, wakeAt, recoveredAt };
  }
  if (proven === true || awaited.size > 0 || involved.length === 0) return undefined;
  const isSuspended = involved.every(({ suspended }) => suspended);
  const message = isSuspended
    ? "A policy suspends dispatching to each of the Rollout's clusters. Lift the suspension to continue"
    : "The new revision cannot be tested until one of the Rollout's clusters reports. Check that their agents are running";
  return { state: 'Waiting', message };
}

/**
 * Lets more clusters take the new revision, and returns what the stage still waits for. That includes clusters of
 * earlier stages that were skipped while silent or suspended, and are now back.
 */
function awaitStage(index: number, record: RolloutRecord, run: StageRun): Stop | undefined {
  const { stages, awaited, updated, now } = run;
  const reached = stages.slice(0, index + 1);
  const needed = ClusterSet.union(run.dependencies.map(({ on }) => on));
  const opensAt = Math.min(...reached.map((stage, each) => updated.admit(stage, awaited.get(each) ?? [], needed)));
  const clusters = awaited.get(index) ?? [];
  const healthySince = soakStart(clusters, record, run);

  const unavailable = updated.unavailable();
  if (unavailable.length > 0) {
    const message = `Waiting for the new revision to be healthy on ${namesOf(unavailable)}`;
    const wakeAt = Math.min(updated.deadlineOf(unavailable), opensAt);
    return halt(record, run) ?? { state: 'Progressing', message, wakeAt, healthySince };
  }
  // A failure at the end of the soak must have had the time to be reported.
  const delayMs = Math.max(0, ...clusters.map(({ failureDelayMs = 0 }) => failureDelayMs));
  const soakEnd = (healthySince ?? -Infinity) + (stages[index]?.soakMs ?? 0) + delayMs;
  if (now < soakEnd) {
    const message = `The stage is healthy, and soaks until ${timestampOf(soakEnd)}`;
    return { state: 'Soaking', message, wakeAt: Math.min(soakEnd, opensAt), healthySince };
  }
  // Completing the Rollout gives the revision to every cluster, whatever its windows. So the last stage also waits for
  // clusters of earlier stages that were skipped, are now back, and have not had an open window yet.
  const toAdmit = index === stages.length - 1 ? [...awaited.values()].flat() : clusters;
  const outside = toAdmit.filter((cluster) => !updated.has(cluster));
  const unconfirmed = updated.unconfirmed();
  if (unconfirmed.length > 0 && (outside.length === 0 || opensAt === Infinity)) {
    const message = `Waiting for ${namesOf(unconfirmed)} to confirm to this hub that the new revision is healthy`;
    return { state: 'Progressing', message, healthySince };
  }
  return outside.length === 0 ? undefined : { ...awaitWindow(outside, opensAt), healthySince };
}

function awaitWindow(outside: readonly RolloutCluster[], opensAt: number): Stop {
  const when =
    opensAt === Infinity
      ? ", and none will ever open. Correct the windows of the Rollout's stages"
      : `. The next is at ${timestampOf(opensAt)}`;
  const message = `No window is open for ${namesOf(outside)}${when}`;
  return { state: 'Waiting', message, wakeAt: opensAt };
}

/**
 * Since when all of a stage's clusters have been healthy. Scaling and silence do not restart the soak. Otherwise a
 * workload that is scaled twice a day could never finish a soak of one day.
 */
function soakStart(
  clusters: readonly RolloutCluster[],
  record: RolloutRecord,
  { updated, now }: StageRun,
): number | undefined {
  const resizing = new Set(updated.marked('Resizing'));
  if (clusters.some((each) => !updated.has(each) || !(each.healthy || resizing.has(each)))) return undefined;
  return record.healthySince ?? (clusters.length > 0 ? now : undefined);
}
