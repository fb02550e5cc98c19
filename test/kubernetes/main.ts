// npm run test:kubernetes -- VERSION FILE... [VITEST FLAGS]. See docs/internals/testing.md.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { InvalidArgumentError } from 'commander';
import { npmScript } from '../support/command-line.js';
import { writeLaunchers } from './launchers.js';

function release(text: string) {
  if (/^1\.\d+(\.\d+)?$/.test(text)) return text;
  throw new InvalidArgumentError('Give a version such as 1.29 or 1.29.4.');
}

const command = npmScript('test:kubernetes')
  .description('Runs live tests on another version of Kubernetes, which is installed once from conda-forge.')
  .argument('<version>', 'as `micromamba search -c conda-forge kubernetes-server` lists it', release)
  .argument('<files...>', 'files in test/live, and flags for vitest')
  .allowUnknownOption()
  .parse();
const [version, files] = command.processedArgs;

const dir = await mkdtemp(join(tmpdir(), 'gitmada-kubernetes-'));
try {
  await writeLaunchers(dir, version);
  // The sandbox takes its programs from PATH if all of them are there.
  const env = { ...process.env, PATH: `${dir}${delimiter}${process.env.PATH}` };
  const vitest = spawn('npm', ['run', '-s', 'vitest', '--', '--project', 'live', ...files], { env, stdio: 'inherit' });
  process.exitCode = (await once(vitest, 'exit'))[0] ?? 1;
} catch (error) {
  console.error(`Cannot run the tests on Kubernetes ${version}: ${error.message}`);
  process.exitCode = 1;
} finally {
  await rm(dir, { recursive: true, force: true });
}
