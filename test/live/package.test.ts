import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { beforeAll, expect, test, vi } from 'vitest';
import { git, temporaryFolder } from '../git/fixtures.js';

vi.setConfig({ testTimeout: 900_000 });
const root = temporaryFolder();
// Packing rebuilds dist/, which other tests are running, so these work on a clone of the last commit.
const clone = join(root, 'clone');
const gitUrl = `git+${pathToFileURL(clone).href}`;

// The variables that `npm test` sets for this project must not reach the npm commands below, which play a user's.
const OURS = /^(GITMADA_|npm_(package_|lifecycle_|config_(local_prefix|global_prefix|prefix|loglevel)$))/;
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !OURS.test(name)));
env.PATH = env.PATH.replace(/[^:]*node_modules\/\.bin:/g, '');
// ssh2 tries to compile an optional addon, which it works without. This keeps that from fetching Node's headers.
env.npm_config_nodedir = '/nonexistent';
const run = async (cwd, program, ...args) =>
  (await promisify(execFile)(program, args, { cwd, env, maxBuffer: 2 ** 26 })).stdout;
const npm = (cwd, ...args) => run(cwd, 'npm', ...args, '--prefer-offline', '--no-audit', '--no-fund');

function emptyProject(name) {
  const dir = join(root, name);
  mkdirSync(dir);
  writeFileSync(join(dir, 'package.json'), '{}');
  return dir;
}

/** Uses the source loader, the hub and the agent, since each command loads its own libraries. */
async function expectWorking(command, dir) {
  await run(dir, command, 'init', 'fleet', '--clusters', 'edge', '--keys-dir', join(dir, 'keys'));
  await git(join(dir, 'fleet'), 'add', '.');
  await git(join(dir, 'fleet'), 'commit', '-m', 'Start');
  await run(dir, command, 'hub', '--repo', 'fleet', '--once');
  expect(await run(dir, command, 'get', 'deployments', '--repo', 'fleet')).toMatch(/hello.*edge:2/);
  writeFileSync(join(dir, 'kubeconfig'), 'apiVersion: v1\nkind: Config\n');
  const agent = run(dir, command, 'agent', '--repo', 'fleet', '--cluster', 'edge', '--kubeconfig', 'kubeconfig');
  await expect(agent).rejects.toMatchObject({ code: 1, stderr: expect.stringMatching(/"name":"agent".*context/) });
}

/**
 * An install from git compiles the same commit again, so this commits a build script that copies the first build. The
 * script still fails if npm has not installed the compiler, and npm and the `prepare` script do all the rest as usual.
 */
async function reuseBuildInGitInstalls() {
  const file = join(clone, 'package.json');
  const manifest = JSON.parse(readFileSync(file, 'utf8'));
  manifest.scripts.build = `tsc --version && cp -R '${join(clone, 'dist')}' .`;
  writeFileSync(file, JSON.stringify(manifest));
  await git(clone, 'commit', '-m', 'Reuse the build', 'package.json');
}

let tarball;
beforeAll(async () => {
  await git(root, 'clone', '--quiet', fileURLToPath(new URL('../..', import.meta.url)), clone);
  tarball = (await npm(clone, 'pack', '--silent', '--pack-destination', root)).trim();
  await reuseBuildInGitInstalls();
}, 900_000);

test('npm pack in a fresh clone gives a package that installs without a registry', async () => {
  const { dependencies, bundleDependencies } = JSON.parse(readFileSync(join(clone, 'package.json'), 'utf8'));
  expect(bundleDependencies.toSorted()).toEqual(Object.keys(dependencies).sort());
  const dir = emptyProject('from-tarball');
  await npm(dir, 'install', '--offline', '--cache', join(root, 'empty-cache'), join(root, tarball));
  await expectWorking(join(dir, 'node_modules/.bin/gitmada'), dir);
  expect(readdirSync(join(dir, 'node_modules/gitmada'))).not.toContain('test');
  expect(existsSync(join(dir, 'node_modules/gitmada/node_modules/typescript'))).toBe(false);
});

test('it installs from a git URL into a project', async () => {
  const dir = emptyProject('from-git');
  await npm(dir, 'install', gitUrl);
  await expectWorking(join(dir, 'node_modules/.bin/gitmada'), dir);
});

test('it installs from a git URL globally', async () => {
  const dir = emptyProject('global');
  await npm(dir, 'install', '--global', '--prefix', join(dir, 'prefix'), gitUrl);
  await expectWorking(join(dir, 'prefix/bin/gitmada'), dir);
});
