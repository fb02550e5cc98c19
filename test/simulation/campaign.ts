import { ALLOWANCES } from './allowances.js';
import { generateHistory } from './history/generate.js';
import { type History, formatHistory } from './history/history.js';
import { shrink } from './history/shrink.js';
import type { Outcome, Invariant, Violation } from './outcome.js';

export type Runner = (history: History, onTrace?: (line: string) => void) => Promise<Outcome>;

export interface Failure {
  readonly seed: number;
  readonly violation: Violation;
  readonly minimised?: { readonly history: History; readonly violation: Violation };
}

/** The combined result of several histories. It is plain data, so that a worker process can send it. */
export interface SearchResult {
  histories: number;
  events: number;
  cpuSeconds: number;
  /** Each history's trace digest, combined so that their order does not matter. */
  digest: number;
  readonly reached: Record<string, number>;
  /** For each allowance, how many histories needed it. */
  readonly allowanceUses: Record<string, number>;
  readonly failures: Failure[];
}

export interface Search {
  readonly seed: number;
  readonly runs: number;
  /** How many schedules to try each history under. A schedule is a seed for the timing of calls and controllers. */
  readonly schedules: number;
  readonly shrink: boolean;
  readonly keepGoing?: boolean;
  readonly mutant?: string;
  /** Give every history a gateway, or none. */
  readonly gateway?: boolean;
  /** Report only violations of this invariant. */
  readonly only?: Invariant;
  /** A history to run instead of the generated ones. */
  readonly history?: History;
}

export const emptyResult = (): SearchResult => ({
  histories: 0,
  events: 0,
  cpuSeconds: 0,
  digest: 0,
  reached: {},
  allowanceUses: {},
  failures: [],
});

export function mergeInto(total: SearchResult, part: SearchResult): void {
  for (const field of ['histories', 'events', 'cpuSeconds'] as const) total[field] += part[field];
  total.digest = (total.digest ^ part.digest) >>> 0;
  for (const field of ['reached', 'allowanceUses'] as const)
    for (const [name, count] of Object.entries(part[field])) total[field][name] = (total[field][name] ?? 0) + count;
  total.failures.push(...part.failures);
}

async function minimise(run: Runner, history: History, { invariant }: Violation): Promise<Failure['minimised']> {
  const smallest = await shrink(
    history,
    async (candidate) => (await run(candidate)).violation?.invariant === invariant,
  );
  return { history: smallest, violation: (await run(smallest)).violation };
}

/** Runs the histories of consecutive seeds. */
export async function search(
  run: Runner,
  { seed: first, runs, schedules, shrink, keepGoing, only, gateway, history: given }: Search,
): Promise<SearchResult> {
  const result = emptyResult();
  const started = process.cpuUsage();
  for (let index = 0; index < runs * schedules && (keepGoing || result.failures.length === 0); index++) {
    const seed = first + Math.floor(index / schedules);
    const history = { ...(given ?? generateHistory(seed, gateway)), seed: seed + (index % schedules) };
    const { violation, digest, events, reached } = await run(history);
    const hasFailed = violation && (!only || violation.invariant === only);
    mergeInto(result, {
      ...{ histories: 1, events, cpuSeconds: 0, digest: parseInt(digest.slice(0, 8), 16) },
      reached: Object.fromEntries(reached),
      allowanceUses: Object.fromEntries(
        Object.keys(ALLOWANCES).map((name) => [name, Number(reached.has(`allowed: ${name}`))]),
      ),
      failures: hasFailed
        ? [{ seed, violation, minimised: shrink ? await minimise(run, history, violation) : undefined }]
        : [],
    });
  }
  const { user, system } = process.cpuUsage(started);
  return { ...result, cpuSeconds: (user + system) / 1e6 };
}

export const describeViolation = ({ invariant, seconds, message }: Violation) =>
  `[${invariant}] after ${seconds} s: ${message}`;

export function describeFailure({ seed, violation, minimised }: Failure): string {
  const found = `Seed ${seed} fails. ${describeViolation(violation)}`;
  if (!minimised) return found;
  const replay = 'Save this, and run it with --replay FILE --trace:';
  return `${found}\nMinimised: ${describeViolation(minimised.violation)}\n${replay}\n${formatHistory(minimised.history)}\n`;
}
