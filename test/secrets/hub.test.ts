import { describe, expect, test } from 'vitest';
import { unseal } from '../../src/agent/apply/unseal.js';
import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { decideOffline } from '../../src/fleet/loading.js';
import { LEDGER_REF, workRef } from '../../src/state/refs.js';
import { readFleet } from '../../src/status/read/read-fleet.js';
import { HubRig } from '../hub/rig.js';
import { cluster, configMap, on, policy, yamlOf } from '../support/manifests.js';
import { expectNoTrace, keyed, useKeys } from './keys.js';
import { base64, everyObject, secret } from '../support/secrets.js';

const { key, encrypt, open, write } = useKeys();
const [FIRST, SECOND] = ['correct-horse-battery-staple', 'tr0ub4dor-and-three-more'];
const KEY = '/Secret/default/db';
const db = (password = FIRST, options = undefined) => encrypt(secret('db', { password }), options);
const both = () => [keyed('a', key('a')), keyed('b', key('b'))];

/** A hub with the key `hub`, which has published the Secret to clusters a and b. */
async function start(files = {}) {
  const rig = await HubRig.create();
  let tree = { fleet: both(), policy: policy('all'), secret: db() };
  const newHub = (options = {}) => rig.hub({ ageKeyFile: key('hub').file, ...options });
  const hub = newHub();
  const push = (changes) => {
    tree = { ...tree, ...changes };
    const texts = Object.entries(tree)
      .filter(([, content]) => content)
      .map(([name, content]) => [`${name}.yaml`, typeof content === 'string' ? content : yamlOf(content)]);
    return rig.forceFiles('refs/heads/main', Object.fromEntries(texts));
  };
  const change = async (changes, by = hub) => (await push(changes), (await by.step()).diagnostics);
  const work = async (name) => (await rig.work(name)).works.get(KEY)?.work;
  await change(files);
  return {
    rig,
    hub,
    newHub,
    change,
    work,
    tips: () => Promise.all(['a', 'b'].map((name) => rig.tip(workRef(name)))),
    /** As the real age opens it. */
    password: async (name, by = name) => atob(open((await work(name)).manifest.sealedData, by).data.password),
    async applied(name) {
      const { fleet } = await readFleet(new FleetReader(rig.remote));
      const binding = fleet.ledger.bindings.get(KEY);
      const group = binding.released.find(({ clusters }) => clusters.has(name));
      return fleet.itemOf(binding, group, name).applied;
    },
  };
}
const codes = (diagnostics) => diagnostics.map(({ code }) => code);

test("one cluster's key opens no other's Secret, and no object or log holds a value", async () => {
  const { rig, change, work, password } = await start();
  expect([await password('a'), await password('b')]).toEqual([FIRST, FIRST]);
  for (const other of ['b', 'hub']) await expect(password('a', other)).rejects.toThrow(/no identity matched/);
  await change({ secret: db(SECOND), policy: policy('all', undefined, on('a')) });
  expect(await password('a')).toEqual(SECOND);
  expect(await work('b')).toBeUndefined();
  expectNoTrace([FIRST, SECOND], { git: everyObject(rig.path), logs: JSON.stringify(rig.logs) });
});

test('an unchanged Secret causes no commit, from any hub, nor on a work branch when encrypted anew', async () => {
  const { rig, newHub, change, tips, applied } = await start();
  const [refs, before] = [await rig.refs(), await tips()];
  await newHub().step();
  await newHub({ ageKeyFile: write('two.key', key('other').text + key('hub').text) }).step();
  expect(codes((await newHub({ ageKeyFile: undefined }).step()).diagnostics)).toEqual(['MissingAgeKey']);
  expect(await rig.refs()).toBe(refs);

  await rig.report('a');
  expect(await change({ secret: db() }, newHub())).toEqual([]);
  expect(await tips()).toEqual(before);
  expect([await applied('a'), await applied('b')]).toEqual([true, false]);
  await change({ secret: db(SECOND) });
  expect(await applied('a')).toBe(false);
});

test.each([
  ['a wrong MAC', () => db(SECOND).replace('name: db', 'name: db2'), 'SopsTampered'],
  ['a missing key', () => db(SECOND, { to: ['alice'] }), 'MissingAgeKey'],
])('%s refuses the whole commit', async (_, text, code) => {
  const { rig, change, tips } = await start();
  const before = await tips();
  expect(codes(await change({ secret: text(), more: configMap('more') }))).toEqual([code, 'SourceRefused']);
  expect(await tips()).toEqual(before);
  expect(codes((await rig.ledger()).refused.diagnostics)).toEqual([code]);
});

test("the hub's key rotates without a restart or a new seal", async () => {
  const { newHub, change, tips } = await start();
  const before = await tips();
  const hub = newHub({ ageKeyFile: write('rotating.key', key('hub').text) });
  expect(codes(await change({ secret: db(FIRST, { to: ['next'] }) }, hub))).toContain('MissingAgeKey');
  await hub.step();
  write('rotating.key', key('next').text + key('hub').text);
  expect((await hub.step()).diagnostics).toEqual([]);
  write('rotating.key', key('next').text);
  expect(await change({ secret: db(FIRST, { to: ['next'] }) }, hub)).toEqual([]);
  expect(await tips()).toEqual(before);
});

test("a cluster's key rotates, and no other cluster is touched", async () => {
  const { change, tips, password } = await start();
  const [, b] = await tips();
  await change({ fleet: [keyed('a', key('a'), key('a2')), both()[1]] });
  expect([await password('a'), await password('a', 'a2')]).toEqual([FIRST, FIRST]);
  await change({ fleet: [keyed('a', key('a2')), both()[1]] });
  await expect(password('a')).rejects.toThrow();
  expect(await password('a', 'a2')).toEqual(FIRST);
  expect((await tips())[1]).toEqual(b);
});

describe('a cluster without a key', () => {
  const fleet = () => [both()[0], cluster('b')];
  const complaint = { code: 'NoRecipient', file: 'secret.yaml', message: expect.stringContaining('age-recipients') };

  test('is found without git or a key, and waits', async () => {
    const files = Object.entries({ 'fleet.yaml': yamlOf(fleet(), policy('all')), 'secret.yaml': db() });
    const { diagnostics, decision } = await decideOffline(
      files.map(([path, text]) => ({ path, kind: 'file', read: () => Buffer.from(text) })),
      0,
    );
    expect(diagnostics).toMatchObject([complaint]);
    expect(decision.ledger.bindings.get(KEY).waits).toMatchObject([
      { clusters: { names: ['b'] }, reason: 'NoRecipient' },
    ]);
  });

  test('gets all but the Secret, and that once it has one', async () => {
    const { rig, hub, change, work, password } = await start({
      fleet: fleet(),
      more: configMap('app', { value: 'x' }),
    });
    expect((await hub.step()).diagnostics).toMatchObject([complaint]);
    expect(await work('b')).toBeUndefined();
    expect(await rig.value('b')).toBe('x');
    expect(await change({ fleet: both() })).toEqual([]);
    expect(await password('b')).toBe(FIRST);
  });

  test.each([
    ['sealed', () => ({})],
    ['plain', () => ({ fleet: fleet(), secret: secret('db', { password: 'plain' }) })],
  ])('keeps the %s Secret that it has', async (_, earlier) => {
    const { change, newHub, tips, password } = await start(earlier());
    const [, b] = await tips();
    expect(await change({ fleet: fleet(), secret: db(SECOND) })).toMatchObject([complaint]);
    await change({ more: policy('unrelated', [configMap('none')]) }, newHub());
    expect(await password('a')).toEqual(SECOND);
    expect((await tips())[1]).toEqual(b);
  });
});

test('suspension holds a Secret whose ciphertext has left the source, through a new key', async () => {
  const { newHub, change, work, password } = await start();
  const { sealedData } = (await work('a')).manifest;
  const suspended = policy('all', undefined, {}, { suspension: { dispatching: true } });
  expect(await change({ policy: suspended, secret: db(SECOND) }, newHub())).toEqual([]);
  expect(await work('a')).toMatchObject({ suspended: true, manifest: { sealedData } });
  expect(codes(await change({ fleet: [keyed('a', key('a2')), both()[1]] }))).toEqual(['StaleSeal']);
  expect(await password('a')).toBe(FIRST);
  expect(await change({ policy: policy('all') })).toEqual([]);
  expect(await password('a', 'a2')).toBe(SECOND);
});

test('a rollout goes by reports on sealed files, and gives a new cluster the stable Secret', async () => {
  const rollout = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Rollout',
    metadata: { name: 'slow' },
    spec: {
      resourceSelectors: [{ apiVersion: 'v1', kind: 'Secret' }],
      stages: [{ targetCluster: { clusterNames: ['a'] } }, { targetCluster: { clusterNames: ['b', 'c'] } }],
    },
  };
  const { rig, hub, newHub, change, password } = await start({ rollout });
  const answer = async (...names) => {
    for (const name of names) await rig.report(name).then(() => hub.step());
  };
  await answer('a', 'b', 'a', 'b');
  await change({ secret: db(SECOND) });
  await change({ fleet: [...both(), keyed('c', key('c'))] }, newHub());
  expect([await password('a'), await password('b'), await password('c')]).toEqual([SECOND, FIRST, FIRST]);
  await answer('a');
  expect(await password('b')).toBe(SECOND);
});

test('recovery seals again, and keeps a Secret that the source no longer has', async () => {
  const { rig, newHub, change, password } = await start();
  await rig.force(LEDGER_REF, undefined);
  await change({ secret: db(SECOND) }, newHub({ recover: true }));
  expect(await password('a')).toBe(SECOND);
  await rig.force(LEDGER_REF, undefined);
  expect(codes(await change({ secret: undefined }, newHub({ recover: true })))).toContain('HeldDeletion');
  expect([await password('a'), await password('b')]).toEqual([SECOND, SECOND]);
});

test('overrides work around encrypted values, and fail on reading inside one', async () => {
  const override = (overriders) => ({
    apiVersion: 'policy.karmada.io/v1alpha1',
    kind: 'OverridePolicy',
    metadata: { name: 'edit' },
    spec: { overrideRules: [{ targetCluster: { clusterNames: ['a'] }, overriders }] },
  });
  const plaintext = [
    { path: '/stringData/region', operator: 'add', value: 'eu' },
    { path: '/stringData/spare', operator: 'remove' },
  ];
  const { change, work, tips } = await start({
    secret: encrypt(secret('db', { password: FIRST, spare: SECOND })),
    override: override({ plaintext }),
  });
  const { manifest } = await work('a');
  expect((await unseal(manifest, key('a').file)).data).toEqual({ password: base64(FIRST), region: base64('eu') });
  expect(Object.keys(open(manifest.sealedData, 'a').data)).toEqual(['password', 'region']);

  const before = await tips();
  const fieldOverrider = [{ fieldPath: '/stringData/password', yaml: [{ subPath: '/a', operator: 'add', value: 1 }] }];
  expect(await change({ override: override({ fieldOverrider }) })).toMatchObject([
    { code: 'OverrideFailed', message: expect.stringContaining('inside an encrypted value') },
  ]);
  expect(await tips()).toEqual(before);
});

test('an agent applies nothing that it cannot open', async () => {
  const { rig, work } = await start();
  const { manifest } = await work('a');
  const decided = (await rig.ledger()).bindings.get(KEY).released[0].work.work.manifest;
  const renamed = { ...manifest, metadata: { ...manifest.metadata, name: 'other' } };
  await expect(unseal(manifest, undefined)).rejects.toThrow('--age-key-file');
  await expect(unseal(manifest, key('b').file)).rejects.toThrow(key('b').recipient);
  await expect(unseal(renamed, key('a').file)).rejects.toThrow('not those of this Secret');
  await expect(unseal(decided, undefined)).rejects.toThrow('still encrypted');
  const raw = { ...decided, data: { password: base64(/ENC.*/.exec(db())[0]) } };
  await expect(unseal(raw, key('a').file)).rejects.toThrow('still encrypted');
});
