import { expect, it } from 'vitest';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { approval, cluster, configMap, deployment, job, policy } from '../../support/manifests.js';
import { load, planOn } from '../plan-rig.js';

const RECREATE = { 'gitmada.io/recreate': 'true' };
const object = (apiVersion, kind, rest, annotations = {}) => ({
  apiVersion,
  kind,
  metadata: { name: 'x', namespace: 'default', annotations },
  ...rest,
});
const web = (tier, annotations = {}) => {
  const { spec } = deployment('x', 1);
  return object('apps/v1', 'Deployment', { spec: { ...spec, selector: { matchLabels: { tier } } } }, annotations);
};
const binding = (name, apiGroup = undefined) =>
  object('rbac.authorization.k8s.io/v1', 'RoleBinding', { roleRef: { apiGroup, kind: 'ClusterRole', name } });
const claim = (storageClassName, annotations = {}) =>
  object('v1', 'PersistentVolumeClaim', { spec: { storageClassName } }, annotations);
const set = (name, spec, annotations = {}) =>
  object('apps/v1', 'StatefulSet', { spec: { volumeClaimTemplates: [{ metadata: { name }, spec }] } }, annotations);
const service = (clusterIP) => object('v1', 'Service', { spec: { clusterIP } });
const frozen = (value) => ({ ...configMap('x', { value }), immutable: true });

async function risksOf(from, to, { also = [], features = undefined } = {}) {
  const fleet = new InMemoryFleet();
  const base = [cluster('a'), policy('all', [from])];
  await fleet.commit(...base, from);
  fleet.reportHealthy('a');
  if (features) fleet.reports.set('a', { ...fleet.reports.get('a'), features });
  return (await planOn(fleet, ...base, to, ...also)).risks.map(({ reason, message }) => `${reason}: ${message}`);
}

it.each([
  ['a selector', web('a'), web('b'), /^ImmutableField: .*will fail.*spec.selector is immutable.*gitmada.io\/recreate/],
  ['a selector to recreate', web('a'), web('b', RECREATE), /^Recreated: .*spec.selector.*pods stop at once/],
  ['a role', binding('admin'), binding('view'), /^Recreated: .*roleRef is immutable$/],
  ['a storage class', claim('a'), claim('b'), /^ImmutableField: (?!.*(delet|recreate)).*copy the data/],
  ['a claim to recreate', claim('a'), claim('b', RECREATE), /^HeldDeletion: .*spec.storageClassName needs approval/],
  ['a claim template', set('a', { x: 1 }), set('a', { x: 2 }, RECREATE), /^Recreated: .*pods and claims are kept/],
  ['the name of a claim template', set('a', {}), set('b', {}, RECREATE), /^HeldDeletion: .*empty volumes/],
  ['a Service to headless', service(undefined), service('None'), /^ImmutableField: .*spec.clusterIP/],
  ['a Service from headless', service('None'), service(undefined), /^ImmutableField: The Service stays headless/],
  ['an immutable ConfigMap', frozen('a'), frozen('b'), /^ImmutableField: .*data is immutable/],
])('names a change of %s as a risk', async (_, from, to, risk) => {
  expect(await risksOf(from, to)).toEqual([expect.stringMatching(risk)]);
});

it.each([
  ['a default is spelt out', binding('view'), binding('view', 'rbac.authorization.k8s.io')],
  ['a claim template gains its default', set('a', {}), set('a', { volumeMode: 'Filesystem', selector: null })],
  ['the field is ignored', web('a'), web('b', { 'gitmada.io/ignore-fields': '/spec/selector' })],
  ['a value is left to the cluster', claim('a'), claim(undefined)],
  ['a ConfigMap only becomes immutable', configMap('x', { value: 'a' }), frozen('b')],
])('sees no risk if %s', async (_, from, to) => {
  expect(await risksOf(from, to)).toEqual([]);
});

it('says that an approved claim is deleted, and that an old agent cannot recreate', async () => {
  const also = [approval('yes', { resources: [claim('')] })];
  expect(await risksOf(claim('a'), claim('b', RECREATE), { also })).toEqual([
    expect.stringMatching(/^Recreated: .*That is approved/),
  ]);
  expect(await risksOf(binding('admin'), binding('view'), { features: [] })).toEqual([
    expect.stringMatching(/^ImmutableField: .*old role stays granted.*Upgrade the cluster's agent/),
  ]);
});

it('warns of an edit that sets the annotation after a failure, but not of a plain revert', async () => {
  const fleet = new InMemoryFleet();
  const base = [cluster('a'), policy('all', [web('a')])];
  await fleet.commit(...base, web('b'));
  fleet.report('a', { about: () => ({ applied: false, reason: 'ApplyFailed', immutableUid: 'uid' }) });
  expect((await planOn(fleet, ...base, web('a'))).risks).toEqual([]);
  for (const tier of ['b', 'c'])
    expect((await planOn(fleet, ...base, web(tier, RECREATE))).risks).toMatchObject([{ reason: 'Recreated' }]);
});

it('refuses a bad value of the annotation, and warns that it does not rerun a Job', async () => {
  const { diagnostics } = await load(
    web('a', { 'gitmada.io/recreate': 'yes' }),
    job('once', { metadata: { annotations: RECREATE } }),
  );
  expect(diagnostics).toMatchObject([
    { severity: 'error', code: 'InvalidAnnotation', message: expect.stringContaining('must be true or false') },
    { severity: 'warning', code: 'InvalidAnnotation', message: expect.stringContaining('change gitmada.io/run') },
  ]);
});
