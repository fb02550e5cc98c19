import fc from 'fast-check';
import { expect, it } from 'vitest';
import { sum } from '../../../src/base/collections.js';
import { countsByCluster } from '../../../src/scheduler/schedule.js';
import { aggregated, spreadBy } from '../../scheduler/fixtures.js';
import { deployment, divided, dynamic, on, policy } from '../../support/manifests.js';
import { DRAINED, OutageFleet, orderedAffinities, rebalancer, tolerating } from '../../support/outage-fleet.js';

const NAMES = [...'abcd'];
const aCluster = fc.constantFrom(...NAMES);
const someClusters = fc.shuffledSubarray(NAMES, { minLength: 1 });
const placements = fc.oneof(
  fc.dictionary(aCluster, fc.integer({ min: 1, max: 3 }), { minKeys: 1 }).map((weights) => divided({ ...weights })),
  fc
    .tuple(
      someClusters,
      fc.constantFrom(divided(), dynamic, aggregated, { spreadConstraints: [spreadBy('cluster', 1)] }),
    )
    .map(([names, division]) => ({ ...on(...names), ...division })),
  fc
    .tuple(someClusters, fc.constantFrom({}, dynamic))
    .map(([names, division]) => ({ ...orderedAffinities(...names), ...division })),
);
const policies = fc.record({ placement: placements, tolerationSeconds: fc.constantFrom(undefined, 0, 20) });
const marks = fc.constantFrom({}, DRAINED, { taints: [{ key: 'repair', effect: 'NoExecute' }] });
const events = fc.oneof(
  fc.tuple(fc.constant('edit'), policies),
  fc.tuple(fc.constant('mark'), aCluster, marks),
  fc.tuple(fc.constantFrom('kill', 'kill', 'wake'), aCluster),
  { weight: 3, arbitrary: fc.tuple(fc.constant('sync'), aCluster, fc.boolean()) },
  fc.tuple(fc.constantFrom('rebalance', 'wait')),
);
const totals = fc.integer({ min: 1, max: 9 });
const histories = fc.record({
  first: policies,
  replicas: fc.tuple(totals, totals),
  events: fc.array(events, { minLength: 4, maxLength: 14, size: 'max' }),
});

function objectsOf(replicas, { placement, tolerationSeconds }) {
  const tolerations = tolerationSeconds === undefined ? {} : tolerating(tolerationSeconds);
  return [deployment('web', replicas), policy('web', undefined, { ...placement, ...tolerations })];
}

/** Pods go at once and start late. A cluster whose agent is dead keeps running what it had. */
async function play({ first, replicas: [from, to], events }) {
  const fleet = await OutageFleet.running(NAMES, objectsOf(from, first));
  const ready = fleet.placed('web');
  const dead = new Set();
  const sync = (name, started) => {
    const count = fleet.placed('web')[name] ?? 0;
    ready[name] = started ? count : Math.min(ready[name] ?? 0, count);
    return ready[name] === count ? fleet.reportHealthy(name) : fleet.reportUnhealthy(name);
  };
  // As if every agent applied its branch this instant.
  const check = () => {
    const released = fleet.placed('web');
    const left = sum(NAMES.map((name) => Math.min(ready[name] ?? 0, released[name] ?? 0)));
    expect(left).toBeGreaterThanOrEqual(Math.min(from, to));
  };

  let current = first;
  await fleet.setResources(objectsOf(to, current));
  for (const [index, [kind, subject, value]] of events.entries()) {
    if (kind === 'edit') await fleet.setResources(objectsOf(to, (current = subject)));
    if (kind === 'mark') await fleet.editCluster(subject, value);
    if (kind === 'kill' && !dead.has(subject)) fleet.stopHeartbeats(subject);
    if (kind === 'kill') dead.add(subject);
    if (kind === 'wake' && dead.delete(subject)) fleet.resumeHeartbeats(subject);
    if (kind === 'sync' && !dead.has(subject)) sync(subject, value);
    if (kind === 'rebalance')
      await fleet.setResources(objectsOf(to, current), rebalancer(`r${index}`, deployment('web', to)));
    // All waits together stay within the grace period.
    if (kind === 'wait') fleet.advanceSeconds(25);
    check();
  }

  fleet.resumeHeartbeats(...dead);
  for (let round = 0; round < 3; round++) {
    for (const name of NAMES) {
      sync(name, true);
      check();
    }
  }
  const { ledger } = fleet;
  expect(fleet.advanceSeconds(86_400)).toMatchObject({ ledger: { sequence: ledger.sequence }, wakeAt: undefined });
  const { schedule, waits } = fleet.binding('web');
  expect(waits.filter(({ reason }) => !['NoDestination', 'LastCopy'].includes(reason))).toEqual([]);
  if (schedule.reason !== 'Success') return void expect(fleet.codes).toContain(schedule.reason);
  expect(fleet.placed('web')).toEqual(Object.fromEntries(countsByCluster(schedule.assignments)));
  expect(sum(Object.values(fleet.placed('web')))).toBe(to);
}

it('never has fewer ready replicas than before or after, and settles once faults stop', () =>
  fc.assert(fc.asyncProperty(histories, play), { seed: 1, numRuns: 60, endOnFailure: true }));
