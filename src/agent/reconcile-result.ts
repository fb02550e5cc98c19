import { type ResourceKey, describeKey, identityOf } from '../api/kubernetes/identity.js';
import { deletionReasonInfo, workReasonInfo } from '../api/protocol/reasons.js';
import type { Report } from '../api/protocol/report.js';
import type { LiveValuesReport } from '../api/protocol/sealed-fields.js';
import type { WorkStamp } from '../api/protocol/work.js';
import type { ClusterStatus } from '../api/source/cluster.js';
import { compareText } from '../base/json.js';
import { type AgentDeletionReport, type AgentWorkReport, type ApplyResult, duplicate } from './apply/results.js';
import { CRD, groupKindAt } from './apply/stages.js';
import type { WorkloadRef } from './causes/lookup.js';
import { WORKLOAD_KINDS } from './causes/workload.js';
import type { DesiredObject } from './desired/desired-state.js';
import type { HandlerContext } from './handlers/handler.js';
import type { ListedShares } from './handlers/jobs/pushed-shares.js';
import { shareStatusOf } from './handlers/jobs/reading.js';
import type { CronRuns } from './live/cron-runs.js';
import { redactorOf } from './sealed/opened-work.js';
import type { Redactor } from './sealed/redactor.js';
import { awaitsProgress } from './ordering/wait-reports.js';

/** The state of every Work and pending deletion after a complete reconcile pass. */
export interface ReconcileResult {
  /** The stamp of the commit that the pass enforced, if there was one. */
  readonly stamp: WorkStamp | undefined;
  readonly status: ClusterStatus;
  readonly works: ReadonlyMap<ResourceKey, AgentWorkReport>;
  readonly deletions: readonly AgentDeletionReport[];
  /** By Work, the `metadata.generation` of the live object, for the kinds that have one. */
  readonly generations?: ReadonlyMap<ResourceKey, number>;
  /** By Work, the objects that may have pods. */
  readonly workloads?: ReadonlyMap<ResourceKey, WorkloadRef>;
  /** By Work, the runs of each CronJob. */
  readonly cronRuns?: ReadonlyMap<ResourceKey, CronRuns>;
  /** By Work, for those that are sealed. */
  readonly redactors?: ReadonlyMap<ResourceKey, Redactor>;
  readonly liveValues?: Report['liveValues'];
  /**
   * The log of started Job shares as of this pass. A newer one would cost a push of its own, and the report that lets
   * the Job start would then have to wait for the next.
   */
  readonly started?: Pick<Report, 'started' | 'foreignPages'>;
  /** Absent while no commit is being enforced. */
  readonly shares?: ListedShares;
  /** The pass began before the status branch had been read, so it skipped the Jobs. It must not be reported. */
  readonly isProvisional?: boolean;
  /** Why the inventory could not be stored. The next pass tries again. */
  readonly inventoryError?: string;
}

/** Gathers the latest result of every object, including those that this pass did not touch. */
export function collectReports(
  results: ReadonlyMap<ResourceKey, ApplyResult>,
  pendingDeletions: ReadonlyMap<ResourceKey, readonly AgentDeletionReport[]>,
  context: HandlerContext,
): Required<
  Pick<ReconcileResult, 'works' | 'shares' | 'deletions' | 'started' | 'generations' | 'workloads' | 'cronRuns'>
> &
  Pick<ReconcileResult, 'redactors' | 'liveValues'> {
  const { desiredState, inventory } = context;
  const works = new Map<ResourceKey, AgentWorkReport>();
  const shares = new Map<ResourceKey, string>();
  const generations = new Map<ResourceKey, number>();
  const workloads = new Map<ResourceKey, WorkloadRef>();
  for (const desired of desiredState.objects.values()) {
    const { key, workKey, work } = desired;
    const result = results.get(key);
    const { report, generation } = result ?? {};
    const workload = result && workloadOf(desired, result);
    if (workload) workloads.set(workKey, workload);
    if (generation !== undefined) generations.set(workKey, generation);
    if (work.share) shares.set(workKey, work.share.id);
    // The record that a Job has started keeps it from running twice, so it must stay in the report even if the last
    // attempt to read or write the Job failed.
    if (report) works.set(workKey, work.share ? { ...report, share: shareStatusOf(desired, context) } : report);
  }
  for (const desired of desiredState.duplicates) works.set(desired.workKey, duplicate(desired, desiredState).report);

  const deletions = [...[...pendingDeletions.values()].flat(), ...terminatingRuns(context)];
  const started = inventory.started.report(desiredState.snapshot.stamp.fleetId);
  return {
    works,
    shares,
    started,
    generations,
    workloads,
    cronRuns: cronRunsOf(results, context),
    ...sealedPartsOf(results, context),
    deletions: deletions.sort((a, b) => compareText(a.key, b.key)),
  };
}

function sealedPartsOf(
  results: ReadonlyMap<ResourceKey, ApplyResult>,
  { desiredState }: HandlerContext,
): Pick<ReconcileResult, 'redactors' | 'liveValues'> {
  const redactors = new Map<ResourceKey, Redactor>();
  const byChart = new Map<string, LiveValuesReport>();
  for (const { key, workKey, work } of desiredState.objects.values()) {
    const [redactor, liveValues] = [redactorOf(work), results.get(key)?.liveValues];
    if (redactor) redactors.set(workKey, redactor);
    if (liveValues) byChart.set(liveValues.chart, liveValues);
  }
  const liveValues = [...byChart.values()].sort((a, b) => compareText(a.chart, b.chart));
  return { redactors, ...(liveValues.length > 0 && { liveValues }) };
}

function terminatingRuns({ desiredState, inventory, cache }: HandlerContext): AgentDeletionReport[] {
  return [...cache.cronJobRuns].flatMap(([key, { owner, termination }]): AgentDeletionReport[] =>
    termination && desiredState.objects.has(owner) && inventory.get(owner)
      ? [{ key, reason: 'Terminating', ...termination }]
      : [],
  );
}

function cronRunsOf(
  results: ReadonlyMap<ResourceKey, ApplyResult>,
  { desiredState, cache }: HandlerContext,
): Map<ResourceKey, CronRuns> {
  const cronJobs = [...desiredState.objects.values()].filter(({ work }) => work.manifest.kind === 'CronJob');
  return new Map(cronJobs.map(({ key, workKey }) => [workKey, cache.runsOf(key, results.get(key)?.uid)]));
}

/** A custom kind with a replica count may be a workload too. */
function workloadOf({ key, address }: DesiredObject, { report, uid }: ApplyResult): WorkloadRef | undefined {
  const mayHavePods = report.wanted !== undefined || WORKLOAD_KINDS.has(groupKindAt(key));
  return address?.namespace && mayHavePods ? { address, uid: report.share?.uid ?? uid } : undefined;
}

/** How many Works are not applied, and how many deletions are pending. */
export function countUnfinished({ works, deletions }: ReconcileResult): number {
  return [...works.values()].filter(({ applied }) => !applied).length + deletions.length;
}

/** The messages of the applies and deletions that make `agent --once` fail. */
export function failuresIn({ works, deletions }: ReconcileResult): string[] {
  return [
    ...[...works]
      .filter(([, { applied, reason }]) => !applied && workReasonInfo(reason).failsOnce)
      .map(([key, { message }]) => message ?? `${describeKey(key)} is not applied.`),
    ...deletions
      .filter(({ reason }) => deletionReasonInfo(reason).failsOnce)
      .map(({ key, message }) => message ?? `${describeKey(key)} is not deleted.`),
  ];
}

/**
 * Whether the cluster is about to finish something by itself: a deletion, the withdrawal of a Job, starting to serve
 * a kind whose CRD has just been applied, or starting a dependency.
 */
export function isSettling({ works, deletions }: ReconcileResult): boolean {
  const reports = [...works];
  const definedGroups = reports
    .filter(([key, { applied }]) => applied && groupKindAt(key) === CRD)
    .map(([key]) => identityOf(key).name.replace(/^[^.]*\./, ''));
  return (
    deletions.some(({ reason }) => deletionReasonInfo(reason).isSettling) ||
    awaitsProgress(works) ||
    reports.some(([key, { reason }]) =>
      reason === 'UnknownKind' ? definedGroups.includes(identityOf(key).group) : workReasonInfo(reason).isSettling,
    )
  );
}
