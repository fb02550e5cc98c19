const UNIT_MS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
};

/** Adds up terms such as `1h` and `30m`. `term` captures an amount and a unit. Undefined unless the text is all terms. */
function sumOfTerms(text: string, term: RegExp): number | undefined {
  let [totalMs, length] = [0, 0];
  for (const [whole, amount, unit = ''] of text.matchAll(term)) {
    totalMs += Number(amount) * (UNIT_MS[unit] ?? 0);
    length += whole.length;
  }
  return length > 0 && length === text.length ? totalMs : undefined;
}

/** Milliseconds in a duration of a flag, field or annotation: `500ms`, `1h30m`, `30d`. Undefined if the text is not one. */
export function parseDuration(text: string): number | undefined {
  return text.length > 40 ? undefined : sumOfTerms(text, /(\d+(?:\.\d+)?)(ms|s|m|h|d)/gy);
}

/** Go counts a duration's nanoseconds in an int64. */
const LONGEST_GO_DURATION_MS = 2 ** 63 / 1e6;

/** Milliseconds in exactly what Go's `time.ParseDuration` accepts, which has signs and small units, but no days. */
export function parseGoDuration(text: string): number | undefined {
  const unsigned = text.replace(/^[+-]/, '');
  const ms = unsigned === '0' ? 0 : sumOfTerms(unsigned, /(\d+(?:\.\d*)?|\.\d+)(ns|[uµμ]s|ms|s|m|h)/gy);
  if (ms === undefined || ms >= LONGEST_GO_DURATION_MS) return undefined;
  return text.startsWith('-') ? -ms : ms;
}

/** An age in its largest whole unit, as kubectl prints it: `45s`, `12m`, `3d`. */
export function formatAge(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)}h`;
  return `${Math.floor(seconds / 86_400)}d`;
}
