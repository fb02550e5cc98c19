import { describe, expect, it } from 'vitest';
import {
  clusterOverride,
  diagnosticsOf,
  label,
  messagesOf,
  override,
  patch,
  registry,
  substituting,
} from '../../overrides/fixtures.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import {
  cluster,
  clusterPolicy,
  configMap,
  deployment,
  divided,
  dynamic,
  job,
  on,
  policy,
} from '../../support/manifests.js';

const one = (phrase) => [expect.stringContaining(phrase)];
const cronJob = (annotations = undefined) => ({
  apiVersion: 'batch/v1',
  kind: 'CronJob',
  metadata: { name: 'nightly', annotations },
  spec: { schedule: '@daily', jobTemplate: { spec: job('nightly').spec } },
});

it.each([
  ['Did you mean "plaintext"', override('o', { plainText: [] })],
  ['starts with "/"', override('o', patch('add', 'spec', 1))],
  ['stray "~"', override('o', patch('add', '/a~b', 1))],
  ['Did you mean "add"', override('o', patch('Add', '/a', 1))],
  ['must be add or remove', override('o', { argsOverrider: [{ containerName: 'c', operator: 'replace' }] })],
  ['changes nothing', override('o', { fieldOverrider: [{ fieldPath: '/a' }] })],
  [
    'value is required',
    override('o', { fieldOverrider: [{ fieldPath: '/a', json: [{ subPath: '/a', operator: 'add' }] }] }),
  ],
  [
    'with remove',
    override('o', { fieldOverrider: [{ fieldPath: '/a', yaml: [{ subPath: '/a', operator: 'remove', value: 1 }] }] }),
  ],
  ['with overrideRules', override('o', {}, { overriders: label({ a: 'b' }) })],
  ['own namespace', override('o', {}, { resourceSelectors: [{ apiVersion: 'v1', kind: 'Pod', namespace: 'x' }] })],
  ['To have it filled in', override('o', label({ a: '${cluster.name}' }))],
  ['not a valid key', override('o', label({ 'a b': 'c' }))],
  ['Did you mean "region"', override('o', patch('add', '/a', { b: ['${cluster.regoin}'] }), substituting)],
  ['not closed', override('o', patch('add', '/a', '${cluster.name'), substituting)],
  ['only a value', override('o', patch('add', '/${cluster.name}', 1), substituting)],
  ['must be All', override('o', {}, { annotations: { 'gitmada.io/images': 'all' } })],
])('refuses an override policy with "%s"', async (phrase, object) => {
  const errors = (await diagnosticsOf(object)).filter(({ severity }) => severity === 'error');
  expect(errors.map(({ message }) => message)).toEqual(one(phrase));
});

describe('a registry override', () => {
  const web = deployment('web', 1, { initContainers: [{ name: 'init', image: 'r.io/init' }] });
  const base = [cluster('a'), clusterPolicy('all'), web];

  it('warns of init containers and CronJobs', async () => {
    expect(await messagesOf('ImagesNotCovered', base, cronJob(), override('o', registry('m.io')))).toEqual(
      one('CronJob default/nightly and 1 more'),
    );
  });

  it('is quiet when they need no change, or another rule makes it', async () => {
    const path = '/spec/template/spec/initContainers/0/image';
    expect(await diagnosticsOf(base, override('o', registry('r.io')))).toEqual([]);
    expect(await diagnosticsOf(base, override('o', [registry('m.io'), patch('replace', path, 'm.io/init')]))).toEqual(
      [],
    );
  });

  it('covers them when asked to', async () => {
    const fleet = new InMemoryFleet();
    await fleet.commit(
      base,
      cronJob(),
      override('o', registry('m.io'), { annotations: { 'gitmada.io/images': 'All' } }),
    );
    expect(fleet.manifest('a', 'web').spec.template.spec.initContainers[0].image).toBe('m.io/init');
    expect(fleet.manifest('a', 'nightly').spec.jobTemplate.spec.template.spec.containers[0].image).toBe(
      'm.io/busybox:1.37',
    );
    expect(fleet.codes).toEqual([]);
  });
});

it('warns of a tag that is not one', async () => {
  const imageOverrider = [{ component: 'Tag', operator: 'replace', value: '1.0+build' }];
  expect(await messagesOf('NoEffect', override('o', { imageOverrider }))).toEqual(one('neither a tag nor a digest'));
});

it('holds a resource until its dependentOverrides exist', async () => {
  const fleet = new InMemoryFleet();
  const base = [
    cluster('a'),
    configMap('x'),
    clusterPolicy('fallback'),
    policy('p', undefined, {}, { dependentOverrides: ['o'] }),
  ];
  await fleet.commit(base, clusterOverride('o', {}), override('o', {}, { namespace: 'other' }));
  expect([fleet.placed('x'), fleet.codes]).toEqual([{}, ['MissingOverride']]);
  await fleet.commit(base, override('o', label({ a: 'b' })));
  expect(fleet.manifest('a', 'x').metadata.labels).toEqual({ a: 'b' });
  await fleet.commit(base);
  expect(fleet.manifest('a', 'x').metadata.labels).toEqual({ a: 'b' });
});

describe('a selector that matches nothing', () => {
  const objects = [
    deployment('frontend', 1, { metadata: { labels: { app: 'shop', tier: 'web' } } }),
    deployment('cart', 1, { metadata: { namespace: 'shop' } }),
  ];

  it.each([
    ['frontend has apiVersion apps/v1', { apiVersion: 'apps/v1beta1' }],
    ['spells its kind "Deployment"', { kind: 'deployment' }],
    ['shop/cart is in another namespace', { name: 'cart' }],
    ['frontend has a similar name', { name: 'fronted' }],
    ['has the label tier=web', { labelSelector: { matchLabels: { app: 'shop', tier: 'db' } } }],
    ['lacks the label env', { labelSelector: { matchLabels: { app: 'shop', env: 'prod' } } }],
    ['matches nothing. Correct', { name: 'unlike' }],
  ])('says "%s"', async (phrase, change) => {
    const selector = { apiVersion: 'apps/v1', kind: 'Deployment' };
    const resourceSelectors = [selector, { ...selector, ...change }];
    const messages = await messagesOf(
      'SelectsNothing',
      objects,
      policy('p', [], {}, { resourceSelectors }),
      override('o', {}, { resourceSelectors }),
    );
    expect(messages).toEqual([...one(phrase), ...one(phrase)]);
  });

  it('is not one for the Jobs that the hub fires', async () => {
    const jobs = policy('p', [job('nightly')]);
    expect(await messagesOf('SelectsNothing', cronJob({ 'gitmada.io/cron': 'Fleet' }), jobs)).toEqual([]);
    expect(await messagesOf('SelectsNothing', cronJob(), jobs)).toHaveLength(1);
  });
});

it('warns of a cluster name only when it is like that of another', async () => {
  const messages = await messagesOf(
    'UnknownCluster',
    cluster('frankfurt'),
    policy('p', undefined, { ...on('frankfurt', 'frankfort', 'tokyo'), ...divided({ frankfrut: 1 }) }),
    override('o', { on: ['Frankfurt'] }),
  );
  expect(messages).toEqual(Array(3).fill(expect.stringContaining('Did you mean "frankfurt"?')));
});

it('warns of spread constraints that static weights overrule', async () => {
  const spreadConstraints = [{ maxGroups: 1 }];
  const policies = [
    policy('p', undefined, { spreadConstraints, ...divided({ a: 1 }) }),
    policy('q', undefined, { spreadConstraints, ...dynamic }),
  ];
  expect(await messagesOf('SpreadIgnored', policies)).toEqual(one('default/p'));
});
