import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { keyOfManifest } from '../../../../src/api/kubernetes/identity.js';
import { objectKeyOf } from '../../../../src/api/ledger/ledger.js';
import { parseShareId, runIdOf } from '../../../../src/decide/features/jobs/identity.js';
import { recoverLedger } from '../../../../src/decide/recover/recovery.js';
import { pendingDeletions } from '../../../../src/status/get/deletions.js';
import { JobFleet } from '../../../support/job-fleet.js';
import { approval, cluster, divided, job, on, policy } from '../../../support/manifests.js';

const NAMES = ['a', 'b', 'c'];
const COMPLETIONS = 8;

/** A cluster with its agent. It acts on the branch that it last fetched, and counts its own pods. */
class Site {
  branch;
  jobs = new Map();
  shareReports = new Map();
  reports = [];
  made = 0;

  constructor(name, succeed) {
    Object.assign(this, { name, succeed });
  }

  fetch(branch) {
    if (!branch) return;
    this.branch = branch;
    const listed = new Set([...branch.works.values()].map(({ work }) => work.share.id));
    for (const kept of [this.jobs, this.shareReports])
      for (const id of kept.keys()) if (!listed.has(id)) kept.delete(id);
  }

  /** Takes each share one step: a claim, one pod, or an end. */
  work() {
    for (const [key, { work }] of this.branch?.works ?? []) {
      const { id, phase, withdraw } = work.share;
      const shareReport = this.shareReports.get(id);
      const live = this.jobs.get(id);
      const set = (state) =>
        this.shareReports.set(id, {
          ...shareReport,
          id,
          state,
          uid: live?.uid ?? shareReport?.uid,
          succeeded: live?.done,
        });
      if (shareReport && shareReport.state !== 'Claimed') continue;
      if (shareReport ? !live : phase === 'Started') set('Lost');
      else if (!shareReport && phase === 'Closed') continue;
      else if (!shareReport && withdraw) set('NeverStarted');
      else if (!shareReport) {
        const uid = `${this.name}-${this.made++}`;
        this.jobs.set(id, { uid, done: 0, completions: work.manifest.spec.completions });
        this.shareReports.set(id, { id, state: 'Claimed', uid });
      } else if (this.reports.at(-1)?.works.get(key)?.share?.uid === live.uid) {
        expect(work.manifest.spec.completions, 'an immutable field').toBe(live.completions);
        // Under Drain, the pod that is running still finishes.
        if (withdraw !== 'Stop') {
          live.done++;
          this.succeed(parseShareId(id).runId, this.name);
        }
        set(
          live.done === live.completions ? 'Complete' : ['Drain', 'Stop'].includes(withdraw) ? 'Withdrawn' : 'Claimed',
        );
      }
    }
  }

  push() {
    if (!this.branch) return;
    const works = [...this.branch.works].map(([key, { id, work }]) => [
      key,
      { work: id, applied: true, health: 'Unknown', share: this.shareReports.get(work.share.id) },
    ]);
    this.reports.push({
      cluster: this.name,
      accepted: this.branch.stamp,
      status: {},
      works: new Map(works),
      deletions: [],
    });
  }

  /** Only the status branch survives. */
  wipe() {
    this.jobs.clear();
    const pushed = [...(this.reports.at(-1)?.works.values() ?? [])].flatMap(({ share }) => share ?? []);
    this.shareReports = new Map(pushed.map((shareReport) => [shareReport.id, shareReport]));
    this.branch = undefined;
  }
}

function branchOf({ fleetId, epoch, sequence, members, bindings }, name) {
  const member = members.get(name);
  if (!member) return undefined;
  const works = [...bindings.values()].flatMap((binding) =>
    binding.released
      .filter(({ clusters }) => clusters.has(name))
      .map((group) => [objectKeyOf(binding, group), group.work]),
  );
  return {
    stamp: { fleetId, epoch, sequence, cluster: name, membershipId: member.membershipId, ledgerCommit: 'none' },
    settings: { heartbeatSeconds: member.heartbeatSeconds, keepWorkloads: member.leaving?.keepWorkloads },
    works: new Map(works),
  };
}

class World {
  fleet = new JobFleet();
  /** The cluster of each pod that succeeded, by run. */
  succeeded = new Map();
  /** Runs of which a recovery found no trace at all. */
  untraceable = new Set();
  /** Runs of which it found only shares, and so not the size. */
  unsized = new Set();
  sites = new Map(
    NAMES.map((name) => [name, new Site(name, (run, where) => this.succeeded.set(run, [...this.podsOf(run), where]))]),
  );
  ledgers = [];
  approvals = [];
  source = { joined: NAMES, placed: ['a', 'b'], present: true, governed: true, run: '1', parallelism: 2 };
  history = [];

  constructor(shape) {
    this.shape = shape;
  }

  podsOf(run) {
    return this.succeeded.get(run) ?? [];
  }

  get job() {
    const { run, parallelism, image, suspend, handover } = this.source;
    const annotations = {
      'gitmada.io/run': run,
      'gitmada.io/job-handover': this.shape.handover ?? handover,
      'gitmada.io/job-scope': this.shape.scope,
    };
    return job('j', {
      completions: COMPLETIONS,
      parallelism,
      image,
      suspend,
      metadata: { namespace: 'default', annotations },
      ...this.shape.spec,
    });
  }

  async edit(change) {
    this.history.push(this.source);
    this.source = { ...this.source, ...change };
    const { joined, placed, present, governed, suspended } = this.source;
    const suspension = suspended && { dispatchingOnClusters: { clusterNames: [suspended] } };
    await this.fleet.commit(
      joined.map((name) => cluster(name)),
      present ? this.job : [],
      governed ? policy('p', undefined, this.shape.placement(placed, this.history.length), { suspension }) : [],
      this.approvals,
    );
    this.ledgers.push(this.fleet.ledger);
  }

  approve(spec) {
    this.approvals.push(approval(`approval-${this.approvals.length}`, spec));
  }

  /** The hub reads the status branch, or one of its earlier commits. */
  readStatus(name, behind = 0) {
    const report = this.sites.get(name).reports.at(-1 - behind);
    if (report) this.fleet.reports.set(name, report);
    this.fleet.decide();
    this.ledgers.push(this.fleet.ledger);
  }

  sync(names = NAMES) {
    for (const name of names) {
      const site = this.sites.get(name);
      site.fetch(branchOf(this.fleet.ledger, name));
      site.work();
      site.push();
      if (site.reports.length > 0) this.fleet.reports.set(name, site.reports.at(-1));
    }
    this.fleet.decide();
    this.ledgers.push(this.fleet.ledger);
  }

  /** `age` picks the backup that the ledger is restored from, if there is one. The work branches are those of `shown`. */
  recover(age, shown = this.fleet.ledger) {
    const { fleet } = this;
    const stale = age === undefined ? undefined : this.ledgers.at(-1 - age);
    const branches = new Map([...shown.members.keys()].map((name) => [name, branchOf(shown, name)]));
    const traced = [...branches.values()].flatMap(({ works }) =>
      [...works.values()].map(({ work }) => parseShareId(work.share.id).runId),
    );
    for (const id of fleet.ledger.runs.keys()) {
      if (stale?.runs.has(id) || (this.source.present && id === runIdOf(this.job))) continue;
      (traced.includes(id) ? this.unsized : this.untraceable).add(id);
    }
    const { reports, now, loaded } = fleet;
    fleet.ledger = recoverLedger({ ...loaded, stale, branches, reports, now, newFleetId: 'test' });
    fleet.decide();
    this.ledgers = [fleet.ledger];
  }

  settle() {
    this.fleet.heartbeatStates = new Map(NAMES.map((name) => [name, { commit: 'again', silent: false }]));
    for (let round = 0, quiet = 0; quiet < 2; round++) {
      expect(round, 'rounds until the fleet is quiet').toBeLessThan(10 * COMPLETIONS);
      const state = () => JSON.stringify([this.fleet.ledger.sequence, [...this.succeeded]]);
      const before = state();
      this.sync();
      quiet = state() === before ? quiet + 1 : 0;
    }
  }
}

const EVENTS = {
  sync: (world) => world.sync(),
  syncOne: (world, name) => world.sync([name]),
  fetch: (world, name) => world.sites.get(name).fetch(branchOf(world.fleet.ledger, name)),
  work: (world, name) => world.sites.get(name).work(),
  push: (world, name) => world.sites.get(name).push(),
  readStatus: (world, name, n) => world.readStatus(name, n % 4),
  wipe: (world, name) => world.sites.get(name).wipe(),
  silence: (world, name, n) => world.fleet.heartbeatStates.set(name, { commit: `beat-${n}`, silent: n % 2 === 0 }),
  place: (world, name, n) =>
    world.edit({ placed: [name, ...NAMES.filter((each, bit) => each !== name && n & (1 << bit))] }),
  remove: (world) => world.edit({ present: !world.source.present }),
  revert: (world, _, n) => world.edit(world.history.at(-1 - (n % 2))),
  rerun: (world, _, n) => world.edit({ run: String(n % 2) }),
  tune: (world, name, n) =>
    world.edit(
      [
        { parallelism: 1 },
        { parallelism: 4 },
        { handover: 'Restart' },
        { governed: !world.source.governed },
        { image: world.source.image ? undefined : 'other' },
        { suspend: !world.source.suspend },
        { suspended: name },
        { suspended: undefined },
      ][n],
    ),
  join: (world, name) => world.edit({ joined: [...new Set([...world.source.joined, name])] }),
  unjoin: (world, name, n) => {
    const how = [undefined, {}, { keepWorkloads: true }, { forget: true }][n % 4];
    if (how) world.approve({ clusters: [name], ...how });
    return world.edit({ joined: world.source.joined.filter((each) => each !== name) });
  },
  recover: (world, _, n) => world.recover(n % 2 ? undefined : n * 2),
};

const events = fc.array(
  fc.tuple(
    fc.constantFrom(
      ...Object.keys(EVENTS),
      'sync',
      'sync',
      'sync',
      'syncOne',
      'syncOne',
      'place',
      'place',
      'join',
      'recover',
    ),
    fc.constantFrom(...NAMES),
    fc.nat(7),
  ),
  { maxLength: 20, size: 'max' },
);

const split = (names) => ({ ...on(...names), ...divided() });
const once = (pods) => pods.length;
const mostInOneCluster = (pods) => Math.max(...NAMES.map((name) => pods.filter((each) => each === name).length));

/** `count` gives the number that must never pass the Job's completions. */
const SHAPES = {
  divided: { placement: split, count: once },
  indexed: { placement: split, spec: { completionMode: 'Indexed' }, count: once },
  'one copy': { placement: ([first]) => on(first), count: once },
  'now divided, now one copy': { placement: (names, edit) => (edit % 2 ? split(names) : on(names[0])), count: once },
  duplicated: { placement: (names) => on(...names), count: (pods) => pods.length / NAMES.length },
  'forced, and so free to repeat': { placement: split, handover: 'Force', count: () => 0 },
  'every cluster': { placement: (names) => on(...names), scope: 'EveryCluster', count: mostInOneCluster },
};

async function play(shape, script) {
  const world = new World(shape);
  const { fleet } = world;
  await world.edit({});
  // The clusters report, and then claim their shares, so that the events meet a run that is under way.
  world.sync();
  world.sync();
  for (const [event, ...args] of script) await EVENTS[event](world, ...args);
  world.settle();

  const traceable = [...world.succeeded].filter(([id]) => !world.untraceable.has(id));
  for (const [, pods] of traceable) expect(shape.count(pods), 'completions').toBeLessThanOrEqual(COMPLETIONS);
  for (const { id, outcome } of fleet.ledger.runs.values()) {
    if (outcome === 'Complete' && !world.unsized.has(id))
      expect(world.podsOf(id).length, 'called Complete').toBeGreaterThanOrEqual(COMPLETIONS);
  }
  if (world.source.present) {
    const { waits, schedule } = fleet.binding('j');
    const reason = fleet.run('j')?.outcome ?? waits[0] ?? schedule?.message ?? fleet.codes[0];
    expect(reason, 'an end, or a reason to wait').toBeDefined();
  }

  world.approve({ resources: [world.job] });
  await world.edit({ present: false, governed: true, suspended: undefined });
  world.settle();
  expect(fleet.binding('j'), 'the binding of a removed Job').toBeUndefined();
  for (const name of fleet.ledger.members.keys()) expect([...world.sites.get(name).jobs], name).toEqual([]);
}

describe('whatever happens to the source, the links and the ledger', () => {
  it.each(Object.keys(SHAPES))(
    'a Job repeats no completion, ends or says why, and can be removed: %s',
    (name) =>
      fc.assert(
        fc.asyncProperty(events, (script) => play(SHAPES[name], script)),
        { seed: 7, numRuns: 15, endOnFailure: true, examples: [[[['place', 'c', 0]]]] },
      ),
    120_000,
  );
});

describe('a recovered run', () => {
  async function started(shape, source = {}) {
    const world = new World(SHAPES[shape]);
    await world.edit(source);
    world.sync();
    world.sync();
    return world;
  }

  it('stays divided though its policy now duplicates, and so does all its work', async () => {
    const world = await started('divided');
    world.shape = SHAPES['one copy'];
    await world.edit({ placed: ['c'] });
    world.recover();
    world.settle();
    expect(world.fleet.run('j').outcome).toBe('Complete');
    expect(world.podsOf(runIdOf(world.job))).toHaveLength(COMPLETIONS);
  });

  it('for every cluster is not repeated where it ran after the backup, and says that it spreads no further', async () => {
    const world = await started('every cluster', { placed: ['a'] });
    world.settle();
    const backup = world.ledgers.length;
    await world.edit({ placed: ['a', 'b'] });
    world.settle();
    for (const present of [false, true]) await world.edit({ present });
    world.settle();
    world.recover(world.ledgers.length - backup);
    world.settle();
    expect(mostInOneCluster(world.podsOf(runIdOf(world.job)))).toBe(COMPLETIONS);
    expect(world.fleet.codes).toEqual(['JobSealed']);
  });

  it('starts no share again that has been handed over since the backup of the whole repository', async () => {
    const world = new World(SHAPES['one copy']);
    await world.edit({ placed: ['a'] });
    world.sync();
    const [backup, age] = [world.fleet.ledger, world.ledgers.length];
    expect(world.fleet.run('j').shares).toMatchObject([{ cluster: 'a', state: 'Published' }]);
    await world.edit({ placed: ['b'] });
    world.settle();
    await world.edit({ placed: ['a'] });
    world.recover(world.ledgers.length - age, backup);
    world.settle();
    expect(world.podsOf(runIdOf(world.job))).toHaveLength(COMPLETIONS);
    expect(world.fleet.run('j').outcome).toBe('Lost');
  });

  it.each([true, false])(
    'has a Lost copy for each that the older ledger wanted and no branch shows (in the source: %s)',
    async (present) => {
      const world = new World(SHAPES.duplicated);
      await world.edit({ placed: ['a'] });
      world.sync();
      world.sync();
      const backup = world.fleet.ledger;
      await world.edit({ placed: ['a', 'b', 'c'] });
      await world.edit({ present });
      world.recover(1, backup);
      await world.edit({ present: true });
      world.settle();
      expect(world.fleet.shares('j')).toEqual(['a 8×2 Complete', '8×1 Lost', '8×1 Lost']);
      expect(world.fleet.run('j').outcome).toBe('Lost');
    },
  );

  it('under Force does again as many of its lost copies as it has clusters for', async () => {
    const world = new World(SHAPES.duplicated);
    await world.edit({ placed: ['a', 'b', 'c'], handover: 'Force' });
    world.recover(0);
    await world.edit({ placed: ['a', 'b'] });
    world.settle();
    expect(world.fleet.run('j').outcome).toBe('Complete');
    expect(world.podsOf(runIdOf(world.job))).toHaveLength(2 * COMPLETIONS);
  });

  it('for every cluster stays Lost under Force, if no cluster can be given what was lost', async () => {
    const world = await started('every cluster', { placed: ['a'] });
    for (const present of [false, true]) await world.edit({ present, handover: 'Force' });
    world.recover();
    world.settle();
    expect(world.fleet.run('j').outcome).toBe('Lost');
  });

  it('for every cluster ends without the copy of a cluster that has left its policy', async () => {
    const world = await started('every cluster');
    world.recover();
    await world.edit({ placed: ['b', 'c'] });
    world.settle();
    expect(world.fleet.run('j').outcome).toBe('Complete');
    expect(world.fleet.binding('j').schedule.assignments).toEqual([]);
  });
});

it("does not pass off a silent cluster's stuck deletion of a Job as news", async () => {
  const fleet = await JobFleet.of([cluster('a')]);
  fleet.report('a', { deletions: [{ key: keyOfManifest(job('j')), reason: 'Terminating' }] });
  const messages = () => pendingDeletions({ fleet: fleet.status }).map(({ message }) => message);
  expect(messages()).toEqual([undefined]);
  fleet.heartbeatStates.set('a', { commit: 'last', silent: true });
  fleet.decide();
  expect(messages()).toEqual([expect.stringContaining('stopped reporting')]);
});

it('shows a share as started once it is claimed, before the hub has looked', async () => {
  const fleet = await JobFleet.of([cluster('a')]);
  await fleet.commit(cluster('a'), job('j'), policy('p', undefined, on('a')));
  const [{ share }] = fleet.works('a');
  fleet.shareReports.set(`a ${share.id}`, { id: share.id, state: 'Claimed', uid: 'claimed' });
  fleet.report('a');
  expect(fleet.status.shares(fleet.run('j'))).toMatchObject([{ state: 'Started' }]);
});
