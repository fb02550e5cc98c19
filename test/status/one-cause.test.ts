import { expect, test } from 'vitest';
import { overviewOf } from '../../src/status/overview/overview.js';
import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { cluster, configMap, deployment, divided, namespace, on, policy } from '../support/manifests.js';
import { memoryRig, publish, watcherOf } from './status-rig.js';

const NAMES = ['a', 'b', 'c'];
const clusters = NAMES.map((name) => cluster(name));
const many = (make) => Array.from({ length: 12 }, (_, index) => make(`app-${index}`));
const maps = (key) => many((name) => configMap(name, { key }));
// Few enough to stay within the deletion budget when they move.
const webs = many((name) => deployment(name, 2)).slice(0, 5);
const suspended = policy('all', undefined, {}, { suspension: { dispatching: true } });
const dividedOn = (name) => policy('all', undefined, { ...on(name), ...divided() });

test.each([
  ['SuspendDispatching', 12, [policy('all'), maps('old')], [suspended, maps('new')]],
  ['OverBudget', 12, [policy('all'), maps('old')], [policy('all')]],
  ['HoldsData', 12, many(namespace), []],
  ['AwaitingReplacement', 5, [dividedOn('a'), webs], [dividedOn('b'), webs]],
  ['NoClusterFit', 12, [], [policy('all', undefined, on('mars')), maps('old')]],
  ['NoPolicy', 12, [policy('all'), maps('old')], [maps('old')]],
])('resources that are held as %s share one line of status', async (reason, count, before, after) => {
  const fleet = new InMemoryFleet();
  await fleet.commit(clusters, before);
  for (const name of NAMES) fleet.report(name);
  fleet.decide();
  await fleet.commit(clusters, after);
  const rig = memoryRig();
  await publish(rig, fleet, [clusters, after]);
  const overview = overviewOf(await watcherOf(rig).observe());
  const held = overview.concerns.filter(({ state }) => state === 'Held');
  expect(held).toMatchObject([{ reason, resources: { length: count } }]);
});
