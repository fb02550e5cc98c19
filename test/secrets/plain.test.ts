import { describe, expect, test } from 'vitest';
import { unseal } from '../../src/agent/apply/unseal.js';
import { decideOffline } from '../../src/fleet/loading.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { openRemote } from '../../src/git/open.js';
import { LEDGER_REF, workRef } from '../../src/state/refs.js';
import { readWorkCommit } from '../../src/state/work-branch.js';
import { git } from '../git/fixtures.js';
import { withDirectReads } from '../hub/bare-repository.js';
import { HubRig } from '../hub/rig.js';
import { usePrograms } from '../source/programs.js';
import { cluster, configMap, policy, yamlOf } from '../support/manifests.js';
import { expectNoTrace, keyed, useKeys } from './keys.js';
import { base64, everyObject, secret } from '../support/secrets.js';

usePrograms();
const { key, encrypt, open } = useKeys();
const [FIRST, SECOND] = ['correct-horse-battery-staple', 'tr0ub4dor-and-three-more'];
const keyOf = (name) => `/Secret/default/${name}`;
const db = (password = FIRST, rest = {}) => secret('db', { password }, rest);
const both = () => [keyed('a', key('a')), keyed('b', key('b'))];
const fleetOn = (stateRepo) => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Fleet',
  metadata: { name: 'fleet' },
  spec: { stateRepo },
});
const routed = (object, repo) => ({
  ...object,
  metadata: { ...object.metadata, annotations: { ...object.metadata.annotations, 'gitmada.io/state-repo': repo } },
});
const errors = (diagnostics) => diagnostics.filter(({ code }) => code !== 'PlainSecret');
const textsOf = (tree) =>
  Object.entries(tree)
    .filter(([, content]) => content)
    .map(([name, content]) => (typeof content === 'string' ? [name, content] : [name, yamlOf(content)]))
    .map(([name, text]) => [name.includes('.') ? name : `${name}.yaml`, text]);

const bareRepository = async () => (await HubRig.create()).path;

/** Hubs without an age key, and clusters a and b on one state repository. */
async function start(files = {}) {
  const [rig, state] = [await HubRig.create(), await bareRepository()];
  let tree = { fleet: fleetOn(state), clusters: both(), policy: policy('all'), secret: db() };
  const change = async (changes, options = {}) => {
    tree = { ...tree, ...changes };
    await rig.forceFiles('refs/heads/main', Object.fromEntries(textsOf(tree)));
    return errors((await rig.hub(options).step()).diagnostics);
  };
  const remoteOf = (repo) => withDirectReads(openRemote(repo));
  const tip = async (name, repo = state) => (await remoteOf(repo).listRefs([workRef(name)])).get(workRef(name));
  const works = async (name, repo = state) => {
    const [store, commit] = [new ObjectStore(), await tip(name, repo)];
    await remoteOf(repo).fetch(store, { wants: [commit], haves: [] });
    return readWorkCommit(store, commit).works;
  };
  const manifest = async (name, repo = state) => (await works(name, repo)).get(keyOf('db'))?.work.manifest;
  const password = async (name) => atob((await unseal(await manifest(name), key(name).file)).data.password);
  return { rig, state, change, tip, works, manifest, password, first: await change(files) };
}

test('a Secret of any origin is sealed to its cluster alone, and opens as it was written', async () => {
  const values = Object.fromEntries(
    ['data', 'list', 'generated', 'chart', 'hook', 'needed', 'mixed', 'added'].map((name) => [
      name,
      `${name}-${FIRST}`,
    ]),
  );
  const made = (name, rest = {}) => secret(name, { password: values[name] }, rest);
  const copy = JSON.stringify({ data: { password: base64(values.data) } });
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': copy, 'kapp.k14s.io/original': copy };
  const pod = { containers: [{ name: 'c', image: 'c:1', envFrom: [{ secretRef: { name: 'needed' } }] }] };
  const selectors = ['data', 'list', 'generated', 'mixed', 'added'].map((name) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    name,
  }));
  const others = [
    { apiVersion: 'v1', kind: 'Pod' },
    { apiVersion: 'gitmada.io/v1alpha1', kind: 'Chart' },
  ];
  const all = policy('all', undefined, {}, { propagateDeps: true });
  const { rig, state, change, works } = await start({ secret: undefined });
  const diagnostics = await change(
    {
      policy: { ...all, spec: { ...all.spec, resourceSelectors: [...selectors, ...others] } },
      data: secret('data', undefined, {
        metadata: { name: 'data', annotations },
        data: { password: base64(values.data) },
      }),
      list: { apiVersion: 'v1', kind: 'List', items: [made('list')] },
      'app/kustomization.yaml': `secretGenerator: [{name: generated, literals: [password=${values.generated}], options: {disableNameSuffixHash: true}}]`,
      release: { apiVersion: 'gitmada.io/v1alpha1', kind: 'Chart', metadata: { name: 'web' }, spec: { path: 'web' } },
      'web/Chart.yaml': 'apiVersion: v2\nname: web\nversion: 1.0.0\n',
      'web/templates/chart.yaml': made('chart'),
      'web/templates/hook.yaml': made('hook', {
        metadata: { name: 'hook', annotations: { 'helm.sh/hook': 'post-install' } },
      }),
      needed: [made('needed'), { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'user' }, spec: pod }],
      mixed: encrypt(secret('mixed', { password: values.mixed, token: SECOND }), {
        args: ['--encrypted-regex', '^token$'],
      }),
      added: [
        secret('added', {}),
        {
          apiVersion: 'policy.karmada.io/v1alpha1',
          kind: 'OverridePolicy',
          metadata: { name: 'add' },
          spec: {
            resourceSelectors: selectors.slice(-1),
            overrideRules: [
              { overriders: { plaintext: [{ path: '/stringData/password', operator: 'add', value: values.added }] } },
            ],
          },
        },
      ],
    },
    { ageKeyFile: key('hub').file },
  );
  expect(diagnostics).toEqual([]);
  // The hook's turn comes once the agent has applied the chart's other Secret.
  const agent = Object.assign(new HubRig(), { remote: openRemote(state) });
  await agent.report('a');
  await rig.hub({ ageKeyFile: key('hub').file }).step();

  const sent = await works('a');
  for (const [name, value] of Object.entries(values)) {
    const { manifest } = sent.get(keyOf(name)).work;
    expect((await unseal(manifest, key('a').file)).data.password, name).toBe(base64(value));
    expect(open(manifest.sealedData, 'a').data.password, name).toBe(base64(value));
    await expect(unseal(manifest, key('b').file)).rejects.toThrow("None of the agent's keys");
  }
  const objects = everyObject(state);
  expectNoTrace([FIRST, SECOND, base64(values.data)], { objects, logs: JSON.stringify(rig.logs) });
  // The id of a Work is a hash of its text, against which a site could try passwords.
  const { bindings } = await rig.ledger();
  const ids = Object.keys(values).map((name) => bindings.get(keyOf(name)).released[0].work.id);
  expect(ids.filter((id) => objects.includes(id))).toEqual([]);
});

test("a sealed file does not tell a short value's length, and a misspelt field does not go out", async () => {
  const { state, change, manifest } = await start({ secret: db('x') });
  const { length } = (await manifest('a')).sealedData;
  await change({ secret: db(FIRST) });
  expect((await manifest('a')).sealedData).toHaveLength(length);
  await change({ secret: secret('db', undefined, { stringdata: { password: SECOND } }) });
  expect(await manifest('a')).toHaveProperty('stringdata');
  expectNoTrace([SECOND], { git: everyObject(state) });
});

test('no hub seals again what another has sealed, whatever keys it has', async () => {
  const { rig, change, tip, manifest, password } = await start();
  const before = [await rig.refs(), await tip('a')];
  for (const ageKeyFile of [undefined, key('hub').file]) await rig.hub({ ageKeyFile }).step();
  expect([await rig.refs(), await tip('a')]).toEqual(before);

  const { sealedData } = await manifest('a');
  await change({ secret: db(FIRST, { metadata: { name: 'db', labels: { tier: 'data' } } }) });
  expect(await manifest('a')).toMatchObject({ sealedData, metadata: { labels: { tier: 'data' } } });
  await change({ secret: db(SECOND) });
  expect(await password('a')).toBe(SECOND);
});

test('recovery keeps sealed what the source no longer has, and seals the rest again', async () => {
  const { rig, state, change, password } = await start();
  await rig.force(LEDGER_REF, undefined);
  await change({ secret: db(SECOND) }, { recover: true });
  expect(await password('a')).toBe(SECOND);
  await rig.force(LEDGER_REF, undefined);
  await change({ secret: undefined }, { recover: true });
  expect([await password('a'), await password('b')]).toEqual([SECOND, SECOND]);
  expectNoTrace([FIRST, SECOND], { git: everyObject(state) });
});

test('a cluster that has left keeps its Secret sealed', async () => {
  const { state, change, password } = await start();
  await change({ clusters: both().slice(0, 1) });
  expect(await password('b')).toBe(FIRST);
  expectNoTrace([FIRST], { git: everyObject(state) });
});

describe('a cluster without a key', () => {
  const clusters = () => [both()[0], cluster('b')];
  const complaint = {
    code: 'NoRecipient',
    file: 'secret.yaml',
    message: expect.stringMatching(/age-keygen.*age-recipients/),
  };

  test.each([
    ['the same address', 'https://git.example.com/ops/state.git', [complaint]],
    ['another form of the address', 'git@GIT.example.com:ops/state', [complaint]],
    ['a repository of its own', 'https://git.example.com/ops/b.git', []],
  ])('is judged without git, on %s', async (_, repo, expected) => {
    const fleet = fleetOn('https://git.example.com/ops/state.git');
    const tree = { fleet, clusters: [both()[0], routed(cluster('b'), repo)], policy: policy('all'), secret: db() };
    const files = textsOf(tree).map(([path, text]) => ({ path, kind: 'file' as const, read: () => Buffer.from(text) }));
    expect(errors((await decideOffline(files, 0)).diagnostics)).toMatchObject(expected);
  });

  test('on a shared repository gets all but the Secret, and that once it has a key', async () => {
    const { state, change, works, password, first } = await start({ clusters: clusters(), more: configMap('app') });
    expect(first).toMatchObject([complaint]);
    expect([...(await works('b')).keys()]).toEqual(['/ConfigMap/default/app']);
    expect(await change({ clusters: both() })).toEqual([]);
    expect(await password('b')).toBe(FIRST);
    expectNoTrace([FIRST], { git: everyObject(state) });
  });

  test('keeps its sealed Secret when its key is taken away', async () => {
    const { state, change, password } = await start();
    expect(await change({ clusters: clusters(), secret: db(SECOND) })).toMatchObject([complaint]);
    expect([await password('a'), await password('b')]).toEqual([SECOND, FIRST]);
    expectNoTrace([FIRST, SECOND], { git: everyObject(state) });
  });

  test('gets it in the clear while it is alone, and a cluster that joins finds no value', async () => {
    const { rig, state, change, manifest, password, first } = await start({ clusters: [cluster('b')] });
    expect(first).toEqual([]);
    expect((await manifest('b')).data).toEqual({ password: base64(FIRST) });
    expect(await change({ clusters: clusters(), secret: db(SECOND) })).toMatchObject([complaint]);
    expect((await manifest('b')).data).toEqual({ password: '(sealed)' });
    expectNoTrace([FIRST, SECOND], { history: await git(state, 'log', '--patch', '--all') });
    const refs = await rig.refs();
    await rig.hub().step();
    expect(await rig.refs()).toEqual(refs);
    expect(await change({ clusters: both() })).toEqual([]);
    expect(await password('b')).toBe(SECOND);
  });

  test('gets no value while a cluster that is leaving still reads its repository', async () => {
    const { state, change } = await start({ clusters: clusters() });
    const diagnostics = await change({ clusters: [cluster('b')] });
    expectNoTrace([FIRST], { git: everyObject(state) });
    expect(diagnostics).toContainEqual(expect.objectContaining(complaint));
  });

  test('leaves no value for the cluster that takes its place', async () => {
    const { state, change, manifest } = await start({ clusters: [cluster('b')] });
    await change({ clusters: both().slice(0, 1) });
    expect((await change({ more: configMap('app') })).map(({ code }) => code)).not.toContain('NoRecipient');
    expect((await manifest('b')).data).toEqual({ password: '(sealed)' });
    expectNoTrace([FIRST], { history: await git(state, 'log', '--patch', '--all') });
  });

  test('is still told to orphan a Secret whose values were taken off its branch', async () => {
    const { change, works } = await start({ clusters: [cluster('b')] });
    await change({ clusters: clusters() });
    await change({ policy: policy('all', undefined, {}, { preserveResourcesOnDeletion: true }) });
    await change({ secret: undefined });
    expect((await works('b')).get(keyOf('db')).work).toMatchObject({
      preserveOnDeletion: true,
      manifest: { data: { password: '(sealed)' } },
    });
  });

  test('takes no value along when it moves to a shared repository, and loses no Secret', async () => {
    const own = await bareRepository();
    const { state, change, manifest } = await start({ clusters: [both()[0], routed(cluster('b'), own)] });
    expect((await manifest('b', own)).data).toEqual({ password: base64(FIRST) });
    expect(await change({ clusters: clusters() })).toMatchObject([complaint]);
    await change({ more: configMap('app') });
    expect((await manifest('b')).data).toEqual({ password: '(sealed)' });
    expectNoTrace([FIRST], { git: everyObject(state) });
  });

  test('is held by a running hub as soon as the Fleet names a state repository', async () => {
    const [rig, state] = [await HubRig.create(), await bareRepository()];
    const hub = rig.hub();
    for (const fleet of [[], [fleetOn(state)]]) {
      await rig.forceFiles(
        'refs/heads/main',
        Object.fromEntries(textsOf({ secret: [db(), policy('all'), ...clusters(), ...fleet] })),
      );
      expect(errors((await hub.step()).diagnostics)).toMatchObject(fleet.map(() => complaint));
    }
    expectNoTrace([FIRST], { git: everyObject(state) });
  });
});

test('a work branch drops the history that holds a clear Secret, once', async () => {
  const { state, change, password } = await start({ clusters: [cluster('b')] });
  const history = () => git(state, 'log', '--patch', workRef('b'));
  await change({ more: configMap('app') });
  expect(await history()).toContain(base64(FIRST));
  await change({ clusters: both() });
  await change({ more: configMap('app', { value: 'next' }) });
  expectNoTrace([FIRST], { history: await history() });
  expect(await password('b')).toEqual(FIRST);
  expect(Number(await git(state, 'rev-list', '--count', workRef('b')))).toBe(2);
});
