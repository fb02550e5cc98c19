import { CAUSE_REASONS, type CauseReason } from '../../api/protocol/cause-reasons.js';
import { compareText, stringAt } from '../../base/json.js';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
/** Objects that are applied together appear in any order, so a missing one gets this long to turn up. */
export const SETTLE_MS = 5 * SECOND;

/** Something that keeps a workload's pods from being ready, or from finishing. */
export interface Cause {
  readonly reason: CauseReason;
  /**
   * Whole sentences. A detail that is not always known, as from an Event, goes in a sentence after the others. The
   * message without it then still matches, so the report does not change when the Event expires.
   */
  readonly message: string;
  /** Until this time, in ms since 1970, the same can be seen in a normal start. Absent if it is a failure at once. */
  readonly dueAt?: number;
  /** For a container that keeps restarting: how long it has to stay up to count as recovered. */
  readonly holdMs?: number;
  /** That container has exited only once, which need not be the start of a loop. */
  readonly isFirstExit?: boolean;
  /** The pod's Events may tell more. */
  readonly needsEvents?: boolean;
}

/** CAUSE_REASONS lists the causes that tell the most first. */
const RANKS = Object.keys(CAUSE_REASONS);

export const outranks = (a: Cause, b: Cause): boolean => RANKS.indexOf(a.reason) < RANKS.indexOf(b.reason);

export const isDue = ({ dueAt = -Infinity }: Cause, now: number): boolean => dueAt <= now;

/** Puts the cause to report first. The order does not depend on the order of the pods, so that clusters agree. */
export function compareCauses(a: Cause, b: Cause, now: number): number {
  return (
    Number(isDue(b, now)) - Number(isDue(a, now)) ||
    RANKS.indexOf(a.reason) - RANKS.indexOf(b.reason) ||
    Number(b.message.startsWith(a.message)) - Number(a.message.startsWith(b.message)) ||
    compareText(a.message, b.message)
  );
}

export function sentences(...parts: (string | false | undefined)[]): string {
  return parts.flatMap((part) => (part ? [/[.…]$/.test(part) ? part : `${part}.`] : [])).join(' ');
}

/** Our own wordings for errors whose text varies, or may hold a secret. The first pattern that matches wins. */
export type Wordings = readonly (readonly [RegExp, string])[];

/** `$1` in a wording stands for the pattern's first group. */
export function wordingOf(text: string, wordings: Wordings): string | undefined {
  for (const [pattern, wording] of wordings) {
    const match = pattern.exec(text);
    if (match) return wording.replace(/\$(\d)/g, (_, group: string) => match[Number(group)] ?? '');
  }
  return undefined;
}

/** A timestamp in ms since 1970, or 0 if it is missing. */
export function timeAt(root: unknown, ...path: string[]): number {
  return Date.parse(stringAt(root, ...path) ?? '') || 0;
}

/** The field `message`, cut to a length that bounds the time for matching it. */
export function messageIn(root: unknown): string {
  const text = stringAt(root, 'message') ?? '';
  return text.length > 4000 ? text.slice(0, Math.max(0, text.lastIndexOf(' ', 4000))) : text;
}
