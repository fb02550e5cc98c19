import { describe, expect, it } from 'vitest';
import { listRows } from '../../src/status/get/listing.js';
import { clusterOverride, label } from '../overrides/fixtures.js';
import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { cluster, deployment, job, yamlOf } from '../support/manifests.js';
import { errorsOf, load, manifestOf, object, placesOf, sourceOf } from './fixtures.js';

const refusal = async (...objects) => (await errorsOf({ 'a.yaml': yamlOf(objects) })).map(({ message }) => message);
const warnings = async (...objects) => (await load({ 'a.yaml': yamlOf(objects) })).diagnostics.map(({ code }) => code);

describe('a ResourceInterpreterCustomization', () => {
  const customization = (name, ...operations) => `apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata: {name: ${name}}
spec:
  target: {apiVersion: example.com/v1, kind: Widget}
  customizations:
${operations.map((operation) => `    ${operation}:\n      luaScript: "-- ${name}"\n`).join('')}`;

  it('gives sorted rules, each at its script', async () => {
    const { rules } = await sourceOf({
      'a.yaml': customization('y2', 'retention', 'dependencyInterpretation'),
      'b.yaml': customization('x1', 'dependencyInterpretation'),
    });
    expect(
      rules.map(({ operation, script, location }) => `${operation} ${script} ${location.file}:${location.line}`),
    ).toEqual([
      'dependencyInterpretation -- x1 b.yaml:8',
      'dependencyInterpretation -- y2 a.yaml:10',
      'retention -- y2 a.yaml:8',
    ]);
  });

  it('may not repeat an operation, or misspell one', async () => {
    expect(
      await errorsOf({ 'a.yaml': customization('a', 'retention'), 'b.yaml': customization('b', 'retention') }),
    ).toMatchObject([
      { code: 'DuplicateRule', message: expect.stringContaining('by a at a.yaml:8 and by b at b.yaml:8') },
    ]);
    expect(await placesOf({ 'a.yaml': customization('a', 'retension') })).toEqual(['a.yaml:7 UnknownField']);
  });
});

describe('the annotations of Jobs', () => {
  const annotated = (key, value) => ({ metadata: { annotations: { [`gitmada.io/${key}`]: value } } });
  const cronJob = (outer, inner) =>
    object('batch/v1', 'CronJob', outer.metadata, {
      spec: { schedule: '@daily', jobTemplate: { ...inner, spec: job('j').spec } },
    });

  it.each([
    ['must be EveryCluster', job('j', annotated('job-scope', 'All'))],
    ['Did you mean "Drain"', job('j', annotated('job-handover', 'drain'))],
    ['must be a duration', cronJob({}, annotated('start-within', '10'))],
    ['1 to 253', job('j', annotated('run', ''))],
    ['metadata of the CronJob', job('j', annotated('cron', 'Fleet'))],
    ['metadata of the CronJob', cronJob({}, annotated('cron', 'Fleet'))],
    ['metadata of the Job or CronJob', job('j', { pod: { 'gitmada.io/job-scope': 'EveryCluster' } })],
    ['metadata of the Job or CronJob', deployment('d', 1, annotated('run', '1'))],
  ])('are refused with "%s"', async (phrase, manifest) => {
    expect(await refusal(manifest)).toEqual([expect.stringContaining(phrase)]);
  });

  it('are accepted where they belong', async () => {
    expect(
      await warnings(
        cronJob(annotated('cron', 'Fleet'), annotated('start-within', '1h')),
        job('j', annotated('run', '2')),
      ),
    ).toEqual([]);
  });

  it("lose an agent's marks", async () => {
    const metadata = {
      ...annotated('share', 's').metadata,
      labels: { 'gitmada.io/fleet': 'f', a: 'b' },
      finalizers: ['gitmada.io/outcome'],
    };
    expect((await manifestOf(job('j', { metadata }))).metadata).toEqual({
      name: 'j',
      namespace: 'default',
      labels: { a: 'b' },
    });
  });
});

describe('a WorkloadRebalancer', () => {
  const rebalancer = (metadata = {}, spec = {}) =>
    object('apps.karmada.io/v1alpha1', 'WorkloadRebalancer', metadata, {
      spec: { workloads: [{ apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' }], ...spec },
    });
  const read = async (...args) => (await sourceOf({ 'a.yaml': rebalancer(...args) })).rebalancers[0];

  it('is new when its annotations change, and not when its TTL does', async () => {
    const { digest, workloads } = await read();
    expect(workloads).toMatchObject([{ namespace: 'default', name: 'web' }]);
    expect((await read({}, { ttlSecondsAfterFinished: 5 })).digest).toBe(digest);
    expect((await read({ annotations: { again: '1' } })).digest).not.toBe(digest);
  });

  it('warns of a workload that is not in the source', async () => {
    expect(await warnings(rebalancer())).toEqual(['UnknownWorkload']);
    expect(await warnings(rebalancer(), deployment('web', 1))).toEqual([]);
  });
});

describe('a FederatedResourceQuota', () => {
  const quota = (assignments, metadata = {}) =>
    object('policy.karmada.io/v1alpha1', 'FederatedResourceQuota', metadata, {
      spec: {
        overall: { cpu: 3 },
        staticAssignments: assignments.map(([clusterName, hard]) => ({ clusterName, hard })),
      },
    });
  const both = quota([
    ['a', { cpu: 2 }],
    ['b', { cpu: '1000m' }],
  ]);

  it.each([
    [
      'less than the 3001m',
      quota([
        ['a', { cpu: 3 }],
        ['b', { cpu: '1m' }],
      ]),
    ],
    ['not in spec.overall', quota([['a', { pods: 1 }]])],
    ['must be a quantity', quota([['a', { cpu: -1 }]])],
    [
      'already has an assignment',
      quota([
        ['a', { cpu: 1 }],
        ['a', { cpu: 1 }],
      ]),
    ],
    ['at most 63', quota([], { name: 'a'.repeat(64) })],
    ['also made by the FederatedResourceQuota', [both, object('v1', 'ResourceQuota')]],
  ])('is refused with "%s"', async (phrase, objects) => {
    expect(await refusal(objects)).toEqual([expect.stringContaining(phrase)]);
  });

  it('warns of what has no effect', async () => {
    expect(await warnings(quota([]))).toEqual(['NotEnforced']);
    expect(await warnings(both, cluster('a'))).toEqual(['UnknownCluster']);
  });

  it('gives each cluster its part, and sums what they use', async () => {
    const fleet = new InMemoryFleet();
    await fleet.commit(
      ['a', 'b', 'c'].map((name) => cluster(name)),
      both,
      clusterOverride('o', label({ a: 'b' })),
    );
    expect(['a', 'b', 'c'].map((name) => fleet.manifest(name, 'a')?.spec.hard.cpu)).toEqual(['2', '1000m', undefined]);
    expect(fleet.manifest('a', 'a').metadata.labels).toBeUndefined();
    for (const [name, cpu] of [
      ['a', '1'],
      ['b', '250m'],
    ]) {
      fleet.report(name, { about: ({ manifest }) => ({ status: { hard: manifest.spec.hard, used: { cpu } } }) });
    }
    const [{ view }] = listRows('frq', { ...fleet.loaded, fleet: fleet.status, heartbeats: new Map(), now: 0 });
    expect(view.status).toEqual({
      overall: { cpu: '3' },
      overallUsed: { cpu: '1250m' },
      aggregatedStatus: [
        { clusterName: 'a', hard: { cpu: '2' }, used: { cpu: '1' } },
        { clusterName: 'b', hard: { cpu: '1000m' }, used: { cpu: '250m' } },
      ],
    });
  });
});
