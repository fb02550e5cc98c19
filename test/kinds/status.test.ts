import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { builtinInterpreter } from '../../src/kinds/builtin.js';
import { API_VERSIONS, conditions, manifest, type Kind } from './manifests.js';

const { aggregateStatus, health, reflectStatus } = builtinInterpreter;
const items = (statuses: any[]) =>
  statuses.map((status, index) => ({ clusterName: `c${index}`, applied: true, health: 'Unknown' as const, status }));
const day = (n: number) => `2026-01-0${n}T00:00:00Z`;
const ready = conditions({ Ready: 'True' });
const balancer = (...ips: string[]) => ({ loadBalancer: { ingress: ips.map((ip) => ({ ip })) } });

describe('reflection', () => {
  test.each<[Kind, object, unknown, unknown]>([
    ['Deployment', {}, { replicas: 2, observedGeneration: 7, ...ready }, { replicas: 2 }],
    ['Job', {}, { active: 1, startTime: day(1), uncountedTerminatedPods: {} }, { active: 1, startTime: day(1) }],
    ['HorizontalPodAutoscaler', {}, { desiredReplicas: 2, currentMetrics: [{}] }, { desiredReplicas: 2 }],
    ['Service', { type: 'LoadBalancer' }, { ...balancer('a'), ...ready }, balancer('a')],
    ['Service', {}, { loadBalancer: {} }, undefined],
    ['ConfigMap', {}, undefined, undefined],
    [
      'Widget',
      {},
      {
        size: 1,
        observedGeneration: 2,
        conditions: [{ type: 'A', lastProbeTime: day(1), lastHeartbeatTime: day(1), observedGeneration: 2 }],
      },
      { size: 1, conditions: [{ type: 'A' }] },
    ],
    ['Widget', {}, { log: 'é'.repeat(9000), ...ready }, ready],
    ['Widget', {}, { log: 'x'.repeat(17000) }, undefined],
  ])('%s (%#)', (kind, spec, status, reflected) =>
    expect(reflectStatus(manifest(kind, spec, status))).toStrictEqual(reflected),
  );

  test('stays within 16 KB when the conditions alone are larger', () => {
    const status: any = reflectStatus(
      manifest('Job', {}, { failed: 1, conditions: Array(200).fill({ message: 'x'.repeat(20000) }) }),
    );
    expect(Buffer.byteLength(JSON.stringify(status))).toBeLessThanOrEqual(16384);
    expect(status.failed).toBe(1);
    expect(status.conditions[0].message).toMatch(/^x+…$/);
  });

  test('cuts endless nesting', () => {
    let status = {};
    for (let depth = 0; depth < 50_000; depth++) status = { a: [status] };
    expect(JSON.stringify(reflectStatus(manifest('Widget', {}, status))).length).toBeLessThan(1000);
  });
});

describe('aggregation', () => {
  const idle = { active: 0, succeeded: 0, failed: 0 };
  const done = (n: number) => ({
    succeeded: 1,
    startTime: day(n),
    completionTime: day(n + 1),
    ...conditions({ Complete: 'True' }),
  });

  test.each<[Kind, unknown[], unknown]>([
    ['ReplicaSet', [], { replicas: 0, readyReplicas: 0, availableReplicas: 0 }],
    [
      'ReplicaSet',
      [{ replicas: 2, readyReplicas: 1 }, undefined, { replicas: 3, readyReplicas: '9' }],
      { replicas: 5, readyReplicas: 1, availableReplicas: 0 },
    ],
    ['Job', [], idle],
    ['Job', [done(1), undefined], { ...idle, succeeded: 1 }],
    [
      'Job',
      [done(3), done(1)],
      {
        ...idle,
        succeeded: 2,
        startTime: day(1),
        completionTime: day(4),
        conditions: [expect.objectContaining({ type: 'Complete', reason: 'Completed' })],
      },
    ],
    [
      'Job',
      [done(1), conditions({ Failed: 'True' })],
      {
        ...idle,
        succeeded: 1,
        conditions: [{ type: 'Failed', status: 'True', reason: 'JobFailed', message: 'The Job failed in c1.' }],
      },
    ],
    [
      'CronJob',
      [{ active: [{ name: 'a' }], lastScheduleTime: day(2) }, { lastScheduleTime: day(1) }],
      { active: [{ name: 'a' }], lastScheduleTime: day(2) },
    ],
    ['Ingress', [balancer('b'), balancer('b', 'a')], balancer('a', 'b')],
    [
      'Pod',
      [{ phase: 'Running', containerStatuses: [{ name: 'a', ready: true, state: { running: {} } }] }, undefined],
      { phase: 'Pending', containerStatuses: [{ ready: true, state: { running: {} } }] },
    ],
    ['PersistentVolume', [{ phase: 'Released' }, { phase: 'Bound' }], { phase: 'Bound' }],
    ['PersistentVolumeClaim', [], { phase: 'Pending' }],
    ['PersistentVolumeClaim', [{ phase: 'Pending' }, { phase: 'Bound' }], { phase: 'Pending' }],
    ['PersistentVolumeClaim', [{ phase: 'Lost' }, { phase: 'Pending' }], { phase: 'Lost' }],
    [
      'PodDisruptionBudget',
      [{ disruptedPods: { a: day(1) } }],
      expect.objectContaining({ disruptedPods: { 'c0/a': day(1) } }),
    ],
    ['Service', [balancer('a')], undefined],
    ['Widget', [ready], undefined],
  ])('%s (%#)', (kind, statuses, merged) => expect(aggregateStatus(manifest(kind), items(statuses))).toEqual(merged));
});

test('no shape of status makes a rule throw', () => {
  const fields = [
    'conditions',
    'replicas',
    'observedGeneration',
    'phase',
    'loadBalancer',
    'active',
    'startTime',
    'disruptedPods',
    'containerStatuses',
  ];
  const odd = fc.anything({ withBigInt: true, maxDepth: 2 });
  const status = fc.oneof(odd, fc.dictionary(fc.constantFrom(...fields), odd));
  fc.assert(
    fc.property(status, (value) => {
      for (const kind of Object.keys(API_VERSIONS) as Kind[]) {
        const live = manifest(kind, { type: 'LoadBalancer' }, value);
        expect(['Healthy', 'Unhealthy', 'Unknown']).toContain(health(live).health);
        expect(() => aggregateStatus(live, items([value, reflectStatus(live)]))).not.toThrow();
      }
    }),
    { seed: 1, numRuns: 200 },
  );
});
