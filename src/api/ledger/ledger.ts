import type { Diagnostic } from '../diagnostics.js';
import { type ResourceKey, type ResourceRef, keyOf } from '../kubernetes/identity.js';
import type { ClusterAccess } from '../protocol/cluster-access.js';
import type { HeartbeatSettings } from '../protocol/heartbeat-period.js';
import type { Run } from '../protocol/jobs.js';
import type { Seals } from '../protocol/secrets.js';
import type { LedgerPosition, WorkFile, WorkId } from '../protocol/work.js';
import type { ResourceList } from '../source/cluster.js';
import type { Eviction, ReplicaMove, TimedTaint } from '../source/failover.js';
import type { PolicyRef, PropagationSpec } from '../source/policy.js';
import type { RolloutRecord, ScaleRecord } from '../source/rollout.js';
import type { LuaRule } from '../source/rules.js';
import type { Variant } from '../source/source.js';
import type { ClusterSet } from './cluster-set.js';
import type { RememberedRuns } from './remembered-runs.js';
import type { SkippedPeriod } from './skipped-time.js';

export type Liveness = 'NeverReported' | 'Reporting' | 'Silent';

/** A cluster that has a work branch. */
export interface Member extends ClusterAccess, HeartbeatSettings {
  readonly name: string;
  readonly membershipId: string;
  /** Reports count only once the agent has accepted this sequence. */
  readonly since: number;
  readonly liveness: Liveness;
  /** Until it reports: it has been given a Work at some time, which its agent may be running unheard. */
  readonly hadWorks?: boolean;
  /** While it is silent: the heartbeat commit after which none came. */
  readonly lastHeartbeat?: string;
  /** While it is silent: that heartbeat's serial, so that a hub that restarts takes no earlier one for new. */
  readonly lastSerial?: number;
  /** For one with a state repository: the sequence since which its Works have held no Secret in the clear. */
  readonly sealedSince?: number;
  readonly taints?: readonly TimedTaint[];
  /** Set once its Cluster has left the source. It is then out of scheduling and status, and stays only to be drained. */
  readonly leaving?: { readonly approved?: boolean; readonly keepWorkloads?: boolean; readonly emptied?: boolean };
}

/** Clusters that each get the same number of replicas. Kinds without replicas have no count. */
export interface Assignment {
  readonly clusters: ClusterSet;
  readonly replicas?: number;
}

export interface Group extends Assignment {
  /** The object's name in these clusters, where it is not the template's. A Job's later shares have their own. */
  readonly name?: string;
}

/** What placement wants. `work` is absent where it could not be rendered. */
export interface TargetGroup extends Group {
  readonly work?: WorkId;
}

/** What the clusters' work branches hold. */
export interface ReleasedGroup extends Group {
  readonly work: WorkFile;
  /** The Work carries the mark of suspension. */
  readonly suspended?: boolean;
}

export type ScheduleReason = 'Success' | 'NoClusterFit' | 'Unschedulable' | 'SchedulerError';

/** The scheduler's last word on a resource, and its starting point next time. */
export interface Schedule {
  readonly reason: ScheduleReason;
  readonly message?: string;
  readonly assignments: readonly Assignment[];
  /** The total that was asked for, and what each replica needs. */
  readonly replicas?: number;
  readonly request?: ResourceList;
  /** The term of `clusterAffinities` in use. */
  readonly affinityName?: string;
  /** A digest of what may move this resource. While it stands, the assignments stand. */
  readonly basis?: string;
  /** A rebalance was asked for and has not succeeded yet. */
  readonly rebalance?: boolean;
}

/** The policy that governs a resource, as it was when it last took effect. */
export interface Claim {
  readonly policy: PolicyRef;
  readonly spec: PropagationSpec;
}

export type Gate =
  | 'RenderFailed'
  | 'Policy'
  | 'Suspension'
  | 'HeldDeletion'
  | 'InUse'
  | 'Preservation'
  | 'Hook'
  | 'JobStart'
  | 'JobHandover'
  | 'Eviction'
  | 'MakeBeforeBreak'
  | 'Rollout'
  | 'Sealing'
  | 'CronHandover';

/** Why some clusters do not have their target yet. */
export interface Wait {
  readonly clusters: ClusterSet;
  readonly gate: Gate;
  /** A stable code, within the gate. */
  readonly reason: string;
  readonly message: string;
}

/** Clusters whose Work went in the decision of this sequence. */
export interface Vacated {
  readonly clusters: ClusterSet;
  readonly sequence: number;
}

/** Everything decided about one resource. It lasts while the template does, or any of its Works. */
export interface Binding {
  readonly resource: ResourceRef;
  /** The template has left the source. */
  readonly removed?: boolean;
  /** A digest of the template, so that a lazy policy can tell when it changes. */
  readonly template?: string;
  /** It needs no policy to be placed: a Namespace, or the parts of a FederatedResourceQuota. */
  readonly everywhere?: boolean;
  /** For a Job: the id of its run. */
  readonly run?: string;
  /** For a Job that the hub fired: its CronJob. */
  readonly firedBy?: ResourceKey;
  /** For a CronJob: where it may still be firing, because its removal is not confirmed. */
  readonly vacated?: readonly Vacated[];
  readonly claim?: Claim;
  readonly schedule?: Schedule;
  /** The resources that brought this one along, and where to. */
  readonly requiredBy?: readonly { readonly resource: ResourceRef; readonly clusters: ClusterSet }[];
  readonly evictions?: readonly Eviction[];
  /** Under application failover: since when it has been unhealthy, and where. */
  readonly unhealthy?: readonly { readonly clusters: ClusterSet; readonly since: number }[];
  readonly move?: ReplicaMove;
  readonly target: readonly TargetGroup[];
  readonly released: readonly ReleasedGroup[];
  readonly waits: readonly Wait[];
  /** Clusters on which its deletion is approved but has yet to pass another gate. */
  readonly granted?: ClusterSet;
}

type FiredVariant = Pick<Variant, 'manifest' | 'targetCluster'>;

/** A Job as it was when it was fired. Later edits to its CronJob do not reach it. */
export interface FiredJob {
  readonly tick: number;
  readonly variants: readonly [FiredVariant, ...FiredVariant[]];
}

export interface SkippedTicks extends SkippedPeriod {
  /**
   * - `Unwatched`: the hub was not firing the CronJob then, or has no record.
   * - `Resumed`: the clock has come back into it, and its ticks fire.
   */
  readonly state?: 'Unwatched' | 'Resumed';
}

/** What the hub keeps for a CronJob that it fires. Times are milliseconds since 1970. */
export interface CronState {
  readonly resource: ResourceRef;
  /** Only later ticks are the hub's. Absent while the clusters may be firing it. */
  readonly since?: number;
  /** The highest, which is not the latest if a clock was ahead. */
  readonly lastTick?: number;
  /** The only ticks before `since` or `lastTick` that may still fire. */
  readonly skipped?: readonly SkippedTicks[];
  readonly lastSuccess?: number;
  /** Those that are running and those in its history, oldest first. */
  readonly jobs: readonly FiredJob[];
}

/** The source commit that a decision was made from. */
export interface SourcePin {
  readonly commit: string;
  /** The tree at the source's path. The ledger's own tree holds it, so it outlives a force-push. */
  readonly tree: string;
}

/** A former member whose refs have yet to be removed from a state repository, which nothing else may name any more. */
export interface FormerMember {
  readonly name: string;
  readonly stateRepo: string;
  readonly since: number;
}

/** What a hub needs to tell that its clock differs from the one that wrote the ledger. In milliseconds. */
export interface LedgerClock {
  /** The time of the last decision, by the clock that made it. */
  readonly at: number;
  /** How far the clock was set back, the latest last, for each time that it has not since jumped forward as far. */
  readonly setBacks?: readonly number[];
  /** When it was last set back, by the clock that was behind. */
  readonly setBackAt?: number;
  /** When a decision was last made only to show that the clock has run on without a jump. */
  readonly checkedAt?: number;
  /** The last jump forward that was too long to believe. Waits did not count it. */
  readonly leap?: Required<SkippedPeriod>;
  /** When runs past `rememberJobsFor` were last looked for. */
  readonly sweptAt?: number;
}

/** Every decision in force. Sequence 0 is the empty ledger, which is never stored. */
export interface Ledger extends LedgerPosition {
  readonly fleetId: string;
  readonly source?: SourcePin;
  /** Set while the tip of the source branch cannot be used. */
  readonly refused?: { readonly commit?: string; readonly diagnostics: readonly Diagnostic[] };
  /** The Lua rules that every agent is sent. */
  readonly rules?: readonly LuaRule[];
  readonly members: ReadonlyMap<string, Member>;
  /** The hub sets it after `decide`. */
  readonly departures?: readonly FormerMember[];
  readonly bindings: ReadonlyMap<ResourceKey, Binding>;
  /** The runs of the source's Jobs, and those of removed Jobs that still have Works. By id. */
  readonly runs: ReadonlyMap<string, Run>;
  /** All other runs. It is the same object for as long as it does not change. */
  readonly remembered?: RememberedRuns;
  readonly crons: ReadonlyMap<ResourceKey, CronState>;
  readonly rollouts: ReadonlyMap<string, RolloutRecord>;
  /** By the workload that they scale. */
  readonly scales: ReadonlyMap<ResourceKey, ScaleRecord>;
  /** What goes out in place of the Works of Secrets. The hub sets it after `decide`. */
  readonly seals?: Seals;
  /** Stored with each decision. Only `checkedAt` is a reason for one. */
  readonly clock?: LedgerClock;
  /** The state of the limit on evictions: when all so far will have been earned. */
  readonly evictionsPaidAt?: number;
  /** Digests of one-time requests, such as approvals, that the hub has seen. None acts twice. */
  readonly spent: ReadonlySet<string>;
}

/** The key under which work branches and reports know a group's object. */
export function objectKeyOf({ resource }: Pick<Binding, 'resource'>, { name }: Pick<Group, 'name'>): ResourceKey {
  return keyOf(name === undefined ? resource : { ...resource, name });
}

/** The source trees of the Rollouts' last completed revisions. */
export function pastTrees({ rollouts }: Pick<Ledger, 'rollouts'>): string[] {
  return [...new Set([...rollouts.values()].flatMap(({ stable }) => stable?.tree ?? []))];
}
