// Classifies the messages with which git hosts refuse a push. Hosts word them freely, so these patterns are hints:
// callers must still behave correctly when none matches.

/** Whether the push lost its compare-and-swap: the ref moved after it was read, and no rule of the host is involved. */
export function isStaleRefusal(reason: string): boolean {
  return /^stale: |is stale$|but expected|reference already exists|incorrect old value/.test(reason);
}

export function isCommitterRefusal(reason: string): boolean {
  return /\b(committer|author|e-?mails?|unverified users?)\b|gitmada\.invalid/i.test(reason);
}

export const COMMITTER_NEXT_STEP =
  'Set --committer-email and --committer-name to those of a user that the host accepts.';

/** The host's message, followed by the next step if the cause is one that we recognize. */
export function withNextStep(reason: string): string {
  return isCommitterRefusal(reason) ? `${reason}. ${COMMITTER_NEXT_STEP}` : reason;
}
