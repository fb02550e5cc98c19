// A real hub and real agents, on model clusters and a repository in memory, in virtual time.
import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { afterEach, beforeEach, expect, it, onTestFinished, vi } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { StartedLog } from '../../../src/agent/handlers/jobs/started-log.js';
import { Records } from '../../../src/agent/records.js';
import { parseStartedLine } from '../../../src/api/protocol/started-shares.js';
import { digest } from '../../../src/base/json.js';
import { linesOf } from '../../../src/base/sorted-lines.js';
import { Hub } from '../../../src/hub/hub.js';
import { KubeError } from '../../../src/kube/errors.js';
import { readLedger } from '../../../src/state/ledger-branch.js';
import { LEDGER_REF, statusRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import { clock } from '../../agent/timer-clock.js';
import { commitFiles } from '../../git/fixtures.js';
import { ModelCluster } from '../../simulation/model/cluster.js';
import { MemoryRepository } from '../../simulation/model/repository.js';
import { cronJob } from '../../support/cron-jobs.js';
import { approval, cluster, configMap, divided, job, on, policy, yamlOf } from '../../support/manifests.js';

beforeEach(() => void vi.useFakeTimers({ now: Date.parse('2030-01-01T00:00:00Z') }));
afterEach(() => void vi.useRealTimers());

const logger = pino({ level: 'silent' });
const batch = job('j', { completions: 4, parallelism: 2 });
const over = (...names) => policy('p', undefined, { ...on(...names), ...divided() });

class Fleet {
  repository = new MemoryRepository();
  sites = new Map(['a', 'b'].map((name) => [name, new ModelCluster({ clock, newId: randomUUID })]));
  succeeded = 0;
  /** How many more pods may finish. */
  budget = Infinity;
  /** The API servers refuse to create a ConfigMap whose name starts with this. */
  refused?: string;
  #stop = new AbortController();

  constructor(private readonly always = []) {
    onTestFinished(() => this.#stop.abort());
    this.restartAgents();
  }

  restartAgents(more = {}) {
    this.#stop.abort();
    this.#stop = new AbortController();
    for (const [name, site] of this.sites) {
      const options = { clock, logger, namespace: 'default', intervalMs: 10_000, remote: this.repository.remote(name) };
      void new Agent({ ...options, ...more, cluster: name, kube: this.#apiOf(site) }).run(this.#stop.signal);
    }
  }

  #apiOf(site) {
    const api = site.api('agent');
    const create = api.create.bind(api);
    api.create = (address, ...rest) =>
      this.refused && address.name.startsWith(this.refused)
        ? Promise.reject(new KubeError(403, 'Forbidden', 'exceeded quota'))
        : create(address, ...rest);
    return api;
  }

  /** Begins another fleet with this source, and has the agents follow it. */
  async startOver(...objects) {
    this.repository = new MemoryRepository();
    this.repository.setRef('refs/heads/main', commitFiles(this.repository.store, { 'all.yaml': yamlOf(objects) }));
    await this.settle();
    this.restartAgents({ adoptFleet: readLedger(this.repository.store, this.repository.refs.get(LEDGER_REF)).fleetId });
  }

  async commit(...objects) {
    const all = yamlOf(cluster('a'), cluster('b'), this.always, objects);
    this.repository.setRef('refs/heads/main', commitFiles(this.repository.store, { 'all.yaml': all }));
    await this.settle();
  }

  async settle({ recover = false } = {}) {
    const hub = new Hub({ remote: this.repository.remote('hub'), branch: 'main', path: '.', clock, logger, recover });
    for (let round = 0; round < 10; round++) {
      await hub.step();
      await vi.advanceTimersByTimeAsync(10_000);
      for (const site of this.sites.values()) {
        site.settle();
        for (const pod of site.runningPods())
          if (this.budget-- > 0 && site.finishPod(pod, 'Succeeded')) this.succeeded++;
        site.settle();
      }
    }
  }

  get outcomes() {
    const { runs } = readLedger(this.repository.store, this.repository.refs.get(LEDGER_REF));
    return [...runs.values()].map(({ outcome }) => outcome);
  }
}

const keepFor30Days = {
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Fleet',
  metadata: { name: 'fleet' },
  spec: { rememberJobsFor: '30d' },
};

it.each([
  { ledger: 'lost', status: 'kept', done: 4, outcome: 'Complete' },
  { ledger: 'set back', status: 'kept', done: 4, outcome: 'Complete' },
  { ledger: 'lost', status: 'lost', done: 4, outcome: 'Complete' },
  { ledger: 'lost', status: 'kept', done: 3, outcome: 'Lost' },
  { ledger: 'lost', status: 'kept', done: 4, outcome: 'Complete', always: [keepFor30Days] },
])(
  'a revert repeats none of $done completions, with the ledger $ledger and the reports $status',
  async ({ ledger, status, done, outcome, always }) => {
    const fleet = new Fleet(always);
    const { repository } = fleet;
    await fleet.commit();
    const backup = repository.refs.get(LEDGER_REF);
    fleet.budget = done;
    await fleet.commit(batch, over('a', 'b'));
    await fleet.commit(approval('remove', { resources: [batch] }));
    expect(fleet.succeeded).toEqual(done);
    expect(fleet.outcomes).toEqual([]);
    fleet.budget = Infinity;

    fleet.restartAgents();
    repository.setRef(LEDGER_REF, ledger === 'lost' ? undefined : backup);
    if (status === 'lost') for (const name of fleet.sites.keys()) repository.setRef(statusRef(name), undefined);
    await fleet.settle({ recover: true });
    await fleet.commit(batch, over('b'));
    expect(fleet.succeeded).toEqual(done);
    expect(fleet.outcomes).toEqual([outcome]);

    await fleet.commit(
      { ...batch, metadata: { ...batch.metadata, annotations: { 'gitmada.io/run': '2' } } },
      over('b'),
    );
    expect(fleet.succeeded).toBe(done + 4);
  },
);

it.each([
  { fleet: 'that it joins', first: 'b', again: 4 },
  { fleet: 'that begins with it, as when all state was lost', first: 'a', again: 0 },
])('a Job that a cluster has run makes $again more completions in a fleet $fleet', async ({ first, again }) => {
  const fleet = new Fleet();
  await fleet.commit(batch, over('a'));
  await fleet.commit();
  await fleet.startOver(cluster(first));
  await fleet.commit();
  await fleet.commit(batch, over('b'));
  expect(fleet.succeeded).toEqual(4 + again);
  expect(fleet.outcomes).toEqual(['Complete']);
});

it('holds back only the Job while the record of runs cannot be written', async () => {
  const fleet = new Fleet();
  const { repository } = fleet;
  fleet.refused = 'gitmada-runs';
  await fleet.commit(batch, over('a'));
  await fleet.commit(batch, configMap('app'), over('a'));
  const { works } = readReport(repository.store, repository.refs.get(statusRef('a')));
  expect(works.get('/ConfigMap/default/app')).toMatchObject({ applied: true });
  expect(works.get('batch/Job/default/j').message).toMatch(/gitmada-runs-0.*exceeded quota/);
  expect(fleet.succeeded).toBe(0);

  fleet.refused = undefined;
  await fleet.settle();
  await fleet.settle();
  expect(fleet.succeeded).toBe(4);
});

it('keeps no record of the Jobs of a fleet CronJob', async () => {
  const fleet = new Fleet();
  await fleet.commit(cronJob('t'), over('a'));
  await fleet.settle();
  const { store, refs } = fleet.repository;
  expect(fleet.succeeded).toBeGreaterThan(1);
  expect(readReport(store, refs.get(statusRef('a'))).started).toBeUndefined();
});

it('keeps at least the latest 10,000 shares, in 21 ConfigMaps', async () => {
  const site = new ModelCluster({ clock, newId: randomUUID });
  const records = new Records(site.api('agent'), 'default');
  const idOf = (n) => `${digest(n)}-0`;
  for (const [from, to] of [
    [0, 10_400],
    [10_400, 10_501],
  ]) {
    const log = await StartedLog.load(records);
    for (let n = from; n < to; n++) log.record({ id: idOf(n), state: 'Complete', succeeded: 1 }, 'fleet');
    await log.writeChanged();
  }
  const kept = [...(await StartedLog.load(records)).report('fleet').started.values()]
    .flatMap(linesOf)
    .map((line) => parseStartedLine(line).id);
  expect(kept.sort()).toEqual(Array.from({ length: 10_001 }, (_, n) => idOf(500 + n)).sort());
  expect(site.objects('ConfigMap').filter(({ metadata }) => metadata.name.startsWith('gitmada-runs'))).toHaveLength(21);
});
