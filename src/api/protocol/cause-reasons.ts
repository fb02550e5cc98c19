// The causes that an agent finds in the pods and Events of a workload or Job that is not healthy.
import type { HealthReasonInfo } from './health-reasons.js';

export const CAUSE_REASONS = {
  CrashLoopBackOff: {
    state: 'Unhealthy',
    description: 'A container keeps exiting, and the message has its exit code. Fix the image or its configuration.',
  },
} as const satisfies Record<string, HealthReasonInfo>;

export type CauseReason = keyof typeof CAUSE_REASONS;
