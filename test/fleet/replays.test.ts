import { pino } from 'pino';
import { describe, expect, it } from 'vitest';
import { PushedShares } from '../../src/agent/handlers/jobs/pushed-shares.js';
import { StatusPublisher } from '../../src/agent/report/publisher.js';
import { generateSigningKey, parseSigningKey } from '../../src/crypto/ssh-keys.js';
import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { writeHeartbeat } from '../../src/state/heartbeat.js';
import { heartbeatRef, statusRef } from '../../src/state/refs.js';
import { writeReportTree, writeStatusCommit } from '../../src/state/status-branch.js';
import { signingStore } from '../../src/state/trust.js';
import { withDirectPushes } from '../hub/bare-repository.js';
import { HubRig, INTERVAL_MS } from '../hub/rig.js';
import { cluster, configMap, policy } from '../support/manifests.js';

const key = parseSigningKey(generateSigningKey('').privateText);
const keys = { signing: () => key };
const { signal } = new AbortController();
const [HOUR, YEAR] = [3_600_000, 365 * 86_400_000];

/** Writes as release 0.1.0 does, with nothing but the time to tell the order of its commits. */
function olderAgent(rig, clock) {
  return {
    heartbeat: () => rig.force(heartbeatRef('a'), writeHeartbeat(rig.store, 'a', clock.now())),
    async report(report) {
      const commit = { tree: writeReportTree(rig.store, report), previous: await rig.tip(statusRef('a')) };
      await rig.force(statusRef('a'), writeStatusCommit(rig.store, { ...commit, cluster: 'a', now: clock.now() }));
    },
  };
}

function currentAgent(rig, clock) {
  const options = {
    remote: withDirectPushes(rig.remote),
    cluster: 'a',
    clock,
    keys,
    logger: pino({ level: 'silent' }),
  };
  const publisher = new StatusPublisher(options, new PushedShares(), () => undefined);
  return { heartbeat: () => publisher.heartbeat(signal), report: (each) => publisher.report(each, undefined, signal) };
}

/** One signed cluster. A report is told apart by its `agentVersion`. */
async function signedCluster(agentOf) {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  rig.store = signingStore(keys);
  const annotations = { 'gitmada.io/agent-keys': key.publicKey };
  await rig.commit([cluster('a', { annotations }), policy('all'), configMap('app')]);
  const site = { skew: 0 };
  const clock = { now: () => rig.time + site.skew, elapsed: () => rig.time };
  let [hub, agent] = [rig.hub(), agentOf(rig, clock)];
  await hub.step();
  const accepted = (await rig.work('a')).stamp;
  const poll = async (act) => {
    rig.time += INTERVAL_MS;
    const result = await act?.();
    await hub.step();
    return result;
  };
  const report = (agentVersion) =>
    agent
      .report({ cluster: 'a', agentVersion, accepted, status: {}, works: new Map(), deletions: [] })
      .then(() => rig.tip(statusRef('a')));
  const sendHeartbeat = () => agent.heartbeat().then(() => rig.tip(heartbeatRef('a')));
  const heartbeats = async (count) => {
    const commits = [];
    while (commits.length < count) commits.push(await poll(sendHeartbeat));
    return commits;
  };
  const replay = async (ref, ...commits) => {
    for (const commit of commits) await poll(() => rig.git('update-ref', ...(commit ? [ref, commit] : ['-d', ref])));
  };
  const healthy = await poll(() => report('healthy'));
  return {
    ...{ rig, site, poll, report, sendHeartbeat, heartbeats, replay, healthy },
    restartHub: (options) => (hub = rig.hub(options)),
    restartAgent: () => (agent = agentOf(rig, clock)),
    liveness: () => hub.view.ledger.members.get('a').liveness,
    shown: () => hub.view.reports.get('a')?.agentVersion,
  };
}

describe.each([
  ['this version', currentAgent],
  ['release 0.1.0', olderAgent],
])('with an agent of %s', (_, agentOf) => {
  it('replayed heartbeats neither keep a dead cluster alive nor bring it back, also after a restart', async () => {
    const { rig, heartbeats, replay, liveness, restartHub } = await signedCluster(agentOf);
    const [one, two] = await heartbeats(3);
    await replay(heartbeatRef('a'), one, two, undefined, one, two);
    expect(liveness()).toBe('Silent');
    expect(rig.logs).toContainEqual(expect.objectContaining({ code: 'ReplayedCommit' }));
    restartHub();
    await replay(heartbeatRef('a'), one, two, one, two);
    restartHub({ intervalMs: undefined });
    await replay(heartbeatRef('a'), one);
    expect(liveness()).toBe('Silent');
  });

  it('a replayed status brings back no old health', async () => {
    const { poll, report, replay, healthy, shown } = await signedCluster(agentOf);
    await poll(() => report('unhealthy'));
    await replay(statusRef('a'), healthy);
    expect(shown()).toBe('unhealthy');
    await poll(() => report('fixed'));
    expect(shown()).toBe('fixed');
  });

  it('a replayed status counts once the agent confirms it', async () => {
    const { poll, report, heartbeats, replay, healthy, shown, restartAgent } = await signedCluster(agentOf);
    await poll(() => report('unhealthy'));
    await replay(statusRef('a'), healthy);
    restartAgent();
    // An agent pushes no report that the branch already shows.
    if (agentOf === currentAgent) expect(await report('healthy')).toBe(healthy);
    await heartbeats(2);
    expect(shown()).toBe('healthy');
  });

  it.each([
    ['is set back', 0, -HOUR],
    ['was a year ahead', YEAR, 0],
  ])('a cluster whose clock %s stays alive, and its reports count', async (_, before, after) => {
    const { rig, site, poll, report, heartbeats, shown, restartAgent } = await signedCluster(agentOf);
    site.skew = before;
    await poll(() => report('before'));
    await heartbeats(2);
    const { sequence } = await rig.ledger();
    site.skew = after;
    restartAgent();
    await poll(() => report('after'));
    expect(shown()).toBe('after');
    await heartbeats(5);
    expect((await rig.ledger()).sequence).toBe(sequence);
  });
});

it('does not mistake old heartbeats that it never saw for new ones', async () => {
  const { rig, sendHeartbeat, heartbeats, replay, liveness } = await signedCluster(currentAgent);
  const unseen = [];
  for (; unseen.length < 5; rig.time += INTERVAL_MS) unseen.push(await sendHeartbeat());
  await heartbeats(1);
  await replay(heartbeatRef('a'), ...unseen);
  expect(liveness()).toBe('Silent');
  await heartbeats(2);
  expect(liveness()).toBe('Reporting');
});

it('has a new hub and a reader ignore a status that is older than the one that the heartbeat names', async () => {
  const { rig, poll, report, heartbeats, replay, healthy, shown, restartHub } = await signedCluster(currentAgent);
  await poll(() => report('unhealthy'));
  await heartbeats(1);
  restartHub();
  await replay(statusRef('a'), healthy);
  expect(shown()).toBeUndefined();
  expect((await new FleetReader(rig.remote).read()).unreadable.get('a')).toContain('older than the one');
});

it('keeps a cluster alive that was once a year ahead, and has lost its refs and restarted', async () => {
  const { rig, site, heartbeats, liveness, restartAgent } = await signedCluster(currentAgent);
  site.skew = YEAR;
  await heartbeats(1);
  site.skew = 0;
  for (const ref of [heartbeatRef('a'), statusRef('a')]) await rig.git('update-ref', '-d', ref);
  restartAgent();
  await heartbeats(6);
  expect(liveness()).toBe('Reporting');
});
