import { expect, it } from 'vitest';
import { restartPodsThatLackClaims } from '../../../src/agent/recreate/stateful-sets.js';

const set: any = {
  apiVersion: 'apps/v1',
  kind: 'StatefulSet',
  metadata: { name: 'db', namespace: 'shop', uid: 'set' },
  spec: { replicas: 3, volumeClaimTemplates: [{ metadata: { name: 'logs' } }] },
};

it.each([
  ['the first, when all are ready', ['True', 'True', 'True'], ['db-0']],
  ['none, while another is not ready', ['True', 'True', 'False'], []],
  ['the first, if that one is down anyway', ['False', 'True', 'False'], ['db-0']],
])('of the pods that lack a new claim, restarts %s', async (_, readiness, expected) => {
  const items = readiness.map((status, index) => ({
    metadata: { name: `db-${index}`, generateName: 'db-', uid: `${index}`, ownerReferences: [{ uid: 'set' }] },
    status: { conditions: [{ type: 'Ready', status }] },
  }));
  const deleted: string[] = [];
  const kube: any = { list: () => [{ items }], delete: ({ name }) => deleted.push(name) };
  expect(await restartPodsThatLackClaims(set, kube)).toBe(false);
  expect(deleted).toEqual(expected);
});
