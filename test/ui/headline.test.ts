import { expect, test } from 'vitest';
import { overviewOf } from '../../src/status/overview/overview.js';
import { describeHeadline } from '../../src/status/overview/text.js';
import { headlineOf } from '../../src/ui/headline.js';
import { fleetSections } from '../../src/ui/panels/fleet.js';
import { memoryRig, watcherOf } from '../status/status-rig.js';
import { cluster, configMap, deployment, policy } from '../support/manifests.js';
import { crashing, ready } from './fleets.js';

test('a good commit above older problems is live, but the page is not green, and an outage comes first', async () => {
  const rig = memoryRig();
  await rig.commit([cluster('a')]);
  const release = async (value, entries) => {
    const workloads = [deployment('down', 2), deployment('stuck', 2)];
    await rig.commitOnTop([cluster('a'), policy('all'), workloads, configMap('app', { value })]);
    await rig.hub().step();
    const entryOf = (key, work) => ({ work, applied: true, health: 'Healthy', ...entries[key.split('/')[3]] });
    const { works } = await rig.work('a');
    await rig.report('a', { works: new Map([...works].map(([key, { id }]) => [key, entryOf(key, id)])) });
    const observation = await watcherOf(rig).observe();
    const overview = overviewOf(observation);
    expect(headlineOf(overview).headline).toBe(describeHeadline(overview));
    return { ...headlineOf(overview), sections: fleetSections(observation, overview) };
  };

  expect(await release('one', { down: ready(2), stuck: ready(2) })).toMatchObject({ state: 'Healthy' });
  expect(await release('two', { down: ready(2), stuck: crashing(2, 2) })).toMatchObject({
    headline: expect.stringContaining('is live, but the fleet has 1 standing problem'),
    state: 'Unhealthy',
    counts: [expect.stringMatching(/^This commit: 1\/1 applied, 1\/1 healthy/), expect.stringContaining('2/3 healthy')],
    sections: [{ title: expect.stringMatching(/^Standing/), lines: [{ state: 'UpdateStuck' }] }],
  });
  expect(await release('three', { down: crashing(2), stuck: crashing(2, 2) })).toMatchObject({
    state: 'Outage',
    outage: 'Outage of 1 workload on 1 cluster',
    sections: [
      {
        title: 'Needs attention',
        lines: [{ state: 'Outage', steps: [{ text: expect.stringContaining('standing') }] }],
      },
      { title: expect.stringMatching(/^Standing/) },
    ],
  });
});
