import type { Manifest, ResourceRef } from '../kubernetes/identity.js';

/** On the Jobs of a fleet CronJob, as on those of Kubernetes' own. */
export const SCHEDULED_AT = 'batch.kubernetes.io/cronjob-scheduled-timestamp';

/** No revert brings such a Job back. A renamed copy that someone has committed does not count. */
export function isFiredJob({ metadata: { name, annotations } }: Manifest): boolean {
  const tick = Date.parse(annotations?.[SCHEDULED_AT] ?? '');
  return new RegExp(`-${Math.floor(tick / 60_000)}(-[0-9a-f]{6})?$`).test(name);
}

/**
 * How a share is taken back. It is never undone, and can only grow stronger.
 * - `IfUnstarted`: only if the agent has not claimed it. A claimed share finishes where it is.
 * - `Drain`: no pod starts, and running ones finish.
 * - `Stop`: running pods are stopped too.
 */
export const WITHDRAWALS = ['IfUnstarted', 'Drain', 'Stop'] as const;
export type Withdrawal = (typeof WITHDRAWALS)[number];

/** What a Work says about the share of a Job that it holds. */
export interface ShareSpec {
  /** Unique within its cluster. A Job of the same name with another id is another Job. */
  readonly id: string;
  /** The name of the Job in the source. */
  readonly job: string;
  /**
   * - `Open`: it may be started, once.
   * - `Started`: the hub has seen its claim. It must not be started again.
   * - `Closed`: the hub has recorded its end. It must not be started at all.
   */
  readonly phase: 'Open' | 'Started' | 'Closed';
  readonly withdraw?: Withdrawal;
  /** An RFC 3339 time after which it must not start. */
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

/** What a share came to. Once the share has ended, none of it changes. */
export interface ShareCounts {
  readonly uid?: string;
  /** Pods, counted by UID. */
  readonly succeeded?: number;
  readonly failed?: number;
  readonly startTime?: string;
  readonly completionTime?: string;
}

/** The one slot in a report in which an agent claims a share, or gives it up. Every state but `Claimed` is final. */
export interface ShareReport extends ShareCounts {
  readonly id: string;
  readonly state: (typeof SHARE_REPORT_STATES)[number];
}

/**
 * - `Published`, `Started`: active.
 * - `Withdrawn`: given back with an exact count. `Forced`: taken back without one. What they did not do is placed again.
 * - `Expired`: its time to start passed. `Lost`: nobody can say how far it got. `Cancelled`: its Work was deleted.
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
  /** Empty for what a recovered ledger has no evidence of. */
  readonly cluster: string;
  readonly membershipId: string;
  /** Counts this run's shares on this cluster, from 0. */
  readonly ordinal: number;
  /** Which copy of the run it works on. A divided run has only copy 0. */
  readonly copy: number;
  readonly completions: number;
  readonly parallelism: number;
  /** Set on a share that takes over from one that used some of it. */
  readonly backoffLimit?: number;
  readonly startBy?: string;
  readonly withdraw?: Withdrawal;
  readonly state: (typeof SHARE_STATES)[number];
}

/** Worst first. */
export const RUN_OUTCOMES = ['Failed', 'Lost', 'Cancelled', 'Expired', 'Complete'] as const;

/** One execution of a Job: its identity, the immutable part of its spec, and its `gitmada.io/run` annotation. */
export interface Run {
  readonly id: string;
  readonly resource: ResourceRef;
  /** The value of the annotation, or ''. */
  readonly token: string;
  /** When the hub first saw it, in milliseconds since 1970. */
  readonly createdAt: number;
  /** When it left the source. Only release 0.1.0 kept such runs whole. */
  readonly removedAt?: number;
  /** Its clusters share the completions. Otherwise each runs a copy. Fixed by the first share. */
  readonly divided: boolean;
  /** An Indexed or work-queue Job, which cannot be cut. */
  readonly whole: boolean;
  /** How many copies must end for the run to end. */
  readonly copies: number;
  /** It was recovered from incomplete evidence, so it gets no further copy. */
  readonly sealed?: boolean;
  readonly completions: number;
  readonly parallelism: number;
  readonly backoffLimit: number;
  readonly shares: readonly Share[];
  readonly outcome?: (typeof RUN_OUTCOMES)[number];
}

export const isActive = ({ state }: Share): boolean => state === 'Published' || state === 'Started';

/** What such a share did not complete is owed again. */
export const isHandedBack = ({ state }: Share): boolean => state === 'Withdrawn' || state === 'Forced';
