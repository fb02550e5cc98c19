import { describe, expect, it } from 'vitest';
import { dryRun } from '../../src/agent/dry-run/dry-run.js';
import { generateSigningKey, parseSigningKey } from '../../src/crypto/ssh-keys.js';
import { statusRef, workRef } from '../../src/state/refs.js';
import { type AgentRig, CLUSTER, FLEET_LABEL, until, useCluster } from './agent-rig.js';
import {
  FINALIZER,
  crashAt,
  dropInventory,
  dropStatus,
  finish,
  waitUntilGone,
  jobOf,
  waitForJob,
  linkDown,
  podNamed,
  podsOf,
  podsInJournal,
  remoteWith,
  waitForRunningPods,
  share,
  shareStatus,
  waitForShare,
} from './agent-shares.js';

const rig = useCluster();
const PAST = '2020-01-01T00:00:00Z';
/** Kubernetes 1.25 and 1.26 put an annotation of their own on every Job. */
const ours = (annotations = {}) => Object.entries(annotations).filter(([name]) => name.startsWith('gitmada.io/'));

describe('starting a share', () => {
  it('claims, releases, reports the outcome, and only then drops the finalizer', async () => {
    const r = rig('life');
    const [good, bad] = [jobOf(r, 'good', { completions: 2 }), jobOf(r, 'bad', { backoffLimit: 0 }, 'fail')];
    await r.publish([share(good), share(bad)]);
    const { stop } = r.start();
    await finish(r, (await waitForRunningPods(r, good, 1))[0]!);
    const { uid, finalizers, annotations } = (await r.get(good)).metadata;
    expect([finalizers, ours(annotations)]).toEqual([[FINALIZER], [['gitmada.io/share', 'good-0']]]);
    await waitForShare(r, good, { id: 'good-0', state: 'Claimed', uid, succeeded: 1 });
    await finish(r, (await waitForRunningPods(r, good, 1))[0]!);
    const times = { startTime: expect.any(String), completionTime: expect.any(String) };
    await waitForShare(r, good, { state: 'Complete', uid, succeeded: 2, failed: 0, ...times });
    await waitForShare(r, bad, { state: 'Failed', failed: 1, ...times });
    await until(async () => expect((await r.get(good)).metadata.finalizers).toBeUndefined());
    await stop();

    await r.delete(good);
    await waitUntilGone(r, good);
    await r.sync([share(good, { phase: 'Closed' }), share(bad)], { stamp: { membershipId: 'second', epoch: 2 } });
    expect(await r.reportOn(good)).toMatchObject({ applied: true, health: 'Healthy', share: { state: 'Complete' } });
    expect(await r.reportOn(bad)).toMatchObject({ applied: true, health: 'Unhealthy' });
    expect([await r.get(good), podsInJournal(r, good).length]).toEqual([undefined, 2]);
  });

  it('runs once, whichever write the agent crashes at', async () => {
    let crashed = true;
    let nth = 0;
    const r = rig('crash');
    await r.sync([r.configMap('settings')]);
    const jobs = [];
    while (crashed) {
      const job = jobOf(r, `job${++nth}`, { ttlSecondsAfterFinished: 0 }, 'succeed');
      jobs.push(job);
      await r.publish(jobs.map((each) => share(each)));
      crashed = await crashAt(r, nth);
      const { stop } = r.start();
      await waitForShare(r, job, { state: 'Complete', succeeded: 1 });
      await waitUntilGone(r, job);
      await stop();
    }
    expect(nth).toBeGreaterThan(6);
    expect(jobs.map((job) => podsInJournal(r, job).length)).toEqual(jobs.map(() => 1));
  });

  it('waits for its claim to be known to have landed, and expires meanwhile', async () => {
    const r = rig('offline');
    const [lost, late, never] = ['lost', 'late', 'never'].map((name) => jobOf(r, name));
    await r.publish([share(lost), share(late), share(never, { startBy: PAST })]);
    expect(await r.once({ remote: remoteWith(r, { push: linkDown }) })).toEqual(['Cannot report: The link is down']);
    const unanswered = remoteWith(r, { push: (...args) => r.remote.push(...args).then(linkDown) });
    expect(await r.once({ remote: unanswered })).toHaveLength(1);
    const { uid } = (await r.get(late)).metadata;
    expect(await shareStatus(r, late)).toMatchObject({ state: 'Claimed', uid });
    expect([(await r.get(lost)).spec.suspend, await r.list('pods')]).toEqual([true, []]);

    await r.sync([share(lost), share(late, { startBy: PAST }), share(never, { startBy: PAST })]);
    expect(await shareStatus(r, late)).toMatchObject({ state: 'Expired', uid });
    expect(await shareStatus(r, never)).toEqual({ id: 'never-0', state: 'Expired' });
    await waitForRunningPods(r, lost, 1);
    expect([await r.get(late), await r.get(never), podsInJournal(r, late)]).toEqual([undefined, undefined, []]);
  });

  it('refuses a Job without a share, and a foreign Job even under Overwrite', async () => {
    const r = rig('refused');
    const [bare, taken, closed, started] = ['bare', 'taken', 'closed', 'started'].map((name) => jobOf(r, name));
    await r.create(r.namespace());
    const theirs = await r.create(jobOf(r, 'taken', { suspend: true }));
    await r.publish([
      bare,
      share(taken, {}, { conflictResolution: 'Overwrite' }),
      share(closed, { phase: 'Closed' }),
      share(started, { phase: 'Started' }),
    ]);
    expect(await r.once()).toHaveLength(2);
    expect(await r.reportOn(bare)).toMatchObject({ applied: false, reason: 'NoShare' });
    expect(await r.reportOn(taken)).toMatchObject({ reason: 'Conflict', message: expect.stringContaining('rename') });
    expect([await shareStatus(r, taken), (await r.reportOn(closed))?.applied]).toEqual([undefined, true]);
    expect(await shareStatus(r, started)).toEqual({ id: 'started-0', state: 'Lost' });
    expect(await Promise.all([bare, closed, started].map((job) => r.get(job)))).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
    await r.sync([]);
    expect((await r.get(taken)).metadata.uid).toBe(theirs.metadata.uid);
  });

  it('replaces an earlier run of the same name, once its pods are gone', async () => {
    const r = rig('rerun');
    const [first, second] = [jobOf(r, 'job'), jobOf(r, 'job', { completions: 2 }, 'succeed')];
    await r.sync([share(first)]);
    const pod = podNamed(r, (await waitForRunningPods(r, first, 1))[0]!);
    await r.patch(pod, { metadata: { finalizers: ['example.com/slow'] } });
    await r.publish([share(second, { id: 'other-0' })]);
    r.start();
    await until(async () => expect((await r.reportOn(second))?.message).toContain('pods are stopping'));
    expect([await r.get(second), await shareStatus(r, second)]).toEqual([undefined, undefined]);
    await r.patch(pod, { metadata: { finalizers: null } });
    await waitForShare(r, second, { id: 'other-0', state: 'Complete', succeeded: 2 });
    expect(await podsOf(r, second)).toHaveLength(2);
  });

  it('runs once under two agents that do not see each other', async () => {
    const r = rig('twins');
    const jobs = ['a', 'b', 'c', 'd'].map((name) => jobOf(r, name, { ttlSecondsAfterFinished: 0 }, 'succeed'));
    await r.publish(jobs.map((job) => share(job)));
    r.start();
    r.start({ namespace: 'twins-other' });
    for (const job of jobs) {
      await waitForShare(r, job, { state: 'Complete' });
      await waitUntilGone(r, job);
    }
    expect(jobs.map((job) => podsInJournal(r, job).length)).toEqual([1, 1, 1, 1]);
  });

  it('loses the race against a claim from another cluster, and never releases its own Job', async () => {
    const r = rig('race');
    const job = jobOf(r, 'job');
    await r.sync([share(job)]);
    await waitForRunningPods(r, job, 1);
    const [claim, { uid }] = [await r.tip(statusRef(CLUSTER)), (await shareStatus(r, job))!];
    await r.patch(job, { metadata: { finalizers: null } });
    await r.delete(job);
    await waitUntilGone(r, job);
    await dropStatus(r);

    // The other cluster's claim lands between our read and our push.
    let raced: Promise<void> | undefined;
    const push: typeof r.remote.push = async (...args) => {
      await (raced ??= r.setRef(statusRef(CLUSTER), claim));
      return r.remote.push(...args);
    };
    expect(await r.once({ namespace: 'race-other', remote: remoteWith(r, { push }) })).toEqual([]);
    expect(await shareStatus(r, job)).toMatchObject({ state: 'Lost', uid });
    await waitUntilGone(r, job);
    expect(podsInJournal(r, job)).toHaveLength(1);
  });
});

describe('the status of a share', () => {
  it('outlives a TTL of 0 with the agent down, and the loss of either the status branch or the inventory', async () => {
    const r = rig('memory');
    const job = jobOf(r, 'job', { ttlSecondsAfterFinished: 0 });
    await r.sync([share(job)]);
    await finish(r, (await waitForRunningPods(r, job, 1))[0]!);
    await waitForJob(r, job, { metadata: { deletionTimestamp: expect.any(String) } });
    await r.once({ remote: remoteWith(r, { push: linkDown }) });
    expect((await r.get(job)).metadata.finalizers).toContain(FINALIZER);
    expect(await r.once()).toEqual([]);
    await waitUntilGone(r, job);
    const outcome = await shareStatus(r, job);
    expect(outcome).toMatchObject({ state: 'Complete', succeeded: 1 });
    for (const lose of [dropStatus, dropInventory, dropStatus]) {
      await lose(r);
      expect(await r.once()).toEqual([]);
      expect([await shareStatus(r, job), await r.get(job)]).toEqual([outcome, undefined]);
    }
    expect(podsInJournal(r, job)).toHaveLength(1);
  });

  it('stays through errors, a hold, a refused commit and an agent with an older commit', async () => {
    const r = rig('kept');
    const job = jobOf(r, 'job');
    const older = await r.publish([]);
    await r.sync([share(job)]);
    const claim = { state: 'Claimed', uid: (await r.get(job)).metadata.uid };
    const get: typeof r.kube.get = (address) => (address.type.kind === 'Job' ? linkDown() : r.kube.get(address));
    expect(await r.once({ kube: { ...r.kube, get } })).toHaveLength(1);
    expect(await r.reportOn(job)).toMatchObject({ reason: 'ApplyFailed', share: claim });

    await r.patch(job, { metadata: { annotations: { 'gitmada.io/hold': 'x' } } });
    await r.sync([share(job, { withdraw: 'Stop' })]);
    expect(await r.reportOn(job)).toMatchObject({ reason: 'Held', share: claim });

    await r.setRef(workRef(CLUSTER), older);
    expect((await r.once({ namespace: 'kept-other' })).join()).toContain('this agent has only 1.1');
    expect((await r.once()).join()).toContain('Refused');
    expect([(await r.report()).refusal?.reason, await shareStatus(r, job)]).toMatchObject(['Stale', claim]);
  });
});

describe('a released Job', () => {
  it('follows what may change, is not resumed, and otherwise sees no writes', async () => {
    const r = rig('follow');
    const limits = { ttlSecondsAfterFinished: 500, activeDeadlineSeconds: 900 };
    const job = jobOf(r, 'job', { completions: 5, ...limits }, 'run', { labels: { a: '1', b: '1' } });
    await r.sync([share(job)]);
    await waitForRunningPods(r, job, 1);
    await r.patch(job, { metadata: { labels: { theirs: 'x' } } });
    const metadata = { labels: { a: '2' }, annotations: { note: 'x' } };
    const next = jobOf(r, 'job', { completions: 9, parallelism: 2, activeDeadlineSeconds: 800 }, 'run', metadata);
    await r.sync([share(next, { phase: 'Started' })]);
    await waitForRunningPods(r, job, 2);
    const live = await r.get(job);
    expect(live.metadata.labels).toEqual({ a: '2', theirs: 'x', [FLEET_LABEL]: 'follow' });
    expect(live).toMatchObject({ metadata, spec: { completions: 5, activeDeadlineSeconds: 800 } });
    expect(live.spec.ttlSecondsAfterFinished).toBeUndefined();

    await r.patch(job, { spec: { suspend: true } });
    const writes = await r.recordWrites();
    expect(await r.once()).toEqual([]);
    expect((await writes()).filter(({ objectRef }) => objectRef?.resource === 'jobs')).toEqual([]);
    expect(await r.reportOn(job)).toMatchObject({ applied: true, share: { state: 'Claimed' } });
  });

  it('is neither started nor withdrawn by a dry run, which only lists those actions', async () => {
    const r = rig('dry');
    const [old, fresh, unwanted] = ['old', 'fresh', 'unwanted'].map((name) => jobOf(r, name));
    await r.sync([share(old)]);
    await r.publish([share(old, { withdraw: 'Drain' }), share(fresh), share(unwanted, { withdraw: 'Drain' })]);
    const changes = await dryRun(r.options(), new AbortController().signal);
    expect(changes.map(({ action }) => action)).toEqual(['start', 'withdraw', 'withdraw']);
    expect([await r.get(fresh), (await r.get(old)).metadata.deletionTimestamp]).toEqual([undefined, undefined]);
  });
});

describe('withdrawing a share', () => {
  it('counts pods that were collected, that finish meanwhile, and that finish while the agent is down', async () => {
    const r = rig('drain');
    const job = jobOf(r, 'job', { completions: 4, parallelism: 3 });
    await r.sync([share(job)]);
    const [early] = await waitForRunningPods(r, job, 3);
    await finish(r, early!);
    await waitForJob(r, job, { status: { succeeded: 1 } });
    await r.delete(podNamed(r, early!));
    const [one, two, three] = await waitForRunningPods(r, job, 3);

    // One pod finishes between the count and the deletion.
    let finished: Promise<void> | undefined;
    const remove: typeof r.kube.delete = async (...args) => {
      await (finished ??= finish(r, one!));
      return r.kube.delete(...args);
    };
    await r.sync([share(job, { withdraw: 'Drain' })], {}, { kube: { ...r.kube, delete: remove } });
    expect(await r.reportOn(job)).toMatchObject({ reason: 'Draining', share: { state: 'Claimed', succeeded: 2 } });
    await finish(r, two!);
    await finish(r, three!, 'Failed');
    for (const name of [one, two]) await r.delete(podNamed(r, name!));

    expect(await r.once()).toEqual([]);
    expect(await shareStatus(r, job)).toMatchObject({ state: 'Withdrawn', succeeded: 3, failed: 1 });
    expect([podsInJournal(r, job, 'Succeeded').length, podsInJournal(r, job, 'Killed')]).toEqual([3, []]);
    await waitUntilGone(r, job);
  });

  it('counts exactly while pods come and go, whichever write the agent crashes at', async () => {
    const r = rig('busy');
    const job = jobOf(r, 'job', { completions: 1000, parallelism: 3 }, 'succeed');
    await r.sync([share(job)]);
    await until(() => expect(podsInJournal(r, job, 'Succeeded').length).toBeGreaterThan(3));
    await r.publish([share(job, { withdraw: 'Drain' })]);
    for (let nth = 1; (await shareStatus(r, job))?.state === 'Claimed'; nth++) await crashAt(r, Math.ceil(nth / 2));
    expect(await r.once()).toEqual([]);
    await waitUntilGone(r, job);
    expect(await shareStatus(r, job)).toMatchObject({
      state: 'Withdrawn',
      succeeded: podsInJournal(r, job, 'Succeeded').length,
      failed: 0,
    });
  });

  it('counts exactly a Job that changes whenever its pods are listed', async () => {
    const r = rig('restless');
    const job = jobOf(r, 'job', { completions: 1000, parallelism: 3 }, 'succeed');
    await r.sync([share(job)]);
    await until(() => expect(podsInJournal(r, job, 'Succeeded').length).toBeGreaterThan(3));
    let changes = 0;
    const list: typeof r.kube.list = async function* (query, signal) {
      yield* r.kube.list(query, signal);
      const live = query.type.kind === 'Pod' && query.namespace === r.ns && (await r.get(job));
      if (live && !live.metadata.deletionTimestamp) await r.patch(job, { metadata: { labels: { n: `${++changes}` } } });
    };
    await r.publish([share(job, { withdraw: 'Drain' })]);
    r.start({ kube: { ...r.kube, list } });
    await waitUntilGone(r, job);
    expect(changes).toBeGreaterThan(1);
    expect(await shareStatus(r, job)).toMatchObject({
      state: 'Withdrawn',
      succeeded: podsInJournal(r, job, 'Succeeded').length,
    });
  });

  it('does what each mark says', async () => {
    const r = rig('marks');
    const pending = jobOf(r, 'pending', { backoffLimit: 0 }, 'pending');
    const unplaced = jobOf(r, 'unplaced', { backoffLimit: 0 });
    unplaced.spec.template.spec.nodeSelector = { no: 'where' };
    const done = jobOf(r, 'done', {}, 'succeed');
    const [stopped, whole, last, unseen] = ['stopped', 'whole', 'last', 'unseen'].map((name) => jobOf(r, name));
    const graceful = jobOf(r, 'graceful', { completions: 2 });
    graceful.spec.template.metadata.annotations['sandbox.gitmada.io/on-stop'] = 'succeed';
    await r.sync([pending, unplaced, done, stopped, graceful, whole, last].map((job) => share(job)));
    for (const job of [pending, unplaced, stopped, graceful, whole, last])
      await waitForJob(r, job, { status: { active: 1 } });
    await waitForJob(r, done, { status: { completionTime: expect.any(String) } });
    for (const job of [stopped, graceful, whole, last]) await waitForRunningPods(r, job, 1);

    await r.publish([
      ...[pending, unplaced, done, last].map((job) => share(job, { withdraw: 'Drain' })),
      ...[stopped, graceful].map((job) => share(job, { withdraw: 'Stop' })),
      ...[whole, unseen].map((job) => share(job, { withdraw: 'IfUnstarted' })),
    ]);
    r.start();
    for (const job of [pending, unplaced, stopped]) {
      await waitForShare(r, job, { state: 'Withdrawn', succeeded: 0, failed: 0 });
      await waitUntilGone(r, job);
    }
    await waitForShare(r, graceful, { state: 'Withdrawn', succeeded: 1, failed: 0 });
    expect(await shareStatus(r, unseen)).toEqual({ id: 'unseen-0', state: 'NeverStarted' });
    for (const job of [whole, last]) await finish(r, podsInJournal(r, job)[0]!);
    for (const job of [done, whole, last]) await waitForShare(r, job, { state: 'Complete', succeeded: 1 });
    expect((await r.get(done)).metadata.deletionTimestamp).toBeUndefined();
    expect([podsInJournal(r, stopped, 'Killed').length, podsInJournal(r, unseen), podsInJournal(r, pending)]).toEqual([
      1,
      [],
      [],
    ]);
  });

  it('keeps a pod that starts just before it would be removed', async () => {
    const r = rig('spared');
    const job = jobOf(r, 'job', { completions: 2 }, 'pending');
    await r.sync([share(job)]);
    await until(async () => expect((await podsOf(r, job))[0].status.containerStatuses).toBeDefined());
    const remove: typeof r.kube.delete = async (address, deletion) => {
      if (address.type.kind === 'Pod') {
        await r.patch(podNamed(r, address.name), {
          metadata: { annotations: { 'sandbox.gitmada.io/behavior': 'run' } },
        });
        await waitForRunningPods(r, job, 1);
      }
      return r.kube.delete(address, deletion);
    };
    await r.sync([share(job, { withdraw: 'Drain' })], {}, { kube: { ...r.kube, delete: remove } });
    await finish(r, podsInJournal(r, job)[0]!, 'Failed');
    expect(await r.once()).toEqual([]);
    expect(await shareStatus(r, job)).toMatchObject({ state: 'Withdrawn', succeeded: 0, failed: 1 });
  });

  it('takes a deletion by hand for a drain, or for a loss if the pods went too', async () => {
    const r = rig('by-hand');
    const jobs = ['Background', 'Orphan', 'Foreground'].map((how) => {
      return { how, job: jobOf(r, how.toLowerCase(), { completions: 4 }) };
    });
    await r.sync(jobs.map(({ job }) => share(job)));
    for (const { job } of jobs) await finish(r, (await waitForRunningPods(r, job, 1))[0]!);
    for (const { job, how } of jobs) {
      await waitForRunningPods(r, job, 1);
      await r.delete(job, how);
      await waitForJob(r, job, { metadata: { finalizers: [FINALIZER] } });
    }
    const [drained, ...lost] = jobs.map(({ job }) => job);
    r.start();
    await until(async () => expect((await r.reportOn(drained))?.reason).toBe('Draining'));
    await finish(r, podsInJournal(r, drained)[1]!);
    await waitForShare(r, drained, { state: 'Withdrawn', succeeded: 2, failed: 0 });
    for (const job of lost) await waitForShare(r, job, { state: 'Lost', uid: expect.any(String) });

    await r.publish([]);
    for (const { job } of jobs) await waitUntilGone(r, job);
    expect(jobs.map(({ job }) => podsInJournal(r, job).length)).toEqual([2, 2, 2]);
  });
});

// These also pass on the real versions, with `npm run test:kubernetes`.
describe('an old Kubernetes', () => {
  const on = (r: AgentRig, version: string) => ({ kube: { ...r.kube, version: async () => version } });

  it('that cannot suspend a Job starts none, says why, and applies the rest', async () => {
    const r = rig('no-suspend');
    const job = jobOf(r, 'job');
    await r.publish([share(job), r.configMap('one')]);
    expect(await r.once(on(r, 'v1.21.14+k3s1'))).toEqual([expect.stringContaining('Upgrade the cluster')]);
    expect(await r.reportOn(job)).toMatchObject({ applied: false, reason: 'KubernetesTooOld' });
    expect([await r.get(job), await shareStatus(r, job)]).toEqual([undefined, undefined]);
    expect(await r.reportOn(r.configMap('one'))).toMatchObject({ applied: true });
  });

  it('that cannot count pods lets a withdrawn Job finish, and loses one that is deleted by hand', async () => {
    const r = rig('no-tracking');
    const old = on(r, 'v1.24.17-eks-5e0fdde');
    const [moved, deleted] = ['moved', 'deleted'].map((name) => jobOf(r, name, { completions: 2 }));
    await r.sync([share(moved), share(deleted)], {}, old);
    for (const job of [moved, deleted]) await waitForRunningPods(r, job, 1);
    await r.delete(deleted);
    await r.sync([share(moved, { withdraw: 'Stop' }), share(deleted)], {}, old);
    expect(await r.reportOn(moved)).toMatchObject({ reason: 'KubernetesTooOld', share: { state: 'Claimed' } });
    expect(await shareStatus(r, deleted)).toMatchObject({ state: 'Lost' });
    await waitUntilGone(r, deleted);

    for (let count = 0; count < 2; count++) await finish(r, (await waitForRunningPods(r, moved, 1))[0]!);
    r.start(old);
    await waitForShare(r, moved, { state: 'Complete', succeeded: 2 });
    expect(podsInJournal(r, moved)).toHaveLength(2);
  });
});

describe('when the Work goes', () => {
  async function inEveryState(name: string) {
    const r = rig(name);
    const [live, draining, unreleased] = ['live', 'draining', 'unreleased'].map((each) => jobOf(r, each));
    await r.sync([share(live), share(draining)]);
    for (const job of [live, draining]) await waitForRunningPods(r, job, 1);
    await r.publish([share(live), share(draining, { withdraw: 'Drain' }), share(unreleased)]);
    await r.once({ remote: remoteWith(r, { push: linkDown }) });
    expect((await podsOf(r, draining))[0].metadata.finalizers).toEqual([FINALIZER]);
    expect((await r.get(unreleased)).spec.suspend).toBe(true);
    return { r, live, draining, unreleased };
  }

  it('the Job and its pods go, and a deletion that hangs is shown and blocks nothing', async () => {
    const { r, live, draining, unreleased } = await inEveryState('dropped');
    await r.patch(live, { metadata: { finalizers: [FINALIZER, 'example.com/audit'] } });
    await r.publish([]);
    r.start();
    for (const job of [draining, unreleased]) await waitUntilGone(r, job);
    const hanging = { reason: 'Terminating', finalizers: ['example.com/audit'], since: expect.any(String) };
    await until(async () => expect((await r.report()).deletions).toMatchObject([hanging]));
    await r.patch(live, { metadata: { finalizers: null } });
    await waitUntilGone(r, live);
    await until(async () => expect(await r.inventory()).toEqual([]));
  });

  it('a Job that is orphaned keeps nothing of ours, and one that never started is deleted', async () => {
    const { r, live, draining, unreleased } = await inEveryState('let-go');
    await r.sync([], { settings: { keepWorkloads: true } });
    for (const job of [draining, unreleased]) await waitUntilGone(r, job);
    const { labels, annotations, finalizers } = (await r.get(live)).metadata;
    expect([labels?.[FLEET_LABEL], ours(annotations), finalizers]).toEqual([undefined, [], undefined]);
    expect([podsInJournal(r, live, 'Killed'), await r.inventory()]).toEqual([[], []]);
  });

  it('its pods stay if the cascade is Orphan', async () => {
    const r = rig('orphan');
    const job = jobOf(r, 'job', {}, 'run', { annotations: { 'gitmada.io/cascade': 'Orphan' } });
    await r.sync([share(job)]);
    await waitForRunningPods(r, job, 1);
    await r.sync([]);
    expect([await r.get(job), (await podsOf(r, job)).length]).toEqual([undefined, 1]);
  });
});

describe('Lua rules', () => {
  const rule = (operation: string, script: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', operation, script });

  it('judge health, follow a change of rules, and fail one object alone', async () => {
    const r = rig('lua');
    const [good, odd] = [r.configMap('good', { ok: 'yes' }), r.configMap('odd', { ok: 'what' })];
    const health = (body: string) => rule('healthInterpretation', `function InterpretHealth(o) ${body} end`);
    const reflect = rule('statusReflection', 'function ReflectStatus(o) return { ok = o.data.ok } end');
    const strict = health('if o.data.ok == "what" then error("no idea") end return true');
    await r.publish([good, odd], { settings: { rules: [strict, reflect] } });
    r.start();
    await r.reported();
    expect(await r.reportOn(good)).toMatchObject({ applied: true, health: 'Healthy', status: { ok: 'yes' } });
    const failed = { applied: true, health: 'Unknown', message: expect.stringContaining('no idea') };
    expect(await r.reportOn(odd)).toMatchObject(failed);
    await r.publish([good, odd], { settings: { rules: [health('return false')] } });
    await r.reported();
    expect([(await r.reportOn(good))?.health, (await r.reportOn(odd))?.reason]).toEqual(['Unhealthy', 'RuleNotMet']);
  });

  it('retain what is live, however often it changes', async () => {
    const r = rig('retain');
    const rules = [rule('retention', 'function Retain(want, live) want.data.n = live.data.n return want end')];
    const map = r.configMap('map', { a: '1', n: '0' });
    await r.publish([map], { settings: { rules } });
    r.start();
    await r.reported();
    for (let n = 1; n <= 12; n++) {
      await r.patch(map, { data: { n: String(n) } });
      await until(() => expect(r.logs.filter((line) => line.includes('Repaired'))).toHaveLength(n));
    }
    expect(r.logs.join()).not.toContain('Contested');
    await r.publish([r.configMap('map', { a: '2', n: '0' })], { settings: { rules } });
    await until(async () => expect((await r.get(map)).data).toEqual({ a: '2', n: '12' }));
    await r.publish([r.configMap('map', { a: '2', n: '0' })]);
    await until(async () => expect((await r.get(map)).data.n).toBe('0'));
  });
});

// These tests come last, because they wipe the cluster that the whole file uses.
it.each(['no key', 'a new key'])(
  'reports a share on a wiped cluster as lost, with %s, and does not run it again',
  async (key) => {
    const r = rig(`wiped-${key.replaceAll(' ', '-')}`);
    const signing = parseSigningKey(generateSigningKey('').privateText);
    const job = jobOf(r, 'job');
    await r.sync([share(job)]);
    await waitForRunningPods(r, job, 1);
    const { uid } = (await r.get(job)).metadata;
    await r.member.wipe();
    expect(await r.once(key === 'no key' ? {} : { keys: { signing: () => signing } })).toEqual([]);
    expect(await shareStatus(r, job)).toMatchObject({ state: 'Lost', uid });
    expect([await r.get(job), podsInJournal(r, job).length]).toEqual([undefined, 1]);
  },
);
