// When the hub may next push, so that no minute has more than `pushesPerMinute`. A token bucket would not do: after a
// quiet spell it allows its burst and its refill in the same minute.

/**
 * - `Urgent`: someone or something is waiting, as after a new source commit or for a failover. It takes any push left.
 * - `Decision`: any other decision, or a Job's claim or outcome.
 * - `Report`: plain reports, and the sign of life.
 */
export type PushClass = 'Urgent' | 'Decision' | 'Report';

const MINUTE_MS = 60_000;
/** Even with a large budget, reports are collected for this long. Each push adds to the repository. */
const SHORTEST_REPORT_GAP_MS = 2000;

/** At most `limit` pushes in any `windowMs`. A budget below one a minute has a longer window. */
function windowOf(pushesPerMinute: number): { limit: number; windowMs: number } {
  return { limit: Math.max(1, Math.floor(pushesPerMinute)), windowMs: MINUTE_MS / Math.min(1, pushesPerMinute) };
}

/**
 * The pushes that still count, oldest first. `pushes` are the times at which they ended: the host may have counted a push
 * at any moment until then.
 */
export function pushesInWindow(pushes: readonly number[], pushesPerMinute: number, now: number): number[] {
  const { windowMs } = windowOf(pushesPerMinute);
  return pushes.filter((at) => at > now - windowMs).sort((a, b) => a - b);
}

/** How many more pushes the host would take now. */
export function pushesLeft(pushes: readonly number[], pushesPerMinute: number, now: number): number {
  return Math.max(0, windowOf(pushesPerMinute).limit - pushesInWindow(pushes, pushesPerMinute, now).length);
}

/** The time until a push of this class may start. Ask again then, since older pushes will have left the window. */
export function msUntilPush(
  pushClass: PushClass,
  pushes: readonly number[],
  pushesPerMinute: number,
  now: number,
): number {
  const { limit, windowMs } = windowOf(pushesPerMinute);
  const recent = pushesInWindow(pushes, pushesPerMinute, now);
  const last = recent.at(-1);
  if (last === undefined) return 0;
  const allowed = pushClass === 'Urgent' ? limit : Math.max(1, limit - 1);
  const untilFree = (recent.at(-allowed) ?? -Infinity) + windowMs - now;
  const evenGapMs = windowMs / allowed;
  const gapMs = {
    Urgent: 0,
    // Half may go at once, since a Job's claim follows right after its commit. The rest last through the minute.
    Decision: recent.length < allowed / 2 ? 0 : evenGapMs,
    Report: Math.max(SHORTEST_REPORT_GAP_MS, evenGapMs),
  }[pushClass];
  return Math.max(0, untilFree, last + gapMs - now);
}
