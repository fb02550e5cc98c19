// The reasons that an agent gives for the health of an applied object, from the object's own status. They share the
// field `reason` of a report with WORK_REASONS and CAUSE_REASONS, so no code may be in two of these tables.
import type { Health } from './report.js';

export interface HealthReasonInfo {
  readonly description: string;
  /** What the views show. A workload that is rolling out is `Unhealthy`, as in Karmada, and shown as `Progressing`. */
  readonly state: 'Unhealthy' | 'Progressing' | 'Healthy';
}

export const HEALTH_REASONS = {
  RollingOut: {
    state: 'Progressing',
    description: 'The workload is starting or replacing pods, and nothing has failed so far.',
  },
  AwaitingStatus: {
    state: 'Progressing',
    description:
      'The object should get a status and has none yet. If this lasts, check that its controller is running.',
  },
  NoStatus: {
    state: 'Healthy',
    description: 'The kind seems never to get a status, so nothing waits for one. Views show "no status".',
  },
} as const satisfies Record<string, HealthReasonInfo>;

export type HealthReason = keyof typeof HEALTH_REASONS;

/** An object's health. Anything but `Healthy` has a reason, and a message of one line. */
export interface HealthVerdict<Reason extends string = HealthReason> {
  readonly health: Health;
  readonly reason?: Reason;
  readonly message?: string;
}
