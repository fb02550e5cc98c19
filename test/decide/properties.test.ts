import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { sum } from '../../src/base/collections.js';
import { decide } from '../../src/decide/decide.js';
import { loadSource } from '../../src/fleet/loading.js';
import { countsByCluster } from '../../src/scheduler/schedule.js';
import { aggregated, room } from '../scheduler/fixtures.js';
import { InMemoryFleet, sourceFiles } from '../support/in-memory-fleet.js';
import { cluster, configMap, deployment, divided, dynamic, policy, yamlOf } from '../support/manifests.js';

// For a longer search: SEED=2 RUNS=2000 npm run vitest -- test/decide/properties
const RUNS = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 50) };

vi.setConfig({ testTimeout: 6000 * RUNS.numRuns });

const NAMES = ['a', 'b', 'c', 'd', 'e'];
const APPS = ['v', 'w', 'x', 'y'];
const maybe = (arbitrary, oneIn = 2) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary, weight: 1 });
const someOf = (names) => fc.subarray(names, { minLength: 1 });
const eachOf = (names, arbitrary) => fc.record(Object.fromEntries(names.map((name) => [name, arbitrary])));

const clusters = fc.record({
  region: fc.constantFrom('east', 'west', 'north', undefined),
  provider: fc.constantFrom('p', 'q'),
  labels: fc.record({ tier: fc.constantFrom('gold', 'iron') }),
  taints: maybe(fc.constant([{ key: 'reserved', effect: 'NoSchedule' }]), 5),
});
const statuses = fc
  .tuple(fc.nat(40), fc.nat(5), fc.nat(16))
  .map(([pods, used, cpu]) => room(pods, used, { cpu: String(cpu) }));

const affinities = fc.oneof(
  someOf(NAMES).map((clusterNames) => ({ clusterNames })),
  fc.constantFrom(...NAMES).map((name) => ({ exclude: [name] })),
  fc.constant({ labelSelector: { matchLabels: { tier: 'gold' } } }),
);
const constraint = (by) =>
  fc
    .record({ minGroups: fc.integer({ min: 1, max: 2 }), maxGroups: fc.constantFrom(2, 3, undefined) })
    .map((bounds) => ({ ...by, ...bounds }));
const spreads = fc
  .tuple(
    constraint({ spreadByField: 'cluster' }),
    maybe(constraint({ spreadByField: 'region' })),
    maybe(constraint({ spreadByField: 'provider' }), 4),
    maybe(constraint({ spreadByLabel: 'tier' }), 4),
  )
  .map((all) => all.filter(Boolean));
const strategies = fc.oneof(
  fc.constantFrom({}, divided(), dynamic, aggregated),
  fc.constantFrom(dynamic, aggregated),
  fc.dictionary(fc.constantFrom(...NAMES), fc.integer({ min: 1, max: 3 }), { minKeys: 1 }).map(divided),
);
const followsCapacity = ({ replicaScheduling }) =>
  [dynamic, aggregated].some((each) => each.replicaScheduling === replicaScheduling);

const placements = fc
  .record({
    strategy: strategies,
    terms: fc.array(fc.tuple(affinities, maybe(affinities, 3)), { maxLength: 2 }),
    spreadConstraints: maybe(spreads, 3),
    clusterTolerations: maybe(fc.constant([{ key: 'reserved', operator: 'Exists' }]), 4),
    workloadAffinity: maybe(
      fc.constantFrom('affinity', 'antiAffinity').map((side) => ({ [side]: { groupByLabelKey: 'group' } })),
      3,
    ),
  })
  .map(({ strategy, terms, ...rest }) => ({
    ...strategy,
    ...rest,
    clusterAffinities: terms.map(([affinity, overflow], index) => ({
      affinityName: `term-${index}`,
      ...affinity,
      overflowAffinities: overflow && followsCapacity(strategy) ? [{ affinityName: 'more', ...overflow }] : undefined,
    })),
  }));
const apps = fc.record({
  replicas: fc.nat(20),
  requests: maybe(fc.constant({ cpu: '500m' })),
  placement: placements,
  propagateDeps: fc.boolean(),
  suspension: maybe(
    someOf(NAMES).map((clusterNames) => ({ dispatchingOnClusters: { clusterNames } })),
    6,
  ),
});

const [aCluster, anApp] = [fc.constantFrom(...NAMES), fc.constantFrom(...APPS)];
const events = fc.oneof(
  fc.tuple(fc.constant('scale'), anApp, fc.nat(25)),
  fc.tuple(fc.constant('app'), anApp, fc.option(apps, { nil: undefined })),
  fc.tuple(fc.constant('cluster'), aCluster, fc.option(clusters, { nil: undefined })),
  fc.tuple(fc.constant('report'), aCluster, statuses),
  fc.tuple(fc.constant('silence'), aCluster, fc.boolean()),
);
const histories = fc.record({
  clusters: eachOf(NAMES, clusters),
  statuses: eachOf(NAMES, fc.option(statuses, { nil: undefined })),
  apps: eachOf(APPS, apps),
  events: fc.array(events, { maxLength: 6, size: 'max' }),
});

const present = (record) => Object.entries(record).filter(([, value]) => value);

function objectsOf(world) {
  return [
    ...present(world.clusters).map(([name, fields]) => cluster(name, fields)),
    configMap('settings'),
    ...present(world.apps).flatMap(([name, { replicas, requests, placement, ...spec }]) => {
      const volumes = [{ name: 'settings', configMap: { name: 'settings' } }];
      const workload = deployment(name, replicas, { metadata: { labels: { group: 'one' } }, requests, volumes });
      return [workload, policy(name, [workload], placement, spec)];
    }),
  ];
}

const schedulesOf = (fleet) =>
  Object.fromEntries(
    APPS.map((name) => {
      const schedule = fleet.binding(name)?.schedule;
      return [
        name,
        {
          ...schedule,
          running: fleet.placed(name),
          counts: Object.fromEntries(countsByCluster(schedule?.assignments)),
        },
      ];
    }),
  );

/** Plays a history and calls `check` after each decision. InMemoryFleet itself checks that deciding twice changes nothing. */
async function play(history, check) {
  const world = { clusters: { ...history.clusters }, apps: {} };
  const fleet = new InMemoryFleet();
  await fleet.commit(objectsOf(world));
  for (const [name, status] of present(history.statuses)) fleet.report(name, { status });
  world.apps = { ...history.apps };
  for (const [index, [kind, name, value]] of [['start'], ...history.events].entries()) {
    if (kind === 'scale' && world.apps[name]) world.apps[name] = { ...world.apps[name], replicas: value };
    if (kind === 'app') world.apps[name] = value;
    if (kind === 'cluster') world.clusters[name] = value;
    if (kind === 'report' && world.clusters[name]) fleet.report(name, { status: value });
    if (kind === 'silence') fleet.heartbeatStates.set(name, { commit: `beat-${value ? 0 : index}`, silent: value });
    const [ledger, before] = [fleet.ledger, schedulesOf(fleet)];
    await fleet.commit(objectsOf(world));
    await check({ fleet, world, ledger, before, after: schedulesOf(fleet), kind, name });
  }
}

const always = (check) =>
  fc.assert(
    fc.asyncProperty(histories, (history) => play(history, check)),
    RUNS,
  );

it('conserves replicas, and brings dependencies along', () =>
  always(({ fleet, world, after }) => {
    const needing = new Set();
    for (const [name, { replicas, placement, propagateDeps, suspension }] of present(world.apps)) {
      const { reason, counts } = after[name];
      if (propagateDeps) Object.keys(counts).forEach((each) => needing.add(each));
      if (reason !== 'Success') continue;
      if (placement.replicaScheduling) expect(sum(Object.values(counts))).toBe(replicas);
      else expect(new Set(Object.values(counts))).toEqual(new Set([replicas]));
      for (const [each, count] of suspension ? [] : Object.entries(counts)) {
        const awaitsReplacement = fleet
          .binding(name)
          .waits.some(({ gate, clusters }) => gate === 'MakeBeforeBreak' && clusters.has(each));
        const { replicas: released } = fleet.manifest(each, name).spec;
        if (awaitsReplacement) expect(released).toBeGreaterThan(count);
        else expect(released).toBe(count);
      }
    }
    const targeted = fleet.binding('settings').target.flatMap(({ clusters }) => clusters.names);
    expect(new Set(targeted)).toEqual(needing);
  }));

it('decides the same from an empty cache, with the objects in other files and in another order', () =>
  always(async ({ fleet, world, ledger }) => {
    const files = objectsOf(world).map((object, index) => [`${(index * 7) % 5}/${99 - index}.yaml`, yamlOf(object)]);
    const { usable } = await loadSource(sourceFiles(Object.fromEntries(files.reverse())));
    const { reports, heartbeatStates, now } = fleet;
    const text = ({ bindings }) => JSON.parse(JSON.stringify([...bindings]));
    expect(text(decide({ ...usable, ledger, reports, heartbeatStates: heartbeatStates, now }).ledger)).toEqual(
      text(fleet.decision.ledger),
    );
  }));

it('lands nothing on a filtered cluster', () =>
  always(({ fleet, world, before, after }) => {
    for (const [name, { placement }] of present(world.apps)) {
      const { reason, counts, affinityName } = after[name];
      const term = placement.clusterAffinities.find((each) => each.affinityName === affinityName);
      for (const each of Object.keys(counts)) {
        const { labels, taints, region } = world.clusters[each];
        const arrived = !(each in before[name].counts) && !before[name].running[each];
        const matches = ({ clusterNames, exclude, labelSelector }) =>
          clusterNames?.includes(each) ?? (labelSelector ? labels.tier === 'gold' : !exclude.includes(each));
        if (reason !== 'Success') {
          expect(arrived).toBe(false);
          continue;
        }
        if (term) expect([term, ...(term.overflowAffinities ?? [])].some(matches)).toBe(true);
        if (placement.spreadConstraints?.some(({ spreadByField }) => spreadByField === 'region'))
          expect(region).toBeDefined();
        if (!arrived) continue;
        if (!placement.clusterTolerations) expect(taints).toBeUndefined();
        if (placement.replicaScheduling) expect(fleet.ledger.members.get(each).liveness).not.toBe('Silent');
        if (!placement.workloadAffinity?.antiAffinity) continue;
        for (const [other, app] of present(world.apps)) {
          if (other !== name && app.placement.workloadAffinity?.antiAffinity)
            expect(after[other].counts).not.toHaveProperty(each);
        }
      }
    }
  }));

it('moves nothing that is placed when only capacity changes', () =>
  always(({ before, after, kind }) => {
    for (const name of kind === 'report' ? APPS : []) {
      if (before[name].reason === 'Success') expect(after[name].counts).toEqual(before[name].counts);
    }
  }));

it('only adds on a scale-up, and only takes away on a scale-down', () =>
  always(({ world, before, after, kind, name }) => {
    if (kind !== 'scale' || !world.apps[name]) return;
    const [from, to, { placement }] = [before[name], after[name], world.apps[name]];
    const growing = to.replicas > from.replicas;
    // Overflow tiers refill from the first, and a limit on clusters may force a swap for a roomier one.
    const mayMove =
      placement.clusterAffinities.some(({ overflowAffinities }) => overflowAffinities) ||
      (growing && placement.spreadConstraints && followsCapacity(placement));
    if (mayMove || from.reason !== 'Success' || from.affinityName !== to.affinityName) return;
    for (const each of NAMES) {
      const change = (to.counts[each] ?? 0) - (from.counts[each] ?? 0);
      expect(growing ? change : -change).toBeGreaterThanOrEqual(0);
    }
    if (!placement.replicaScheduling) expect(Object.keys(to.counts)).toEqual(Object.keys(from.counts));
  }));
