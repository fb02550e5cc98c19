// The reasons that an agent gives for the health of an applied object, from the object's own status. They share the
// field `reason` of a report with WORK_REASONS and CAUSE_REASONS, so no code may be in two of these tables.
import type { Health } from './report.js';

export interface HealthReasonInfo {
  readonly description: string;
  /** What the views show. A workload that is rolling out is `Unhealthy`, as in Karmada, and shown as `Progressing`. */
  readonly state: 'Unhealthy' | 'Progressing' | 'Healthy';
  /** The object's controller has declared the failure, and waiting will not end it. A Rollout halts at once. */
  readonly isFinal?: boolean;
  /** The object may still serve, or is configuration that a move would not fix. Application failover leaves it. */
  readonly preventsFailover?: boolean;
  /** About a Job that a CronJob started. The CronJob's health stays `Healthy`, and no commit answers for the run. */
  readonly isAboutRun?: boolean;
}

export const HEALTH_REASONS = {
  RollingOut: {
    state: 'Progressing',
    description: 'The workload is starting or replacing pods, and nothing has failed so far.',
  },
  ProgressDeadlineExceeded: {
    state: 'Unhealthy',
    isFinal: true,
    description:
      "The Deployment's update has made no progress for `progressDeadlineSeconds`. Commit a fix, or revert the change.",
  },
  ReplicaFailure: {
    state: 'Unhealthy',
    description: 'The API server refuses to create the pods. Fix the error in the message.',
  },
  NoPodReady: {
    state: 'Unhealthy',
    description: 'None of the pods is ready.',
  },
  PodsNotReady: {
    state: 'Unhealthy',
    description: 'Some of the pods are not ready.',
  },
  Paused: {
    state: 'Progressing',
    description: 'The object is paused or suspended before it has finished, and stays so until you resume it.',
  },
  BeingDeleted: {
    state: 'Unhealthy',
    description: 'Someone has deleted the object in the cluster, and it waits for its finalizers.',
  },
  NoAddress: {
    state: 'Unhealthy',
    description:
      "The LoadBalancer Service or the Ingress has no address. Check the cluster's load balancer or ingress controller.",
  },
  ClaimNotBound: {
    state: 'Unhealthy',
    description: 'The PersistentVolumeClaim has no volume. Check its StorageClass and the provisioner.',
  },
  BudgetNotMet: {
    state: 'Unhealthy',
    description: 'Fewer pods are healthy than the PodDisruptionBudget asks for.',
  },
  JobRunning: {
    state: 'Progressing',
    description: 'The Job has not finished yet.',
  },
  BackoffLimitExceeded: {
    state: 'Unhealthy',
    isFinal: true,
    description: "The Job's pods have failed more often than `backoffLimit` allows.",
  },
  DeadlineExceeded: {
    state: 'Unhealthy',
    isFinal: true,
    description: 'The Job or Pod has run for longer than `activeDeadlineSeconds`.',
  },
  JobFailed: {
    state: 'Unhealthy',
    isFinal: true,
    description: 'The Job has failed for another reason, such as its `podFailurePolicy`.',
  },
  LastRunFailed: {
    state: 'Unhealthy',
    isAboutRun: true,
    description:
      'The last Job that the cluster started for this CronJob has failed. This lasts until a run succeeds, and holds nothing up.',
  },
  LastRunStuck: {
    state: 'Unhealthy',
    isAboutRun: true,
    description:
      'A Job that the cluster started for this CronJob cannot start or keep its pods. This lasts until a run gets going, and holds nothing up.',
  },
  Degraded: {
    state: 'Unhealthy',
    isFinal: true,
    description: "The object's controller has given up, as with an aborted canary. Commit a fix, or revert the change.",
  },
  NotReady: {
    state: 'Unhealthy',
    description:
      "The object's controller reports a problem, and may still get past it. The message has the condition or field.",
  },
  Impaired: {
    state: 'Unhealthy',
    preventsFailover: true,
    description:
      'One condition or part of the object reports a problem, and the whole is not said to be down. Application failover ignores this.',
  },
  Reconciling: {
    state: 'Progressing',
    description: "The object's controller is still working on it. The message has the condition or field.",
  },
  StaleStatus: {
    state: 'Progressing',
    description:
      'The status is about an earlier version of the object. If this lasts, check that its controller is running.',
  },
  UnchangedStatus: {
    state: 'Progressing',
    description:
      'The spec has just changed, and the healthy status has not, and has no `observedGeneration`. This ends within 15 seconds.',
  },
  AwaitingStatus: {
    state: 'Progressing',
    description:
      'The object should get a status and has none yet. If this lasts, check that its controller is running.',
  },
  UnrecognizedStatus: {
    state: 'Progressing',
    description: 'The phase or state is in words that gitmada does not know. Write a Lua rule for the kind.',
  },
  RuleNotMet: {
    state: 'Unhealthy',
    description: 'Your Lua rule for health returned false.',
  },
  NoMetrics: {
    state: 'Healthy',
    description:
      'The autoscaler gets no metrics, so it only keeps the replicas within its bounds. Nothing waits for it.',
  },
  NoStatus: {
    state: 'Healthy',
    description:
      'The kind seems never to get a status that tells its health, so nothing waits for one. Views show "no status".',
  },
} as const satisfies Record<string, HealthReasonInfo>;

export type HealthReason = keyof typeof HEALTH_REASONS;

/** An object's health. Anything but `Healthy` has a reason, and a message of one line. */
export interface HealthVerdict<Reason extends string = HealthReason> {
  readonly health: Health;
  readonly reason?: Reason;
  readonly message?: string;
}
