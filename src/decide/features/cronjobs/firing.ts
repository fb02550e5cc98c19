import { errorAt } from '../../../api/diagnostics.js';
import { type ResourceKey, describeResource, keyOf, refOf } from '../../../api/kubernetes/identity.js';
import { clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Binding, Ledger } from '../../../api/ledger/ledger.js';
import { SHORTEST_SKIP_MS } from '../../../api/ledger/skipped-time.js';
import { type Run, isActive } from '../../../api/protocol/jobs.js';
import type { Template } from '../../../api/source/source.js';
import { sum } from '../../../base/collections.js';
import { stringAt } from '../../../base/json.js';
import { sameDigest } from '../../ledger/section.js';
import type { ObservedClusters } from '../../members/clusters.js';
import type { DecisionInputs } from '../../model/inputs.js';
import { primaryManifest } from '../../model/manifests.js';
import { type StageEffects, type StageResult, combine } from '../../model/stage.js';
import type { JobRuns } from '../jobs/runs.js';
import { firedKeyOf } from './fired-jobs.js';
import { checkFleetCronJob, cronIndexOf, firableSpec } from './lint.js';
import { unconfirmedRemovals } from './removals.js';
import { startFiring } from './skipped-ticks.js';
import { type CronProblem, isCronJob, isFleetCronJob } from './spec.js';
import type { CronState } from './state.js';
import { type RunOf, fireDue, isWaitingForCluster, prune } from './ticks.js';

/**
 * A pause for when the hub takes a CronJob over from the clusters, or hands it back. Their clocks may differ by this
 * much, so without the pause both could fire the same tick.
 */
const CLOCK_MARGIN_MS = 30_000;

/** What the hub has done about the fleet's CronJobs in one pass. */
export interface CronFiring extends Pick<Ledger, 'crons'> {
  /**
   * The fleet CronJobs that cannot be fired, each with its problem. Until the problem is fixed, the hub creates no Jobs
   * for the CronJob, and any copies of the CronJob in clusters stay there.
   */
  readonly problems: ReadonlyMap<ResourceKey, CronProblem>;
  /**
   * CronJobs that are going back from the hub to the clusters, but must not be sent to any cluster yet. The hub's last
   * tick is too recent, or its Jobs are still running and `concurrencyPolicy` allows no overlap.
   */
  readonly stillOnHub: ReadonlySet<ResourceKey>;
}

/** For the context of a gate that needs the result of `fireCronJobs`. */
export interface WithCronFiring {
  readonly firing: CronFiring;
}

interface FiringInputs extends Pick<DecisionInputs, 'source' | 'ledger' | 'now'> {
  readonly clusters: ObservedClusters;
  readonly runOf: RunOf;
}

/** The result for one CronJob. Without `state`, the ledger keeps nothing about it. */
interface CronStep extends StageEffects {
  readonly state?: CronState;
  readonly problem?: CronProblem;
  readonly isStillOnHub?: boolean;
}

/** Fires the ticks that are due, and prunes each CronJob's finished Jobs. */
export function fireCronJobs(
  { source, ledger, now }: DecisionInputs,
  clusters: ObservedClusters,
  runs: JobRuns,
): StageResult<CronFiring> {
  const runOf: RunOf = (job) => runs.runOf(firedKeyOf(job), job.variants[0].manifest).run;
  const inputs = { source, ledger, now, clusters, runOf };
  const crons = new Map<ResourceKey, CronState>();
  const problems = new Map<ResourceKey, CronProblem>();
  const stillOnHub = new Set<ResourceKey>();
  const steps: StageEffects[] = [{ records: { crons } }];
  for (const template of cronIndexOf(source).cronJobs) {
    const before = ledger.crons.get(template.key);
    const advance = isFleetCronJob(primaryManifest(template)) ? fireOnHub : returnToClusters;
    const { state, problem, isStillOnHub, ...effects } = advance(template, before, inputs);
    // An unchanged state stays the same object, which keeps the caches that are keyed by its Jobs valid.
    if (state) crons.set(template.key, before && sameDigest(before, state) ? before : state);
    if (problem) problems.set(template.key, problem);
    if (isStillOnHub) stillOnHub.add(template.key);
    steps.push(effects);
  }
  return { value: { crons, problems, stillOnHub }, ...combine(steps) };
}

function fireOnHub(template: Template, before: CronState | undefined, inputs: FiringInputs): CronStep {
  const { source, ledger, now, clusters, runOf } = inputs;
  const [{ manifest, location }] = template.variants;
  const resource = refOf(manifest);
  const spec = firableSpec(template, source, clusters.fleet);
  if (!spec) return { state: before };
  if ('code' in spec) {
    const diagnostics = [errorAt(location, spec.code, `${describeResource(resource)}: ${spec.message}.`)];
    return { state: before, problem: spec, diagnostics };
  }

  const pruned = prune(before ?? { resource, jobs: [] }, spec, runOf);
  const binding = ledger.bindings.get(template.key);
  // The hub does not fire while any cluster may still have a copy of the CronJob, which would fire too.
  const copies = [...(binding?.released ?? []), ...unconfirmedRemovals(binding, template, clusters)];
  if (clustersOf(copies).minus(clusters.abandoned).size > 0) return { state: { ...pruned, since: undefined } };
  const from = now + (binding?.vacated ? CLOCK_MARGIN_MS : 0);
  const started = pruned.since === undefined ? startFiring(pruned, from, sum(ledger.clock?.setBacks ?? [])) : pruned;
  return {
    ...fireDue(started, template, spec, { now, runOf }),
    diagnostics: checkFleetCronJob(template, spec, source, now),
  };
}

/** For a CronJob that the hub no longer fires: the runs in progress finish, and the finished Jobs are pruned. */
function returnToClusters(template: Template, before: CronState | undefined, { now, runOf }: FiringInputs): CronStep {
  if (!before) return {};
  const pruned = prune(before, { keepSucceeded: 0, keepFailed: 0 }, runOf);
  const jobs = pruned.jobs.filter((job) => !isWaitingForCluster(job, runOf(job)));
  const safeAt = (before.lastTick ?? 0) + CLOCK_MARGIN_MS;
  // A last tick far in the future came from a wrong clock, and there is no point in making the clusters wait for it.
  const isTickRecent = now < safeAt && safeAt - now < SHORTEST_SKIP_MS;
  const allowsOverlap = (stringAt(primaryManifest(template), 'spec', 'concurrencyPolicy') ?? 'Allow') === 'Allow';
  return {
    state: isTickRecent || jobs.length > 0 ? { ...pruned, since: undefined, jobs } : undefined,
    isStillOnHub: isTickRecent || (jobs.length > 0 && !allowsOverlap),
    wakeAt: isTickRecent ? safeAt : undefined,
  };
}

/**
 * A decision runs its stages in one or more passes, and CronJobs fire early in each pass. This asks for another pass if
 * a later stage may have unblocked a tick, by changing a fired Job's run or removing a CronJob from its last cluster.
 */
export function reviewFiring({ observed }: JobRuns, before: Ledger, after: Ledger): StageEffects {
  const stateOf = (run: Run | undefined): string => `${run?.outcome} ${run?.shares.some(isActive) ?? false}`;
  const affectsFiring = ({ resource, firedBy, removed, run = '', released }: Binding): boolean => {
    if (removed) return false;
    if (firedBy === undefined)
      return (
        released.length === 0 && isCronJob(resource) && Boolean(before.bindings.get(keyOf(resource))?.released.length)
      );
    // A run that was fired in this pass matters only if it has already ended. Otherwise no further tick can be due.
    if (!observed.has(run)) return after.runs.get(run)?.outcome !== undefined;
    return stateOf(observed.get(run)) !== stateOf(after.runs.get(run));
  };
  return { rerun: [...after.bindings.values()].some(affectsFiring) };
}
