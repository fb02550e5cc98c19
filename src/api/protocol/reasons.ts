// Every reason code that an agent reports. To add one, add a row here: the agent can write no other code, and the
// status views and the reference read these tables. In a stored report a reason is a plain string, because an agent
// may be newer than the hub that reads its report.

/** What `gitmada status` shows for an object on one cluster, when the agent reports a reason for it. */
export type ReportedState = 'Failed' | 'Held' | 'Deleting' | 'Pending';

/** All properties but `description` and `isSettling` matter only when the Work is reported with `applied: false`. */
export interface WorkReasonInfo {
  readonly description: string;
  readonly state: ReportedState;
  /** The agent logs a warning, records an ApplyFailed Event, and counts the Work as failed in its metrics. */
  readonly isFailure: boolean;
  /** `agent --once` exits with 1 if the reason is still reported at the end of the run. */
  readonly failsOnce: boolean;
  /** The cluster should get past this by itself within seconds, so `agent --once` waits for it. */
  readonly isSettling: boolean;
  /** A Rollout counts the cluster as failed. */
  readonly failsRollout: boolean;
}

const FAILURE = { state: 'Failed', isFailure: true, failsOnce: true, isSettling: false, failsRollout: false } as const;
const WAIT = { state: 'Pending', isFailure: false, failsOnce: false, isSettling: false, failsRollout: false } as const;

/** Why a Work is not applied, or what else there is to know about its object. */
export const WORK_REASONS = {
  ApplyFailed: {
    ...FAILURE,
    failsRollout: true,
    description: 'The object could not be written, so fix the error in the message while the agent keeps retrying.',
  },
  Conflict: {
    ...FAILURE,
    failsRollout: true,
    description:
      'The object exists and is not managed by this fleet, so set `conflictResolution: Overwrite`, or for a Job delete or rename one of the two.',
  },
  UnknownKind: {
    ...FAILURE,
    description: 'The cluster does not serve this kind or version, so install its CRD or change the `apiVersion`.',
  },
  Duplicate: {
    ...FAILURE,
    description: 'Two Works name the same object in this cluster, so remove one of the manifests.',
  },
  Contested: {
    ...FAILURE,
    description:
      'Another controller changed the object five times in a row, so drift is repaired up to five minutes apart until you stop that controller or drop the field.',
  },
  Flapping: {
    ...WAIT,
    description:
      'The object keeps switching between healthy and unhealthy, and is not shown as healthy until that has stopped for two heartbeat periods.',
  },
  RuleFailed: {
    ...FAILURE,
    description: 'A Lua rule for health or status threw an error, so health is `Unknown` until you fix the rule.',
  },
  Terminating: {
    ...FAILURE,
    state: 'Deleting',
    isSettling: true,
    description: 'The object, or an earlier run of the Job, is being deleted, and the agent waits until it is gone.',
  },
  Blocked: {
    ...WAIT,
    failsOnce: true,
    description:
      'The object waits for a slow answer from the API server, or for an object that it needs and that a webhook holds up.',
  },
  AdoptingValues: {
    ...WAIT,
    failsOnce: true,
    description:
      'The cluster already has values that the Chart would generate, such as a password, and the object waits until the hub has taken them over.',
  },
  WaitingForConfig: {
    ...WAIT,
    description:
      'The workload has `gitmada.io/restart-on-change`, and its pods roll once the ConfigMap or Secret in the message is applied.',
  },
  AwaitingDependency: {
    ...WAIT,
    state: 'Held',
    description: 'The object is created or changed once a dependency, or an earlier sync wave, is healthy.',
  },
  DependencyFailed: {
    ...WAIT,
    state: 'Held',
    description: 'The object waits for a dependency that has failed, so fix the object that the message names last.',
  },
  Unanswered: {
    ...FAILURE,
    description:
      'Requests for objects of this kind or namespace hang, so repair or remove the webhook that covers them while the agent keeps retrying.',
  },
  Collecting: {
    ...WAIT,
    failsOnce: true,
    isSettling: true,
    description:
      'The workload was deleted, and is created again once the garbage collector has begun to delete its ReplicaSets, pods or Jobs.',
  },
  Recreating: {
    ...WAIT,
    failsOnce: true,
    isSettling: true,
    description: 'The object is being deleted to change an immutable field, and is created again once it is gone.',
  },
  NeedsApproval: {
    ...WAIT,
    state: 'Held',
    description:
      'Recreating the object to change an immutable field would lose data, so revert the change, or run `gitmada approve` and commit the result.',
  },
  Held: {
    ...WAIT,
    state: 'Held',
    description: 'The agent leaves the object alone until you remove `gitmada.io/hold` from it or from its namespace.',
  },
  Suspended: {
    ...WAIT,
    state: 'Held',
    description: 'The agent neither applies nor repairs the object while its policy suspends dispatching.',
  },
  Starting: {
    ...WAIT,
    description: "The Job starts once the agent's claim on it has been pushed to the status branch.",
  },
  Waiting: {
    ...WAIT,
    description:
      'The agent leaves a Job alone until it has read the status branch or a newer work commit, and its own Deployment until a pod is available.',
  },
  Busy: {
    ...FAILURE,
    state: 'Pending',
    isSettling: true,
    description: 'The Job changed during each attempt to write it, and the agent will try again.',
  },
  Withdrawing: {
    ...WAIT,
    isSettling: true,
    description: 'The Job is being withdrawn, and the agent waits for the Job controller or for pods to stop.',
  },
  Draining: {
    ...WAIT,
    description: 'The Job is being withdrawn, and the agent waits for its running pods to finish.',
  },
  NoShare: {
    ...FAILURE,
    description: "The Job's Work has no share id, which is what keeps a Job from running twice, so upgrade the hub.",
  },
  KubernetesTooOld: {
    ...FAILURE,
    failsRollout: true,
    description: "The cluster's Kubernetes is too old to start or withdraw the Job safely, so upgrade the cluster.",
  },
  Lost: {
    ...FAILURE,
    description: 'The Job or its pods disappeared before the result was recorded, and the Job is not run again.',
  },
  Expired: {
    ...FAILURE,
    description: 'The Job was not started, because its starting deadline had passed.',
  },
  NeverStarted: {
    ...FAILURE,
    description: 'The hub withdrew the Job from this cluster before it started.',
  },
} as const satisfies Record<string, WorkReasonInfo>;

export type WorkReason = keyof typeof WORK_REASONS;

/** A code that this version does not know, as from a newer agent, counts as a failure. So does a missing one. */
export function workReasonInfo(reason: string | undefined): Omit<WorkReasonInfo, 'description'> {
  return reason !== undefined && Object.hasOwn(WORK_REASONS, reason) ? WORK_REASONS[reason as WorkReason] : FAILURE;
}

export interface DeletionReasonInfo extends Pick<WorkReasonInfo, 'description' | 'state' | 'failsOnce' | 'isSettling'> {
  /**
   * If true, the deletion counts as stuck at once. If false, it counts as stuck five minutes after the object's
   * `deletionTimestamp`.
   */
  readonly isStuck: boolean;
}

const DELETING = { state: 'Deleting', failsOnce: false, isSettling: false, isStuck: false } as const;

/** Why an object is still in the cluster though its Work is gone. */
export const DELETION_REASONS = {
  Terminating: {
    ...DELETING,
    isSettling: true,
    description: 'The object has been deleted, and its finalizers or its dependents are not done yet.',
  },
  Waiting: {
    ...DELETING,
    description:
      'Another object still needs this one or must be deleted first, or the agent must read a newer work commit.',
  },
  Held: {
    ...DELETING,
    state: 'Held',
    description: "The deletion waits until you remove `gitmada.io/hold`, or another tool's mark, in the cluster.",
  },
  UnknownKind: {
    ...DELETING,
    failsOnce: true,
    description: "The cluster is not serving the object's kind at present, so check its CRD or APIService.",
  },
  DeleteFailed: {
    ...DELETING,
    state: 'Failed',
    failsOnce: true,
    isStuck: true,
    description: 'The object could not be deleted, so fix the error in the message while the agent keeps retrying.',
  },
} as const satisfies Record<string, DeletionReasonInfo>;

export type DeletionReason = keyof typeof DELETION_REASONS;

/** A code that this version does not know counts as a deletion in progress. */
export function deletionReasonInfo(reason: string): Omit<DeletionReasonInfo, 'description'> {
  return Object.hasOwn(DELETION_REASONS, reason) ? DELETION_REASONS[reason as DeletionReason] : DELETING;
}

/** Why an agent refuses the tip of its work branch. It keeps enforcing the last commit that it accepted. */
export const REFUSAL_REASONS = {
  Unsigned: { description: 'The agent has `--hub-keys` and the commit is not signed, so give the hub a signing key.' },
  BadSignature: { description: "The commit's signature is not valid, so find out who pushed to the work branch." },
  UntrustedKey: { description: "The commit is signed by a key that the agent's `--hub-keys` does not list." },
  Malformed: { description: 'The commit cannot be read in full, so find out who pushed to the work branch.' },
  NewerFormat: { description: 'The commit has a newer format than this agent reads, so upgrade the agent.' },
  WrongCluster: { description: "The commit is for another cluster than the agent's `--cluster`." },
  Stale: {
    description: 'The commit is older than one that the cluster has accepted, as after git was restored from a backup.',
  },
  Blocked: {
    description:
      "Admission control blocks the agent's Lease or ConfigMaps, and the agent cannot use its fallback, so repair the webhook, policy or quota that the message names.",
  },
  OtherFleet: {
    description: 'The commit is from another fleet, which may take over only if the agent has `--adopt-fleet ID`.',
  },
  OtherCluster: {
    description:
      'This Kubernetes cluster joined under another name than `--cluster`, so check the kubeconfig, or after a rename use `--adopt-fleet ID`.',
  },
} as const satisfies Record<string, { readonly description: string }>;

export type RefusalReason = keyof typeof REFUSAL_REASONS;

export interface EventReasonInfo {
  readonly description: string;
  readonly type: 'Normal' | 'Warning';
  /** The counter that each occurrence raises, with the reason as its label. */
  readonly counter: 'applies' | 'removals' | 'errors' | undefined;
}

const APPLY = { type: 'Normal', counter: 'applies' } as const;
const REMOVAL = { type: 'Normal', counter: 'removals' } as const;
const ERROR = { type: 'Warning', counter: 'errors' } as const;

/** The Kubernetes Events that an agent records in its cluster. */
export const EVENT_REASONS = {
  Created: { ...APPLY, description: 'The agent created the object.' },
  Updated: { ...APPLY, description: 'The agent updated the object to match its Work.' },
  Adopted: { ...APPLY, description: 'The agent took over an existing object, under `conflictResolution: Overwrite`.' },
  DriftRepaired: { ...APPLY, description: 'The object was changed or deleted in the cluster, and has been restored.' },
  Recreated: { ...APPLY, description: 'The agent created the object again, to change an immutable field.' },
  JobStarted: { ...APPLY, description: "The agent recorded the Job's start in git, and resumed the Job." },
  JobWithdrawn: {
    type: 'Normal',
    counter: undefined,
    description: 'The Job was withdrawn from this cluster, and the message says how many of its pods had succeeded.',
  },
  Deleted: { ...REMOVAL, description: 'The agent deleted the object, because its Work is gone.' },
  DeletedToRecreate: {
    ...REMOVAL,
    description: 'The agent deleted the object in order to recreate it, and the message names the immutable field.',
  },
  LetGo: { ...REMOVAL, description: 'The agent orphaned the object, which stays in the cluster unmanaged.' },
  ApplyFailed: { ...ERROR, description: 'The object could not be applied, and repeats of one error make no Event.' },
  DeleteFailed: { ...ERROR, description: 'The object could not be deleted, and repeats of one error make no Event.' },
  WorkRefused: { ...ERROR, description: 'On the Lease `gitmada-agent`: the agent refused a work commit.' },
  JobWaiting: {
    ...ERROR,
    description: 'The Job stays suspended, because the gateway has not been able to record its start in git yet.',
  },
  JobLost: { ...ERROR, description: 'The Job or its pods disappeared before the result was recorded.' },
  EventsOmitted: {
    type: 'Normal',
    counter: undefined,
    description:
      'On the Lease `gitmada-agent`: counts the Events that the rate limit dropped in a minute, and is a Warning if any of them was.',
  },
} as const satisfies Record<string, EventReasonInfo>;

export type EventReason = keyof typeof EVENT_REASONS;
