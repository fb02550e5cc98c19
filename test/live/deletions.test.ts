import { afterAll, beforeAll, expect, it } from 'vitest';
import { LiveFleet } from '../support/live-fleet.js';
import { cluster, clusterPolicy, configMap, deployment, job, namespace } from '../support/manifests.js';

let fleet;
beforeAll(async () => {
  fleet = await LiveFleet.start(['a', 'b']);
  await fleet.commit({ 'policy.yaml': clusterPolicy('all'), 'shop.yaml': namespace('shop') });
});
afterAll(() => fleet?.stop());

const MAPS = '/api/v1/namespaces/default/configmaps';
const maps = Array.from({ length: 12 }, (_, index) => configMap(`many-${index}`));
const ours = async (member) =>
  (await fleet.live(member, `${MAPS}?labelSelector=gitmada.io/fleet`)).items.map(({ metadata }) => metadata.name);
const hasBranch = async (name) => (await fleet.copy.git(['ls-remote', 'origin'])).includes(`gitmada/work/${name}`);

async function edit(...args) {
  const { code, stderr } = await fleet.gitmada(args);
  expect(code, stderr).toBe(0);
  return fleet.commit({});
}

it("shows a deletion that hangs on another's finalizer, with its name and age, and blocks nothing else", async () => {
  await fleet.applied(await fleet.commit({ 'stuck.yaml': configMap('stuck'), 'free.yaml': configMap('free') }));
  await fleet.member('a').request('PATCH', `${MAPS}/stuck`, { metadata: { finalizers: ['example.com/backup'] } });
  await fleet.commit({ 'stuck.yaml': null, 'free.yaml': null, 'next.yaml': configMap('next') });
  await fleet.until('the rest has gone ahead', async () => (await ours('a')).join() === 'next,stuck');
  const [pending] = await fleet.until('it is reported', async () => {
    const { pendingDeletions } = (await fleet.view('clusters', 'a')).status.agent;
    return pendingDeletions?.length === 1 && pendingDeletions[0].finalizers && pendingDeletions;
  });
  const { metadata } = await fleet.live('a', `${MAPS}/stuck`);
  expect(pending).toMatchObject({ finalizers: ['example.com/backup'], since: metadata.deletionTimestamp });
  expect((await fleet.gitmada(['get', 'deletions'])).stdout).toMatch(
    /a +ConfigMap default\/stuck +Terminating +\d+s +example.com\/backup/,
  );

  await fleet.member('a').request('PATCH', `${MAPS}/stuck`, { metadata: { finalizers: null } });
  await fleet.applied(await fleet.commit({}));
});

it('applies a chain of five dependencies from one fetch, and deletes it in reverse across a restart', async () => {
  const after = (names) => ({ annotations: { 'gitmada.io/depends-on': names } });
  const base = deployment('base', 1);
  Object.assign(base.spec.template.metadata, { annotations: { 'sandbox.gitmada.io/behavior': 'hang' } });
  const chain = [
    base,
    configMap('second', {}, after('deploy/base')),
    deployment('third', 1, { metadata: after('cm/second') }),
    configMap('fourth', {}, after('deploy/third')),
    configMap('fifth', {}, after('cm/fourth')),
  ];
  const { sandbox } = fleet;
  const order = async (verbs) => {
    const writes = (await fleet.agentWrites('a')).filter(({ verb }) => verbs.includes(verb));
    const names = writes.map(({ objectRef }) => objectRef?.name);
    return [...new Set(names)].filter((name) => chain.some(({ metadata }) => metadata.name === name));
  };
  await fleet.commit({ 'chain.yaml': chain });
  await fleet.until('the last one says what it waits for', async () => {
    const { clusterStates } = (await fleet.view('configmaps', 'fifth')).status;
    return clusterStates.some(
      ({ clusters, message }) =>
        clusters.includes('a') &&
        /waits for ConfigMap default\/fourth .* Deployment default\/base: .* Waiting since 2/.test(message),
    );
  });
  expect(await order(['patch'])).toEqual(['base']);

  await sandbox.git.pause();
  try {
    const pods = '/api/v1/namespaces/default/pods';
    const { name } = await fleet.until('the pod exists', async () => (await fleet.live('a', pods)).items[0]?.metadata);
    const annotations = { 'sandbox.gitmada.io/behavior': 'run' };
    await fleet.member('a').request('PATCH', `${pods}/${name}`, { metadata: { annotations } });
    await fleet.until('the chain is applied without git', () => fleet.live('a', `${MAPS}/fifth`));
  } finally {
    await sandbox.git.resume();
  }
  expect(await order(['patch'])).toEqual(['base', 'second', 'third', 'fourth', 'fifth']);

  await fleet.member('a').request('PATCH', `${MAPS}/fourth`, { metadata: { finalizers: ['example.com/backup'] } });
  await fleet.commit({ 'chain.yaml': null });
  await fleet.until('a finalizer holds the chain', async () => (await order(['delete'])).length === 2);
  await sandbox.agent('a').stop();
  await sandbox.startAgent('a');
  await fleet.applied(await fleet.commit({ 'free.yaml': configMap('free') }), ['b']);
  await fleet.until('the new agent is at work', () => fleet.live('a', `${MAPS}/free`));
  expect(await order(['delete'])).toEqual(['fifth', 'fourth']);
  await fleet.member('a').request('PATCH', `${MAPS}/fourth`, { metadata: { finalizers: null } });
  await fleet.applied(await fleet.commit({ 'free.yaml': null }));
  expect(await order(['delete'])).toEqual(['fifth', 'fourth', 'third', 'second', 'base']);
});

it('deletes most of a cluster only once approved, and an old approval grants nothing new', async () => {
  await fleet.applied(await fleet.commit({ 'many.yaml': maps }));
  await fleet.applied(await fleet.commit({ 'many.yaml': null, 'next.yaml': configMap('next', { key: 'changed' }) }));
  expect(await ours('a')).toHaveLength(13);
  expect((await fleet.live('a', `${MAPS}/next`)).data.key).toBe('changed');
  expect((await fleet.gitmada(['get', 'deletions'])).stdout).toMatch(/a,b +ConfigMap default\/many-3 +OverBudget/);

  await fleet.applied(await edit('approve'));
  expect(await ours('a')).toEqual(['next']);

  await fleet.applied(await fleet.commit({ 'many.yaml': maps }));
  await fleet.applied(await fleet.commit({ 'many.yaml': null }));
  expect(await ours('b')).toHaveLength(13);
  await fleet.applied(await edit('approve'));
});

it('drains a live cluster on unjoin, and gives it no old status when it joins again', async () => {
  await fleet.applied(await fleet.commit({ 'web.yaml': deployment('web', 2, { metadata: { namespace: 'shop' } }) }));
  await edit('unjoin', 'a');
  await fleet.until('its branch is gone', async () => !(await hasBranch('a')));
  expect(await ours('a')).toEqual([]);
  expect(await fleet.live('a', '/api/v1/namespaces/shop')).toBeUndefined();
  expect(await ours('b')).toEqual(['next']);

  await fleet.sandbox.agent('a').stop();
  await fleet.decided(await fleet.commit({ 'clusters/a.yaml': cluster('a') }));
  const { status } = await fleet.view('bindings', 'web-deployment');
  expect(status.aggregatedStatus[0]).toEqual({
    clusterName: 'a',
    applied: false,
    appliedMessage: 'Not applied yet',
    health: 'Unknown',
  });
  fleet.sandbox.startAgent('a');
  await fleet.applied(await fleet.commit({}));
});

it('leaves the objects of a cluster that keeps its workloads free of our labels and finalizers', async () => {
  const JOB = '/apis/batch/v1/namespaces/default/jobs/long';
  await fleet.commit({ 'long.yaml': job('long', { pod: { 'sandbox.gitmada.io/behavior': 'run' } }) });
  await fleet.until('the Job runs', async () => (await fleet.live('a', JOB)).status.active === 1);
  const paths = [JOB, `${MAPS}/next`, '/api/v1/namespaces/shop', '/apis/apps/v1/namespaces/shop/deployments/web'];
  const before = await Promise.all(paths.map((path) => fleet.live('a', path)));

  await edit('unjoin', 'a', '--keep-workloads');
  await fleet.until('its branch is gone', async () => !(await hasBranch('a')));
  for (const [index, path] of paths.entries()) {
    const { uid, labels, annotations, finalizers, deletionTimestamp } = (await fleet.live('a', path)).metadata;
    expect([uid, deletionTimestamp]).toEqual([before[index].metadata.uid, undefined]);
    expect(JSON.stringify([labels, annotations, finalizers])).not.toContain('gitmada.io');
  }
});

it('forgets a cluster whose agent is dead, and deletes nothing there if that agent comes back', async () => {
  await fleet.sandbox.agent('b').stop('SIGKILL');
  await edit('unjoin', 'b', '--forget');
  await fleet.until('its refs are gone', async () => !/\/b$/m.test(await fleet.copy.git(['ls-remote', 'origin'])));

  await fleet.decided(await fleet.commit({ 'clusters/b.yaml': cluster('b'), 'next.yaml': null }));
  expect((await fleet.view('clusters', 'b')).status.conditions).toMatchObject([
    { reason: 'ClusterStatusNeverUpdated' },
  ]);
  fleet.sandbox.startAgent('b');
  await fleet.applied(await fleet.commit({}), ['b']);
  expect(await fleet.live('b', `${MAPS}/next`)).toBeDefined();
  expect(await ours('b')).toEqual([]);
});
