import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { builtScript } from '../../src/sandbox/built-script.js';
import { findPrograms } from '../../src/sandbox/programs.js';
import { cloneWorkingCopy } from '../../src/sandbox/working-copy.js';
import { policy, yamlOf } from '../support/manifests.js';
import { base64, secret } from '../support/secrets.js';

let root, dir;
const execute = promisify(execFile);
const argsOf = (...args) => [builtScript('cli/main.js'), 'sandbox', ...args, '--dir', dir];
const sandbox = (...args) => execute(process.execPath, argsOf(...args));
const eventually = (read) => expect.poll(read, { timeout: 120_000, interval: 200 });
const processes = () =>
  execFileSync('ps', ['-Aww', '-o', 'args='], { encoding: 'utf8', maxBuffer: Infinity })
    .split('\n')
    .filter((line) => line.includes(root));

function startUp(...args) {
  const child = spawn(process.execPath, argsOf('up', '--members', '1', ...args));
  const output = { text: '' };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output.text += chunk));
  return { child, output };
}

beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), 'gitmada-up-'));
  // Longer than a socket's path may be, and in need of quoting.
  dir = join(root, 'x'.repeat(110), 'my sandbox');
});

afterEach(async () => {
  await sandbox('down');
  rmSync(root, { recursive: true });
});

test('up leaves a working fleet behind, and down leaves nothing', async () => {
  const { stdout } = await sandbox('up', '--members', '1', '--nodes', '2', '--cpu', '3');
  const copy = await cloneWorkingCopy(/Clone URL: (.*)/.exec(stdout)[1], join(root, 'fleet'));
  expect(await copy.git(['branch', '--remotes'])).toContain('gitmada/status/member-1');
  const nodes = ['get', 'nodes', '-o', 'jsonpath={..allocatable.cpu}', `--cache-dir=${root}/fleet/.git/cache`];
  const { kubectl } = await findPrograms();
  expect((await execute(kubectl, [`--kubeconfig=${/member-1: (.*)/.exec(stdout)[1]}`, ...nodes])).stdout).toBe('3 3');

  for (const branch of ['ledger', 'work/member-1', 'status/member-1'])
    expect(await copy.git(['cat-file', 'commit', `origin/gitmada/${branch}`])).toContain('BEGIN SSH SIGNATURE');
  await copy.commit('Add a Secret', { 'db.yaml': yamlOf(secret('db', { password: 'open-sesame' }), policy('all')) });
  const read = [
    `--kubeconfig=${/member-1: (.*)/.exec(stdout)[1]}`,
    'get',
    'secrets',
    '-o',
    'jsonpath={..password}',
    nodes.at(-1),
  ];
  await eventually(async () => (await execute(kubectl, read)).stdout).toBe(base64('open-sesame'));
  await copy.git(['fetch', '--quiet']);
  const work = await copy.git(['log', '--patch', 'origin/gitmada/work/member-1']);
  expect([work.includes('sealedData'), work.includes(base64('open-sesame'))]).toEqual([true, false]);
  expect(stdout).toMatch(/for SOPS: age1/);

  expect(stdout).toContain(`gitmada sandbox down --dir '${dir}'`);
  await expect(sandbox('up')).rejects.toThrow('already running');

  expect((await sandbox('down')).stderr).toContain('Stopped and removed');
  expect(readdirSync(root)).toEqual(['fleet']);
  await eventually(processes).toEqual([]);
  expect((await sandbox('down')).stderr).toContain('There is no sandbox');
});

test('in the foreground, it runs until it is interrupted', async () => {
  const { child, output } = startUp('--foreground');
  await eventually(() => output.text).toContain('Press Ctrl-C');
  child.kill('SIGINT');
  expect(await once(child, 'exit')).toEqual([0, null]);
  expect(readdirSync(root)).toEqual([]);
  await eventually(processes).toEqual([]);
});

test('an up that is killed half-way leaves nothing', async () => {
  const { child, output } = startUp();
  await eventually(() => output.text).toContain('Starting member-1');
  child.kill('SIGKILL');
  await eventually(processes).toEqual([]);
  expect(existsSync(dir)).toBe(false);
});
