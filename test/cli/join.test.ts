import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { SourceFolder } from '../../src/admin/source-folder.js';
import { agentKeysOf } from '../../src/api/protocol/cluster-access.js';
import { recipientsOf } from '../../src/api/protocol/secrets.js';
import { readIdentities, recipientOf } from '../../src/crypto/age.js';
import { parseSigningKey } from '../../src/crypto/ssh-keys.js';
import { temporaryFolder } from '../git/fixtures.js';
import { run } from './run.js';

const STATE = 'https://git.test/ops/state.git';
const top = temporaryFolder();
let root, dir, config;

/** Gives what the command printed, or throws with its stderr if it fails. */
async function gitmada(...args) {
  const result = await run(...args);
  if (result.code !== 0) throw new Error(result.stderr);
  return result;
}

const joinSite = (...args) => gitmada('join', '--dir', dir, ...args);
const filesIn = (folder) =>
  Object.fromEntries(
    fs
      .readdirSync(folder, { recursive: true })
      .map((name) => join(folder, name))
      .filter((file) => fs.statSync(file).isFile())
      .map((file) => [file, fs.readFileSync(file, 'utf8')]),
  );
const named = (ending, folder = config) => Object.keys(filesIn(folder)).filter((file) => file.includes(ending));
const clusterNamed = async (name) => (await SourceFolder.open(dir)).source.clusters.find((each) => each.name === name);
function write(file, text) {
  fs.mkdirSync(dirname(file), { recursive: true });
  fs.writeFileSync(file, text);
  return file;
}
const HEAD = 'apiVersion: cluster.karmada.io/v1alpha1\nkind: Cluster\n';

beforeEach(async () => {
  root = fs.mkdtempSync(join(top, 'case-'));
  [dir, config] = [join(root, 'fleet'), join(root, 'config')];
  vi.stubEnv('XDG_CONFIG_HOME', config);
  onTestFinished(() => vi.unstubAllEnvs());
  await gitmada('init', dir, '--clusters', '', '--state-repo', STATE);
});

test('join and validate warn of a label value that differs from another only by case', async () => {
  expect((await joinSite('a', '--label', 'env=prod')).stderr).not.toContain('LabelCase');
  const warning = /b\.yaml:\d+.*Cluster b has env=Prod, but Cluster a has env=prod at clusters\/a\.yaml/;
  expect((await joinSite('b', '--label', 'env=Prod')).stderr).toMatch(warning);
  expect((await gitmada('validate', dir)).stdout).toMatch(warning);
});

test("init puts the public halves of the hub's keys in the source, once", async () => {
  const [[signing], [age]] = [named('signing-key'), named('age-key')];
  const source = filesIn(dir);
  expect(source[join(dir, 'hub-keys.pub')]).toContain(parseSigningKey(fs.readFileSync(signing, 'utf8')).publicKey);
  expect(source[join(dir, '.sops.yaml')]).toContain(await recipientOf((await readIdentities(age))[0]));
  expect((await SourceFolder.open(dir)).source.fleet.stateRepo).toBe(STATE);

  const before = filesIn(root);
  await gitmada('init', dir, '--clusters', '', '--state-repo', STATE);
  await expect(gitmada('init', dir, '--state-repo', `${STATE}2`)).rejects.toThrow(/Set spec.stateRepo/);
  expect(filesIn(root)).toEqual(before);
});

test('a second fleet gets keys of its own and a hint about state, and --unsigned gets none', async () => {
  expect((await gitmada('init', join(root, 'second'))).stderr).toContain('spec.stateRepo');
  await gitmada('init', join(root, 'third'), '--unsigned');
  expect(fs.readdirSync(join(config, 'gitmada'))).toHaveLength(2);
  await expect(gitmada('join', 'a', '--dir', join(root, 'third'))).rejects.toThrow(/no hub-keys.pub.*gitmada init/);
});

test('join writes a Cluster with the public keys, and keeps the private ones private', async () => {
  const flags = '--region no --zone 1 --zone b --label store=007 --label on=true --time-zone Europe/Oslo'.split(' ');
  const { stdout, stderr } = await joinSite('123', ...flags);
  expect(stdout).toBe(`${dir}/clusters/123.yaml\n`);
  expect(stderr).toMatch(/sh \S+clusters\/123\/install.sh --set image=IMAGE\n/);
  const cluster = await clusterNamed('123');
  expect(cluster).toMatchObject({
    labels: { store: '007', on: 'true' },
    annotations: { 'gitmada.io/time-zone': 'Europe/Oslo' },
    spec: { region: 'no', zones: ['1', 'b'] },
  });
  const [age, signing] = named('clusters/123')
    .filter((file) => file.endsWith('-key'))
    .sort();
  expect(agentKeysOf(cluster)).toEqual([parseSigningKey(fs.readFileSync(signing, 'utf8')).publicKey]);
  expect(recipientsOf(cluster)).toEqual([await recipientOf((await readIdentities(age))[0])]);
  for (const [file, text] of Object.entries(filesIn(root))) {
    expect(/PRIVATE KEY|AGE-SECRET/.test(text)).toBe(file.startsWith(config) && file.endsWith('-key'));
    if (file.endsWith('-key')) expect(fs.statSync(file).mode & 0o777).toBe(0o600);
  }
});

test('private keys go nowhere in the work tree, not through a link either', async () => {
  fs.symlinkSync(join(dir, 'apps'), join(root, 'link'));
  for (const keys of [dir, join(dir, '..keys'), join(root, 'link/keys')]) {
    await expect(joinSite('a', '--keys-dir', keys)).rejects.toThrow(/could be committed/);
    await expect(gitmada('init', join(dir, 'inner'), '--keys-dir', keys)).rejects.toThrow(/could be committed/);
  }
  expect([...named('signing-key', dir), ...named('clusters', dir)]).toEqual([]);
});

test.each([
  ['comments', `# Ours\n${HEAD}metadata:\n  name: a # the first\n  labels:\n    tier: old # why\nspec:\n  zone: x\n`],
  ['CRLF and flow', `${HEAD}metadata: { name: a } # the first\n`.replaceAll('\n', '\r\n')],
  ['empty fields', `${HEAD}metadata:\n  name: a\n  annotations:\nspec:\n`],
  ['JSON', '{"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": "a"}}'],
])('keys are added to a Cluster written with %s', async (_, text) => {
  const file = write(join(dir, text.startsWith('{') ? 'all.json' : 'all.yaml'), text);
  await joinSite('a', '--label', 'tier=new', '--zone', 'y');
  await joinSite('a', '--rotate');
  const cluster = await clusterNamed('a');
  expect(cluster).toMatchObject({ labels: { tier: 'new' }, spec: { zones: ['y'] } });
  expect(agentKeysOf(cluster)).toHaveLength(2);
  expect(fs.readFileSync(file, 'utf8').match(/# \w+/g)).toEqual(text.match(/# \w+/g));
});

test.each([
  ['clusters/a.yaml', `${HEAD}metadata: { name: other }\n`, /is there already/],
  ['.gitmadaignore', 'clusters/\n', /would not be read/],
  [
    'list.yaml',
    `apiVersion: v1\nkind: List\nitems:\n${['a, annotations: &same { x: z }', 'b, annotations: *same']
      .map((meta) => `  - { apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: { name: ${meta} } }\n`)
      .join('')}`,
    /shares fields/,
  ],
])('an edit that %s would spoil writes nothing', async (name, text, message) => {
  write(join(dir, name), text);
  const before = filesIn(root);
  await expect(joinSite('--from', write(join(top, 'two.csv'), 'name\nfirst\na\n'))).rejects.toThrow(message);
  expect(filesIn(root)).toEqual(before);
});

test('--rotate adds keys beside the old, --retire drops the old, and neither touches a private key', async () => {
  await expect(joinSite('a', '--rotate')).rejects.toThrow(/no keys yet/);
  await joinSite('a');
  const old = await clusterNamed('a');
  await joinSite('a', '--rotate');
  expect((await joinSite('a', '--rotate')).stdout).toBe('');
  const both = await clusterNamed('a');
  expect(agentKeysOf(both)).toEqual([...agentKeysOf(old), expect.any(String)]);
  await expect(joinSite('a', '--retire', '--keys-dir', join(root, 'other'))).rejects.toThrow(/are not in/);
  await joinSite('a', '--retire');
  const now = await clusterNamed('a');
  expect(agentKeysOf(now)).toEqual(agentKeysOf(both).slice(1));
  expect([...recipientsOf(now), ...recipientsOf(old)].sort()).toEqual(recipientsOf(both));
  expect(named('clusters/a/').filter((file) => file.endsWith('-key'))).toHaveLength(4);
});

test('text stays text in the printed command and in the script', async () => {
  const [keys, repo] = [join(root, `it's "$(touch marker)", x`), "https://git.test/$(touch${IFS}marker)',`x`.git"];
  const { stderr } = await joinSite('a', '--keys-dir', keys, '--state-repo', repo);
  // Stand-ins that record what they are given.
  for (const [name, body] of [
    ['kubectl', 'case "$*" in *apply*) cat >/dev/null;; esac'],
    ['helm', 'cat'],
  ])
    fs.chmodSync(write(join(root, 'bin', name), `#!/bin/sh\n${body}\n`), 0o700);
  write(join(root, 'FILE'), 'token');
  const env = { PATH: `${join(root, 'bin')}:${process.env.PATH}` };
  const values = execFileSync('sh', ['-c', /KUBE_CONTEXT=.*/.exec(stderr)[0]], { cwd: root, env, encoding: 'utf8' });
  expect(JSON.parse(values)).toMatchObject({ cluster: 'a', repo });
  expect(named('marker', root).filter((file) => file.endsWith('marker'))).toEqual([]);
});

test("without a state repository the agent gets the origin, less the user's credential", async () => {
  fs.rmSync(join(dir, 'fleet.yaml'));
  execFileSync('git', ['-C', dir, 'remote', 'add', 'origin', 'https://me:hunter2@git.test/fleet.git']);
  await joinSite('a');
  expect(fs.readFileSync(named('a/install.sh')[0], 'utf8')).toContain('"repo": "https://git.test/fleet.git"');
});

test('--from is all or nothing, and a second run changes nothing', async () => {
  const rows = 'name,region,tier\na,eu,edge\nb,,\n';
  const empty = filesIn(root);
  const bad = write(join(top, 'bad.csv'), `${rows}C c,eu,\n\na,eu,New York\n`);
  await expect(joinSite('--from', bad)).rejects.toThrow(/csv:4: The name "C c"[^]*:6: The label tier[^]*line 2 too/);
  expect(filesIn(root)).toEqual(empty);

  const args = ['--from', write(join(top, 'sites.csv'), rows), '--region', 'us'];
  await joinSite(...args);
  expect(await clusterNamed('a')).toMatchObject({ labels: { tier: 'edge' }, spec: { region: 'eu' } });
  expect((await clusterNamed('b')).spec.region).toBe('us');
  expect(named('install.sh')).toHaveLength(3);
  const joined = filesIn(root);
  expect((await joinSite(...args)).stdout).toBe('');
  expect(filesIn(root)).toEqual(joined);
});

describe('with a gateway', () => {
  const GATEWAY = 'https://gateway.test/fleet';
  const scriptOf = (owner) => fs.readFileSync(named(`${owner}/install.sh`)[0], 'utf8');
  const valuesOf = (site) => JSON.parse(/^\{$[^]*^\}$/m.exec(scriptOf(`clusters/${site}`).split("<<'VALUES'")[1])[0]);

  test('init writes the Fleet and the setup of the hub, and no Cluster without keys', async () => {
    fs.rmSync(root, { recursive: true });
    const { stderr } = await gitmada('init', dir, '--gateway', GATEWAY);
    expect((await SourceFolder.open(dir)).source).toMatchObject({ fleet: { gateway: GATEWAY }, clusters: [] });
    expect(scriptOf('hub')).toContain(`gateway.url="${GATEWAY}"`);
    expect(stderr).toMatch(/TOKEN_FILE=FILE sh .*gateway.ingress.enabled=true[^]*gitmada join NAME/);
    expect(stderr).not.toContain('stateRepo');
  });

  test.each([
    [['--gateway', 'gateway.test'], /--gateway must be an https URL/],
    [['--gateway', 'git@git.test:ops/fleet.git'], /--gateway must be an https URL/],
    [['--gateway', 'https://gateway.test/?a=b'], /without a query/],
    [['--gateway', 'https://user:hunter2@gateway.test'], /^(?![^]*hunter2)[^]*must not hold a credential/],
    [['--gateway', 'https://git.test/ops/fleet'], /is the source's repository/],
    [['--gateway', GATEWAY, '--unsigned'], /cannot be used with/],
    [['--gateway', GATEWAY, '--state-repo', STATE], /cannot be used with/],
    [['--gateway', GATEWAY], /Set spec.gateway in the Fleet yourself/],
  ])('init refuses %j, and writes nothing', async (flags, message) => {
    fs.appendFileSync(join(dir, '.git/config'), '[remote "origin"]\n\turl = https://git.test/ops/fleet.git\n');
    const before = filesIn(root);
    await expect(gitmada('init', dir, ...flags)).rejects.toThrow(message);
    expect(filesIn(root)).toEqual(before);
  });

  test('join gives a fleet that has moved scripts without a git credential, except for a site that stays', async () => {
    await joinSite('a');
    await joinSite('b', '--state-repo', STATE);
    expect(valuesOf('a').repo).toBe(STATE);
    fs.appendFileSync(join(dir, 'fleet.yaml'), `  gateway: ${GATEWAY}\n`);

    const { stderr } = await joinSite('a');
    expect(valuesOf('a')).toMatchObject({ repo: GATEWAY, git: { auth: 'none' } });
    expect(stderr + scriptOf('clusters/a')).not.toMatch(/token|ssh_|agent-git/i);

    const both = await joinSite('--from', write(join(root, 'sites.csv'), 'name\na\nb\n'));
    expect(both.stderr).toMatch(/CONTEXT sh \S+\/a\/install.sh.*\n.*TOKEN_FILE=FILE sh \S+\/b\/install.sh/);
    expect(valuesOf('b')).toEqual({ ...valuesOf('a'), cluster: 'b', repo: STATE, git: undefined });

    expect((await gitmada('unjoin', 'a', '--dir', dir)).stderr).toContain('gitmada/state');
    expect((await gitmada('unjoin', 'b', '--dir', dir)).stderr).toContain('gitmada/work/b');
  });
});
