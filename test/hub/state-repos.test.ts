import { renameSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { generateSigningKey, parseSigningKey } from '../../src/crypto/ssh-keys.js';
import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { RoutedRemote } from '../../src/fleet/routed-remote.js';
import { LEDGER_REF, heartbeatRef, WORK_REFS, statusRef, workRef } from '../../src/state/refs.js';
import { approval, cluster, configMap, deployment, policy } from '../support/manifests.js';
import { HubRig, INTERVAL_MS } from './rig.js';

const names = async (rig) => (await rig.git('for-each-ref', '--format=%(refname:short)')).trim().split('\n');

/** Cluster a is in the fleet's state repository, and b in one of its own. */
async function spread(options = {}) {
  const [main, shared, own] = [await HubRig.create(), await HubRig.create(), await HubRig.create()];
  const fleet = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Fleet',
    metadata: { name: 'fleet' },
    spec: { stateRepo: shared.path },
  };
  const commit = (value, repoOfB = own.path) =>
    main.commit([
      fleet,
      cluster('a'),
      cluster('b', { annotations: { 'gitmada.io/state-repo': repoOfB } }),
      policy('all'),
      configMap('app', { value }),
    ]);
  const hub = main.hub(options);
  await commit('one');
  await hub.step();
  await shared.report('a');
  await own.report('b');
  await hub.step();
  return { main, shared, own, hub, commit };
}

it('keeps each cluster in its own repository, whole, and shows none of them the source or the ledger', async () => {
  const { main, shared, own } = await spread();
  expect(await names(main)).toEqual(['gitmada/ledger', 'main']);
  expect(await names(shared)).toEqual(['gitmada/status/a', 'gitmada/work/a', 'main']);
  expect(await names(own)).toEqual(['gitmada/status/b', 'gitmada/work/b', 'main']);
  await own.git('fsck', '--strict');
  await expect(own.git('cat-file', '-e', await main.tip('refs/heads/main'))).rejects.toThrow();
  expect([...(await new FleetReader(main.remote).read()).reports.keys()].sort()).toEqual(['a', 'b']);
});

it('takes from a repository only the refs of the clusters that are routed there', async () => {
  const { main, shared, own } = await spread();
  await shared.git('update-ref', '-d', statusRef('a'));
  await own.git('fetch', '--quiet', shared.path, `${workRef('a')}:${workRef('a')}`);
  await own.report('a');
  expect([...(await new FleetReader(main.remote).read()).reports.keys()]).toEqual(['b']);
});

it('goes on without a repository that is down, calls its clusters neither silent nor gone, and catches up', async () => {
  const { main, shared, own, hub, commit } = await spread();
  renameSync(own.path, `${own.path}-away`);
  await commit('two');
  for (let poll = 0; poll < 6; poll++) {
    shared.time = main.time += INTERVAL_MS;
    await shared.heartbeat('a');
    expect((await hub.step()).diagnostics).toMatchObject([
      { code: 'StateRepoDown', message: expect.stringContaining('sent to b') },
    ]);
  }
  renameSync(`${own.path}-away`, own.path);
  expect([await shared.value('a'), await own.value('b')]).toEqual(['two', 'one']);
  expect((await hub.step()).diagnostics).toEqual([]);
  expect(await own.value('b')).toBe('two');
  expect((await main.ledger()).members.get('b').liveness).toBe('Reporting');
});

it('moves a cluster to another repository under the same membership', async () => {
  const { shared, own, hub, commit } = await spread();
  await commit('one', shared.path);
  await hub.step();
  expect((await shared.work('b')).stamp.membershipId).toBe((await own.work('b')).stamp.membershipId);
});

it('finds the work branches through the source when the ledger is lost', async () => {
  const { main, own } = await spread();
  const { fleetId } = await main.ledger();
  await main.git('update-ref', '-d', LEDGER_REF);
  await expect(main.hub().step()).rejects.toThrow('--recover');
  await main.hub({ recover: true }).step();
  expect((await own.work('b')).stamp).toMatchObject({ fleetId, epoch: 2 });
});

it('rebuilds a forged ledger from the signed branches in the state repositories', async () => {
  const key = parseSigningKey(generateSigningKey('').privateText);
  const keys = { signing: () => key, hub: () => [key.publicKey] };
  const { main, own } = await spread({ keys });
  const { fleetId } = await main.ledger();
  await main.forceFiles(LEDGER_REF, { file: 'forged' });
  await expect(main.hub({ keys }).step()).rejects.toThrow('not trusted');
  await main.hub({ keys, recover: true }).step();
  expect((await own.work('b')).stamp).toMatchObject({ fleetId, epoch: 2 });
  expect((await main.ledger()).members.get('b').stateRepo).toBe(own.path);
});

it.each([false, true])(
  'begins no new fleet while the old one may be in a repository that is down (recover: %s)',
  async (recover) => {
    const { main, shared, own } = await spread();
    await main.git('update-ref', '-d', LEDGER_REF);
    for (const { path } of [shared, own]) renameSync(path, `${path}-away`);
    const error = await main
      .hub({ recover })
      .step()
      .catch((thrown) => thrown);
    for (const { path } of [shared, own]) renameSync(`${path}-away`, path);
    expect(error.message).toContain('while a state repository cannot be read');
    expect(await main.tip(LEDGER_REF)).toBeUndefined();
  },
);

it('waits only once for a repository that hangs, and takes its answer when it comes', async () => {
  const requests = [];
  const listRefs = () => new Promise((resolve, reject) => requests.push({ resolve, reject }));
  const main = { listRefs: async () => new Map([[workRef('a'), 'one']]), open: (url) => ({ url, listRefs }) };
  const remote = new RoutedRemote(main, 1);
  remote.route(new Map([['b', 'slow']]));
  const list = async () => [[...(await remote.listRefs([WORK_REFS])).values()], remote.outages.get('b')];

  for (let poll = 0; poll < 3; poll++) expect(await list()).toEqual([['one'], 'slow has not answered yet.']);
  expect(requests).toHaveLength(1);
  requests[0].reject(new Error('Stalled'));
  expect(await list()).toEqual([['one'], 'Stalled']);
  requests[1].resolve(new Map([[workRef('b'), 'two']]));
  expect(await list()).toEqual([['one', 'two'], undefined]);
});

it('moves no replica when it starts while a repository is down', async () => {
  const [main, own] = [await HubRig.create(), await HubRig.create()];
  const replicaScheduling = {
    replicaSchedulingType: 'Divided',
    replicaDivisionPreference: 'Weighted',
    weightPreference: { dynamicWeight: 'AvailableReplicas' },
  };
  await main.commit([
    cluster('a'),
    cluster('b', { annotations: { 'gitmada.io/state-repo': own.path } }),
    { ...policy('all'), spec: { ...policy('all').spec, placement: { replicaScheduling } } },
    deployment('web', 4),
  ]);
  const status = { resourceSummary: { allocatable: { cpu: '8', memory: '8Gi', pods: '100' } } };
  for (let round = 0; round < 3; round++) {
    await main.hub().step();
    await main.report('a', { status });
    await own.report('b', { status });
  }
  await main.hub().step();
  expect((await own.work('b')).works.size).toBe(1);
  const before = await main.refs();
  renameSync(own.path, `${own.path}-away`);
  await main
    .hub()
    .step()
    .finally(() => renameSync(`${own.path}-away`, own.path));
  expect(await main.refs()).toBe(before);
});

describe('a cluster that is forgotten while its repository is down', () => {
  async function forgotten() {
    const { main, own } = await spread();
    const step = async () => (await main.hub().step()).diagnostics.map(({ code }) => code);
    renameSync(own.path, `${own.path}-away`);
    await main.commit([
      cluster('a'),
      policy('all'),
      configMap('app'),
      approval('b', { clusters: ['b'], forget: true }),
    ]);
    await step();
    expect((await main.ledger()).departures).toMatchObject([{ name: 'b', stateRepo: own.path }]);
    return { main, own, step, bringBack: () => renameSync(`${own.path}-away`, own.path) };
  }

  it('causes no error, and loses its refs once the repository is back', async () => {
    const { main, own, step, bringBack } = await forgotten();
    const codes = await step();
    bringBack();
    expect(codes).not.toContain('StateRepoDown');
    await step();
    await step();
    expect(await names(own)).toEqual(['main']);
    main.time += 3_600_000;
    await step();
    expect((await main.ledger()).departures).toBeUndefined();
  });

  it('loses its refs though a listing that lags showed none', async () => {
    const { own, step, bringBack } = await forgotten();
    bringBack();
    const tip = await own.tip(workRef('b'));
    for (const ref of [workRef('b'), statusRef('b'), heartbeatRef('b')]) await own.git('update-ref', '-d', ref);
    await step();
    await own.git('update-ref', workRef('b'), tip);
    await step();
    expect(await names(own)).toEqual(['main']);
  });

  it('is left alone once another fleet has taken it', async () => {
    const { main, own, step, bringBack } = await forgotten();
    bringBack();
    await own.git('update-ref', '-d', workRef('b'));
    await own.git('update-ref', '-d', statusRef('b'));
    const other = await HubRig.create();
    await other.commit([cluster('b', { annotations: { 'gitmada.io/state-repo': own.path } })]);
    await other.hub().step();
    const theirs = await own.refs();
    await step();
    main.time += 3_600_000;
    await step();
    expect(await own.refs()).toEqual(theirs);
    expect((await main.ledger()).departures).toBeUndefined();
    expect(theirs).toContain(workRef('b'));
  });

  it('does not come back with a recovery', async () => {
    const { main, own, bringBack } = await forgotten();
    const backup = await main.tip(LEDGER_REF);
    await main.commit([cluster('a'), policy('all'), configMap('app', { value: 'later' })]);
    await main.hub().step();
    bringBack();
    await main.git('update-ref', LEDGER_REF, backup);
    await main.hub({ recover: true }).step();
    const { epoch, members } = await main.ledger();
    expect(epoch).toBe(2);
    expect([...members.keys()]).toEqual(['a']);
    expect(await names(own)).toEqual(['main']);
  });

  it('keeps its Works in a recovery, if it has joined again since the backup', async () => {
    const { main, own, step, bringBack } = await forgotten();
    const backup = await main.tip(LEDGER_REF);
    bringBack();
    const others = [cluster('a'), policy('all'), configMap('app')];
    for (const source of [[...others, cluster('b', { annotations: { 'gitmada.io/state-repo': own.path } })], others]) {
      await main.commit(source);
      await step();
    }
    await main.git('update-ref', LEDGER_REF, backup);
    await main.hub({ recover: true }).step();
    await step();
    expect((await main.ledger()).members.get('b')).toMatchObject({ stateRepo: own.path, leaving: {} });
    expect((await own.work('b')).works.size).toBe(1);
  });

  it('is given up after a day', async () => {
    const { main, step, bringBack } = await forgotten();
    main.time += 86_400_000;
    await step();
    bringBack();
    expect((await main.ledger()).departures).toBeUndefined();
  });
});
