// npm run simulate -- [--runs N] [--seed S] [--jobs J]. See docs/internals/testing.md.
import { readFileSync } from 'node:fs';
import { InvalidArgumentError, Option } from 'commander';
import { npmScript, wholeFrom } from '../support/command-line.js';
import {
  type Search,
  type SearchResult,
  mergeInto,
  describeFailure,
  describeViolation,
  emptyResult,
  search,
} from './campaign.js';
import { generateHistory } from './history/generate.js';
import { type History, formatHistory } from './history/history.js';
import { loadSimulation } from './loading/load.js';
import { MUTANTS } from './mutants.js';
import { MILESTONES } from './outcome.js';
import { type Searcher, forkSearcher } from './searchers.js';

/** How many histories a worker runs before it reports its results. */
const BATCH = 50;
const PROGRESS_MS = 10_000;

function addHistory(file: string, earlier: History[] = []): History[] {
  try {
    const history = JSON.parse(readFileSync(file, 'utf8'));
    if (history.setup?.clusters && history.apps && history.steps) return [...earlier, history];
  } catch (error) {
    throw new InvalidArgumentError(error.message);
  }
  throw new InvalidArgumentError(`${file} is not a history: it needs setup.clusters, apps and steps.`);
}

const flags = npmScript('simulate')
  .description('Runs hubs and agents through generated histories, and checks the invariants at every step.')
  .option('--runs <n>', 'how many histories', wholeFrom(1), 300)
  .option('--seed <s>', 'the seed of the first; each further one has the next', wholeFrom(0), 1)
  .option('--jobs <n>', 'processes to run them in', wholeFrom(1), 1)
  .option('--schedules <n>', 'how many schedules to try each history under', wholeFrom(1), 1)
  .option('--gateway', 'give every history a gateway, and not one in three')
  .option('--no-gateway', 'give none a gateway')
  .option('--keep-going', 'do not stop at the first violation')
  .option('--no-shrink', 'print only the seed of a failure')
  .option('--replay <files...>', 'run histories that failures printed', addHistory)
  .option('--trace', 'run one history, that of --seed or --replay, and print all that happens')
  .addOption(new Option('--mutant <name>', 'switch this safeguard off').choices(Object.keys(MUTANTS)))
  .option('--json', 'print the result as JSON')
  .parse()
  .opts();
const mutants = flags.mutant ? [flags.mutant] : [];

async function runOne(): Promise<boolean> {
  const runHistory = (await loadSimulation(mutants))(flags.mutant);
  const history = flags.replay?.[0] ?? generateHistory(flags.seed, flags.gateway);
  if (flags.trace) console.log(formatHistory(history));
  const { violation, digest } = await runHistory(history, flags.trace && console.log);
  console.log(`${violation ? describeViolation(violation) : 'No violation.'}\nTrace digest: ${digest}`);
  return !violation;
}

async function startSearcher(): Promise<Searcher> {
  if (flags.jobs > 1) return forkSearcher(mutants);
  const runHistory = (await loadSimulation(mutants))(flags.mutant);
  return { search: (task) => search(runHistory, task) };
}

function batchesToRun(): Pick<Search, 'seed' | 'runs' | 'history'>[] {
  const { seed, runs, replay } = flags;
  if (replay) return replay.map((history: History) => ({ seed: history.seed, runs: 1, history }));
  return Array.from({ length: Math.ceil(runs / BATCH) }, (_, index) => ({
    seed: seed + index * BATCH,
    runs: Math.min(BATCH, runs - index * BATCH),
  }));
}

async function runMany(): Promise<boolean> {
  const { jobs, schedules, shrink, keepGoing, json, mutant, gateway } = flags;
  const batches = batchesToRun();
  const runs = (flags.replay?.length ?? flags.runs) * schedules;
  const total = emptyResult();
  let reportedAt = Date.now();
  const work = async () => {
    const searcher = await startSearcher();
    while (batches.length > 0 && (keepGoing || total.failures.length === 0)) {
      const result = await searcher.search({
        ...batches.shift(),
        schedules,
        shrink,
        keepGoing,
        mutant,
        gateway,
        only: MUTANTS[mutant]?.breaks,
      });
      mergeInto(total, result);
      if (!json) for (const failure of result.failures) console.log(describeFailure(failure));
      if (Date.now() - reportedAt < PROGRESS_MS) continue;
      reportedAt = Date.now();
      console.error(`${total.histories} of ${runs} histories, ${total.failures.length} violations`);
    }
    searcher.stop?.();
  };
  await Promise.all(Array.from({ length: jobs }, work));
  console.log(json ? JSON.stringify(total) : summaryOf(total));
  return total.failures.length === 0;
}

function summaryOf({ histories, events, cpuSeconds, digest, reached, allowanceUses, failures }: SearchResult): string {
  const names = new Set([...MILESTONES, ...Object.keys(reached).sort()]);
  return [
    ...[...names].map((name) => {
      const users = allowanceUses[name.replace('allowed: ', '')];
      return `${String(reached[name] ?? 0).padStart(10)}  ${name}${users ? `, in ${users} histories` : ''}`;
    }),
    `${histories} histories${flags.replay ? '' : ` from seed ${flags.seed}`}: ${failures.length} violations, ${events} events, ` +
      `${cpuSeconds.toFixed(1)} s of CPU, trace digest ${digest.toString(16)}`,
  ].join('\n');
}

process.exitCode = (await (flags.trace || (flags.replay?.length === 1 && flags.schedules === 1) ? runOne() : runMany()))
  ? 0
  : 1;
