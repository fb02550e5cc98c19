import { renameSync } from 'node:fs';
import { expect, test } from 'vitest';
import { generateSigningKey, parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { statusesOf } from '../../../src/forge/commit-status-text.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { makePlan } from '../../../src/review/plan/plan.js';
import { signingStore } from '../../../src/state/trust.js';
import { overviewOf } from '../../../src/status/overview/overview.js';
import { waitForCommit } from '../../../src/status/wait/wait.js';
import { snapshotOf } from '../../../src/ui/snapshot.js';
import { run } from '../../cli/run.js';
import { HubRig } from '../../hub/rig.js';
import { load } from '../../review/plan-rig.js';
import { cluster, configMap, policy } from '../../support/manifests.js';
import { watcherOf } from '../status-rig.js';

const key = parseSigningKey(generateSigningKey('').privateText);

function goDown(own) {
  renameSync(own.path, `${own.path}-away`);
  return () => renameSync(`${own.path}-away`, own.path);
}

async function goUnsigned(own) {
  const { store } = own;
  await Object.assign(own, { store: new ObjectStore() }).report('b');
  return () => Object.assign(own, { store }).report('b');
}

test.each([
  ['state repository is down', goDown, 'Silent', 'state repository cannot be read', 'StateRepoDown', 'sent to b'],
  ['status is not its own', goUnsigned, 'Failed', 'report is ignored', 'UnreadableReport', 'of b is ignored'],
])('every view says so of a cluster whose %s', async (_, breakIt, state, words, reason, posted) => {
  const [rig, own] = [await HubRig.create(), await HubRig.create()];
  own.store = signingStore({ signing: () => key });
  const annotations = { 'gitmada.io/state-repo': own.path, 'gitmada.io/agent-keys': key.publicKey };
  const source = [cluster('a'), cluster('b', { annotations }), policy('all'), configMap('app')];
  const [hub, watcher] = [rig.hub(), watcherOf(rig)];
  const commitStatus = async () => {
    const { diagnostics } = await hub.step();
    return [...statusesOf(hub.view, diagnostics).values()][0];
  };
  await rig.commit(source);
  await hub.step();
  await rig.report('a');
  await own.report('b');
  expect((await commitStatus()).state).toBe('success');
  expect(overviewOf(await watcher.observe()).progress.healthy).toBe(true);

  const repair = await breakIt(own);
  try {
    const message = expect.stringContaining(words);
    // One that saw it healthy, as a watch or the dashboard has, and one that starts now.
    for (const each of [watcher, watcherOf(rig)]) {
      const observation = await each.observe();
      expect(overviewOf(observation)).toMatchObject({
        progress: { healthy: false, reason: message },
        concerns: [{ state, clusters: ['b'], message }],
        clusters: [{ name: 'b', state, healthy: 0 }, { state: 'Healthy' }],
      });
      expect(snapshotOf(observation).texts).toContainEqual(message);
      const stop = new AbortController();
      const clock = { random: () => 0.5, sleep: async () => stop.abort() };
      const options = { goal: 'healthy', ignoreSilent: true, intervalMs: 1, clock, signal: stop.signal, say() {} };
      expect(await waitForCommit(each, options)).toMatchObject({ outcome: 'Waiting', message });
    }
    for (const command of ['get clusters', 'get works', 'get cm', 'explain cm/app'])
      expect((await run(...command.split(' '), '--repo', rig.path)).stdout, command).toContain(words);
    expect(await commitStatus()).toEqual({ state: 'pending', description: expect.stringContaining(posted) });
    const inputs = { state: await new FleetReader(rig.remote).read(), proposed: await load(source), now: rig.time };
    expect(makePlan(inputs).unevaluated).toMatchObject([{ reason, clusters: ['b'] }]);
  } finally {
    await repair();
  }
  expect((await commitStatus()).state).toBe('success');
  expect(overviewOf(await watcher.observe()).progress.healthy).toBe(true);
});
