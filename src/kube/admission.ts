// Tells which part of a cluster's admission control stopped a write. The API server names it only in the error's text.
import { KubeError } from './errors.js';

/** The webhook, admission policy or quota that stopped a write. */
export interface Blocker {
  /** Such as `admission webhook "check.example.com"`. */
  readonly name: string;
  /** Follows the name in a sentence. It has no address, time or value, so it is the same on each retry. */
  readonly problem: string;
  /** What a policy gave as its reason for a denial. It may quote the object, and may differ on each retry. */
  readonly denial?: string;
}

/**
 * A webhook whose pod keeps crashing refuses, resets and ignores connections by turns. These share one text, so that
 * the report does not change with each retry.
 */
const CALL_PROBLEMS: readonly (readonly [RegExp, string])[] = [
  [/x509|tls: |certificate/, 'has a certificate that the API server does not accept'],
  [/service "[^"]*" not found/, 'has no Service'],
];

const DENIALS: readonly (readonly [RegExp, string])[] = [
  [/admission webhook "([\w.-]+)" denied the request(?:: (.*))?/s, 'admission webhook'],
  [
    /ValidatingAdmissionPolicy '([\w.-]+)' (?:with binding '[^']+' )?denied request: (.*)/s,
    'ValidatingAdmissionPolicy',
  ],
  [/\bpolicy '([\w.-]+)' (?:with binding '[^']+' )?denied request: (.*)/s, 'MutatingAdmissionPolicy'],
  [/(?:exceeded|failed|status unknown for) quota: ([\w.-]+)[,:] (.*)/s, 'ResourceQuota'],
];

/** Undefined unless the error shows that admission control stopped the write, which then has certainly not happened. */
export function blockerOf(error: unknown): Blocker | undefined {
  if (!(error instanceof KubeError) || error.status === 0) return undefined;
  const { message } = error;
  for (const [pattern, kind] of DENIALS) {
    const [, name, denial] = pattern.exec(message) ?? [];
    if (name) return { name: `${kind} "${name}"`, problem: 'denies the request', denial: denial ?? '' };
  }
  const [, name] = /(?:failed calling|admission) webhook "([\w.-]+)"/.exec(message) ?? [];
  if (!name) return undefined;
  const [, problem = 'does not answer properly'] = CALL_PROBLEMS.find(([pattern]) => pattern.test(message)) ?? [];
  return { name: `admission webhook "${name}"`, problem };
}

/**
 * Whether admission control may be why a valid write failed. Some of its failures name no webhook: a mutation that
 * makes the object invalid or cannot be applied, and several webhooks that together outlast the request's timeout.
 */
export function mayBeAdmission(error: unknown): error is KubeError {
  return error instanceof KubeError && (blockerOf(error) !== undefined || [400, 422, 500, 504].includes(error.status));
}
