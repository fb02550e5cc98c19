import { expect, test } from 'vitest';
import { describeResource } from '../../src/api/kubernetes/identity.js';
import { ClusterSet } from '../../src/api/ledger/cluster-set.js';
import { explainResource } from '../../src/review/explain/explain.js';
import { overviewOf } from '../../src/status/overview/overview.js';
import { formatOverview } from '../../src/status/overview/text.js';
import { waitForCommit } from '../../src/status/wait/wait.js';
import { fleetSections } from '../../src/ui/panels/fleet.js';
import { resourceSections } from '../../src/ui/panels/resource.js';
import { run } from '../cli/run.js';
import { HubRig } from '../hub/rig.js';
import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { cluster, configMap, policy } from '../support/manifests.js';
import { publish, watcherOf } from './status-rig.js';

test('every view shows the wait of a gate that it has never heard of, with its message', async () => {
  const source = [cluster('a'), cluster('b'), policy('all'), ['one', 'two', 'three'].map((name) => configMap(name))];
  const fleet = new InMemoryFleet();
  await fleet.commit(source);
  for (const name of ['a', 'b']) fleet.report(name);
  fleet.decide();
  for (const { resource, waits } of fleet.ledger.bindings.values()) {
    const message = `${describeResource(resource)} waits for the change freeze to end`;
    waits.push({ gate: 'ChangeFreeze', reason: 'Frozen', message, clusters: ClusterSet.of(['a']) });
  }
  const rig = await HubRig.create();
  await publish(rig, fleet, source);
  const ask = (line) => run(...line.split(' '), '--repo', rig.path);
  const shown = 'The resource waits for the change freeze to end';
  const observation = await watcherOf(rig).observe();

  // One line for all three resources.
  expect(formatOverview(overviewOf(observation), false)).toContain(
    `\nHeld\n  ConfigMap default/one and 2 more on a: ${shown}\n\n`,
  );
  expect((await ask('get cm one')).stdout).toContain('ConfigMap default/one waits for the change freeze to end');
  expect((await ask('explain cm/one')).stdout).toContain(`ChangeFreeze/Frozen on a: ${shown}`);
  expect(JSON.parse((await ask('get binding one -o json')).stdout).status).toMatchObject({
    waits: [{ gate: 'ChangeFreeze', reason: 'Frozen', clusters: ['a'] }],
    conditions: [{ type: 'Scheduled' }, { type: 'FullyApplied', status: 'False' }],
  });

  const stop = new AbortController();
  const clock = { random: () => 0.5, sleep: async () => stop.abort() };
  const options = { goal: 'applied', intervalMs: 1, clock, signal: stop.signal, say() {} };
  expect(await waitForCommit(watcherOf(rig), options)).toMatchObject({
    outcome: 'Waiting',
    message: expect.stringContaining(`ConfigMap default/one on a: ${shown}`),
  });

  const key = '/ConfigMap/default/one';
  expect(fleetSections(observation, overviewOf(observation))).toMatchObject([
    { lines: [{ state: 'Held', text: shown }] },
  ]);
  expect(resourceSections(observation, key, 'a', explainResource(observation, key, rig.time))[0].lines).toMatchObject([
    { state: 'Held', clusters: ['a'], text: shown },
  ]);
});
