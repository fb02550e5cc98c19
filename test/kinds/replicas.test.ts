import { expect, test } from 'vitest';
import { builtinInterpreter } from '../../src/kinds/builtin.js';
import { podTemplateRequirements } from '../../src/kinds/requirements.js';
import { manifest, type Kind } from './manifests.js';

const { replicas, reviseReplicas } = builtinInterpreter;
const cpu = (amount: unknown) => ({ resources: { requests: { cpu: amount } } });
const sidecar = (amount: unknown) => ({ ...cpu(amount), restartPolicy: 'Always' });

test.each<[Kind, object, number | undefined]>([
  ['Deployment', {}, 1],
  ['Deployment', { replicas: null }, 1],
  ['StatefulSet', { replicas: 0 }, 0],
  ['ReplicaSet', { replicas: 4 }, 4],
  ['Job', { completions: 9 }, 1],
  ['Job', { parallelism: 5 }, 5],
  ['Job', { parallelism: 5, completions: 3 }, 3],
  ['Pod', {}, 1],
  ['DaemonSet', {}, undefined],
  ['Widget', { replicas: 3 }, undefined],
])('%s with %j has %s replicas', (kind, spec, count) => expect(replicas(manifest(kind, spec))?.count).toBe(count));

test.each(['3', -1, 1.5, 2 ** 31, 2n ** 60n, true, {}])('refuses %s as a count', (count) => {
  expect(() => replicas(manifest('Deployment', { replicas: count }))).toThrow(/^spec\.replicas is .*whole number/);
});

test.each(['1GB', -1, true, [1]])('refuses %j as a quantity', (amount) => {
  const job = manifest('Job', { template: { spec: { containers: [{}, cpu(amount)] } } });
  expect(() => replicas(job)).toThrow(/^spec\.template\.spec\.containers\[1\]\.resources\.requests\.cpu is .*such as/);
});

test.each<[Kind, object, number, object]>([
  ['Deployment', {}, 1, {}],
  ['Deployment', {}, 0, { replicas: 0 }],
  ['Deployment', { replicas: 5 }, 1, { replicas: 1 }],
  ['Job', { completions: 9 }, 2, { completions: 9, parallelism: 2 }],
  ['Pod', {}, 3, {}],
  ['DaemonSet', {}, 3, {}],
])('revises %s with %j to %d', (kind, spec, count, revised) => {
  expect(reviseReplicas(Object.freeze(manifest(kind, Object.freeze(spec))), count).spec).toStrictEqual(revised);
});

test.each([
  ['containers add up', { containers: [cpu('250m'), cpu(1)] }, '1250m'],
  ['a limit stands in for a request', { containers: [{ resources: { limits: { cpu: 2 } } }] }, '2'],
  ['a request beats a limit', { containers: [{ resources: { limits: { cpu: 2 }, requests: { cpu: 0 } } }] }, '0'],
  ['init containers take turns', { initContainers: [cpu(3), cpu(2)], containers: [cpu(1)] }, '3'],
  ['sidecars run beside containers', { initContainers: [sidecar(1), sidecar(2)], containers: [cpu(1)] }, '4'],
  ['a sidecar runs beside later init containers', { initContainers: [sidecar(1), cpu(5)] }, '6'],
  ['a sidecar does not run beside earlier ones', { initContainers: [cpu(5), sidecar(1)] }, '5'],
  ["the pod's own request wins", { ...cpu(4), containers: [cpu(1)] }, '4'],
  ['overhead comes on top', { overhead: { cpu: '100m' }, initContainers: [cpu(1)] }, '1100m'],
])('%s', (_, spec, amount) => {
  expect(replicas(manifest('Pod', spec))?.requirements).toEqual({ resourceRequest: { cpu: amount } });
});

test('a node claim holds what restricts the choice of node', () => {
  const required = { nodeSelectorTerms: [] };
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: required } };
  const claim = { nodeSelector: { disk: 'ssd' }, tolerations: [{ operator: 'Exists' }] };
  expect(podTemplateRequirements({ spec: { ...claim, affinity } })).toEqual({
    nodeClaim: { ...claim, hardNodeAffinity: required },
  });
  expect(podTemplateRequirements({ spec: { containers: [{}], nodeSelector: {}, tolerations: [] } })).toBeUndefined();
});
