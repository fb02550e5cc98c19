import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { canonicalJson } from '../../src/base/json.js';
import { decide } from '../../src/decide/decide.js';
import { emptyLedger } from '../../src/decide/ledger/empty.js';
import { DecisionCache } from '../../src/decide/model/cache.js';
import { loadSource } from '../../src/fleet/loading.js';
import { InMemoryFleet, sourceFiles } from '../support/in-memory-fleet.js';
import {
  cluster,
  clusterPolicy,
  configMap,
  deployment,
  divided,
  namespace,
  policy,
  yamlOf,
} from '../support/manifests.js';
import { clusterOverride, label, override, patch, registry, substituting } from './fixtures.js';

const clusters = [
  cluster('a', {
    region: 'eu',
    provider: 'acme',
    zones: ['eu-1'],
    labels: { tier: 'gold' },
    annotations: { 'x.io/note': '$& ${cluster.name}' },
  }),
  cluster('b', { region: 'eu', zones: ['eu-1', 'eu-2'], labels: { tier: 'gold' } }),
  cluster('c', { region: 'us' }),
];
const everything = clusterPolicy('everything');

async function fleetOf(...objects) {
  const fleet = new InMemoryFleet();
  await fleet.commit(clusters, everything, objects);
  return fleet;
}
const errorsOf = (fleet) => fleet.decision.diagnostics.filter(({ severity }) => severity === 'error');
const piecesOf = (fleet) => [...fleet.decision.placements.values()][0].rendered;

describe('order', () => {
  it('lets a namespaced policy see the labels that a cluster-scoped one gave, and records both', async () => {
    const resourceSelectors = [
      { apiVersion: 'v1', kind: 'ConfigMap', labelSelector: { matchLabels: { edge: 'yes' } } },
    ];
    const fleet = await fleetOf(
      configMap('x'),
      clusterOverride('z', [{ on: ['b'] }, { on: ['a'], ...label({ edge: 'yes' }) }]),
      override('m', patch('replace', '/data/key', 'small'), { resourceSelectors }),
      override('elsewhere', patch('remove', '/data'), { namespace: 'other' }),
    );
    expect(['a', 'b', 'c'].map((name) => fleet.manifest(name, 'x').data.key)).toEqual(['small', 'value', 'value']);
    expect(piecesOf(fleet)[0].overrides).toMatchObject([
      { policy: { name: 'z' }, rule: 1, file: 'all.yaml', line: expect.any(Number) },
      { policy: { namespace: 'default', name: 'm' }, rule: 0 },
    ]);
    expect(fleet.codes).toEqual([]);
  });

  it('comes after replicas are revised', async () => {
    const web = deployment('web', 6);
    const fleet = await fleetOf(
      web,
      policy('p', [web], divided()),
      override('o', { on: ['a'], ...patch('replace', '/spec/replicas', 9) }),
    );
    expect(['a', 'b'].map((name) => fleet.manifest(name, 'web').spec.replicas)).toEqual([9, 2]);
  });

  it('applies cluster-scoped policies alone to a Namespace, also in the deprecated form', async () => {
    const old = {
      ...clusterOverride('old', []),
      spec: { targetCluster: { clusterNames: ['a'] }, overriders: label({ old: 'yes' }) },
    };
    const fleet = await fleetOf(namespace('shop'), old, override('o', label({ no: 'no' }), { namespace: 'shop' }));
    expect(['a', 'b'].map((name) => fleet.manifest(name, 'shop').metadata.labels)).toEqual([{ old: 'yes' }, undefined]);
  });

  it('prunes what a server sets, and keeps what a person may', async () => {
    const service = { apiVersion: 'v1', kind: 'Service', metadata: { name: 's' }, spec: {} };
    const fleet = await fleetOf(
      service,
      override('o', [
        patch('add', '/status', {}),
        patch('add', '/metadata/uid', 'u'),
        patch('add', '/metadata/finalizers', ['x.io/y']),
        patch('add', '/spec/clusterIP', '10.0.0.10'),
      ]),
    );
    expect(fleet.manifest('a', 's')).toEqual({
      ...service,
      metadata: { name: 's', namespace: 'default', finalizers: ['x.io/y'] },
      spec: { clusterIP: '10.0.0.10' },
    });
  });
});

describe('substitution', () => {
  const filled = (text, options = substituting) =>
    fleetOf(configMap('x'), override('o', patch('add', '/data/key', text), options));

  it('fills in each field once, and leaves the rest', async () => {
    const fleet = await filled(
      '${cluster.name} ${cluster.region} ${cluster.provider} ${cluster.zone} ${cluster.labels.tier} ${cluster.annotations.x.io/note} ${HOME} $${cluster.name}',
    );
    expect(fleet.manifest('a', 'x').data.key).toBe('a eu acme eu-1 gold $& ${cluster.name} ${HOME} ${cluster.name}');
  });

  it('renders once for each distinct value', async () => {
    expect(piecesOf(await filled('${cluster.region}')).map(({ clusters }) => clusters.names)).toEqual([
      ['a', 'b'],
      ['c'],
    ]);
  });

  it('is off unless asked for, and says so', async () => {
    const fleet = new InMemoryFleet();
    const objects = [clusters, everything, configMap('x'), override('o', patch('add', '/data/key', '${cluster.name}'))];
    await fleet.commit(objects);
    expect(fleet.manifest('a', 'x').data.key).toBe('${cluster.name}');
    expect((await loadSource(sourceFiles({ 'a.yaml': yamlOf(objects) }))).diagnostics).toMatchObject([
      { code: 'NotSubstituted' },
    ]);
  });

  it.each([
    ['labels.tier', ['a', 'b'], 'the label tier'],
    ['labels.constructor', [], 'the label constructor'],
    ['zone', ['a'], 'exactly one zone'],
  ])('fails only the clusters without %s', async (variable, placed, fix) => {
    const fleet = await filled(`\${cluster.${variable}}`);
    expect(Object.keys(fleet.placed('x'))).toEqual(placed);
    expect(errorsOf(fleet)).toMatchObject([{ code: 'OverrideFailed', message: expect.stringContaining(fix) }]);
  });
});

describe('a failure', () => {
  it('keeps the old Work on its own clusters, and points at the entry', async () => {
    const fleet = await fleetOf(configMap('x', { key: 'old' }));
    const objects = [
      clusters,
      everything,
      configMap('x', { key: 'new' }),
      override('o', [label({ a: 'b' }), { on: ['b'], ...patch('replace', '/data/nope', '1') }]),
    ];
    await fleet.commit(objects);
    expect(['a', 'b', 'c'].map((name) => fleet.manifest(name, 'x').data.key)).toEqual(['new', 'old', 'new']);
    const line =
      yamlOf(objects)
        .split('\n')
        .findIndex((text) => text.includes('operator: replace')) + 1;
    const message = `ConfigMap default/x on b: plaintext[0] of OverridePolicy default/o (all.yaml:${line}) fails: /data/nope does not exist. Use "add", or correct the path.`;
    expect(errorsOf(fleet)).toMatchObject([{ file: 'all.yaml', line, message }]);
  });

  it.each([
    ['changes metadata.name', patch('replace', '/metadata/name', 'y')],
    ['changes metadata.name', patch('remove', '/metadata')],
    ['changes metadata.namespace', patch('remove', '/metadata/namespace')],
    ['changes kind', patch('replace', '/kind', 'Secret')],
    ['group of apiVersion', patch('replace', '/apiVersion', 'apps/v1')],
    ['must be a string', patch('add', '/metadata/labels', { a: 1 })],
    ['at most 63', patch('add', '/metadata/labels', { a: 'not valid' })],
    ['not a valid key', patch('add', '/metadata/labels', { ['__proto__']: 'x' })],
    ['/__proto__ does not exist', patch('add', '/__proto__/polluted', 1)],
    ['/constructor does not exist', patch('remove', '/constructor')],
    ['not a mapping', patch('add', '/data/key/x', 1)],
    ['levels deep', patch('add', '/a'.repeat(200), 1)],
  ])('says "%s"', async (phrase, overriders) => {
    const fleet = await fleetOf(configMap('x'), override('o', overriders));
    expect(errorsOf(fleet)).toMatchObject([{ code: 'OverrideFailed', message: expect.stringContaining(phrase) }]);
    expect(fleet.placed('x')).toEqual({});
  });
});

describe('values', () => {
  it('keeps empty strings, big integers and odd keys', async () => {
    const fleet = await fleetOf(
      configMap('x'),
      override(
        'o',
        [patch('add', '/data/key', ''), patch('add', '/data/__proto__', 'p'), patch('add', '/big', 2n ** 62n + 1n)],
        substituting,
      ),
    );
    const { data, big } = fleet.manifest('a', 'x');
    expect([canonicalJson(data), big]).toEqual(['{"__proto__":"p","key":""}', 2n ** 62n + 1n]);
  });

  it.each([
    [
      'json',
      '{"z": 1.0, "10": 9007199254740993, "__proto__": ["a\\": 1"], "2": {}}',
      '{"z":1.0,"10":9007199254740993,"__proto__":["a\\": 1"],"2":{"k":"\\u003c"}}',
    ],
    ['yaml', 'z: 9007199254740993 # gone\n"2": {}\n', '"2":\n  k: "<"\nz: 9007199254740993\n'],
  ])('patches embedded %s', async (format, before, after) => {
    const fieldOverrider = [{ fieldPath: '/data/key', [format]: [{ subPath: '/2/k', operator: 'add', value: '<' }] }];
    const fleet = await fleetOf(configMap('x', { key: before }), override('o', { fieldOverrider }));
    expect(fleet.manifest('a', 'x').data.key).toBe(after);
  });

  it('keeps a digest unless the tag is the target', async () => {
    const pin = `@sha256:${'0f'.repeat(32)}`;
    const retag = { on: ['b'], imageOverrider: [{ component: 'Tag', operator: 'add', value: '-rc' }] };
    const fleet = await fleetOf(
      deployment('web', 1, { image: `r.io:5000/web:1${pin}` }),
      override('o', [registry('m.io'), retag]),
    );
    const imageOn = (name) => fleet.manifest(name, 'web').spec.template.spec.containers[0].image;
    expect(['a', 'b'].map(imageOn)).toEqual([`m.io/web:1${pin}`, 'm.io/web:1-rc']);
  });
});

describe('in a Secret', () => {
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 's' },
    stringData: { pass: '{hunter2', conf: '{"a":1}' },
  };
  const inJson = (key) => ({
    fieldOverrider: [{ fieldPath: `/stringData/${key}`, json: [{ subPath: '/a', operator: 'add', value: 2 }] }],
  });

  it('folds stringData into data', async () => {
    const rules = [
      patch('add', '/stringData', { one: '1', gone: '' }),
      patch('add', '/stringData/two', '2'),
      patch('replace', '/stringData/pass', 'new'),
      patch('remove', '/stringData/gone'),
      inJson('conf'),
    ];
    const { data, stringData } = (await fleetOf(secret, override('o', rules))).manifest('a', 's');
    expect(stringData).toBeUndefined();
    expect(data).toEqual({ one: btoa('1'), two: btoa('2'), pass: btoa('new'), conf: btoa('{"a":2}') });
  });

  it.each([
    inJson('pass'),
    { fieldOverrider: [{ fieldPath: '/stringData/pass', yaml: [{ subPath: '/a', operator: 'remove' }] }] },
    { imageOverrider: [{ component: 'Tag', operator: 'remove', predicate: { path: '/stringData/pass' } }] },
    patch('add', '/data/pass', 'hunter2!'),
    patch('add', '/stringData/pass', ['hunter2']),
  ])('quotes no value in an error (%#)', async (overriders) => {
    const errors = errorsOf(await fleetOf(secret, override('o', overriders)));
    expect(errors).toHaveLength(1);
    expect(errors[0].message).not.toMatch(/hunter2|e2h1bnRlcjI/);
  });
});

it('gives the same result from a warm memo as from an empty one', async () => {
  const pick = fc.constantFrom;
  const rule = fc
    .tuple(
      pick(undefined, ['a'], ['b', 'c']),
      pick(
        label({ edge: 'yes' }),
        label({ at: 'x' }),
        registry('m.io'),
        patch('remove', '/metadata/labels/edge'),
        patch('add', '/at', '${cluster.region}'),
      ),
    )
    .map(([on, overriders]) => ({ on, ...overriders }));
  const annotations = pick({}, substituting.annotations, { 'gitmada.io/images': 'All' });
  const resourceSelectors = pick(undefined, [
    { apiVersion: '*', kind: '*', labelSelector: { matchLabels: { edge: 'yes' } } },
  ]);
  const body = fc.tuple(fc.array(rule, { maxLength: 2 }), fc.record({ annotations, resourceSelectors }));
  const world = fc.record({
    region: pick('eu', 'us', undefined),
    cop: body,
    op: body,
    name: pick('m', 'n'),
    replicas: pick(3, 4),
    factor: pick(1, 2),
  });
  // One part changes at a time, so that a key that misses it meets its own stale entry.
  const history = fc.tuple(
    world,
    fc.array(fc.tuple(pick('region', 'cop', 'op', 'name', 'replicas', 'factor'), world), {
      minLength: 5,
      maxLength: 5,
    }),
  );

  await fc.assert(
    fc.asyncProperty(history, async ([first, changes]) => {
      const memo = new DecisionCache();
      let now = first;
      for (const [part, other] of changes) {
        now = { ...now, [part]: other[part] };
        const { region, cop, op, name, replicas, factor } = now;
        const web = deployment('web', replicas, { initContainers: [{ name: 'init', image: 'init' }] });
        const objects = [
          cluster('a', { region }),
          clusters.slice(1),
          web,
          policy('p', [web], divided()),
          clusterOverride(name, ...cop),
          override(name, ...op),
        ];
        const { usable } = await loadSource(sourceFiles({ [`${name}.yaml`]: yamlOf(objects) }));
        const script = first.replicas === 3 ? `${factor}` : 'os.time()';
        const rules = [{ apiVersion: 'apps/v1', kind: 'Deployment', operation: 'replicaRevision', script }];
        const interpreter = Object.assign(Object.create(usable.interpreter), {
          reviseReplicas: (manifest, count) => usable.interpreter.reviseReplicas(manifest, count * factor),
        });
        const inputs = {
          source: { ...usable.source, rules },
          interpreter,
          ledger: emptyLedger('t'),
          reports: new Map(),
          now: 0,
          offline: true,
        };
        const outcome = ({ placements }) => canonicalJson([...placements.values()].map(({ rendered }) => rendered));
        expect(outcome(decide(inputs, memo))).toBe(outcome(decide(inputs)));
      }
    }),
    { seed: 7, numRuns: 60 },
  );
}, 120_000);
