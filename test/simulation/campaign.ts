import { ALLOWANCES } from './allowances.js';
import { generateHistory } from './history/generate.js';
import { type History, formatHistory } from './history/history.js';
import { shrink } from './history/shrink.js';
import type { Outcome, Invariant, Violation } from './outcome.js';

export type Runner = (history: History, onTrace?: (line: string) => void) => Promise<Outcome>;

export interface Failure {
  readonly seed: number;
  readonly violation: Violation;
  readonly shrunken?: { readonly history: History; readonly violation: Violation };
}

/** What some histories came to. It is plain data, which a worker can send. */
export interface SearchResult {
  histories: number;
  events: number;
  cpuSeconds: number;
  /** Each history's trace digest, combined so that their order does not matter. */
  digest: number;
  readonly reached: Record<string, number>;
  /** By allowance: how many histories used it. */
  readonly lenient: Record<string, number>;
  readonly failures: Failure[];
}

export interface Search {
  readonly seed: number;
  readonly runs: number;
  /** How many schedules each history is tried under. */
  readonly schedules: number;
  readonly shrink: boolean;
  readonly keepGoing?: boolean;
  readonly mutant?: string;
  /** Violations of other promises are passed over. */
  readonly only?: Invariant;
  /** To be run in place of a generated one. */
  readonly history?: History;
}

export const emptyResult = (): SearchResult => ({
  histories: 0,
  events: 0,
  cpuSeconds: 0,
  digest: 0,
  reached: {},
  lenient: {},
  failures: [],
});

export function mergeInto(total: SearchResult, part: SearchResult): void {
  for (const field of ['histories', 'events', 'cpuSeconds'] as const) total[field] += part[field];
  total.digest = (total.digest ^ part.digest) >>> 0;
  for (const field of ['reached', 'lenient'] as const)
    for (const [name, count] of Object.entries(part[field])) total[field][name] = (total[field][name] ?? 0) + count;
  total.failures.push(...part.failures);
}

async function shrunken(run: Runner, history: History, { promise }: Violation): Promise<Failure['shrunken']> {
  const smallest = await shrink(history, async (candidate) => (await run(candidate)).violation?.promise === promise);
  return { history: smallest, violation: (await run(smallest)).violation };
}

/** Runs the histories of consecutive seeds. */
export async function search(
  run: Runner,
  { seed: first, runs, schedules, shrink, keepGoing, only, history: given }: Search,
): Promise<SearchResult> {
  const tally = emptyResult();
  const started = process.cpuUsage();
  for (let index = 0; index < runs * schedules && (keepGoing || tally.failures.length === 0); index++) {
    const seed = first + Math.floor(index / schedules);
    const history = { ...(given ?? generateHistory(seed)), seed: seed + (index % schedules) };
    const { violation, digest, events, reached } = await run(history);
    const hasFailed = violation && (!only || violation.promise === only);
    mergeInto(tally, {
      ...{ histories: 1, events, cpuSeconds: 0, digest: parseInt(digest.slice(0, 8), 16) },
      reached: Object.fromEntries(reached),
      lenient: Object.fromEntries(
        Object.keys(ALLOWANCES).map((name) => [name, Number(reached.has(`allowed: ${name}`))]),
      ),
      failures: hasFailed
        ? [{ seed, violation, shrunken: shrink ? await shrunken(run, history, violation) : undefined }]
        : [],
    });
  }
  const { user, system } = process.cpuUsage(started);
  return { ...tally, cpuSeconds: (user + system) / 1e6 };
}

export const describeViolation = ({ promise, seconds, message }: Violation) =>
  `[${promise}] after ${seconds} s: ${message}`;

export function describeFailure({ seed, violation, shrunken }: Failure): string {
  const found = `Seed ${seed} fails. ${describeViolation(violation)}`;
  if (!shrunken) return found;
  const replay = 'Save this, and run it with --replay FILE --trace:';
  return `${found}\nShrunken: ${describeViolation(shrunken.violation)}\n${replay}\n${formatHistory(shrunken.history)}\n`;
}
