// What can be told from the words with which a git host refuses a push. Nothing may depend on knowing them all.

/** The ref has moved since it was read, so no rule of the host is to blame. */
export function isStaleRefusal(reason: string): boolean {
  return /^stale: |is stale$|but expected|reference already exists|incorrect old value/.test(reason);
}

export function isCommitterRefusal(reason: string): boolean {
  return /\b(committer|author|e-?mails?|unverified users?)\b|gitmada\.invalid/i.test(reason);
}

export const COMMITTER_NEXT_STEP =
  'Set --committer-email and --committer-name to those of a user that the host accepts.';

/** The host's words, with the next step where they show one. */
export function withNextStep(reason: string): string {
  return isCommitterRefusal(reason) ? `${reason}. ${COMMITTER_NEXT_STEP}` : reason;
}
