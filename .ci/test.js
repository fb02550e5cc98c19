// `npm test`: the checks and every test, or with arguments, the checks and the tests that vitest finds for them.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants, setPriority } from 'node:os';

/** Runs an npm script, and resolves to whether it passed. The output is printed at the end, so that none is interleaved. */
async function passes(script, args = [], priority = constants.priority.PRIORITY_NORMAL) {
  const child = spawn(process.execPath, [process.env.npm_execpath, 'run', '-s', script, '--', ...args]);
  setPriority(child.pid, priority);
  const output = [];
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => output.push(chunk));
  const [code] = await once(child, 'close');
  const title = `${[script, ...args].join(' ')} ${code === 0 ? 'passed' : 'FAILED'} after ${Math.round(process.uptime())} s`;
  process.stdout.write(`${Buffer.concat(output)}${title}\n`);
  return code === 0;
}

// The live tests spend much of their time waiting for controllers. The rest uses the cores meanwhile, at a lower
// priority, so that no control plane misses a deadline for it.
const LOW = constants.priority.PRIORITY_BELOW_NORMAL;

async function checksPass() {
  const results = [];
  for (const script of ['typecheck', 'lint:format', 'lint:code']) results.push(await passes(script, [], LOW));
  return results.every(Boolean);
}

const args = process.argv.slice(2);
const tests =
  args.length > 0
    ? [passes('vitest', args)]
    : [passes('vitest', ['--project', 'live']), passes('vitest', ['--project', '!live'], LOW)];
process.exitCode = (await Promise.all([checksPass(), ...tests])).every(Boolean) ? 0 : 1;
