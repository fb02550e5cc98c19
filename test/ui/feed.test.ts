import { expect, test } from 'vitest';
import { listsShortenedBy, shortList } from '../../src/base/words.js';
import { FleetFeed } from '../../src/ui/feed.js';
import { watcherOf } from '../status/status-rig.js';
import { cluster, configMap, deployment, on, policy } from '../support/manifests.js';
import { WrittenFleet, crashing } from './fleets.js';

const NAMES = [...'abcdefghijkl'];

async function feedOf(fleet) {
  const feed = new FleetFeed(watcherOf((await fleet.publish()).rig), 5000, new AbortController().signal);
  await feed.poll();
  return feed;
}

/** The lists inside a panel's messages, after each has been opened. */
function openedLists(feed, selection) {
  const listsOf = (open) =>
    feed
      .detail(selection, new Set(open))
      .flatMap(({ lines }) => lines.flatMap(({ parts = [] }) => parts.filter((_, index) => index % 2)));
  const opened = listsOf(listsOf([]).map(({ moreClusters }) => moreClusters.id));
  return [...new Set(opened.map((list) => list.clusters?.join('') ?? list))];
}

test("a list inside the hub's own message opens whole, in every panel that quotes it", async () => {
  const [web, lost] = [deployment('web', 2), configMap('lost')];
  const rollout = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Rollout',
    metadata: { name: 'release' },
    spec: {
      resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment' }],
      stages: [{ name: 'first', maxUnavailable: '100%', targetCluster: { clusterNames: NAMES.slice(0, 10) } }],
    },
  };
  const rest = [NAMES.map((name) => cluster(name)), policy('web', [web]), lost, policy('lost', [lost], on('mars'))];
  const fleet = await WrittenFleet.of(rest, web);
  fleet.reportAlike(NAMES);
  await fleet.commit(rest, web, rollout);
  await fleet.commit(rest, deployment('web', 2, { image: 'web:2' }), rollout);
  fleet.reportAlike([...'be']);
  fleet.reportAlike([...'acdfghij'], { web: crashing(2, 2) });
  const feed = await feedOf(fleet);

  expect(openedLists(feed, { resource: '/ConfigMap/default/lost' })).toEqual([NAMES.join('')]);
  expect(openedLists(feed, { rollout: 'release' })).toEqual(['acdfghij']);
  expect(openedLists(feed, { resource: 'apps/Deployment/default/web' })).toEqual(['acdfghij']);
  expect(openedLists(feed, {}).sort()).toEqual([NAMES.join(''), 'acdfghij']);
});

test('a list that the hub did not write, or that could be either of two, is not guessed', async () => {
  const fleet = await WrittenFleet.of(cluster('a'), policy('all'), configMap('app'));
  fleet.report('a', { app: { applied: false, message: 'Denied for x, y, z and 9 more' } });
  expect(openedLists(await feedOf(fleet), {})).toEqual(['x, y, z and 9 more (the hub did not record their names)']);
  const lists = listsShortenedBy(() => ['abc', 'abd', 'abc', 'xyz', 'xyz'].map((names) => shortList([...names], 1)));
  expect([...lists]).toEqual([['x and 2 more', [...'xyz']]]);
});
