// The causes that an agent finds in the pods and Events of a workload or Job that is not healthy.
import type { HealthReasonInfo } from './health-reasons.js';

export const CAUSE_REASONS = {
  ImagePullBackOff: {
    state: 'Unhealthy',
    description:
      "A container's image cannot be pulled. Check its name and tag, the pull secret, and that the site can reach the registry.",
  },
  InvalidImageName: {
    state: 'Unhealthy',
    description: "A container's image is not a valid reference. Look for a variable that was not filled in.",
  },
  CrashLoopBackOff: {
    state: 'Unhealthy',
    description: 'A container keeps exiting, and the message has its exit code. Fix the image or its configuration.',
  },
  ContainerFailed: {
    state: 'Unhealthy',
    description: 'A container exited with an error, and is not in a crash loop. The message has its exit code.',
  },
  ContainerCannotRun: {
    state: 'Unhealthy',
    description: 'The node cannot create or start a container. Check its command, mounts and security context.',
  },
  OOMKilled: {
    state: 'Unhealthy',
    description: 'A container ran out of memory. Raise its memory limit, or make it use less.',
  },
  ProbeFailed: {
    state: 'Unhealthy',
    description:
      "A readiness, liveness or startup probe keeps failing. The message has the probe's target, and never its output.",
  },
  Unschedulable: {
    state: 'Unhealthy',
    description:
      "No node can take a pod, and the message has the scheduler's causes. Change the requests or constraints, or add nodes.",
  },
  SchedulingGated: {
    state: 'Progressing',
    description: 'A pod waits for a scheduling gate. If this lasts, check the controller that should remove it.',
  },
  MissingServiceAccount: {
    state: 'Unhealthy',
    description:
      'The ServiceAccount of the pods does not exist in the cluster. Propagate it, as with `propagateDeps: true`.',
  },
  MissingSecret: {
    state: 'Unhealthy',
    description:
      'A Secret that the pods use, or a key of it, does not exist in the cluster. Propagate it, or correct the reference.',
  },
  MissingConfigMap: {
    state: 'Unhealthy',
    description:
      'A ConfigMap that the pods use, or a key of it, does not exist in the cluster. Propagate it, or correct the reference.',
  },
  QuotaExceeded: {
    state: 'Unhealthy',
    description:
      'A ResourceQuota or a LimitRange refuses the pods or their claims. Change the requests and limits, or the quota.',
  },
  PodsRefused: {
    state: 'Unhealthy',
    description:
      'The API server refuses to create the pods, as when Pod Security, an admission policy or a webhook denies them.',
  },
  UnboundClaim: {
    state: 'Unhealthy',
    description:
      'A PersistentVolumeClaim that the pods use is missing, or has no volume. Check the claim and its StorageClass.',
  },
  VolumeFailed: {
    state: 'Unhealthy',
    description: 'A volume cannot be attached or mounted. Check its driver, and whether another node still uses it.',
  },
  PodSandboxFailed: {
    state: 'Unhealthy',
    description: "The node cannot set up a pod's sandbox. Check the network plugin and the container runtime.",
  },
  Evicted: {
    state: 'Unhealthy',
    description:
      'A node evicted or rejected a pod, as for lack of memory or disk. Set requests that match what the pod uses.',
  },
  NodeLost: {
    state: 'Unhealthy',
    description: 'A pod is on a node that has stopped reporting. Bring the node back, or delete it.',
  },
  PodsStuck: {
    state: 'Unhealthy',
    description:
      'A pod has not been created, become ready or stopped for ten minutes, and nothing names an error. The message says which step it is at.',
  },
} as const satisfies Record<string, HealthReasonInfo>;

export type CauseReason = keyof typeof CAUSE_REASONS;

export function isCauseReason(reason: string | undefined): reason is CauseReason {
  return reason !== undefined && Object.hasOwn(CAUSE_REASONS, reason);
}
