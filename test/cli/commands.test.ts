import { mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { startGitServer } from '../../src/sandbox/git-server.js';
import { git, temporaryFolder } from '../git/fixtures.js';
import { gitmada } from '../support/gitmada.js';
import { cluster, configMap, deployment, divided, policy, yamlOf } from '../support/manifests.js';
import { runInProcess } from './run.js';

const root = temporaryFolder();
const optionsWith = (env) => ({ cwd: root, env: { XDG_CONFIG_HOME: join(root, 'config'), ...env } });
const run = (line, env = {}) => runInProcess(line.split(' '), optionsWith(env));
const spawn = (line, env = {}) => gitmada(line.split(' '), optionsWith(env));
const json = async (line, env = {}) => JSON.parse((await run(`${line} -o json`, env)).stdout);
const SOURCE = yamlOf(
  cluster('a'),
  cluster('b'),
  deployment('web', 3),
  policy('all', undefined, divided({ a: 2, b: 1 })),
);

function write(files) {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
}

async function commitAll(folder) {
  for (const line of ['init -q -b main', 'add .', 'commit -qm Start'])
    await git(join(root, folder), ...line.split(' '));
}

beforeAll(async () => {
  write({ 'good/all.yaml': SOURCE, 'bad/all.yaml': SOURCE, 'bad/broken.yaml': '# A comment\nkind: a: b\n' });
  await commitAll('good');
  await commitAll('bad');
});

test.each([
  ['hbu', 2, /Did you mean hub/],
  ['sandbox up --members 0', 2, /from 1 to 100/],
  ['sandbox up --cpu many', 2, /must be a quantity/],
  ['hub --once', 2, /--repo/],
  ['hub --repo good --interval 10', 2, /with its unit/],
  ['hub --repo good --once --branch gitmada/ledger', 2, /hold state/],
  ['hub --repo good --once --branch refs/heads/main', 2, /plain name/],
  ['hub --repo good --once --path ../good', 2, /from the top/],
  ['hub --repo good --once --branch master', 1, /no branch .+master.+check --branch/],
  ['hub --repo good --gateway https://gateway.example.com', 2, /host and port to listen on/],
  ['hub --repo good --gateway 127.0.0.1:0', 2, /needs --signing-key/],
  ['hub --repo good --gateway 127.0.0.1:0 --once', 2, /before an agent could connect/],
  ['hub --repo good --gateway 127.0.0.1:0 --gateway-cert-file tls.crt', 2, /go together/],
  ['hub --repo good --gateway-cert-file tls.crt --gateway-key-file tls.key', 2, /needs --gateway/],
  ['hub --repo nowhere --once', 1, /not a git repository/],
  ['hub --repo bad --once', 1, /broken\.yaml/],
  ['get clusters --repo bad', 1, /no ledger yet.*gitmada hub/],
  ['render good -o xml', 2, /yaml, json/],
  ['validate nowhere', 1, /nowhere does not exist/],
  ['init --clusters EU_1', 2, /lowercase/],
  ['init good/all.yaml', 1, /is not a folder/],
  ['init bad', 1, /broken\.yaml:2[^]*Nothing was written/],
])('"%s" exits with %i and says why', async (line, code, message) => {
  expect(await run(line)).toEqual({ code, stdout: '', stderr: expect.stringMatching(message) });
});

test.each([
  ['hbu', { code: 2, stdout: '', stderr: expect.stringMatching(/Did you mean hub/) }],
  ['hub --repo bad --once', { code: 1, stdout: '', stderr: expect.stringMatching(/broken\.yaml/) }],
  [
    'validate good -o json',
    { code: 0, stdout: expect.stringContaining('"diagnostics"'), stderr: expect.stringMatching(/^2 clusters/) },
  ],
])('a real process for "%s" has its exit code and streams', async (line, expected) => {
  expect(await spawn(line)).toEqual(expected);
});

test('help is a result', async () => {
  expect(await run('hub --help')).toEqual({ code: 0, stdout: expect.stringContaining('GITMADA_REPO'), stderr: '' });
});

describe('init', () => {
  test('starts a repository that is valid without a warning, and a second run adds only what is missing', async () => {
    expect((await run('init new --clusters eu-1,123')).code).toBe(0);
    expect(await git(join(root, 'new'), 'symbolic-ref', 'HEAD')).toBe('refs/heads/main');
    expect(await run('validate new')).toMatchObject({
      code: 0,
      stdout: '',
      stderr: expect.stringMatching(/^2 clusters/),
    });

    const edited = yamlOf(cluster('eu-1', { region: 'eu' }));
    write({ 'new/clusters/eu-1.yaml': edited });
    expect((await run('init new --clusters eu-1,us-1')).stdout).toBe('new/clusters/us-1.yaml\n');
    expect(readFileSync(join(root, 'new/clusters/eu-1.yaml'), 'utf8')).toBe(edited);
  });

  test('in a folder of a repository adds no sample to manifests, and names the --path to use', async () => {
    write({ 'mono/deploy/prod/app.yaml': yamlOf(configMap('app')) });
    await commitAll('mono');
    expect((await run('init mono/deploy/prod')).stderr).toContain('gitmada hub --path deploy/prod');
    expect(readdirSync(join(root, 'mono/deploy/prod'))).toEqual(['.sops.yaml', 'app.yaml', 'clusters', 'hub-keys.pub']);
  });
});

test('validate and render give the file and line of an error, and exit with 1', async () => {
  const diagnostics = [
    { severity: 'error', code: expect.any(String), message: expect.any(String), file: 'broken.yaml', line: 2 },
  ];
  expect(await run('validate bad')).toMatchObject({ code: 1, stdout: expect.stringMatching(/^bad\/broken\.yaml:2/) });
  expect(await json('validate bad')).toEqual({ diagnostics });
  const { code, stdout } = await run('render bad -o json');
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toEqual({ bindings: [], works: {}, diagnostics });
});

test('render prints the same bindings and Works as JSON and as YAML', async () => {
  const { bindings, works, diagnostics } = await json('render good');
  const clusters = [
    { name: 'a', replicas: 2 },
    { name: 'b', replicas: 1 },
  ];
  expect(diagnostics).toEqual([]);
  expect(bindings).toMatchObject([
    { kind: 'ResourceBinding', metadata: { name: 'web-deployment' }, spec: { clusters } },
  ]);
  expect(works.b).toMatchObject([
    {
      kind: 'Work',
      metadata: { namespace: 'karmada-es-b' },
      spec: { workload: { manifests: [{ kind: 'Deployment', spec: { replicas: 1 } }] } },
    },
  ]);
  const documents = parseAllDocuments((await run('render good')).stdout).map((document) => document.toJS());
  expect(documents).toEqual([...bindings, ...works.a, ...works.b]);
});

test('variables stand in for flags, a flag beats its variable, and "false" turns a switch off', async () => {
  write({ 'env/fleet/all.yaml': SOURCE, 'env/broken.yaml': 'a: b: c' });
  await commitAll('env');
  const env = { GITMADA_REPO: 'nowhere', GITMADA_PATH: 'fleet', GITMADA_ONCE: 'true', GITMADA_LOG_LEVEL: 'error' };
  expect(await run('hub --repo env', env)).toEqual({ code: 0, stdout: '', stderr: '' });

  await git(join(root, 'env'), 'branch', '-D', 'gitmada/ledger');
  // Without --once as well: a daemon that has lost its ledger exits.
  const stopped = await run('hub --repo env', { ...env, GITMADA_ONCE: '0', GITMADA_RECOVER: 'false' });
  expect(stopped).toMatchObject({ code: 1, stderr: expect.stringContaining('--recover') });
  expect((await run('hub --repo env', { ...env, GITMADA_RECOVER: '1' })).code).toBe(0);
});

test('get gives a List without a name and the object with one', async () => {
  const env = { GITMADA_REPO: 'good' };
  expect((await run('hub --once', env)).code).toBe(0);
  expect(await json('get clusters', env)).toMatchObject({
    apiVersion: 'v1',
    kind: 'List',
    items: ['a', 'b'].map((name) => ({
      metadata: { name },
      status: { conditions: [{ type: 'Ready', status: 'Unknown' }] },
    })),
  });
  expect(await json('get binding web-deployment', env)).toMatchObject({
    apiVersion: 'work.karmada.io/v1alpha2',
    status: { aggregatedStatus: ['a', 'b'].map((clusterName) => ({ clusterName, applied: false })) },
  });
  expect((await json('get works --cluster b', env)).items).toMatchObject([{ metadata: { namespace: 'karmada-es-b' } }]);
  expect(await json('get deploy/web', env)).toMatchObject({ kind: 'Deployment', spec: { replicas: 3 }, status: {} });
  expect((await json('get deployments -n other', env)).items).toEqual([]);
  expect(await run('get deploy webb', env)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/not found.*"web"/),
  });
});

test('a token works from a variable, a file or the URL, and is never printed', async () => {
  const token = 'sesame-0123456789';
  const server = await startGitServer({ root: join(root, 'server'), token });
  onTestFinished(() => server.stop());
  const { url, path } = await server.createRepository('fleet');
  await git(join(root, 'good'), 'push', '-q', path, 'main');
  write({ 'token.txt': `${token}\n` });
  const hub = (repo, env = {}) => run(`hub --once --log-level debug --repo ${repo}`, env);
  const results = [
    await hub(url, { GITMADA_TOKEN: token }),
    await hub(url, { GITMADA_TOKEN_FILE: 'token.txt' }),
    await hub(url.replace('//', `//me:${token}@`)),
    await hub(url, { GITMADA_TOKEN: `${token}\nwrong` }),
    await hub(url.replace('//', `//me:${token}/wrong@`)),
    await run('hub --help', { GITMADA_TOKEN: token }),
  ];
  expect(results.map(({ code }) => code)).toEqual([0, 0, 0, 1, 2, 0]);
  expect(results[3].stderr).toMatch(/token/i);
  expect(JSON.stringify(results)).not.toMatch(new RegExp(`sesame|${btoa(`me:${token}`)}`));
});
