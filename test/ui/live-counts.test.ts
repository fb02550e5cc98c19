import { expect, test } from 'vitest';
import { counterOf, liveCounts } from '../../src/ui/live-counts.js';
import { snapshotOf } from '../../src/ui/snapshot.js';
import { cluster, deployment, policy } from '../support/manifests.js';
import { WrittenFleet, crashing, ready } from './fleets.js';

const KEY = 'apps/Deployment/default/web';
const oldAgent = { wanted: undefined, reason: undefined, message: undefined };

test('a count is shown as live only if the cluster has reported it', async () => {
  const entries = {
    scaled: ready(5),
    'old-agent': { ...ready(0), ...oldAgent },
    'old-agent-failing': { ...crashing(7), ...oldAgent },
    behind: { ...ready(2), work: 'f'.repeat(40) },
    refusing: { applied: false },
    silent: ready(3),
  };
  const names = [...Object.keys(entries), 'new'];
  const fleet = await WrittenFleet.of(
    names.map((name) => cluster(name)),
    policy('all'),
    deployment('web', 3),
  );
  for (const [name, web] of Object.entries(entries)) fleet.report(name, { web });
  fleet.paper.decide();
  fleet.paper.heartbeatStates.set('silent', { commit: 'e'.repeat(40), silent: true });
  const countOn = counterOf(await (await fleet.publish()).observe(), KEY);
  expect(Object.fromEntries(names.map((name) => [name, Object.values(countOn(name))]))).toEqual({
    scaled: ['5/5', '5/5 ready (3 assigned)'],
    'old-agent': ['0/0', '0/0 ready (3 assigned)'],
    'old-agent-failing': ['0/?', '0 ready (3 assigned)'],
    behind: ['2/2', '2/2 ready (3 assigned), before the update'],
    refusing: ['', '3 assigned, no live count'],
    silent: ['', '3/3 ready, at the last report'],
    new: ['', '3 assigned, no live count'],
  });
});

test('counts that differ on every cluster add nothing to the snapshot', async () => {
  const names = ['a', 'b', 'c', 'd'];
  const fleet = await WrittenFleet.of(
    names.map((name) => cluster(name)),
    policy('all'),
    deployment('web', 3),
  );
  for (const [index, name] of names.entries()) fleet.report(name, { web: ready(Math.max(1, index)) });
  const observation = await (await fleet.publish()).observe();
  expect(snapshotOf(observation).resources).toMatchObject([{ groups: [expect.anything()] }]);
  expect(liveCounts(observation, [KEY, 'garbage'], ['a', 'b', 'c', 'nonesuch'])).toMatchObject([
    { short: '1/1', cells: [[KEY, ['a', 'b']]] },
    { short: '2/2', cells: [[KEY, ['c']]] },
  ]);
});
