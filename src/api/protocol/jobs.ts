import type { Manifest, ResourceRef } from '../kubernetes/identity.js';

/** The annotation that Kubernetes puts on the Jobs of a CronJob. The hub sets it on the Jobs of fleet CronJobs too. */
export const SCHEDULED_AT = 'batch.kubernetes.io/cronjob-scheduled-timestamp';

/**
 * Whether a fleet CronJob created this Job. Such a Job is not in the source, so a git revert cannot bring it back. The
 * name must match the scheduled time too, which rules out a renamed copy that someone has committed.
 */
export function isFiredJob({ metadata: { name, annotations } }: Manifest): boolean {
  const tick = Date.parse(annotations?.[SCHEDULED_AT] ?? '');
  return new RegExp(`-${Math.floor(tick / 60_000)}(-[0-9a-f]{6})?$`).test(name);
}

/**
 * The fields of a Job's spec whose edits in the source still reach a Job that has been given to a cluster, besides
 * `parallelism`. The hub copies them into the share's Work, and the agent patches them on the live Job.
 */
export const FOLLOWED_FIELDS = ['ttlSecondsAfterFinished', 'activeDeadlineSeconds'] as const;

/**
 * How the hub withdraws a share from a cluster, mildest first. A withdrawal can be escalated, but never cancelled.
 * - `IfUnstarted`: withdraw only if the agent has not claimed the share. A claimed share runs to its end.
 * - `Drain`: start no new pods, and let running pods finish.
 * - `Stop`: stop running pods too.
 */
export const WITHDRAWALS = ['IfUnstarted', 'Drain', 'Stop'] as const;
export type Withdrawal = (typeof WITHDRAWALS)[number];

/** The part of a Job's Work that identifies the share, and tells the agent whether to start or withdraw it. */
export interface ShareSpec {
  /** Unique within a cluster. Two Jobs with the same name and different share ids are different Jobs. */
  readonly id: string;
  /** The name of the Job in the source. */
  readonly job: string;
  /**
   * - `Open`: the agent may start the share, once.
   * - `Started`: the hub has seen the agent's claim, so the agent must not start the share again.
   * - `Closed`: the hub has recorded how the share ended, so the agent must not start it at all.
   */
  readonly phase: 'Open' | 'Started' | 'Closed';
  readonly withdraw?: Withdrawal;
  /** An RFC 3339 time after which the share must not start. */
  readonly startBy?: string;
}

export const SHARE_REPORT_STATES = [
  'Claimed',
  'Complete',
  'Failed',
  'Withdrawn',
  'NeverStarted',
  'Expired',
  'Lost',
] as const;

/** The UID, pod counts and times of a share's Job. They no longer change once the share has ended. */
export interface ShareCounts {
  readonly uid?: string;
  /** The number of pods that succeeded. Pods are told apart by UID, so none is counted twice. */
  readonly succeeded?: number;
  readonly failed?: number;
  readonly startTime?: string;
  readonly completionTime?: string;
}

/**
 * A share's status in an agent's report. The agent pushes `Claimed` before it starts the Job, and later the outcome.
 * Every state but `Claimed` is final.
 */
export interface ShareReport extends ShareCounts {
  readonly id: string;
  readonly state: (typeof SHARE_REPORT_STATES)[number];
}

/**
 * The states of a share in the ledger.
 * - `Published`, `Started`: active.
 * - `Withdrawn`: the agent gave the share back, with exact counts. The remaining completions are scheduled again.
 * - `Forced`: the hub took the share back without the agent's answer. The rest is scheduled again too.
 * - `Expired`: the starting deadline passed.
 * - `Lost`: the Job disappeared, and its progress is unknown.
 * - `Cancelled`: the share's Work was deleted.
 */
export const SHARE_STATES = [
  'Published',
  'Started',
  'Complete',
  'Failed',
  'Withdrawn',
  'Forced',
  'Expired',
  'Lost',
  'Cancelled',
] as const;

/** Some of a run's completions, given to one cluster. */
export interface Share extends ShareCounts {
  /**
   * The cluster's name. Empty in a placeholder share, which stands for completions that a recovered ledger has no
   * record of.
   */
  readonly cluster: string;
  readonly membershipId: string;
  /** The index of this share among the run's shares on this cluster, from 0. */
  readonly ordinal: number;
  /**
   * A duplicated run executes several full copies of the Job. This is the index of the copy, and 0 in a divided run.
   */
  readonly copy: number;
  readonly completions: number;
  readonly parallelism: number;
  /**
   * The retries that are left. Set when this share continues one that had already used part of the Job's
   * `backoffLimit`.
   */
  readonly backoffLimit?: number;
  readonly startBy?: string;
  readonly withdraw?: Withdrawal;
  readonly state: (typeof SHARE_STATES)[number];
}

/** The ways in which a run can end, worst first. */
export const RUN_OUTCOMES = ['Failed', 'Lost', 'Cancelled', 'Expired', 'Complete'] as const;

/**
 * One execution of a Job. A new run begins when the Job's name, immutable spec or `gitmada.io/run` annotation changes.
 */
export interface Run {
  readonly id: string;
  readonly resource: ResourceRef;
  /** The value of the `gitmada.io/run` annotation, or ''. */
  readonly token: string;
  /** When the hub first saw the run, in milliseconds since 1970. */
  readonly createdAt: number;
  /** When the Job left the source. Only ledgers from release 0.1.0 keep a full `Run` for such a Job. */
  readonly removedAt?: number;
  /**
   * The completions are split among clusters. Otherwise each cluster runs a full copy. This no longer changes once any
   * cluster has been given a share of the run.
   */
  readonly divided: boolean;
  /** The Job is Indexed or a work queue, so its completions cannot be split among clusters. */
  readonly whole: boolean;
  /** How many full copies of the Job must end for the run to end. A divided run has one copy. */
  readonly copies: number;
  /**
   * The run was rebuilt from incomplete records after the ledger was lost, so the hub starts no further copy of it.
   * This is unrelated to sealed Secrets. The name is part of the stored format.
   */
  readonly sealed?: boolean;
  readonly completions: number;
  readonly parallelism: number;
  readonly backoffLimit: number;
  readonly shares: readonly Share[];
  readonly outcome?: (typeof RUN_OUTCOMES)[number];
}

export const isActive = ({ state }: Share): boolean => state === 'Published' || state === 'Started';

/** Whether the share was withdrawn, so that its unfinished completions must be scheduled again. */
export const isHandedBack = ({ state }: Share): boolean => state === 'Withdrawn' || state === 'Forced';
