// npm run bench -- [SUITE...] [--runs N] [--scale F] [--json FILE]. See docs/internals/performance.md.
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { cpus, loadavg, tmpdir, totalmem } from 'node:os';
import { join } from 'node:path';
import { Argument, InvalidArgumentError } from 'commander';
import { npmScript, wholeFrom } from '../support/command-line.js';
import { type Row, table } from './results.js';

/** Each is `./NAME/suite.ts`, whose `measure(setting)` gives rows, or throws if a result was wrong. */
const SUITES = [
  'cluster',
  'memory',
  'large',
  'hanging',
  'wire',
  'fleet',
  'scheduling',
  'growth',
  'remembered',
  'ordering',
  'sealing',
  'charts',
  'agents',
  'gateway',
  'yaml',
];

function share(text: string) {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError('Give a number above 0, such as 0.1.');
}

const command = npmScript('bench')
  .description('Runs gitmada and its peers on the same work, checks the results, and prints medians and ratios.')
  .addArgument(new Argument('[suites...]', 'default: all').choices(SUITES))
  .option('--runs <n>', 'repeats of each measurement', wholeFrom(1), 3)
  .option('--scale <f>', 'share of the full size', share, 1)
  .option('--json <file>', 'also write every measurement there')
  .parse();
const { runs, scale, json } = command.opts();

const machine = `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`;
console.log(`${machine}. Load at the start: ${loadavg()[0]}. Runs: ${runs}. Scale: ${scale}.`);
const results: Record<string, Row[]> = {};
for (const suite of command.args.length > 0 ? command.args : SUITES) {
  const dir = await mkdtemp(join(tmpdir(), 'gitmada-bench-'));
  try {
    const { measure } = await import(`./${suite}/suite.js`);
    results[suite] = await measure({ runs, scale, dir, progress: (text) => console.error(`${suite}: ${text}`) });
    console.log(`\n### ${suite}\n\n${table(results[suite])}`);
  } catch (error) {
    console.error(`${suite} failed:`, error);
    process.exitCode = 1;
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
  if (json) await writeFile(json, JSON.stringify({ machine, runs, scale, results }, undefined, 2));
}
