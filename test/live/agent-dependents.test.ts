import { expect, it } from 'vitest';
import { KubeError } from '../../src/kube/errors.js';
import { until, useCluster } from './agent-rig.js';

const rig = useCluster();
const impatient = { settleTimeoutMs: 500 };
const ADMISSION = '/apis/admissionregistration.k8s.io/v1';

/**
 * Simulates a slow garbage collector, with an admission policy that denies deletions of one kind. Returns the name of
 * an affected object, and `resume`, which removes the policy.
 */
async function holdUpCollector(r, apiGroup, plural) {
  const metadata = { name: r.ns };
  const rule = { apiGroups: [apiGroup], apiVersions: ['v1'], operations: ['DELETE'], resources: [plural] };
  const validations = [{ expression: `request.namespace != '${r.ns}'` }];
  const policy = { metadata, spec: { matchConstraints: { resourceRules: [rule] }, validations } };
  const binding = { metadata, spec: { policyName: r.ns, validationActions: ['Deny'] } };
  await r.member.request('POST', `${ADMISSION}/validatingadmissionpolicies`, policy);
  await r.member.request('POST', `${ADMISSION}/validatingadmissionpolicybindings`, binding);
  const path = `/${apiGroup ? `apis/${apiGroup}` : 'api'}/v1/namespaces/${r.ns}/${plural}`;
  const held = await until(async () => {
    const [first] = (await r.member.request('GET', path)).body.items;
    expect((await r.member.request('DELETE', `${path}/${first.metadata.name}?dryRun=All`)).status).toBe(422);
    return first.metadata.name;
  });
  return { held, resume: () => r.member.request('DELETE', `${ADMISSION}/validatingadmissionpolicybindings/${r.ns}`) };
}

it.each([
  ['Deployment', 'ReplicaSet', 'apps'],
  ['Deployment', 'Pod', ''],
  ['StatefulSet', 'Pod', ''],
])('recreates a %s only once the garbage collector has deleted its %s', async (kind, dependent, group) => {
  const r = rig(`${kind}-${dependent}`.toLowerCase());
  const web = { ...r.deployment('web'), kind };
  await r.sync([web]);
  const { held, resume } = await holdUpCollector(r, group, `${dependent.toLowerCase()}s`);
  const message = expect.stringContaining(`${dependent} ${held}`);

  await r.sync([], {}, impatient);
  expect(await r.get(web)).toBeUndefined();
  expect((await r.report()).deletions).toMatchObject([{ reason: 'Terminating', message }]);

  await r.publish([web]);
  expect(await r.once(impatient)).toHaveLength(1);
  expect(await r.reportOn(web)).toMatchObject({ applied: false, reason: 'Collecting', message });
  expect(await r.get(web)).toBeUndefined();

  await resume();
  r.start();
  await until(async () => expect(await r.reportOn(web)).toMatchObject({ applied: true, health: 'Healthy' }));
});

it('waits in the same way for a Deployment that was deleted by hand, and for no other', async () => {
  const r = rig('by-hand');
  const [web, other] = [r.deployment('web'), r.deployment('web-two', { replicas: 0 })];
  await r.sync([web, other]);
  await holdUpCollector(r, '', 'pods');
  await r.delete(web);
  await r.delete(other);
  const events = [];
  await r.once({ ...impatient, onEvent: ({ reason }) => events.push(reason) });
  expect(await r.reportOn(web)).toMatchObject({ applied: false, reason: 'Collecting' });
  expect(events).not.toContain('ApplyFailed');
  r.start();
  await until(async () => expect(await r.get(other)).toBeDefined());
  expect(await r.get(web)).toBeUndefined();
});

it.each(['may', 'may not'])(
  'does not wait for what an Orphan cascade leaves, if it %s list ReplicaSets',
  async (may) => {
    const r = rig(`orphan-${may.replace(' ', '-')}`);
    const list = (query, signal) => {
      if (may === 'may not' && query.type.kind === 'ReplicaSet') throw new KubeError(403, 'Forbidden', 'forbidden');
      return r.kube.list(query, signal);
    };
    const web = r.deployment('web', { replicas: 1 }, { annotations: { 'gitmada.io/cascade': 'Orphan' } });
    await r.sync([web]);
    await until(async () => expect(await r.list('pods')).toHaveLength(1));
    await r.publish([]);
    r.start({ kube: { ...r.kube, list } });
    await until(async () => expect(await r.inventory()).toEqual([]));
    expect(await r.list('pods')).toHaveLength(1);
  },
);
