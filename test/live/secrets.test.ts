import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ObjectStore } from '../../src/git/object-store.js';
import { loadSnapshot } from '../../src/git/objects/snapshot-file.js';
import { listFiles } from '../../src/git/trees.js';
import { expectNoTrace, keyed, useKeys } from '../secrets/keys.js';
import { base64, everyObject, secret } from '../support/secrets.js';
import { LiveFleet } from '../support/live-fleet.js';
import { cluster, configMap, policy } from '../support/manifests.js';

const { key, encrypt, write } = useKeys();
const VALUES = [
  'correct-horse-battery-staple',
  'spare-key-under-the-mat',
  'tr0ub4dor-and-three-more',
  'not-json-at-all-sorry',
];
const [FIRST, SPARE, SECOND, INVALID] = VALUES;
const CORE = '/api/v1/namespaces/default';
let fleet;

beforeAll(async () => {
  fleet = await LiveFleet.start(['edge'], { start: { hub: false, agents: false } });
}, 600_000);
afterAll(() => fleet?.stop());

test('a Secret arrives, follows its file, outlasts a wrong key, and shows nowhere else', async () => {
  const data = async () => (await fleet.live('edge', `${CORE}/secrets/db`)).data;
  const failure = (name, pattern) =>
    fleet.until(`${name} fails`, async () => {
      const { works } = (await fleet.read()).fleet.reportOf('edge');
      return pattern.test(works.get(`/Secret/default/${name}`).message);
    });
  const keyFile = write('agent.key', key('edge').text);
  const stateDir = join(fleet.dir, 'saved');
  const first = await fleet.commit({
    'clusters/edge.yaml': keyed('edge', key('edge')),
    'policy.yaml': policy('all'),
    'db.yaml': encrypt(secret('db', { password: FIRST }, { data: { spare: base64(SPARE) } })),
  });
  const hub = fleet.sandbox.startHub(['--age-key-file', key('hub').file, '--log-level', 'debug']);
  const agent = fleet.sandbox.startAgent('edge', [
    '--age-key-file',
    keyFile,
    '--state-dir',
    stateDir,
    '--log-level',
    'debug',
  ]);
  await fleet.applied(first);
  expect(await data()).toEqual({ password: base64(FIRST), spare: base64(SPARE) });

  write('agent.key', key('stranger').text);
  await fleet.commit({ 'db.yaml': encrypt(secret('db', { password: SECOND })), 'app.yaml': configMap('app') });
  await failure('db', /None of the agent's keys/);
  expect(await fleet.live('edge', `${CORE}/configmaps/app`)).toBeDefined();
  expect(await data()).toEqual({ password: base64(FIRST), spare: base64(SPARE) });

  const { kubeconfig } = fleet.member('edge');
  const agentArgs = ['--cluster', 'edge', '--kubeconfig', kubeconfig, '--age-key-file', key('edge').file];
  const dryRun = await fleet.gitmada(['agent', '--dry-run', ...agentArgs]);
  expect(dryRun.stdout).toContain('~ data.password: (hidden) -> (hidden)');

  write('agent.key', key('stranger').text + key('edge').text);
  const pull = secret('pull', { '.dockerconfigjson': INVALID }, { type: 'kubernetes.io/dockerconfigjson' });
  await fleet.commit({ 'pull.yaml': encrypt(pull) });
  await failure('pull', /422/);
  await fleet.until('the spare key has gone', async () => !(await data()).spare);
  expect(await data()).toEqual({ password: base64(SECOND) });

  await fleet.commit({ 'db.yaml': encrypt(secret('db', { password: SECOND, user: FIRST })) });
  const texts = { dryRun: dryRun.stdout + dryRun.stderr };
  for (const command of ['get works -o yaml', 'get secrets -o yaml', 'render', 'plan -o json', 'explain secret/pull']) {
    const { code, stdout, stderr } = await fleet.gitmada(command.split(' '));
    expect(code, `${command}: ${stderr}`).toBe(0);
    texts[command] = stdout + stderr;
  }
  const store = new ObjectStore();
  const saved = listFiles(store, store.readCommit(await loadSnapshot(join(stateDir, 'edge.pack'), store)).tree);
  expectNoTrace(VALUES, {
    ...texts,
    git: everyObject(fleet.sandbox.repo.path),
    logs: (await hub.log()) + (await agent.log()),
    inventory: JSON.stringify(await fleet.live('edge', '/api/v1/namespaces/gitmada-system/configmaps')),
    saved: saved.map(({ oid }) => store.readBlob(oid)).join(),
  });
}, 180_000);

test('a plain Secret is sealed once its Cluster has a key, and stays as it is in the cluster, though immutable', async () => {
  const sent = async () => (await fleet.read()).fleet.ledger.seals?.has('/Secret/default/fixed') ?? false;
  const files = {
    'pull.yaml': null,
    'db.yaml': null,
    'fixed.yaml': secret('fixed', { word: 'same' }, { immutable: true }),
  };
  await fleet.applied(await fleet.commit({ ...files, 'clusters/edge.yaml': cluster('edge') }));
  const before = await fleet.live('edge', `${CORE}/secrets/fixed`);
  expect([before.data, await sent()]).toEqual([{ word: base64('same') }, false]);

  await fleet.commit({
    'clusters/edge.yaml': keyed('edge', key('edge')),
    'app.yaml': configMap('app', { key: 'next' }),
  });
  await fleet.until('the agent has applied the sealed Work', async () => {
    const writes = (await fleet.agentWrites('edge')).filter(({ objectRef }) => objectRef?.name === 'fixed');
    return writes.length === 2 && writes.every(({ responseStatus }) => responseStatus.code < 300);
  });
  expect([await fleet.live('edge', `${CORE}/secrets/fixed`), await sent()]).toEqual([before, true]);
}, 180_000);
