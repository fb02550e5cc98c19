import { describe, expect, it } from 'vitest';
import { keyOfManifest } from '../../../../src/api/kubernetes/identity.js';
import { recoverLedger } from '../../../../src/decide/recover/recovery.js';
import { decideOffline } from '../../../../src/fleet/loading.js';
import { listRows, listingContext } from '../../../../src/status/get/listing.js';
import { workloadCells } from '../../../../src/status/get/unreported/workloads.js';
import { cronJob } from '../../../support/cron-jobs.js';
import { sourceFiles } from '../../../support/in-memory-fleet.js';
import { JobFleet } from '../../../support/job-fleet.js';
import { approval, cluster, configMap, divided, job, on, policy, yamlOf } from '../../../support/manifests.js';

const NAMES = ['a', 'b', 'c'];
const clusters = NAMES.map((name) => cluster(name));
const MINUTE = 60_000;
const START = new JobFleet().now;
const nameAt = (minute) => `t-${START / MINUTE + minute}`;
const over = (names = NAMES, spec = {}) => policy('p', [cronJob('t')], { ...on(...names), ...divided() }, spec);
const plain = cronJob('t', { fleet: false });

class CronFleet extends JobFleet {
  static async with(...objects) {
    const fleet = new CronFleet();
    await fleet.commit(clusters);
    for (const name of NAMES) fleet.report(name);
    await fleet.commit(clusters, objects);
    return fleet;
  }

  at(minute) {
    this.now = START + minute * MINUTE;
    return this.decide();
  }

  end(minute, state = 'Complete') {
    this.reportShares(this.run(nameAt(minute)).shares[0].cluster, nameAt(minute), state);
  }

  /** The minutes of the Jobs that have bindings. */
  get ticks() {
    const jobs = [...this.ledger.bindings.values()].filter(({ resource }) => resource.kind === 'Job');
    return jobs.map(({ resource }) => Number(resource.name.slice(2)) - START / MINUTE);
  }

  rows(what) {
    return listRows(what, { ...this.loaded, fleet: this.status, heartbeats: new Map(), now: this.now });
  }
}

describe('firing', () => {
  it('starts after the CronJob is first seen, fires only the latest missed tick, and never goes back', async () => {
    const fleet = await CronFleet.with(cronJob('t'), over());
    expect([fleet.ticks, fleet.codes, fleet.decision.wakeAt]).toEqual([[], [], START + MINUTE]);
    expect(fleet.at(1).wakeAt).toBe(START + 2 * MINUTE);
    for (const minute of [500.5, 0, 1, 2, 500]) fleet.at(minute);
    expect(fleet.ticks).toEqual([1, 500]);
    expect(NAMES.flatMap((name) => fleet.works(name)).map(({ manifest }) => manifest.kind)).toEqual(['Job', 'Job']);
  });

  it('spreads runs, keeps the history that is asked for, and remembers no more', async () => {
    const fleet = await CronFleet.with(cronJob('t'), over(NAMES, { preserveResourcesOnDeletion: true }));
    const used = new Set();
    for (let minute = 1; minute <= 12; minute++) {
      fleet.at(minute);
      used.add(fleet.run(nameAt(minute)).shares[0].cluster);
      fleet.end(minute, { 3: 'Failed', 5: 'Lost' }[minute]);
    }
    expect([fleet.ticks, fleet.ledger.runs.size, used.size]).toEqual([[5, 10, 11, 12], 4, 3]);
    await fleet.commit(clusters, over());
    expect([fleet.ticks, fleet.ledger.crons.size]).toEqual([[], 0]);
  });

  it('shows a failed run on the CronJob, until a later run has ended', async () => {
    const fleet = await CronFleet.with(cronJob('t'), over(['a']));
    const message = () => fleet.rows('cj')[0].cells.MESSAGE;
    fleet.at(1);
    fleet.end(1, 'Failed');
    fleet.at(2);
    expect(message()).toMatch(new RegExp(`^Job default/${nameAt(1)} on a: .*failed`));
    expect(fleet.rows('cj')[0].view.status.clusterStates).toMatchObject([
      { state: 'Failed', resource: { name: nameAt(1) } },
    ]);
    fleet.end(2);
    expect(message()).toBe('');
  });

  it("says where the last run of a cluster's own CronJob did not succeed", async () => {
    const fleet = await CronFleet.with(plain, policy('p', [plain]));
    const lastScheduleTime = '2030-01-01T00:01:00Z';
    const statuses = {
      a: { lastScheduleTime, lastSuccessfulTime: '2030-01-01T00:00:05Z' },
      b: { lastScheduleTime, lastSuccessfulTime: '2030-01-01T00:01:05Z' },
      c: { lastScheduleTime, active: [{ name: 't-1' }] },
    };
    for (const name of NAMES) fleet.report(name, { about: () => ({ status: statuses[name] }) });
    expect(fleet.rows('cj')[0].cells.MESSAGE).toMatch(/^a: The last run did not succeed/);
    const context = listingContext({ ...fleet.loaded, fleet: fleet.status, now: fleet.now });
    expect(workloadCells({}, context)).toMatchObject([
      { CLUSTERS: 'a', STATE: 'Failed' },
      { CLUSTERS: 'b, c', STATE: 'no status' },
    ]);
  });

  it('prunes past the deletion budget without approval', async () => {
    const fleet = await CronFleet.with(cronJob('t', { successfulJobsHistoryLimit: 20 }), over(['a']));
    for (let minute = 1; minute <= 12; minute++) {
      fleet.at(minute);
      fleet.end(minute);
    }
    await fleet.commit(clusters, cronJob('t', { successfulJobsHistoryLimit: 0 }), over(['a']));
    expect(fleet.ticks).toEqual([]);
  });

  it.each([
    [undefined, [1, 2]],
    [20, [1]],
  ])('under Forbid fires the missed tick when the run ends, within a deadline of %s', async (deadline, ticks) => {
    const fleet = await CronFleet.with(
      cronJob('t', { concurrencyPolicy: 'Forbid', startingDeadlineSeconds: deadline }),
      over(),
    );
    fleet.at(1);
    fleet.at(2.6);
    expect(fleet.ticks).toEqual([1]);
    expect(fleet.rows('cj')[0].cells.MESSAGE).toContain(deadline ? 'missed' : `waits for ${nameAt(1)}`);
    fleet.end(1);
    expect(fleet.ticks).toEqual(ticks);
  });

  it('keeps a failed run in its place while a share is active', async () => {
    const spec = { concurrencyPolicy: 'Forbid', failedJobsHistoryLimit: 0, run: { completions: 2, parallelism: 2 } };
    const fleet = await CronFleet.with(cronJob('t', spec), over(['a', 'b']));
    fleet.at(1);
    fleet.reportShares('a', nameAt(1), 'Failed');
    fleet.at(2);
    expect(fleet.ticks).toEqual([1]);
    fleet.reportShares('b', nameAt(1), 'Complete');
    expect(fleet.ticks).toEqual([2]);
  });

  it('replaces a running Job, and fires nothing while suspended', async () => {
    const fleet = await CronFleet.with(cronJob('t', { concurrencyPolicy: 'Replace' }), over());
    fleet.at(1);
    fleet.at(2);
    expect([fleet.ticks, fleet.ledger.runs.size]).toEqual([[2], 1]);
    await fleet.commit(clusters, cronJob('t', { suspend: true }), over());
    fleet.at(9);
    expect(fleet.ticks).toEqual([2]);
    await fleet.commit(clusters, cronJob('t'), over());
    expect(fleet.ticks).toEqual([2, 9]);
  });

  it('lets only one run wait for a cluster, and counts one that expires as failed', async () => {
    const fleet = await CronFleet.with(cronJob('t'), over(['absent']));
    for (const minute of [1, 2, 3]) fleet.at(minute);
    expect(fleet.ticks).toEqual([3]);
    const hasty = cronJob('t', { annotations: { 'gitmada.io/start-within': '10s' }, failedJobsHistoryLimit: 0 });
    await fleet.commit(clusters, cluster('mute'), hasty, policy('p', [hasty], on('mute')));
    fleet.at(4);
    expect(fleet.ticks).toEqual([4]);
    fleet.at(4.5);
    expect(fleet.ticks).toEqual([]);
  });

  it('keeps a Job as it was fired, to the last digit', async () => {
    const fleet = await CronFleet.with(
      cronJob('t', { run: { activeDeadlineSeconds: 9007199254740993n } }),
      over(['a']),
    );
    fleet.at(1);
    await fleet.commit(clusters, cronJob('t', { run: { image: 'new' } }), over(['a']));
    fleet.at(2);
    expect(fleet.manifest('a', nameAt(1)).spec.activeDeadlineSeconds).toBe(9007199254740993n);
    expect(fleet.manifest('a', nameAt(2)).spec.template.spec.containers[0].image).toBe('new');
    expect(fleet.codes).toEqual([]);
  });

  it('fires no old tick after a recovery, and prunes what it finds', async () => {
    const fleet = await CronFleet.with(cronJob('t'), over(['a']));
    fleet.at(1);
    await fleet.commit(clusters, cronJob('t', { concurrencyPolicy: 'Replace', run: { image: 'new' } }), over(['a']));
    const [{ work }] = fleet.binding(nameAt(1)).released;
    const works = new Map([[keyOfManifest(work.work.manifest), work]]);
    const branches = new Map([
      ['a', { stamp: fleet.reports.get('a').accepted, settings: { heartbeatSeconds: 10 }, works }],
    ]);
    fleet.ledger = recoverLedger({ ...fleet.loaded, branches, reports: fleet.reports, now: START + 2.5 * MINUTE });
    fleet.at(2.5);
    expect([fleet.ticks, fleet.placed(nameAt(1))]).toEqual([[1], { a: 1 }]);
    expect(fleet.codes).not.toContain('ImmutableJob');
    fleet.report('a');
    fleet.at(3);
    expect(fleet.ticks).toEqual([3]);
  });

  it('shows the CronJob and its Jobs', async () => {
    const fleet = await CronFleet.with(cronJob('t'), over());
    fleet.at(1);
    fleet.end(1);
    fleet.at(2.25);
    const [{ cells, view }] = fleet.rows('cronjobs');
    expect(cells).toMatchObject({ SCHEDULE: '* * * * *', ACTIVE: '1', 'LAST SCHEDULE': '15s', MESSAGE: '' });
    expect(view.status).toMatchObject({
      active: [{ kind: 'Job', name: nameAt(2) }],
      lastScheduleTime: '2030-01-01T00:02:00Z',
      lastSuccessfulTime: '2030-01-01T00:01:00Z',
    });
    for (const what of ['jobs', 'bindings', 'works']) expect(fleet.rows(what)).toHaveLength(2);
  });
});

describe('placing runs', () => {
  it('prefers a policy for the Jobs, and applies overrides and dependencies', async () => {
    const task = cronJob('t', { successfulJobsHistoryLimit: 0 });
    task.spec.jobTemplate.spec.template.spec.volumes = [{ name: 'v', configMap: { name: 'settings' } }];
    const overriders = { labelsOverrider: [{ operator: 'add', value: { site: 'b' } }] };
    const resourceSelectors = [{ apiVersion: 'batch/v1', kind: 'Job', name: 't' }];
    const override = {
      ...policy('o', []),
      kind: 'OverridePolicy',
      spec: { resourceSelectors, overrideRules: [{ overriders }] },
    };
    const forJobs = policy('jobs', [job('t')], on('b'), { propagateDeps: true });
    const fleet = await CronFleet.with(task, configMap('settings'), over(['a']), forJobs, override);
    expect(fleet.codes).toEqual([]);
    fleet.at(1);
    expect(fleet.manifest('b', nameAt(1)).metadata.labels).toEqual({ site: 'b' });
    expect(fleet.placed('settings')).toEqual({ b: true });
    fleet.end(1);
    expect([fleet.works('b'), fleet.codes]).toEqual([[], []]);
  });

  it('runs on every cluster when asked, and not again on one that joins', async () => {
    const objects = [cronJob('t', { annotations: { 'gitmada.io/job-scope': 'EveryCluster' } }), policy('p', undefined)];
    const fleet = await CronFleet.with(objects);
    fleet.at(1);
    for (const name of NAMES) fleet.reportShares(name, nameAt(1), 'Complete');
    await fleet.commit(clusters, cluster('d'), objects);
    fleet.report('d');
    fleet.decide();
    expect(Object.keys(fleet.placed(nameAt(1)))).toEqual(NAMES);
  });

  it('does not duplicate a waiting run when its policy changes', async () => {
    const fleet = await CronFleet.with(cronJob('t'), over(['absent']));
    fleet.at(1);
    await fleet.commit(clusters, cronJob('t'), policy('p', undefined));
    fleet.at(2);
    expect([fleet.ticks, fleet.placed(nameAt(1))]).toEqual([[1], {}]);
  });

  it.each([
    ['DuplicatedRuns', [cronJob('t'), policy('p', undefined)]],
    ['InvalidSchedule', [cronJob('t', { schedule: '* * * * 7' }), over()]],
    ['InvalidSchedule', [cronJob('t', { schedule: '@every 5s' }), over()]],
    ['InvalidTimeZone', [cronJob('t', { timeZone: 'Mars/Olympus' }), over()]],
    ['InvalidCronJob', [cronJob('t', { timezone: 'UTC' }), over()]],
    ['InvalidCronJob', [cronJob('t'.repeat(53)), policy('p', undefined, divided())]],
    ['JobNameClash', [cronJob('t'), job(nameAt(9)), policy('p', undefined, divided())]],
  ])('reports %s before any tick', async (code, objects) => {
    const files = sourceFiles({ 'clusters.yaml': yamlOf(clusters), 'cron.yaml': yamlOf(objects) });
    expect((await decideOffline(files, START)).diagnostics).toMatchObject([
      { severity: 'error', code, file: 'cron.yaml', line: 1 },
    ]);
  });
});

describe('handing a CronJob over', () => {
  it('adds it to the new cluster only once the old one reports it gone', async () => {
    const fleet = await CronFleet.with(plain, over(['a']));
    await fleet.commit(clusters, plain, over(['b']));
    expect([fleet.placed('t'), fleet.waits('t')]).toEqual([{}, ['CronHandover/AwaitingRemoval on b']]);
    fleet.report('a', { deletions: [{ key: 'batch/CronJob/default/t', reason: 'Terminating' }] });
    fleet.decide();
    expect(fleet.placed('t')).toEqual({});
    fleet.report('a');
    fleet.decide();
    expect(fleet.placed('t')).toEqual({ b: true });
  });

  it.each([
    ['gitmada unjoin a --forget', [clusters.slice(1), plain, approval('x', { clusters: ['a'], forget: true })]],
    [
      'job-handover: Force',
      [clusters, cronJob('t', { fleet: false, annotations: { 'gitmada.io/job-handover': 'Force' } })],
    ],
  ])('has the way out that it names: %s', async (words, objects) => {
    const fleet = await CronFleet.with(plain, over(['a']));
    await fleet.commit(clusters, plain, over(['b']));
    expect(fleet.binding('t').waits[0].message).toContain(words);
    await fleet.commit(objects, over(['b']));
    expect(fleet.placed('t')).toEqual({ b: true });
  });

  it.each([false, true])('passes from the clusters to the hub and back, preserved: %s', async (preserved) => {
    const placement = over(['a'], { preserveResourcesOnDeletion: preserved });
    const fleet = await CronFleet.with(plain, placement);
    fleet.report('a');
    await fleet.commit(clusters, cronJob('t'), placement);
    if (preserved) {
      expect(fleet.works('a')).toMatchObject([{ preserveOnDeletion: false }]);
      fleet.report('a');
    }
    fleet.at(2);
    expect([fleet.works('a'), fleet.waits('t')]).toEqual([[], ['CronHandover/AwaitingRemoval on a']]);
    fleet.report('a');
    fleet.at(2.9);
    fleet.at(3);
    fleet.at(4);
    expect(fleet.ticks).toEqual([4]);

    await fleet.commit(clusters, plain, placement);
    expect(fleet.waits('t')).toEqual(['CronHandover/HubFiring on a']);
    fleet.at(5);
    expect([fleet.ticks, fleet.placed('t')]).toEqual([[4], { a: true }]);
    fleet.end(4);
    expect([fleet.ticks, fleet.ledger.crons.size]).toEqual([[], 0]);
  });

  it('leaves the copies in the clusters while the fleet CronJob is wrong', async () => {
    const fleet = await CronFleet.with(plain, policy('p', undefined));
    await fleet.commit(clusters, cronJob('t'), policy('p', undefined));
    expect([Object.keys(fleet.placed('t')), fleet.codes]).toEqual([NAMES, ['DuplicatedRuns']]);
  });
});
