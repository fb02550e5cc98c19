// npm run fuzz -- [TARGET...] [--runs N] [--seed S]. See docs/internals/testing.md.
import { randomInt } from 'node:crypto';
import { npmScript, wholeFrom } from '../support/command-line.js';
import { Fuzzer, describeFinding } from './harness/fuzzer.js';

const command = npmScript('fuzz')
  .description(
    'Feeds mutated and oversized inputs to the parsers. Each must give a value or a typed error, within caps.',
  )
  .argument('[targets...]', 'default: all')
  .option('--runs <n>', 'mutations for each target; the slow ones run a fixed share', wholeFrom(1), 10_000)
  .option('--seed <s>', 'default: a random one', wholeFrom(0))
  .option('--no-giants', "leave out the inputs as large as the product's limits")
  .option('--minimise <seconds>', 'time to spend on making each finding smaller', wholeFrom(0), 20)
  .parse();
const { runs, giants, minimise, seed = randomInt(2 ** 31) } = command.opts();

const row = (name: string, ...counts: unknown[]) =>
  console.log(name.padEnd(16) + counts.map((count) => String(count).padStart(10)).join(''));

const fuzzer = new Fuzzer();
try {
  const names = (await fuzzer.list()).map(({ name }) => name);
  const unknown = command.args.find((name) => !names.includes(name));
  if (unknown !== undefined) {
    await fuzzer.close();
    command.error(`error: there is no target "${unknown}". Choose from ${names.join(', ')}.`);
  }
  console.log(`Seed ${seed}`);
  row('TARGET', 'CASES', 'ACCEPTED', 'ERRORS', 'FINDINGS', 'SECONDS');
  for (const name of command.args.length > 0 ? command.args : names) {
    const start = Date.now();
    const plan = { runs, seed, giants, minimiseMs: minimise * 1000 };
    const { cases, accepted, refusals, findings } = await fuzzer.fuzz(name, plan);
    row(name, cases, accepted, refusals.size, findings.length, ((Date.now() - start) / 1000).toFixed(1));
    for (const finding of findings) console.log(`\n${describeFinding(finding)}`);
    if (findings.length > 0) process.exitCode = 1;
  }
} finally {
  await fuzzer.close();
}
