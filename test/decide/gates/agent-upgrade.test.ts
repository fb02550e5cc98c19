import { expect, test } from 'vitest';
import { resourceStatusesOf } from '../../../src/status/progress/resource-status.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster, configMap, deployment, divided, job, policy } from '../../support/manifests.js';

const IGNORING = { annotations: { 'gitmada.io/ignore-fields': '/data/token' } };
const HELD = ['AgentUpgrade/AgentTooOld on old'];
const clusters = [cluster('new'), cluster('old')];
const base = [...clusters, policy('all')];

/** Two clusters that run these objects. The agent of `old` reports no features. */
async function running(...objects) {
  const fleet = new InMemoryFleet();
  await fleet.commit(...objects);
  fleet.report('new');
  fleet.report('old', { features: [] });
  fleet.decide();
  return fleet;
}

const suspended = (fleet, name) => fleet.works(name).map((work) => work.suspended);

test('an older agent keeps its Work until it is upgraded, and other objects and clusters go on', async () => {
  const fleet = await running(...base, configMap('app', { v: '1' }));
  await fleet.commit(
    ...base,
    configMap('app', { v: '2' }, IGNORING),
    configMap('new', {}, IGNORING),
    configMap('plain'),
  );
  expect(['new', 'old'].map((name) => fleet.manifest(name, 'app').data.v)).toEqual(['2', '1']);
  expect([fleet.placed('new'), fleet.placed('plain')]).toEqual([{ new: true }, { new: true, old: true }]);
  expect([fleet.waits('app'), fleet.waits('new')]).toEqual([HELD, HELD]);
  expect(fleet.binding('app').waits[0].message).toMatch(
    /default\/app uses gitmada.io\/ignore-fields.*Upgrade the agent/,
  );
  expect(suspended(fleet, 'old')).toEqual([false, false]);

  fleet.reportHealthy('old');
  expect([fleet.manifest('old', 'app').data.v, fleet.waits('app'), fleet.waits('new')]).toEqual(['2', [], []]);
});

test('a cluster that has never reported gets its Works', async () => {
  const fleet = new InMemoryFleet();
  await fleet.commit(...base, configMap('app', {}, IGNORING));
  expect([fleet.placed('app'), fleet.waits('app')]).toEqual([{ new: true, old: true }, []]);
});

test('a Work that an older agent already has is suspended, and can still be deleted or freed', async () => {
  const fleet = await running(...base, configMap('app', { v: '1' }, IGNORING));
  expect([suspended(fleet, 'new'), suspended(fleet, 'old'), fleet.waits('app')]).toEqual([[false], [true], HELD]);

  await fleet.commit(...base, configMap('app', { v: '2' }, IGNORING));
  expect([fleet.manifest('old', 'app').data.v, suspended(fleet, 'old'), fleet.waits('app')]).toEqual([
    '1',
    [true],
    HELD,
  ]);

  await fleet.commit(...base, configMap('app', { v: '3' }));
  expect([fleet.manifest('old', 'app').data.v, suspended(fleet, 'old'), fleet.waits('app')]).toEqual([
    '3',
    [false],
    [],
  ]);

  const other = await running(...base, configMap('app', {}, IGNORING));
  await other.commit(...base);
  expect(other.works('old')).toEqual([]);
});

test('status gives the reason for the suspension, and an upgrade ends it', async () => {
  const fleet = await running(...base, configMap('app', {}, IGNORING));
  fleet.report('old', { features: [], about: () => ({ applied: false, reason: 'Suspended', health: 'Unknown' }) });
  expect(resourceStatusesOf(fleet.status)[0].groups.map(({ reason }) => reason)).toEqual(['AgentTooOld', 'Healthy']);
  fleet.reportHealthy('old');
  expect([suspended(fleet, 'old'), fleet.waits('app')]).toEqual([[false], []]);
});

test('a report from before the cluster joined again still counts', async () => {
  const fleet = await running(...base);
  const report = fleet.reports.get('old');
  fleet.reports.set('old', { ...report, accepted: { ...report.accepted, membershipId: 'earlier' } });
  await fleet.commit(...base, configMap('app', {}, IGNORING));
  expect(fleet.waits('app')).toEqual(HELD);
});

test('a missing report ends no hold, and lets no such change out', async () => {
  const fleet = await running(...base, configMap('app', {}, IGNORING));
  fleet.reports.clear();
  await fleet.commit(...base, configMap('app', {}, IGNORING), configMap('new', {}, IGNORING));
  expect([suspended(fleet, 'new'), suspended(fleet, 'old'), fleet.waits('app')]).toEqual([[false], [true], HELD]);
  expect(fleet.waits('new')).toEqual(['AgentUpgrade/AgentUnknown on new,old']);
  fleet.reportHealthy('new');
  expect(fleet.placed('new')).toEqual({ new: true });
});

test("the agent's own objects are not held", async () => {
  const fleet = await running(...base);
  const metadata = { ...IGNORING, labels: { 'app.kubernetes.io/name': 'gitmada-agent' } };
  await fleet.commit(...base, deployment('agent', 1, { metadata }));
  expect([fleet.placed('agent'), suspended(fleet, 'old')]).toEqual([{ new: 1, old: 1 }, [false]]);
});

test('a held workload, and one that needs a held object, keep their revision and are still scaled', async () => {
  const volumes = [{ name: 'config', configMap: { name: 'config' } }];
  const all = [...clusters, policy('all', undefined, divided())];
  const fleet = await running(...all, deployment('web', 2), deployment('user', 2));
  await fleet.commit(
    ...all,
    configMap('config', {}, IGNORING),
    deployment('web', 4, { image: 'next', metadata: IGNORING }),
    deployment('user', 4, { image: 'next', volumes }),
  );
  for (const name of ['web', 'user']) {
    const specs = ['new', 'old'].map((each) => fleet.manifest(each, name).spec);
    expect(specs.map(({ replicas, template }) => `${replicas} ${template.spec.containers[0].image}`)).toEqual([
      '2 next',
      '2 nginx:1.27',
    ]);
    expect(fleet.waits(name)).toEqual(HELD);
  }
});

test('a Job waits to be handed out, but one that a cluster has is not disturbed', async () => {
  const fleet = await running(...base);
  fleet.report('old');
  await fleet.commit(...base, job('running', { metadata: IGNORING }));
  fleet.report('old', { features: [] });
  await fleet.commit(...base, job('running', { metadata: IGNORING }), job('next', { metadata: IGNORING }));
  expect(fleet.works('old').map(({ manifest, suspended }) => [manifest.metadata.name, suspended])).toEqual([
    ['running', false],
  ]);
  expect(fleet.waits('next')).toEqual(HELD);
});

test('an override can set the annotation, and is checked like a manifest', async () => {
  const override = (value) => ({
    ...policy('x'),
    kind: 'OverridePolicy',
    spec: {
      overrideRules: [
        { overriders: { annotationsOverrider: [{ operator: 'add', value: { 'gitmada.io/ignore-fields': value } }] } },
      ],
    },
  });
  const fleet = await running(...base, configMap('app'));
  await fleet.commit(...base, configMap('app'), override('/data'));
  expect(fleet.waits('app')).toEqual(HELD);
  const errors = await fleet.commit(...base, configMap('app'), override('data')).then(
    ({ diagnostics }) => diagnostics.map(({ message }) => message).join(),
    ({ message }) => message,
  );
  expect(errors).toContain('is not a JSON pointer');
});
