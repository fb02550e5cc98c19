import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';

export const WRITES = ['Created', 'Updated', 'Adopted', 'DriftRepaired', 'JobStarted'] as const;
export const REMOVALS = ['Deleted', 'LetGo'] as const;
export const FAILURES = ['ApplyFailed', 'DeleteFailed', 'WorkRefused', 'JobLost'] as const;

export type EventReason = (typeof WRITES | typeof REMOVALS | typeof FAILURES)[number] | 'JobWithdrawn';

export interface EventSubject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  readonly uid?: string;
}

/** Something that the agent did, or could not do. */
export interface AgentEvent {
  readonly reason: EventReason;
  /** As fit for the log: it holds no value of a Secret. */
  readonly message: string;
  /** Absent if it is about the agent itself. */
  readonly subject?: EventSubject;
}

export function subjectAt(key: ResourceKey, apiVersion: string, uid: string | undefined): EventSubject {
  const { kind, namespace, name } = identityOf(key);
  return { apiVersion, kind, namespace: namespace || undefined, name, uid };
}

export function isAmong(reasons: readonly EventReason[], reason: string): boolean {
  return reasons.some((each) => each === reason);
}
