import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { init } from '../../src/cli/commands/init.js';
import { loadSource } from '../../src/fleet/loading.js';
import { workflowFiles } from '../../src/forge/workflows/files.js';
import { readDirectory } from '../../src/source/directory.js';
import { tool } from '../support/tools.js';

const SETTINGS = { branch: 'live/eu', path: "it's: a #fleet" };
const parsed = (forge) => [...workflowFiles(forge, SETTINGS).values()].map((text) => parse(text));
let actionlint;
beforeAll(async () => void (actionlint = await tool('actionlint')), 300_000);

function folder() {
  const dir = mkdtempSync(join(tmpdir(), 'gitmada-workflows-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return dir;
}

test.each([
  ['github', undefined],
  ['gitea', 'git+https://git.test/tools/gitmada.git#v1'],
])('init writes workflows for %s at the top of the repository, and actionlint passes them', async (forge, from) => {
  const top = folder();
  execFileSync('git', ['init', '--quiet', top]);
  await init(join(top, SETTINGS.path), { forge, branch: SETTINGS.branch, installFrom: from, keysDir: folder() });
  const files = ['plan', 'hub'].map((name) => join(top, `.${forge}/workflows/gitmada-${name}.yaml`));
  expect(spawnSync(actionlint, files, { cwd: top, encoding: 'utf8' })).toMatchObject({ stdout: '', status: 0 });
  expect(parse(readFileSync(files[0], 'utf8')).env).toMatchObject({
    GITMADA_PATH: SETTINGS.path,
    GITMADA_PACKAGE: from ?? '${{ vars.GITMADA_PACKAGE }}',
  });
});

test.each(['github', 'gitea'])(
  '%s: a fork gets no secret, no text reaches a shell, and hub runs never overlap',
  (forge) => {
    const [plan, hub] = parsed(forge);
    expect(Object.keys(plan.on)).toEqual(['pull_request']);
    expect(plan.permissions.contents).toBe('read');
    expect(JSON.stringify(plan)).not.toContain('secrets.');
    for (const { run = '' } of [...plan.jobs.plan.steps, ...hub.jobs.hub.steps]) expect(run).not.toContain('${{');
    expect(Object.keys(hub.on)).toEqual(['push', 'schedule', 'workflow_dispatch']);
    expect(hub.on.push).toEqual({ branches: ['live/eu'] });
    expect(hub.concurrency).toEqual({ group: 'gitmada-hub', 'cancel-in-progress': false });
  },
);

test("GitLab: the scripts comment only for the project's own branches, and install only from a URL", () => {
  const [{ '.gitmada': base, 'gitmada plan': plan, 'gitmada hub': hub }] = parsed('gitlab');
  const spies = 'gitmada() { echo "$*|$GITMADA_TOKEN|$GITMADA_FORGE_TOKEN"; }; npm() { echo "npm $*"; }';
  const run = (lines, more) => {
    const env = {
      ...base.variables,
      HELM_VERSION: '',
      KUSTOMIZE_VERSION: '',
      TMPDIR: folder(),
      CI_JOB_TOKEN: 'job',
      CI_MERGE_REQUEST_PROJECT_ID: '1',
      ...more,
    };
    return spawnSync('/bin/sh', ['-ec', [spies, ...lines].join('\n')], { env, encoding: 'utf8' }).stdout;
  };
  const from = (id) => ({ CI_MERGE_REQUEST_SOURCE_PROJECT_ID: id, GITMADA_PLAN_TOKEN: 'plan' });
  expect(run(plan.script, from('1'))).toMatch(/^plan .* --comment\|job\|plan\n$/);
  expect(run(plan.script, from('2'))).toMatch(/^plan (?!.*--comment).*\|job\|\n$/);
  expect(run(hub.script, { GITMADA_HUB_TOKEN: 'hub' })).toBe('hub --once|hub|\n');
  expect(run(base.before_script, { GITMADA_PACKAGE: 'gitmada' })).toBe('');
  expect(run(base.before_script, { GITMADA_PACKAGE: 'https://a.test/g.tgz' })).toContain('-- https://a.test/g.tgz');
  expect(hub).toMatchObject({ resource_group: 'gitmada-hub', rules: [{ if: '$CI_COMMIT_BRANCH == "live/eu"' }] });
});

test('the jobs install the programs of the hub image, and none whose checksum is wrong', () => {
  const [{ env, jobs }] = parsed('github');
  const image = readFileSync('Dockerfile', 'utf8');
  for (const name of ['HELM_VERSION', 'KUSTOMIZE_VERSION']) expect(image).toContain(`ARG ${name}=${env[name]}\n`);
  const install = (afterwards) => {
    const stand = `uname() { echo x86_64; }; npm() { echo "$TMPDIR"; }; mkdir "$TMPDIR/bin"
      curl() {
        shift 4; mkdir -p linux-amd64; touch linux-amd64/helm kustomize
        tar -czf "\${1##*/}" linux-amd64 kustomize; sha256sum "\${1##*/}" > "\${2##*/}"; ${afterwards}
      }`;
    const TMPDIR = folder();
    const variables = { ...env, GITMADA_PACKAGE: 'file:///gitmada.tgz', TMPDIR };
    const { status } = spawnSync('/bin/sh', ['-ec', `${stand}\n${jobs.plan.steps[1].run}`], { env: variables });
    return [status, ...readdirSync(join(TMPDIR, 'bin'))];
  };
  expect(install('')).toEqual([0, 'helm', 'kustomize']);
  expect(install('echo more >> "${1##*/}"')).toEqual([1]);
});

test('the hub in Actions gets the keys that are set, as files that go with the step', () => {
  const { run } = parsed('github')[1].jobs.hub.steps.find(({ name }) => name === 'Decide and publish');
  const spy = 'gitmada() { cat "${GITMADA_SIGNING_KEY:-/dev/null}" "${GITMADA_AGE_KEY_FILE:-/dev/null}"; }';
  const TMPDIR = folder();
  const seen = (env) =>
    execFileSync('/bin/sh', ['-ec', `${spy}\n${run}`], { env: { ...env, TMPDIR }, encoding: 'utf8' });
  expect(seen({ SIGNING_KEY: 'two\nlines', AGE_KEY: 'age' })).toBe('two\nlines\nage\n');
  expect(seen({})).toBe('');
  expect(readdirSync(TMPDIR)).toEqual([]);
});

test('the hub in Actions warns when the default branch lacks the file, from which alone a schedule runs', () => {
  const { run } = parsed('github')[1].jobs.hub.steps.at(-1);
  const said = (has) => {
    const curl = `curl() { for url; do :; done; [ "$url" = "api/repos/o/r/contents/${has}" ]; }`;
    const env = { GITHUB_API_URL: 'api', GITHUB_REPOSITORY: 'o/r' };
    return execFileSync('/bin/sh', ['-ec', `${curl}\n${run}`], { env, encoding: 'utf8' });
  };
  expect(said('.github/workflows/gitmada-hub.yaml')).toBe('');
  expect(said('README.md')).toMatch(/^::warning::.* Commit .github\/workflows\/gitmada-hub.yaml there/);
});

test('the files are no part of the source, and a pipeline that is there is kept', async () => {
  const dir = folder();
  await init(dir, { forge: 'gitlab', branch: 'main', unsigned: true });
  await init(dir, { forge: 'github', branch: 'main', unsigned: true });
  expect((await loadSource(await readDirectory(dir))).diagnostics).toEqual([]);
  writeFileSync(join(dir, '.gitlab-ci.yml'), 'mine: {}');
  await init(dir, { forge: 'gitlab', branch: 'main', unsigned: true });
  expect(readFileSync(join(dir, '.gitlab-ci.yml'), 'utf8')).toBe('mine: {}');
});

test.each([
  ['fleet', { branch: '**' }, '--branch'],
  ['fleet', { branch: 'gitmada/ledger' }, '--branch'],
  ['fleet', { installFrom: 'gitmada' }, '--install-from'],
  ['fleet', { installFrom: 'https://user:token@a.test/g.tgz' }, '--install-from'],
  ['${{ x }}', {}, 'Rename the folder'],
])('%s with %j is refused before anything is written', async (name, flags, message) => {
  const top = folder();
  execFileSync('git', ['init', '--quiet', top]);
  await expect(init(join(top, name), { forge: 'github', branch: 'main', ...flags })).rejects.toThrow(message);
  expect(existsSync(join(top, name))).toBe(false);
});

test.each(['github', 'gitea', 'gitlab'])(
  '%s: a fleet with a gateway gets a plan, and no job for the hub',
  async (forge) => {
    const dir = folder();
    await init(dir, { gateway: 'https://gateway.test', branch: 'main', keysDir: folder() });
    await init(dir, { forge, branch: 'main' });
    const files = readdirSync(join(dir, `.${forge}`), { recursive: true }).filter((name) => /\.ya?ml$/.test(name));
    expect(files).toHaveLength(1);
    const text = readFileSync(join(dir, `.${forge}`, files[0]), 'utf8');
    expect(JSON.stringify(parse(text))).toContain('gitmada plan --ref HEAD --comment');
    expect(text).not.toMatch(/gitmada hub|HUB_TOKEN|SIGNING_KEY/);
  },
);
