// The child process in which cases run. Its arguments are the module of targets and a scratch folder.
import { once } from 'node:events';
import { openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { FuzzRandom } from './random.js';
import { CAPS, type Caps, Refusal, type Target } from './target.js';

/** A mutation by its number, or an extreme by its name. */
export type Case = number | string;

export interface CaseFailure {
  readonly kind: 'hang' | 'memory' | 'crash' | 'untyped error' | 'unsafe value';
  /** Equal for two cases that fail in the same way. */
  readonly signature: string;
  readonly detail: string;
}

/** Empty for an input that was accepted. */
export type CaseOutcome = { readonly refusal?: string; readonly fault?: CaseFailure };

const [module, dir] = process.argv.slice(2);
const { targets }: { targets: Record<string, Target> } = await import(module);
const limits = new BigInt64Array(new SharedArrayBuffer(24));
const watchdog = new Worker(new URL('watchdog.js', import.meta.url), { workerData: limits.buffer, execArgv: [] });
await once(watchdog, 'message');
const progress = openSync(join(dir, 'progress'), 'w');
const corpora = new Map<Target, unknown>();

async function corpusOf(target: Target) {
  if (!corpora.has(target)) corpora.set(target, await target.corpus?.(dir));
  return corpora.get(target);
}

/** Identifies an error by its two innermost stack frames in src/. Its message would differ with each quoted input. */
const siteOf = (error) => [error?.name, ...(error?.stack?.match(/\/src\/[\w/.-]+:\d+/g) ?? []).slice(0, 2)].join(' ');

async function judge(target: Target, input: unknown, corpus: unknown): Promise<CaseOutcome> {
  let kind: CaseFailure['kind'] = 'untyped error';
  try {
    const value = await target.read(input, corpus);
    kind = 'unsafe value';
    await target.use?.(value, input, corpus);
    return {};
  } catch (error) {
    if (error instanceof Refusal) return { refusal: error.message };
    if (kind === 'untyped error' && target.errors?.includes(error?.constructor))
      return { refusal: `${siteOf(error)} ${error.reason ?? ''}` };
    const detail = String(error?.stack ?? error).slice(0, 3000);
    return { fault: { kind, signature: `${kind} ${siteOf(error)}`, detail } };
  }
}

async function capped(target: Target, each: Case, input: unknown): Promise<CaseOutcome> {
  const corpus = await corpusOf(target);
  const caps: Caps = { ...CAPS, ...target.caps, ...(each in (target.giants ?? {}) && target.giantCaps) };
  const [{ user, system }, resident] = [process.cpuUsage(), process.memoryUsage.rss()];
  const set = (...values: number[]) => values.forEach((to, at) => Atomics.store(limits, at, BigInt(Math.ceil(to))));
  set((user + system) / 1000 + caps.cpuMs, resident + caps.memoryMib * 2 ** 20, Date.now() + caps.wallMs);
  const outcome = await judge(target, input, corpus);
  set(0, 0, 0);
  // Collect garbage now. Otherwise the next case could reuse that memory without its growth being measured.
  if (process.memoryUsage.rss() - resident > 2 ** 26) globalThis.gc();
  return outcome;
}

async function inputOf(name: string, seed: number, each: Case) {
  const target = targets[name];
  const corpus = await corpusOf(target);
  if (typeof each === 'number') return target.mutate(new FuzzRandom(name, seed, each), corpus);
  return { ...target.extremes, ...target.giants }[each](corpus);
}

const requests = {
  list: () =>
    Object.entries(targets).map(([name, { cost = 1, extremes = {}, giants = {} }]) => ({
      name,
      cost,
      extremes: Object.keys(extremes),
      giants: Object.keys(giants),
    })),
  input: inputOf,
  attempt: (name: string, each: Case, input: unknown) => capped(targets[name], each, input),
  async run(name: string, seed: number, cases: Case[]) {
    const outcomes: CaseOutcome[] = [];
    for (const each of cases) {
      const input = await inputOf(name, seed, each);
      // If this process dies, the parent reads this file to learn which case was running.
      writeSync(progress, String(outcomes.length).padEnd(10), 0);
      outcomes.push(await capped(targets[name], each, input));
    }
    return outcomes;
  },
};

process.on('message', async ([request, ...args]) => {
  try {
    process.send({ answer: await requests[request](...args) });
  } catch (error) {
    process.send({ broken: error.stack });
  }
});
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
process.send({});
