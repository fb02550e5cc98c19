import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import type { EventReason } from '../../api/protocol/reasons.js';

export interface EventSubject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  readonly uid?: string;
}

/** Something that the agent did or failed to do. It becomes a Kubernetes Event, and is counted in the metrics. */
export interface AgentEvent {
  readonly reason: EventReason;
  /** Must never hold a value of a Secret. */
  readonly message: string;
  /** Absent for an event about the agent itself, which is recorded on its Lease. */
  readonly subject?: EventSubject;
}

export function subjectAt(key: ResourceKey, apiVersion: string, uid: string | undefined): EventSubject {
  const { kind, namespace, name } = identityOf(key);
  return { apiVersion, kind, namespace: namespace || undefined, name, uid };
}
