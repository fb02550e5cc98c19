import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import { type CommitChanges, commitHistory } from '../../api/ledger/commit-changes.js';
import { hookOriginsOf } from '../../decide/features/charts/hook-origins.js';
import type { FleetStatus } from '../fleet-status.js';
import { isPlaced } from '../overview/unplaced.js';
import { PENDING, type StatusGroup } from '../progress/placement-status.js';
import {
  type Assessment,
  type CommitProgress,
  type ProgressScope,
  type ResourceGroup,
  assess,
  neverReported,
  withDefaults,
} from '../progress/progress.js';
import type { ResourceStatus } from '../progress/resource-status.js';
import { Coverage } from './coverage.js';
import { withoutCronRuns } from './cron-runs.js';
import { hasBrokenObject } from './failures.js';

/** A commit's progress, counting only what it changed. `gitmada status` prints this as JSON, so fields must not change. */
export interface CommitVerdict extends CommitProgress {
  /**
   * `Failed` need not last unless `final` is set. `Superseded` means that later commits have changed the same resources,
   * so that this commit's versions will never be live.
   */
  readonly state: 'Live' | 'Pending' | 'Failed' | 'Superseded';
  /** The first later commit that has changed some of the same resources. */
  readonly overwrittenBy?: string;
}

export interface Judgement {
  readonly verdict: CommitVerdict;
  /** The placements that the verdict's reason describes, unless it describes a halted Rollout or the clusters. */
  readonly worst?: ResourceGroup;
  /** What the commit answers for. */
  readonly scope: Required<ProgressScope>;
  /** The placements that it does not answer for. */
  readonly others: readonly ResourceStatus[];
  /** The resources that the commit added or edited, and that no policy selects. They do not hold it up. */
  readonly unplaced: readonly ResourceKey[];
}

export interface JudgeOptions extends ProgressScope {
  /** Default: the commit in force. One that `commitHistory` lacks answers for the whole fleet. */
  readonly commit?: string;
  /** Judge everything in the scope, whatever the commit changed. */
  readonly everything?: boolean;
  /** A cause in the pods, such as a crash loop, leaves the commit pending until a controller gives up. */
  readonly toleratesCauses?: boolean;
}

/** Judges a commit by what it changed. */
export function judgeCommit(fleet: FleetStatus, options: JudgeOptions = {}): CommitVerdict {
  return judgementOf(fleet, options).verdict;
}

export function judgementOf(fleet: FleetStatus, options: JudgeOptions = {}): Judgement {
  const { commit = fleet.ledger.source?.commit ?? '', everything } = options;
  const history = everything ? [] : commitHistory(fleet.ledger);
  const at = history.findIndex((each) => each.commit === commit);
  const record = history[at] ?? { commit, sequence: 0, everything: true, changed: [] };
  const coverage = new Coverage(record, at < 0 ? [] : history.slice(at + 1), hookOriginsOf(fleet.ledger));
  const whole = withDefaults(fleet, options);
  const { inside: judged, outside: runs } = withoutCronRuns(whole.statuses);
  const { inside, outside } = everything ? { inside: judged, outside: [] } : coverage.divide(judged);
  const statuses = underNewRules(fleet, inside, record);
  const scope = record.everything ? { ...whole, statuses } : narrowed(fleet, whole, statuses, coverage);
  const judge: Judge = (part) => outcomeOf(fleet, part, options);
  const { progress, worst, state, overwrittenBy } = judgeChanges(judge, scope, coverage, whole.statuses);
  const verdict = { state, ...progress, commit: commit || undefined, overwrittenBy };
  return {
    verdict,
    worst,
    scope,
    others: [...outside, ...runs],
    unplaced: coverage.keys.filter((key) => isUnplaced(fleet, key)),
  };
}

function isUnplaced({ ledger }: FleetStatus, key: ResourceKey): boolean {
  const binding = ledger.bindings.get(key);
  // A PriorityClass may be there only for a policy's `schedulePriority`.
  if (!binding || binding.removed || binding.resource.kind === 'PriorityClass') return false;
  return binding.target.length === 0 && !isPlaced(binding);
}

type Outcome = Assessment & Pick<CommitVerdict, 'state' | 'overwrittenBy'>;
type Judge = (scope: Required<ProgressScope>) => Outcome;

/**
 * A commit of which a part was changed again is live once that part is, in the later version. If the later version
 * fails, that is not this commit's failure.
 */
function judgeChanges(
  judge: Judge,
  scope: Required<ProgressScope>,
  coverage: Coverage,
  all: readonly ResourceStatus[],
): Outcome {
  const together = judge(scope);
  if (coverage.later.length === 0) return together;
  const { inside: overwritten, outside: own } = coverage.divideByLater(scope.statuses);
  const { keys } = coverage;
  const present = new Set(all.map(({ key }) => key));
  const gone = keys.filter((key) => !present.has(key));
  const overwrittenBy = coverage.overwriterOf([...gone, ...overwritten.map(({ key }) => key)]);
  if (overwrittenBy === undefined) return together;

  const superseded = { ...together, state: 'Superseded' as const, overwrittenBy };
  const left = new Set(own.map(({ key }) => key));
  if (!coverage.record.joined && keys.every((key) => !left.has(key) && coverage.overwriterOf([key]))) return superseded;
  if (together.state !== 'Failed') return { ...together, overwrittenBy };
  const rest = judge({ ...scope, statuses: own });
  if (rest.state === 'Live') return superseded;
  const { reason, failed, final } = rest.progress;
  return { ...rest, progress: { ...together.progress, reason, failed, final }, overwrittenBy };
}

function outcomeOf(fleet: FleetStatus, scope: Required<ProgressScope>, { toleratesCauses }: JudgeOptions): Outcome {
  const { progress, worst } = assess(fleet, scope);
  const failed = progress.failed || hasBrokenObject(scope, toleratesCauses);
  return { progress: { ...progress, failed }, worst, state: failed ? 'Failed' : progress.healthy ? 'Live' : 'Pending' };
}

/** Limits a scope to the clusters and Rollouts that a commit's changes reach. */
function narrowed(
  fleet: FleetStatus,
  whole: Required<ProgressScope>,
  statuses: readonly ResourceStatus[],
  { record }: Coverage,
): Required<ProgressScope> {
  const { joined = ClusterSet.EMPTY, rollouts = [] } = record;
  const reached = ClusterSet.union([joined, clustersOf(statuses.flatMap(({ groups }) => groups))]);
  return {
    ...whole,
    statuses,
    clusters: whole.clusters.intersect(reached),
    rollouts: whole.rollouts.filter((name) => rollouts.includes(name)),
    awaited: ClusterSet.union([whole.awaited, neverReported(fleet, joined.intersect(whole.clusters))]),
  };
}

/** New Lua rules change no Work, so only the decision that a report names tells which rules it was judged by. */
function underNewRules(
  fleet: FleetStatus,
  statuses: readonly ResourceStatus[],
  { rulesSequence }: CommitChanges,
): readonly ResourceStatus[] {
  if (rulesSequence === undefined) return statuses;
  const behind = fleet.clusters.filter((name) => (fleet.reportOf(name)?.accepted?.sequence ?? 0) < rulesSequence);
  if (behind.size === 0) return statuses;
  const split = (group: StatusGroup): StatusGroup[] => {
    const stale = group.applied && group.state !== 'Silent' ? group.clusters.intersect(behind) : ClusterSet.EMPTY;
    if (stale.size === 0) return [group];
    const parts = [
      { ...group, clusters: group.clusters.minus(stale) },
      { ...PENDING, clusters: stale },
    ];
    return parts.filter(({ clusters }) => clusters.size > 0);
  };
  return statuses.map((status) => ({ ...status, groups: status.groups.flatMap(split) }));
}
