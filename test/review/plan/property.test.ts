import fc from 'fast-check';
import { expect, it } from 'vitest';
import { keyOf } from '../../../src/api/kubernetes/identity.js';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { makePlan } from '../../../src/review/plan/plan.js';
import { HEARTBEAT_REFS, workRef } from '../../../src/state/refs.js';
import { INTERVAL_MS } from '../../hub/rig.js';
import { memoryRig } from '../../status/status-rig.js';
import {
  cluster,
  configMap,
  deployment,
  divided,
  dynamic,
  job,
  namespace,
  on,
  policy,
} from '../../support/manifests.js';
import { DRAINED, tolerating } from '../../support/outage-fleet.js';
import { load, overridePolicy, rollout } from '../plan-rig.js';

const NAMES = ['a', 'b', 'c'];
const maybe = (arbitrary) => fc.option(arbitrary, { nil: [], freq: 4 });
const placement = fc.oneof(
  fc.constant(dynamic),
  fc.subarray(NAMES, { minLength: 1 }).map((names) => on(...names)),
  fc.record(Object.fromEntries(NAMES.map((name) => [name, fc.integer({ min: 1, max: 4 })]))).map(divided),
);
const label = { overriders: { labelsOverrider: [{ operator: 'add', value: { site: '${cluster.name}' } }] } };
const source = fc.tuple(
  fc.subarray(NAMES, { minLength: 2 }).map((names) => names.map((name) => cluster(name))),
  fc
    .tuple(
      placement,
      fc.option(fc.constant({ dispatchingOnClusters: { clusterNames: ['a'] } }), { nil: undefined, freq: 2 }),
    )
    .map(([where, suspension]) => policy('all', undefined, where, { suspension })),
  maybe(
    fc.tuple(fc.nat(9), fc.constantFrom('web:1', 'web:2')).map(([count, image]) => deployment('web', count, { image })),
  ),
  maybe(fc.constantFrom('one', 'two').map((key) => configMap('app', { key }))),
  maybe(fc.nat(20).map((id) => job(`task-${id}`, { completions: 4, parallelism: 2 }))),
  maybe(fc.constant(namespace('shop'))),
  maybe(fc.constant(overridePolicy('site', [label], { annotations: { 'gitmada.io/substitute': 'true' } }))),
);

const roomOf = (name) => ({ resourceSummary: { allocatable: { pods: String(10 + 20 * NAMES.indexOf(name)) } } });

/** Every Work on every work branch, by `cluster key`. */
async function branches(rig) {
  const refs = await rig.remote.listRefs(NAMES.map(workRef));
  const all = new Map();
  for (const name of NAMES.filter((each) => refs.has(workRef(each)))) {
    for (const [key, file] of (await rig.work(name)).works) all.set(`${name} ${key}`, file);
  }
  return all;
}

const slots = (items) =>
  items.flatMap(({ resource, clusters }) => clusters.map((name) => `${name} ${keyOf(resource)}`)).sort();

it('predicts what the hub commits, through a history of random changes', async () => {
  const rig = memoryRig();
  const [hub, reader] = [rig.hub(), new FleetReader(rig.remote)];
  const seen = new Set();
  let before = new Map();
  let current;

  for (const [step, objects] of fc.sample(source, { seed: 5, numRuns: 20 }).entries()) {
    const proposed = await load(objects);
    const plan = makePlan({ state: await reader.read(), current, proposed, now: rig.time });
    await rig.commit(objects);
    await hub.step();
    const after = await branches(rig);
    const changed = [...new Set([...before.keys(), ...after.keys()])]
      .filter((slot) => before.get(slot)?.id !== after.get(slot)?.id)
      .sort();
    const why = `step ${step}`;

    const predicted = plan.works.flatMap((change) => slots([change]).map((slot) => [slot, change.work]));
    expect(Object.fromEntries(predicted), why).toStrictEqual(
      Object.fromEntries(changed.map((slot) => [slot, after.get(slot)?.id])),
    );

    const risky = (reason) =>
      plan.risks.filter((risk) => risk.reason === reason && !risk.message.startsWith('The Job starts later'));
    const isJob = (slot) => slot.includes('/Job/');
    expect(slots(risky('Deleted')), why).toEqual(changed.filter((slot) => !after.has(slot)));
    expect(slots(risky('JobStarts')), why).toEqual(changed.filter((slot) => isJob(slot) && !before.has(slot)));
    for (const slot of slots(risky('HeldDeletion'))) expect(after.has(slot), why).toBe(true);

    const moves = plan.placements.filter(({ resource }) => resource.name === 'web').flatMap(({ moves }) => moves);
    for (const name of NAMES) {
      const [from, to] = [before, after].map(
        (works) => works.get(`${name} apps/Deployment/default/web`)?.work.manifest.spec.replicas ?? null,
      );
      const move = moves.find(({ clusters }) => clusters.includes(name)) ?? { from, to: from };
      expect(move.from, why).toBe(from);
      expect(move.to === to, why).toBe(!move.held);
    }

    const shown = plan.diffs.filter(({ held, action }) => !held && action === 'update');
    const valueOf = (works, slot) => works.get(slot)?.work.manifest.data?.key;
    const edited = changed.filter(
      (slot) => before.has(slot) && after.has(slot) && valueOf(before, slot) !== valueOf(after, slot),
    );
    expect(slots(shown.filter(({ lines }) => lines.some((line) => line.startsWith('+  key:')))), why).toEqual(edited);

    for (const { reason } of plan.risks) seen.add(reason);
    if (edited.length > 0) seen.add('Edited');
    // Agents report now and then, and the hub catches up, so that all that follows is the next change's doing.
    if (step % 4 === 0) {
      for (const { metadata } of objects[0]) await rig.report(metadata.name, { status: roomOf(metadata.name) });
      await hub.step();
    }
    [before, current] = [step % 4 === 0 ? await branches(rig) : after, proposed];
  }
  expect([...seen]).toEqual(
    expect.arrayContaining(['JobStarts', 'Deleted', 'HeldDeletion', 'ClusterLeaves', 'Edited']),
  );
}, 180_000);

const TAINTED = { taints: [{ key: 'broken', effect: 'NoExecute' }] };
const turn = fc.record({
  value: fc.constantFrom('one', 'two', 'three'),
  replicas: fc.integer({ min: 3, max: 9 }),
  c: fc.constantFrom({}, {}, DRAINED, TAINTED),
  reporting: fc.subarray(NAMES, { minLength: 1 }),
});

it('predicts it through Rollouts, drains, and failover from a silent cluster', async () => {
  const rig = memoryRig();
  const [hub, reader] = [rig.hub(), new FleetReader(rig.remote)];
  const annotations = { 'gitmada.io/heartbeat': '10s' };
  const staged = rollout('a');
  staged.spec.resourceSelectors.push({ apiVersion: 'apps/v1', kind: 'Deployment' });
  const seen = new Set();
  let current;

  for (const [step, { value, replicas, c, reporting }] of fc.sample(turn, { seed: 5, numRuns: 14 }).entries()) {
    const objects = [
      NAMES.map((name) => cluster(name, { annotations, ...(name === 'c' && c) })),
      policy('all', undefined, { ...divided(), ...tolerating(20) }),
      staged,
      deployment('web', replicas, { image: `web:${value}` }),
      configMap('app', { value }),
    ];
    const [proposed, before] = [await load(objects), await branches(rig)];
    const plan = makePlan({ state: await reader.read([HEARTBEAT_REFS]), current, proposed, now: rig.time });
    await rig.commit(objects);
    await hub.step();
    const [after, { ledger }] = [await branches(rig), hub.view];
    const changed = [...new Set([...before.keys(), ...after.keys()])].filter(
      (slot) => before.get(slot)?.id !== after.get(slot)?.id,
    );
    const predicted = plan.works.flatMap((change) => slots([change]).map((slot) => [slot, change.work]));
    expect(Object.fromEntries(predicted), `step ${step}`).toStrictEqual(
      Object.fromEntries(changed.map((slot) => [slot, after.get(slot)?.id])),
    );
    const { state, stageName = '' } = ledger.rollouts.get('waves');
    if (state !== 'Complete') expect(plan.rollouts, `step ${step}`).toMatchObject([{ state, stage: stageName }]);

    for (const { gate } of plan.waits) seen.add(gate);
    if (ledger.members.get('b').liveness === 'Silent' && !after.has('b apps/Deployment/default/web'))
      seen.add('FailedOver');
    const alive = NAMES.filter((name) => name !== 'b' || step < 4 || step > 11);
    for (const name of alive) if (step === 0 || reporting.includes(name)) await rig.report(name);
    for (let beat = 0; beat < 2; beat++) {
      rig.time += INTERVAL_MS;
      for (const name of alive) await rig.heartbeat(name);
      await hub.step();
    }
    current = proposed;
  }
  expect([...seen]).toEqual(expect.arrayContaining(['Rollout', 'FailedOver']));
}, 180_000);
