import { readFileSync, readdirSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { clustersOf } from '../../src/api/ledger/cluster-set.js';
import { defineGate } from '../../src/decide/model/gate.js';
import { GATES, waitReasons } from '../../src/decide/pipeline.js';
import { explainResource } from '../../src/review/explain/explain.js';
import { explanationText } from '../../src/review/explain/text.js';
import { planText } from '../../src/review/plan/format/text.js';
import { overviewOf } from '../../src/status/overview/overview.js';
import { formatOverview } from '../../src/status/overview/text.js';
import { waitForCommit } from '../../src/status/wait/wait.js';
import { planOn } from '../review/plan-rig.js';
import { memoryRig, publish, watcherOf } from '../status/status-rig.js';
import { JobFleet } from '../support/job-fleet.js';
import { cluster, deployment, policy } from '../support/manifests.js';

describe('the list of gates', () => {
  it.each(GATES.map((gate, index) => [index + 1, gate.name, gate]))('has gate %i, %s, in its place', (_, __, gate) => {
    const index = GATES.indexOf(gate);
    expect(GATES.slice(0, index), 'earlier gates').toEqual(expect.arrayContaining([...(gate.after ?? [])]));
    expect(GATES.slice(index + 1), 'later gates').toEqual(expect.arrayContaining([...(gate.before ?? [])]));
    if (gate.isLast) expect(GATES.slice(index + 1), `gates after ${gate.name}, which must be last`).toEqual([]);
  });

  it('lists every gate and every other definition of waits', async () => {
    const folder = new URL('../../src/decide/', import.meta.url);
    const files = readdirSync(folder, { recursive: true, encoding: 'utf8' })
      .filter((path) => path.endsWith('.ts'))
      .filter((path) => /= define(Gate|Waits)\b/.test(readFileSync(new URL(path, folder), 'utf8')));
    const modules = await Promise.all(files.map((path) => import(new URL(path, folder).href)));
    const defined = modules.flatMap((module) => Object.values<any>(module)).filter(({ wait }) => wait);
    const listed = new Set(waitReasons().map(({ summary }) => summary));
    expect(defined.length).toBeGreaterThan(GATES.length);
    const unlisted = defined.filter((each) => (each.check ? !GATES.includes(each) : !listed.has(each.summary)));
    expect(
      unlisted.map(({ name }) => name),
      'missing from GATES or PLACEMENT_WAITS',
    ).toEqual([]);
  });

  it('declares each reason once, with a description', () => {
    const codes = waitReasons().map(({ gate, reason }) => `${gate}/${reason}`);
    expect(codes).toEqual([...new Set(codes)]);
    for (const { summary, description } of waitReasons()) {
      expect(summary, 'a sentence, with its full stop').toMatch(/.\.$/);
      expect(description, 'a sentence, with its full stop').toMatch(/.\.$/);
    }
  });
});

describe('a new gate', () => {
  const maintenanceGate = defineGate({
    name: 'ToyMaintenance',
    summary: 'Holds every change on the clusters that are labelled as under maintenance.',
    reasons: { UnderMaintenance: 'The cluster has the label maintenance.' },
    check(resources, { fleet }) {
      for (const pending of resources) {
        const clusters = clustersOf(pending.changes)
          .intersect(fleet.all)
          .filter((name) => fleet.get(name).labels.maintenance !== undefined);
        const wait = maintenanceGate.wait(
          'UnderMaintenance',
          clusters,
          `${pending.subject} waits for maintenance to end`,
        );
        for (const change of pending.changes) pending.hold(change, wait);
      }
    },
  });

  const clusters = [cluster('a'), cluster('b', { labels: { maintenance: 'true' } })];
  const objects = [clusters, policy('all'), deployment('web', 1)];

  async function fleetWithGate() {
    const gates = GATES as (typeof GATES)[number][];
    gates.splice(-1, 0, maintenanceGate);
    onTestFinished(() => void gates.splice(-2, 1));
    return JobFleet.of(clusters);
  }

  async function fleetWithHold() {
    const fleet = await fleetWithGate();
    await fleet.commit(objects);
    fleet.reportHealthy('a', 'b');
    const rig = memoryRig();
    await publish(rig, fleet, objects);
    return { fleet, watcher: watcherOf(rig) };
  }

  it('holds a change, is read back from the stored ledger, and lets the change out later', async () => {
    const { fleet } = await fleetWithHold();
    expect(fleet.placed('web')).toEqual({ a: 1 });
    expect(fleet.waits('web')).toEqual(['ToyMaintenance/UnderMaintenance on b']);
    await fleet.commit(cluster('a'), cluster('b'), objects.slice(1));
    expect(fleet.placed('web')).toEqual({ a: 1, b: 1 });
    expect(fleet.waits('web')).toEqual([]);
  });

  it('is in the table of reasons', async () => {
    await fleetWithGate();
    expect(waitReasons()).toContainEqual(
      expect.objectContaining({ gate: 'ToyMaintenance', reason: 'UnderMaintenance' }),
    );
  });

  it('shows in plan', async () => {
    const text = planText(await planOn(await fleetWithGate(), objects));
    expect(text).toMatch(/Will wait\n.*\bb\b.*waits for maintenance to end/);
  });

  it('shows in explain', async () => {
    const { fleet } = await fleetWithHold();
    const live = { ...fleet.loaded, fleet: fleet.status, state: { ...fleet, heartbeats: new Map() } };
    const text = explanationText(explainResource(live, 'apps/Deployment/default/web', fleet.now));
    expect(text).toMatch(/ToyMaintenance\/UnderMaintenance on b: .*waits for maintenance to end/);
  });

  it('shows in status', async () => {
    const { watcher } = await fleetWithHold();
    expect(formatOverview(overviewOf(await watcher.observe()), false)).toMatch(/\bb\b.*waits for maintenance to end/);
  });

  it('keeps wait waiting, and is given as the cause', async () => {
    const { watcher } = await fleetWithHold();
    const stop = new AbortController();
    const clock = { random: () => 0.5, sleep: async () => stop.abort() };
    const result = await waitForCommit(watcher, {
      goal: 'healthy',
      intervalMs: 1,
      clock,
      signal: stop.signal,
      say() {},
    });
    expect(result).toMatchObject({
      outcome: 'Waiting',
      message: expect.stringContaining('waits for maintenance to end'),
    });
  });
});
