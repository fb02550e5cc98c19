import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { minimise } from './minimise.js';
import type { Case, CaseFailure, CaseOutcome } from './runner.js';

export interface Finding extends CaseFailure {
  readonly target: string;
  readonly seed: number;
  readonly case: Case;
  readonly input: unknown;
}

export interface Result {
  cases: number;
  accepted: number;
  /** The distinct typed errors that were reached. */
  readonly refusals: Set<string>;
  /** The first finding with each signature. */
  readonly findings: Finding[];
}

export interface Plan {
  readonly runs: number;
  readonly seed: number;
  readonly giants?: boolean;
  /** How long to spend on making each finding smaller. */
  readonly minimiseMs?: number;
}

const BATCH = 500;
/** A target is abandoned after this many cases kill the runner, since each costs a timeout and a new process. */
const MAX_RUNNER_EXITS = 5;

class RunnerExited extends Error {
  constructor(readonly fault: CaseFailure) {
    super(`The runner died. ${fault.detail}`);
  }
}

function faultOf(stderr: string, end: unknown): CaseFailure {
  const kind = (/^watchdog: (\w+)$/m.exec(stderr)?.[1] ?? 'crash') as CaseFailure['kind'];
  const detail =
    kind === 'crash'
      ? `The runner exited with ${end}.\n${stderr.slice(-3000)}`
      : `The case exceeded its ${kind === 'hang' ? 'time' : 'memory'} cap.`;
  return { kind, signature: kind, detail };
}

/** Runs the targets of a module in a child process, which is replaced whenever a case takes it down. */
export class Fuzzer {
  #runner?: { child: ChildProcess; dir: string; ended: Promise<CaseFailure> };

  constructor(private readonly module = new URL('../targets/index.ts', import.meta.url)) {}

  list(): Promise<{ name: string; cost: number; extremes: string[]; giants: string[] }[]> {
    return this.#ask('list');
  }

  async fuzz(target: string, { runs, seed, giants = false, minimiseMs = 20_000 }: Plan): Promise<Result> {
    const listed = (await this.list()).find(({ name }) => name === target);
    const result: Result = { cases: 0, accepted: 0, refusals: new Set(), findings: [] };
    let runnerExits = 0;
    for (const cases of batches(Math.ceil(runs / listed.cost), [
      ...listed.extremes,
      ...(giants ? listed.giants : []),
    ])) {
      for (const [index, { refusal, fault }] of (await this.#run(target, seed, cases)).entries()) {
        result.cases++;
        if (refusal !== undefined) result.refusals.add(refusal);
        else if (!fault) result.accepted++;
        if (!fault) continue;
        const each = cases[index];
        const isNew =
          typeof each === 'string' || result.findings.every(({ signature }) => signature !== fault.signature);
        if (isNew) result.findings.push(await this.#minimised({ ...fault, target, seed, case: each }, minimiseMs));
        if (typeof each === 'number' && fault.signature === fault.kind) runnerExits++;
      }
      if (runnerExits >= MAX_RUNNER_EXITS) break;
    }
    return result;
  }

  async close(): Promise<void> {
    const { child, dir, ended } = this.#runner ?? {};
    this.#runner = undefined;
    child?.kill('SIGKILL');
    await ended;
    if (dir) rmSync(dir, { recursive: true, force: true });
  }

  /** Returns the cases' outcomes in order. If a case kills the runner, the later cases are left out. */
  async #run(target: string, seed: number, cases: Case[]): Promise<CaseOutcome[]> {
    try {
      return await this.#ask('run', target, seed, cases);
    } catch (error) {
      if (!(error instanceof RunnerExited)) throw error;
      const index = Number(readFileSync(join(this.#runner.dir, 'progress'), 'utf8'));
      await this.close();
      return [...(index > 0 ? await this.#run(target, seed, cases.slice(0, index)) : []), { fault: error.fault }];
    }
  }

  async #minimised(finding: Omit<Finding, 'input'>, ms: number): Promise<Finding> {
    const { target, seed, case: each, signature } = finding;
    const fails = async (input: unknown): Promise<boolean> => {
      try {
        return (await this.#ask('attempt', target, each, input)).fault?.signature === signature;
      } catch (error) {
        if (!(error instanceof RunnerExited)) throw error;
        await this.close();
        return error.fault.signature === signature;
      }
    };
    const input = await this.#ask('input', target, seed, each);
    const end = Date.now() + ms;
    return { ...finding, input: await minimise(input, fails, () => Date.now() >= end) };
  }

  async #ask(...request: unknown[]): Promise<any> {
    if (!this.#runner) await this.#start();
    this.#runner.child.send(request, () => undefined);
    return this.#answer();
  }

  async #answer(): Promise<any> {
    const { child } = this.#runner;
    const stop = new AbortController();
    const died = once(child, 'close', stop).then(async () =>
      Promise.reject(new RunnerExited(await this.#runner.ended)),
    );
    const [{ answer, broken }] = await Promise.race([once(child, 'message', stop), died]).finally(() => stop.abort());
    if (broken) throw new Error(`The target itself is broken. ${broken}`);
    return answer;
  }

  async #start(): Promise<void> {
    const dir = mkdtempSync(join(tmpdir(), 'gitmada-fuzz-'));
    const child = fork(new URL('runner.ts', import.meta.url), [this.module.href, dir], {
      execArgv: ['--expose-gc', '--import', new URL('../../support/typescript.js', import.meta.url).href],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    let stderr = '';
    child.stderr.on('data', (chunk) => (stderr = (stderr + chunk).slice(-20_000)));
    this.#runner = {
      child,
      dir,
      ended: once(child, 'close').then(([code, signal]) => faultOf(stderr, signal ?? code)),
    };
    await this.#answer().catch(async ({ message }) => {
      await this.close();
      throw new Error(message);
    });
  }
}

function* batches(count: number, extremes: string[]): Generator<Case[]> {
  for (const name of extremes) yield [name];
  for (let from = 0; from < count; from += BATCH)
    yield Array.from({ length: Math.min(BATCH, count - from) }, (_, index) => from + index);
}

export function describeFinding({ target, seed, case: each, kind, detail, input }: Finding): string {
  const shown = Buffer.isBuffer(input) ? { latin1: input.toString('latin1') } : input;
  const text = inspect(shown, {
    depth: 8,
    maxStringLength: 2000,
    maxArrayLength: 20,
    breakLength: Infinity,
    compact: 9,
  });
  return `${target}: ${kind} with --seed ${seed}, in case ${JSON.stringify(each)}\n${detail}\nMinimised input: ${text}\n`;
}
