import { describe, expect, it } from 'vitest';
import { configMap } from '../support/manifests.js';
import { activitySince, unmetExpectations } from './outcome.js';
import { COMPLETIONS, FIRST_INTENT, MEMBERS, keyOf, targetOf, vault } from './intent.js';

const intent = { ...FIRST_INTENT, jobs: ['job-0'], vaults: [], held: ['vault-0'] };
const pod = (owner) => ({ kind: 'Pod', metadata: { name: 'job-0-abcde', ownerReferences: owner && [{ uid: owner }] } });

function validWorld() {
  const cluster = (name) => ({
    foreign: { 'ConfigMap/foreign': '1' },
    objects: [...targetOf(intent, name).values(), vault('vault-0'), configMap('foreign'), pod('Job/job-0')].map(
      (object) => ({
        ...object,
        metadata: { ...object.metadata, uid: keyOf(object), resourceVersion: '1' },
        status: { completionTime: 'then' },
      }),
    ),
  });
  const states = [
    { key: 'Namespace/vault-0', cluster: 'a', state: 'Held', reason: 'HoldsData' },
    { key: 'ConfigMap/contested', cluster: 'b', state: 'Failed', reason: 'Conflict' },
    { key: 'Deployment/web', cluster: 'a', state: 'Healthy', reason: 'Healthy' },
  ];
  return {
    clusters: Object.fromEntries(MEMBERS.map((name) => [name, cluster(name)])),
    pods: Array.from({ length: COMPLETIONS }, () => ({ event: 'Succeeded', labels: { task: 'job-0' } })),
    status: { source: 'last', states },
  };
}

describe('the outcome of a chaos run', () => {
  it('passes a fleet that is at its target', () =>
    expect(unmetExpectations({ commit: 'last', intent }, validWorld())).toEqual([]));

  it.each([
    ['on a, Deployment/web is missing', ({ objects }) => objects.shift()],
    [
      'on a, Namespace/vault-0 is missing',
      ({ objects, live }) => objects.splice(objects.indexOf(live('Namespace/vault-0')), 1),
    ],
    ['on a, Deployment/api is not as the source has it', ({ live }) => live('Deployment/api').spec.replicas++],
    ['on a, Secret/db is not as the source has it', ({ live }) => (live('Secret/db').data = { password: 'b2xk' })],
    ['on a, ConfigMap/map-9 is an orphan', ({ objects }) => objects.push(configMap('map-9'))],
    ['on a, Pod/job-0-abcde is an orphan', ({ objects }) => objects.splice(-1, 1, pod('gone'))],
    ['on a, Pod/job-0-abcde is an orphan', ({ objects }) => objects.splice(-1, 1, pod(undefined))],
    ['on a, Job/job-0 is still held by a finalizer', ({ live }) => (live('Job/job-0').metadata.finalizers = ['ours'])],
    ['on a, Job/job-0 has not completed', ({ live }) => (live('Job/job-0').status = {})],
    [
      'on a, the foreign ConfigMap/foreign has changed or gone',
      ({ live }) => (live('ConfigMap/foreign').metadata.resourceVersion = '2'),
    ],
    ['11 of the 12 completions of job-0 have succeeded', ({ pods }) => pods.pop()],
    ['the hub has not decided on the last commit', ({ status }) => (status.source = 'older')],
    ['status does not say what Namespace/vault-0 waits for', ({ status }) => status.states.shift()],
    ['status has Deployment/web on a as Pending (Healthy)', ({ status }) => (status.states[2].state = 'Pending')],
  ])('says "%s"', (message, damage) => {
    const world = validWorld();
    const { objects } = world.clusters.a;
    damage({ ...world, objects, live: (key) => objects.find((object) => keyOf(object) === key) });
    expect(unmetExpectations({ commit: 'last', intent }, world)).toEqual([message]);
  });

  it('is not quiet while a ref moves or an agent writes', () => {
    const record = { updates: [{ at: 5, ref: 'ledger' }], writes: [{ at: 7, cluster: 'a', key: 'Job/job-0' }] };
    expect(activitySince(record, 4)).toEqual(['ledger still moves', 'the agent of a still writes Job/job-0']);
    expect(activitySince(record, 8)).toEqual([]);
  });
});
