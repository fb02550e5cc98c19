import { describe, expect, it } from 'vitest';
import { GATEWAY_REPO } from '../../../src/api/protocol/cluster-access.js';
import { HubStopped } from '../../../src/hub/read/consistency.js';
import { LEDGER_REF, STATE_REF, statusRef, workRef } from '../../../src/state/refs.js';
import { signerOf } from '../../../src/state/trust.js';
import { approval, configMap, yamlOf } from '../../support/manifests.js';
import { agentKey, hubKey } from '../gateway/rig.js';
import { GATEWAY, MoveRig, SOURCE, STATE } from './rig.js';

const ALL_REFS = ['heartbeat', 'status', 'work'];
const LATER = '/ConfigMap/default/later';
const NOW = { 'gitmada.io/move': 'Now' };
const shareOf = async (rig, name) => (await rig.read()).reports.get('a')?.works.get(`batch/Job/default/${name}`)?.share;
const switched = (rig) => rig.until(async () => (await rig.member()).movedFrom);

function blockGatewayAtSwitch(rig) {
  const repo = rig.repos.get(SOURCE);
  const hasCluster = () => Object.keys(repo.files(STATE_REF)).some((path) => path.startsWith('clusters/a/'));
  let isDone = false;
  repo.onRef(() => !isDone && (isDone = hasCluster()) && rig.blocked.add(GATEWAY));
}

function removeCluster(repo, ...objects) {
  const fleet = { apiVersion: 'gitmada.io/v1alpha1', kind: 'Fleet', metadata: { name: 'fleet' } };
  repo.commit('refs/heads/main', { 'all.yaml': yamlOf({ ...fleet, spec: { gateway: GATEWAY } }, ...objects) });
}

/** Fails if any decision finds the cluster silent, or without a report. */
function watched(rig) {
  const { pass } = rig;
  rig.pass = async (seconds) => {
    await pass.call(rig, seconds);
    const { ledger, reports } = await rig.read();
    expect([ledger.members.get('a').liveness, reports.has('a')]).toEqual(['Reporting', true]);
  };
  return rig;
}

async function reporting(...args: Parameters<typeof MoveRig.running>) {
  const rig = await MoveRig.running(...args);
  await rig.until(async () => (await rig.member()).liveness === 'Reporting');
  return rig;
}

async function onGateway(spec = {}) {
  const rig = await reporting(spec);
  rig.commit({ ...spec, gateway: GATEWAY });
  await rig.settledOn(GATEWAY_REPO);
  return rig;
}

describe('a running cluster', () => {
  it.each([
    [SOURCE, {}],
    [STATE, { stateRepo: STATE }],
  ])('moves from %s to the gateway and back in the middle of a Job', async (url, spec) => {
    const rig = watched(await reporting({ ...spec, pushesPerMinute: 6 }));
    const writes = [];
    rig.cluster.onWrite(({ key }) => /\/(app|first)$/.test(key) && writes.push(key));
    rig.commit({ ...spec, pushesPerMinute: 6, gateway: GATEWAY });
    await rig.settledOn(GATEWAY_REPO);
    expect([rig.refsIn(url), (await rig.member()).heartbeatSeconds]).toEqual([[], 8]);
    rig.commit({ ...spec, pushesPerMinute: 6 });
    await rig.settledOn(spec.stateRepo);
    await rig.until(() => rig.refsIn(url).length === 3);
    expect([rig.hub.gateway.commitsOf('a'), writes]).toEqual([[], []]);
    rig.cluster.finishPod(rig.cluster.runningPods()[0], 'Succeeded');
    await rig.until(async () => (await shareOf(rig, 'first')).state === 'Complete');
    expect(rig.started).toEqual(['first']);
  });

  it('stays where it is, and is served there, while its firewall blocks the gateway', async () => {
    const rig = watched(await reporting());
    rig.blocked.add(GATEWAY);
    rig.commit({ gateway: GATEWAY });
    await rig.until(async () => (await rig.reason()) === 'MoveBlocked');
    rig.addJob('second');
    await rig.until(() => rig.started.includes('second'));
    expect((await rig.member()).stateRepo).toBeUndefined();
    rig.blocked.clear();
    await rig.settledOn(GATEWAY_REPO);
  });

  it('is not silent if its agent is slow to notice the switch', async () => {
    const rig = watched(await reporting());
    blockGatewayAtSwitch(rig);
    rig.commit({ gateway: GATEWAY });
    await switched(rig);
    await rig.pass(120);
    expect(await rig.reason()).toBe('MoveSwitched');
  });

  it('follows a revert that comes when the agent has arrived, but has not reported', async () => {
    const rig = await reporting();
    const { gateway } = rig.hub;
    const { pushStatus } = gateway;
    gateway.pushStatus = (cluster, push, signal) =>
      gateway.tipsOf('a').work
        ? Promise.reject(new Error('Not now.'))
        : pushStatus.call(gateway, cluster, push, signal);
    rig.commit({ gateway: GATEWAY });
    await rig.until(() => rig.logs.some(({ msg }) => msg === 'Changed the state repository'));
    await rig.pass(5);
    rig.commit({});
    await rig.settledOn(undefined, 60);
  });

  it('goes back at once if the move is reverted before the agent has arrived', async () => {
    const rig = await reporting();
    blockGatewayAtSwitch(rig);
    rig.commit({ gateway: GATEWAY });
    await switched(rig);
    rig.addJob('second');
    await rig.pass(10);
    rig.commit({});
    await rig.settledOn(undefined);
    await rig.until(() => rig.started.includes('second'));
    expect([rig.started, rig.refsIn(SOURCE)]).toEqual([['first', 'second'], ALL_REFS]);
  });
});

describe('an agent with the old --repo', () => {
  it('moves if it runs only now and then, with --once', async () => {
    const rig = await reporting({}, { 'gitmada.io/heartbeat': '10m' });
    rig.stopAgent();
    rig.commit({ gateway: GATEWAY });
    for (const reason of ['MoveAwaitsAgent', 'MoveSwitched']) {
      await rig.until(async () => (await rig.reason()) === reason);
      await rig.pass(6);
      let failures;
      void rig
        .newAgent(SOURCE)
        .runOnce(new AbortController().signal)
        .then((result) => (failures = result));
      await rig.until(() => failures);
      expect(failures).toEqual([]);
    }
    await rig.settledOn(GATEWAY_REPO);
  });

  it('goes back on request when the gateway is gone for good, and then takes a new --repo as ever', async () => {
    const rig = await onGateway();
    rig.blocked.add(GATEWAY);
    rig.annotations = NOW;
    rig.commit({});
    rig.startHub({ gateway: undefined });
    await rig.settledOn(undefined);
    expect((await shareOf(rig, 'first')).state).toBe('Claimed');
    rig.commit({ stateRepo: STATE });
    await rig.until(() => rig.refsIn(STATE).includes('work'));
    await rig.restartAgent(STATE);
    await rig.until(() => rig.refsIn(STATE).includes('status'), 20);
  });

  it('goes back through that, though the hub names the repository by its ssh URL', async () => {
    const [rig, ssh] = [await MoveRig.running({ stateRepo: STATE }), 'git@git.example.com:state'];
    rig.commit({ stateRepo: STATE, gateway: GATEWAY });
    await rig.settledOn(GATEWAY_REPO);
    rig.repos.set(ssh, rig.repos.get(STATE));
    rig.blocked.add(ssh);
    rig.commit({ stateRepo: ssh });
    await rig.settledOn(ssh);
  });

  it('finds the gateway after a restart, though its token is revoked', async () => {
    const rig = await onGateway();
    rig.blocked.add(SOURCE);
    await rig.restartAgent(SOURCE);
    rig.addJob('second');
    await rig.until(() => rig.started.includes('second'), 20);
  });

  it('finds it as a standby', async () => {
    const rig = await reporting();
    const stopLeader = rig.stopAgent;
    rig.startAgent(SOURCE);
    rig.commit({ gateway: GATEWAY });
    await rig.settledOn(GATEWAY_REPO);
    stopLeader();
    rig.addJob('second');
    await rig.until(() => rig.started.includes('second'), 20);
  });

  it.each(['at the switch', 'after the old refs are gone'])('repeats no Job in a cluster rebuilt %s', async (when) => {
    const rig = await reporting();
    rig.commit({ gateway: GATEWAY });
    if (when === 'at the switch') blockGatewayAtSwitch(rig);
    await (when === 'at the switch' ? switched(rig) : rig.settledOn(GATEWAY_REPO));
    await rig.restartAgent(SOURCE, { isRebuilt: true });
    await rig.until(async () => (rig.blocked.clear(), (await shareOf(rig, 'first'))?.state === 'Lost'));
    expect([rig.started, rig.cluster.get('/ConfigMap/default/app')]).toEqual([['first'], expect.anything()]);
  });

  it("follows a change of the gateway's URL, even across a restart", async () => {
    const rig = await onGateway();
    rig.commit({ gateway: 'https://new.example.com' });
    await rig.pass(15);
    rig.blocked.add(GATEWAY).add(SOURCE);
    await rig.restartAgent(SOURCE);
    rig.addJob('second');
    await rig.until(() => rig.started.includes('second'), 60);
  });
});

describe('an agent that is given the gateway before its cluster has moved', () => {
  async function offlineWithUnclaimedJob() {
    const rig = await reporting({ stateRepo: STATE }, { 'gitmada.io/heartbeat': '10m' });
    rig.stopAgent();
    rig.spec = { stateRepo: STATE, gateway: GATEWAY };
    rig.addJob('second');
    await rig.until(async () => (await rig.reason()) === 'MoveAwaitsAgent');
    await rig.pass(6);
    return rig;
  }

  it('moves, though its cluster has recorded the old repository, for which it has no token', async () => {
    const rig = await onGateway();
    rig.commit({});
    await rig.settledOn(undefined);
    rig.blocked.add(SOURCE);
    rig.commit({ gateway: GATEWAY });
    await watched(rig).restartAgent(GATEWAY);
    await rig.settledOn(GATEWAY_REPO, 90);
  });

  it('gets its Jobs only once nothing can claim them in the old repository', async () => {
    const rig = await offlineWithUnclaimedJob();
    const old = rig.repos.get(STATE);
    old.accepts = (updates) => updates.every(({ to }) => to !== undefined);
    await rig.restartAgent(GATEWAY, { isRebuilt: true });
    await rig.pass(40);
    expect([await rig.reason(), rig.hub.gateway.tipsOf('a').work]).toEqual(['MoveClosing', undefined]);
    old.accepts = () => true;
    await rig.settledOn(GATEWAY_REPO, 400);
    await rig.until(() => rig.started.includes('second'));
    expect([rig.started, rig.refsIn(STATE)]).toEqual([['first', 'second'], []]);
  });

  it.each([
    ['deletes', false],
    ['orphans', true],
  ])('%s a removed object, where git being restored from a backup is %s', async (_, isRestored) => {
    const rig = await reporting({}, { 'gitmada.io/heartbeat': '10m' });
    const [backup, objects] = [rig.repos.get(SOURCE).snapshot(), rig.objects];
    rig.objects = [...objects, configMap('later', {})];
    rig.commit();
    await rig.until(async () => (await rig.read()).reports.get('a').works.get(LATER));
    rig.stopAgent();
    rig.stopHub();
    await rig.pass(1);
    if (isRestored) rig.repos.get(SOURCE).restore(backup);
    rig.objects = objects;
    rig.startHub();
    for (const pushesPerMinute of [100, 101, 102])
      await (rig.commit({ gateway: GATEWAY, pushesPerMinute }), rig.pass(6));
    rig.startAgent(GATEWAY);
    await rig.settledOn(GATEWAY_REPO);
    expect(rig.cluster.get(LATER) !== undefined).toBe(isRestored);
  });

  it.each([
    ['to', {}, { gateway: GATEWAY }, GATEWAY_REPO],
    ['from', { gateway: GATEWAY }, {}, undefined],
  ])('deletes what an unreported commit gave it, after a forced move %s the gateway', async (_, from, to, repo) => {
    const rig = await reporting(from, NOW);
    const { objects } = rig;
    rig.objects = [...objects, configMap('later', {})];
    rig.cluster.onWrite(({ key, before }) => key === LATER && !before && rig.stopAgent());
    rig.commit();
    await rig.until(() => rig.cluster.get(LATER));
    rig.objects = objects;
    rig.commit();
    await rig.pass(6);
    rig.startHub();
    rig.commit(to);
    await switched(rig);
    await rig.until(() => (repo ? !rig.refsIn(SOURCE).includes('work') : !rig.hub.gateway.tipsOf('a').work));
    rig.startAgent(to.gateway ?? SOURCE);
    await rig.settledOn(repo, 400);
    expect(rig.cluster.get(LATER)).toBeUndefined();
  });

  it('learns of a claim that another pod pushes to the old repository after the switch', async () => {
    const rig = await offlineWithUnclaimedJob();
    const old = rig.repos.get(STATE);
    old.accepts = (updates) => updates.every(({ to }) => to !== undefined);
    rig.annotations = { ...rig.annotations, ...NOW };
    rig.commit();
    await switched(rig);
    rig.blocked.add(GATEWAY);
    rig.startAgent(STATE);
    await rig.until(() => rig.started.includes('second'));
    await rig.restartAgent(GATEWAY, { isRebuilt: true });
    rig.blocked.clear();
    old.accepts = () => true;
    await rig.until(async () => (await shareOf(rig, 'second'))?.state === 'Lost', 400);
    expect(rig.started).toEqual(['first', 'second']);
  });
});

describe('the old refs', () => {
  it('keep the status branch while the host will not delete the work branch', async () => {
    const rig = await reporting({ stateRepo: STATE });
    rig.repos.get(STATE).accepts = (updates) => !updates.some(({ ref, to }) => ref === workRef('a') && !to);
    rig.commit({ stateRepo: STATE, gateway: GATEWAY });
    await rig.until(async () => (await rig.reason()) === 'MoveCleanup');
    await rig.pass(30);
    expect(rig.repos.get(STATE).refs.has(statusRef('a'))).toBe(true);

    // The agent must not fall back on them while the gateway is down, since the hub would not see a claim there.
    const before = rig.repos.get(STATE).version;
    rig.blocked.add(GATEWAY);
    await rig.pass(60);
    expect(rig.repos.get(STATE).version).toBe(before);
    expect(rig.logs.filter(({ msg }) => msg === 'Changed the state repository')).toMatchObject([{ repo: GATEWAY }]);
  });
});

// An agent chooses a report's trailers and files, so with the hub's signature it could pass for another cluster's Works.
describe("a copy of a report never gets the hub's signature", () => {
  function signersOfReports(rig) {
    const [repo, signers] = [rig.repos.get(STATE), []];
    repo.onRef(({ actor, ref, to }) => {
      if (actor === 'hub' && ref === statusRef('a') && to) signers.push(signerOf(repo.store.read(to).data).key);
    });
    return signers;
  }

  async function expectSafeReturn(rig) {
    const signers = signersOfReports(rig);
    rig.commit({ stateRepo: STATE });
    await rig.until(() => signers.length > 0);
    expect(signers).not.toContain(hubKey.publicKey);
    await rig.restartAgent(STATE, { isRebuilt: true });
    await rig.settledOn(STATE);
    await rig.until(async () => (await shareOf(rig, 'first'))?.state === 'Lost');
    expect(rig.started.filter((name) => name === 'first')).toHaveLength(1);
  }

  it('when it has a parent', async () => {
    const rig = await reporting({ stateRepo: STATE }, { ...NOW, 'gitmada.io/heartbeat': '10m' });
    rig.stopAgent();
    rig.spec = { stateRepo: STATE, gateway: GATEWAY };
    rig.addJob('second');
    await rig.until(() => rig.refsIn(STATE).length === 0 && rig.hub.gateway.tipsOf('a').work);
    await expectSafeReturn(rig);
  });

  it('when the host refuses force-pushes and deletions', async () => {
    const rig = await reporting({ stateRepo: STATE });
    const repo = rig.repos.get(STATE);
    const isFastForward = ({ from, to }) =>
      to !== undefined && (!from || repo.store.readCommit(to).parents[0] === from);
    repo.accepts = (updates) => updates.every(isFastForward);
    rig.commit({ stateRepo: STATE, gateway: GATEWAY });
    await rig.until(async () => (await rig.reason()) === 'MoveCleanup');
    await expectSafeReturn(rig);
  });
});

it.each([
  [SOURCE, {}],
  [STATE, { stateRepo: STATE }],
])('deletes the refs in %s of a cluster that leaves the fleet before its move has ended', async (url, spec) => {
  const rig = await reporting(spec);
  blockGatewayAtSwitch(rig);
  rig.commit({ ...spec, gateway: GATEWAY });
  await switched(rig);
  removeCluster(rig.repos.get(SOURCE), approval('gone', { clusters: ['a'], forget: true }));
  await rig.until(async () => !(await rig.member()) && rig.refsIn(url).length === 0, 30);
});

describe('a recovery', () => {
  function loseLedger(rig, meanwhile = undefined) {
    rig.stopHub();
    rig.repos.get(SOURCE).setRef(LEDGER_REF, undefined);
    meanwhile?.(rig.repos.get(SOURCE));
    rig.startHub({ recover: true });
  }

  it.each([
    ['has not moved yet', STATE],
    ['has moved', GATEWAY_REPO],
  ])('without a ledger finds a cluster that %s', async (_, stateRepo) => {
    const rig = await reporting({ stateRepo: STATE });
    if (stateRepo === STATE) rig.blocked.add(GATEWAY);
    rig.commit({ stateRepo: STATE, gateway: GATEWAY });
    await (stateRepo === STATE ? rig.pass(15) : rig.settledOn(GATEWAY_REPO));
    loseLedger(rig);
    await rig.until(async () => (await rig.member())?.liveness === 'Reporting');
    expect([(await rig.read()).ledger.epoch, (await rig.member()).stateRepo]).toEqual([2, stateRepo]);
    expect([(await shareOf(rig, 'first')).state, rig.started]).toEqual(['Claimed', ['first']]);
  });

  it('still fails over a cluster at the gateway that the Fleet no longer names', async () => {
    const rig = await reporting({ gateway: GATEWAY });
    rig.stopAgent();
    loseLedger(rig, () => rig.commit({}));
    await rig.until(async () => (await rig.member())?.liveness === 'Silent');
  });

  it('lets a cluster that has left the source sign in, with the keys that it last had', async () => {
    const rig = await reporting({ gateway: GATEWAY });
    rig.annotations = { 'gitmada.io/agent-keys': `${agentKey.publicKey}\n${hubKey.publicKey}` };
    rig.commit();
    await rig.until(() => rig.hub.gateway.keysOf('a').length === 2);
    loseLedger(rig, removeCluster);
    await rig.until(async () => (await rig.read()).reports.get('a')?.accepted.epoch === 2, 90);
    expect(rig.hub.gateway.keysOf('a')).toEqual([agentKey.publicKey, hubKey.publicKey]);
  });

  it('does not bring back a key that was removed after the older ledger', async () => {
    const rig = await reporting({ gateway: GATEWAY });
    const old = rig.repos.get(SOURCE).refs.get(LEDGER_REF);
    rig.annotations = { 'gitmada.io/agent-keys': hubKey.publicKey };
    rig.commit();
    await rig.until(async () => (await rig.member()).agentKeys[0] === hubKey.publicKey);
    loseLedger(rig, (repo) => {
      repo.setRef(LEDGER_REF, old);
      removeCluster(repo);
    });
    await rig.until(async () => (await rig.read()).ledger.epoch === 2 && rig.hub.gateway.keysOf('a'), 90);
    expect(rig.hub.gateway.keysOf('a')).toEqual([hubKey.publicKey]);
  });

  it('is asked for if git is restored to the middle of a move back, and the agent is at the gateway again', async () => {
    const rig = await onGateway();
    const repo = rig.repos.get(SOURCE);
    rig.commit({});
    await switched(rig);
    rig.blocked.add(SOURCE);
    await rig.until(() => rig.refsIn(SOURCE).includes('work'));
    const backup = repo.snapshot();
    rig.commit({ gateway: GATEWAY });
    await rig.settledOn(GATEWAY_REPO);
    rig.stopHub();
    await rig.pass(1);
    repo.restore(backup);
    rig.blocked.clear();
    rig.startHub();
    await rig.until(() => rig.logs.some(({ error }) => error instanceof HubStopped), 90);
    rig.startHub({ recover: true });
    await rig.until(async () => (await rig.read()).reports.get('a')?.accepted.epoch === 2);
    await rig.settledOn(undefined);
    expect(rig.started).toEqual(['first']);
  });

  it.each([
    ['to the gateway', {}, { gateway: GATEWAY }, {}],
    ['from the gateway, once that is forced', { gateway: GATEWAY }, {}, NOW],
  ])('is asked for if git is restored to before a move %s', async (_, from, to, annotations) => {
    const rig = await reporting(from);
    const [repo, stateRepo] = [rig.repos.get(SOURCE), 'gateway' in to ? GATEWAY_REPO : undefined];
    const backup = repo.snapshot();
    rig.commit(to);
    await rig.settledOn(stateRepo);
    for (const name of ['second', 'third', 'fourth']) {
      rig.addJob(name);
      await rig.until(() => rig.started.includes(name));
    }
    await rig.pass(10);
    rig.stopHub();
    await rig.pass(100);
    repo.restore(backup);
    rig.annotations = annotations;
    rig.commit();
    rig.startHub();
    await rig.until(() => rig.logs.some(({ error }) => error instanceof HubStopped));
    rig.startHub({ recover: true });
    await rig.until(async () => (await rig.read()).reports.get('a')?.accepted.epoch === 2);
    expect(rig.started).toEqual(['first', 'second', 'third', 'fourth']);
  });

  it('is asked for if the ledger is from before the move', async () => {
    const rig = await reporting();
    const old = rig.repos.get(SOURCE).refs.get(LEDGER_REF);
    rig.commit({ gateway: GATEWAY });
    await rig.settledOn(GATEWAY_REPO);
    rig.stopHub();
    rig.repos.get(SOURCE).setRef(LEDGER_REF, old);
    rig.startHub();
    await rig.until(() => rig.logs.some(({ error }) => error instanceof HubStopped), 10);
    expect(rig.repos.get(SOURCE).refs.get(LEDGER_REF)).toBe(old);
  });
});
