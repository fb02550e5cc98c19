import { expect, test } from 'vitest';
import { listsShortenedBy, shortList } from '../../src/base/words.js';
import { FleetFeed } from '../../src/ui/feed.js';
import { watcherOf } from '../status/status-rig.js';
import { cluster, configMap, deployment, on, policy } from '../support/manifests.js';
import { WrittenFleet, crashing } from './fleets.js';

const NAMES = [...'abcdefghijklmnop'];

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
      stages: [{ name: 'first', maxUnavailable: '100%', targetCluster: { clusterNames: NAMES.slice(0, 14) } }],
    },
  };
  const rest = [NAMES.map((name) => cluster(name)), policy('web', [web]), lost, policy('lost', [lost], on('mars'))];
  const fleet = await WrittenFleet.of(rest, web);
  fleet.reportAlike(NAMES);
  await fleet.commit(rest, web, rollout);
  await fleet.commit(rest, deployment('web', 2, { image: 'web:2' }), rollout);
  fleet.reportAlike([...'be']);
  fleet.reportAlike([...'acdfgh'], { web: crashing(2, 2) });
  // The rest of the stage misses the deadline.
  fleet.rig.time = fleet.paper.now += 3_600_000;
  const feed = await feedOf(fleet);

  expect(openedLists(feed, { resource: '/ConfigMap/default/lost' })).toEqual([NAMES.join('')]);
  expect(openedLists(feed, { rollout: 'release' })).toEqual(['acdfgh', 'ijklmn']);
  expect(openedLists(feed, { resource: 'apps/Deployment/default/web' })).toEqual(['acdfgh', 'ijklmn']);
  expect(openedLists(feed, {}).sort()).toEqual([NAMES.join(''), 'acdfgh', 'ijklmn']);
});

test('the overview has the warning of `gitmada status` about a Notifier', async () => {
  const spec = { type: 'Slack', hubFiles: 'ops' };
  const notifier = { apiVersion: 'gitmada.io/v1alpha1', kind: 'Notifier', metadata: { name: 'ops' }, spec };
  const fleet = await WrittenFleet.of(cluster('a'), notifier);
  fleet.report('a');
  expect((await feedOf(fleet)).detail({}, new Set())[0]).toMatchObject({
    title: 'Needs attention',
    lines: [{ state: 'Warning', text: expect.stringMatching(/^Notifier ops has not started/) }],
  });
});

test("a resource's panel gives its cause once, and says why an old agent gives none", async () => {
  const lost = configMap('lost');
  const fleet = await WrittenFleet.of(
    cluster('a'),
    policy('all'),
    deployment('web', 2),
    lost,
    policy('lost', [lost], on('mars')),
  );
  fleet.report('a', { web: { health: 'Unhealthy', wanted: undefined, status: { replicas: 2 } } });
  const feed = await feedOf(fleet);
  const linesOf = (resource) => feed.detail({ resource }, new Set()).flatMap(({ lines }) => lines);
  expect(linesOf('/ConfigMap/default/lost').filter(({ text }) => text.includes('No cluster fits'))).toHaveLength(1);
  expect(linesOf('apps/Deployment/default/web')[0]).toMatchObject({
    state: 'Outage',
    lead: '0 ready (2 assigned)',
    steps: [{ text: expect.stringContaining('agent gave no cause') }],
  });
});

test('a list that the hub did not write, or that could be either of two, is not guessed', async () => {
  const fleet = await WrittenFleet.of(cluster('a'), policy('all'), configMap('app'));
  fleet.report('a', { app: { applied: false, message: 'Denied for x, y, z and 9 more' } });
  expect(openedLists(await feedOf(fleet), {})).toEqual(['x, y, z and 9 more (the hub did not record their names)']);
  const lists = listsShortenedBy(() => ['abc', 'abd', 'abc', 'xyz', 'xyz'].map((names) => shortList([...names], 1)));
  expect([...lists]).toEqual([['x and 2 more', [...'xyz']]]);
});
