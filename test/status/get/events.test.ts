import { expect, test } from 'vitest';
import { listingContext } from '../../../src/status/get/listing.js';
import { eventCells } from '../../../src/status/get/unreported/events.js';
import { describeDecision } from '../../../src/status/history/describe-decision.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster, configMap, deployment, on, policy } from '../../support/manifests.js';

const clusters = [cluster('a'), cluster('b')];

/** Commits each source in turn, a minute apart, and returns a function that lists the events. */
async function eventsAfter(sources, concerns = []) {
  const fleet = new InMemoryFleet();
  const decisions = [];
  await fleet.commit(clusters);
  for (const objects of sources) {
    const before = fleet.ledger;
    await fleet.commit(clusters, objects);
    decisions.unshift(describeDecision(before, fleet.ledger, fleet.now));
    fleet.now += 60_000;
  }
  return ({ cluster: only, ...query } = {}) => {
    const context = listingContext({ ...fleet.loaded, fleet: fleet.status, now: fleet.now, cluster: only });
    return eventCells(decisions, concerns, query, context).map(
      ({ WHEN, RESOURCE, CLUSTERS, MESSAGE }) => `${WHEN}|${RESOURCE}|${CLUSTERS}|${MESSAGE}`,
    );
  };
}

test('alike changes share a line, and a query keeps the clusters and deleted resources that concern it', async () => {
  const web = deployment('web', 1);
  const policies = [policy('all'), policy('web', [web], on('a'))];
  const silent = { state: 'Silent', reason: 'Silent', message: 'No heartbeat', resources: [], clusters: ['a', 'b'] };
  const events = await eventsAfter(
    [
      [policies, web, configMap('one'), configMap('two')],
      [policies, web, configMap('one')],
    ],
    [silent],
  );
  expect(events()).toEqual([
    '2m ago|ConfigMap default/one, ConfigMap default/two|a, b|Placed',
    '2m ago|Deployment default/web|a|Placed ×1',
    '60s ago|ConfigMap default/two|a, b|Removed',
    'now|-|a, b|No heartbeat',
  ]);
  expect(events({ name: 'web-5d4f8c7b9-x2xkq' })).toEqual([
    '2m ago|Deployment default/web|a|Placed ×1',
    'now|-|a|No heartbeat',
  ]);
  expect(events({ name: 'two', cluster: 'b' })).toEqual([
    '2m ago|ConfigMap default/two|b|Placed',
    '60s ago|ConfigMap default/two|b|Removed',
  ]);
  expect(events({ namespace: 'other' })).toEqual([]);
  for (const name of ['deploy/web', 'pod/web-5d4f8c7b9-x2xkq'])
    expect(events({ name })).toEqual(events({ name: 'web' }));
  expect(events({ name: 'cm/two' })).toEqual(events({ name: 'two' }));
  for (const name of ['wbe', 'cm/web', 'chart/web']) expect(() => events({ name })).toThrow('No placed resource');
});

test('a decision with many different changes is cut short', async () => {
  const workloads = Array.from({ length: 15 }, (_, index) => deployment(`web-${index}`, index + 1));
  const lines = (await eventsAfter([[policy('all'), workloads]]))();
  expect([lines.length, lines.at(-1)]).toEqual([11, expect.stringContaining('And 5 more changes')]);
});
