import type { SourceLocation } from '../diagnostics.js';
import type { Token } from '../protocol/secrets.js';
import type { ClusterAffinity, ResourceSelector } from './policy.js';

export const NOTIFIER_TYPES = ['Slack', 'Teams', 'Alertmanager', 'Webhook'] as const;
export type NotifierType = (typeof NOTIFIER_TYPES)[number];

/** The events that open a problem, which then lasts until its cause is gone. */
export const PROBLEM_EVENTS = [
  'SourceRefused',
  'CommitFailed',
  'WorkloadFailed',
  'JobFailed',
  'JobLost',
  'RolloutHalted',
  'RolloutWaiting',
  'ApprovalNeeded',
  'ClusterSilent',
] as const;
export type ProblemEvent = (typeof PROBLEM_EVENTS)[number];

export const NOTIFIER_EVENTS = [...PROBLEM_EVENTS, 'CommitLive', 'WorkloadRecovered', 'ClusterReturned'] as const;
export type NotifierEvent = (typeof NOTIFIER_EVENTS)[number];

/** A Secret of this type is read by the hub alone. It is no template, so no policy can send it to a cluster. */
export const NOTIFIER_SECRET_TYPE = 'gitmada.io/notifier';

/** The keys of a Notifier's Secret, and the endings of its files on the hub. */
export const CREDENTIAL_KEYS = ['url', 'token', 'signing-key'] as const;
export type CredentialKey = (typeof CREDENTIAL_KEYS)[number];

export interface Notifier {
  readonly name: string;
  readonly type: NotifierType;
  /**
   * Exactly one of `secretName` and `hubFiles` is set. The URL and the token always come from the same place, so that
   * nobody can pair a token with a URL of their own.
   */
  readonly secretName?: string;
  readonly hubFiles?: string;
  /** The placeholders of the Secret's encrypted values. */
  readonly encrypted?: Readonly<Partial<Record<CredentialKey, Token>>>;
  readonly events: readonly NotifierEvent[];
  readonly namespaces?: readonly string[];
  readonly resourceSelectors?: readonly ResourceSelector[];
  readonly targetCluster?: ClusterAffinity;
  /** Changes with the Notifier's spec, its annotations and its Secret. */
  readonly digest: string;
  readonly location: SourceLocation;
}
