import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { beforeAll, expect, test, vi } from 'vitest';
import { git, temporaryFolder } from '../git/fixtures.js';

vi.setConfig({ testTimeout: 900_000 });
const root = temporaryFolder();
// Packing rebuilds dist/, which other tests are running, so these work on a clone of the last commit.
const clone = join(root, 'clone');
const small = join(root, 'small');
const gitUrl = `git+${pathToFileURL(small).href}`;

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
 * A repository with this project's install scripts and settings, and a one-line program with one dependency. What can go
 * wrong in an install from git is in how npm runs those scripts, and unpacking every library twice would take minutes.
 */
async function makeSmallRepository() {
  const read = (name) => JSON.parse(readFileSync(join(clone, name), 'utf8'));
  const [manifest, lock] = [read('package.json'), read('package-lock.json')];
  const only = (all, ...names) => Object.fromEntries(names.map((name) => [name, all[name]]));
  const needs = {
    dependencies: only(manifest.dependencies, 'commander'),
    devDependencies: only(manifest.devDependencies, 'typescript'),
    bundleDependencies: ['commander'],
  };
  const packages = only(lock.packages, 'node_modules/commander', 'node_modules/typescript');
  const build = 'tsc --version && mkdir -p dist/cli && cp main.js dist/cli';
  const files = {
    'package.json': JSON.stringify({ ...manifest, ...needs, scripts: { ...manifest.scripts, build } }),
    'package-lock.json': JSON.stringify({ ...lock, packages: { '': { ...lock.packages[''], ...needs }, ...packages } }),
    'main.js': "#!/usr/bin/env node\nconsole.log(typeof (await import('commander')).Command);\n",
  };
  await git(root, 'init', '--quiet', small);
  for (const path of ['.ci', '.gitignore']) cpSync(join(clone, path), join(small, path), { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(small, name), text);
  await git(small, 'add', '.');
  await git(small, 'commit', '-m', 'Start');
}

let tarball;
beforeAll(async () => {
  await git(root, 'clone', '--quiet', fileURLToPath(new URL('../..', import.meta.url)), clone);
  tarball = (await npm(clone, 'pack', '--silent', '--pack-destination', root)).trim();
  await makeSmallRepository();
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
  expect(await run(dir, join(dir, 'node_modules/.bin/gitmada'))).toBe('function\n');
});

test('it installs from a git URL globally', async () => {
  const dir = emptyProject('global');
  await npm(dir, 'install', '--global', '--prefix', join(dir, 'prefix'), gitUrl);
  expect(await run(dir, join(dir, 'prefix/bin/gitmada'))).toBe('function\n');
});
