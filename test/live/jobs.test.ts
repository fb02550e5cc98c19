import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { LiveFleet } from '../support/live-fleet.js';
import { cluster, divided, dynamic, job, on, policy } from '../support/manifests.js';

let fleet;
const MEMBERS = ['a', 'b', 'c'];
beforeAll(async () => {
  fleet = await LiveFleet.start(MEMBERS);
  await fleet.until('all report their capacity', async () => {
    const { fleet: status } = await fleet.read();
    return MEMBERS.every(
      (name) =>
        status.ledger.members.get(name).liveness === 'Reporting' && status.reportOf(name).status.resourceSummary,
    );
  });
});
afterAll(() => fleet?.stop());

const behaving = (behavior, after = '100ms') => ({
  'sandbox.gitmada.io/behavior': behavior,
  'sandbox.gitmada.io/after': after,
});
const [quick, untilTold] = [behaving('succeed'), behaving('run')];
const over = (...names) => ({ ...on(...names), ...divided() });
const handover = (mode) => ({ annotations: { 'gitmada.io/job-handover': mode } });

const push = (task, placement) =>
  fleet.commit({ [`${task.metadata.name}.yaml`]: [task, policy(task.metadata.name, [task], placement)] });

/** Counts pod events in the kubelets' journals, which are independent of gitmada's own records. */
const pods = (task, event, members = MEMBERS) =>
  members
    .flatMap((name) => fleet.member(name).kubelet.journal())
    .filter((entry) => entry.event === event && entry.labels.task === task).length;

const livePods = async (member, task) =>
  (await fleet.live(member, `/api/v1/namespaces/default/pods?labelSelector=task%3D${task}`)).items;
const runningPods = async (member, task) =>
  (await livePods(member, task)).filter(
    ({ status, metadata }) => status.phase === 'Running' && !metadata.deletionTimestamp,
  );
const liveJobs = async (member, task) =>
  (await fleet.live(member, '/apis/batch/v1/namespaces/default/jobs')).items.filter(({ metadata }) =>
    metadata.name.startsWith(task),
  );

async function finishRunning(task, members) {
  for (const name of members) {
    for (const { metadata } of await runningPods(name, task))
      await fleet.member(name).kubelet.finish('default', metadata.name, 'Succeeded');
  }
}

const statusOf = async (task) => (await fleet.view('jobs', task))?.status;
const sharesOf = async (task) => (await statusOf(task)).run.shares.map(({ cluster, state }) => `${cluster} ${state}`);
const waitsOf = async (task) => ((await statusOf(task)).run.waits ?? []).map(({ reason }) => reason);
const runsOn = (member, task, count = 1) =>
  fleet.until(`${task} runs on ${member}`, async () => (await runningPods(member, task)).length === count);

/** Waits for the outcome, and meanwhile lets every pod on these clusters succeed. */
const ends = (task, outcome = 'Complete', finishOn = []) =>
  fleet.until(`${task} is ${outcome}`, async () => {
    await finishRunning(task, finishOn);
    return (await statusOf(task)).run.outcome === outcome;
  });

async function removeWithoutTrace(task) {
  await fleet.applied(await fleet.commit({ [`${task}.yaml`]: null }));
  for (const name of MEMBERS) expect([...(await liveJobs(name, task)), ...(await livePods(name, task))]).toEqual([]);
  const listed = [...(await fleet.list('works')), ...(await fleet.list('bindings')), ...(await fleet.list('jobs'))];
  expect(listed.filter(({ metadata }) => metadata.name.startsWith(task))).toEqual([]);
}

describe('a divided Job', () => {
  it('has exactly its completions succeed, and leaves nothing behind', async () => {
    await push(job('batch', { completions: 30, parallelism: 10, pod: quick }), dynamic);
    await ends('batch');
    expect(pods('batch', 'Succeeded')).toBe(30);
    for (const name of MEMBERS) expect(pods('batch', 'Succeeded', [name])).toBeGreaterThan(0);
    expect((await fleet.gitmada(['get', 'jobs'])).stdout).toMatch(
      /batch +Complete +30\/30 +a \d+\/\d+, b \d+\/\d+, c \d+\/\d+/,
    );
    await removeWithoutTrace('batch');
  });

  it('leaves nothing behind when it is deleted while it runs', async () => {
    await push(job('cut-short', { completions: 30, parallelism: 10, pod: untilTold }), dynamic);
    await fleet.until('ten pods run', () => pods('cut-short', 'Started') === 10);
    await removeWithoutTrace('cut-short');
  });
});

describe('finished Jobs', () => {
  it('are untouched when a cluster leaves their policy and returns', async () => {
    const tasks = ['done-1', 'done-2', 'done-3', 'done-4', 'done-5', 'done-6', 'done-7', 'done-8'].map((name) =>
      job(name, { pod: quick }),
    );
    const place = (...names) => fleet.commit({ 'done.yaml': [tasks, policy('done', tasks, over(...names))] });
    await fleet.applied(await place('a', 'b'));
    for (const { metadata } of tasks) await ends(metadata.name);
    expect(await liveJobs('a', 'done')).not.toEqual([]);

    for (const names of [['b'], ['a', 'b']]) {
      await fleet.applied(await place(...names));
      for (const { status } of await fleet.list('bindings'))
        expect(status.conditions).toContainEqual(expect.objectContaining({ type: 'FullyApplied', status: 'True' }));
    }
    expect(tasks.map(({ metadata }) => pods(metadata.name, 'Started'))).toEqual(tasks.map(() => 1));
    const writes = [...(await fleet.agentWrites('a')), ...(await fleet.agentWrites('b'))].filter(
      ({ objectRef }) => objectRef?.resource === 'jobs' && objectRef.name?.startsWith('done'),
    );
    expect(writes.filter(({ verb }) => verb === 'create')).toHaveLength(tasks.length);
    expect(writes.filter(({ responseStatus }) => responseStatus.code === 422)).toEqual([]);
    const jobs = [...(await liveJobs('a', 'done')), ...(await liveJobs('b', 'done'))];
    expect(jobs.map(({ spec }) => spec.completions)).toEqual(tasks.map(() => 1));
    await removeWithoutTrace('done');
  });

  it('keep their outcome through a TTL of 0 while the agent is down', async () => {
    await push(job('brief', { ttlSecondsAfterFinished: 0, pod: untilTold }), on('a'));
    await runsOn('a', 'brief');
    await fleet.sandbox.agent('a').stop();
    await finishRunning('brief', ['a']);
    await fleet.until('the TTL has struck', async () => (await liveJobs('a', 'brief'))[0].metadata.deletionTimestamp);
    fleet.sandbox.startAgent('a');
    await ends('brief');
    await fleet.until('the Job is gone', async () => (await liveJobs('a', 'brief')).length === 0);
    await fleet.applied(await fleet.commit({}));
    expect(await statusOf('brief')).toMatchObject({ succeeded: 1, conditions: [{ type: 'Complete' }] });
    expect(pods('brief', 'Started')).toBe(1);
    await removeWithoutTrace('brief');
  });

  it('do not run again on a revert, and start afresh with another spec or run', async () => {
    const first = job('again', { pod: quick });
    await push(first, on('a'));
    await ends('again');
    await removeWithoutTrace('again');
    await fleet.applied(await push(first, on('a')));
    expect((await fleet.gitmada(['get', 'job', 'again'])).stdout).toContain('gitmada.io/run');
    expect(await liveJobs('a', 'again')).toEqual([]);
    await removeWithoutTrace('again');

    await push(job('again', { pod: untilTold }), on('a'));
    await runsOn('a', 'again');
    expect(await statusOf('again')).toMatchObject({ succeeded: 0, conditions: [] });
    await ends('again', 'Complete', ['a']);
    await fleet.decided(
      await push(job('again', { pod: untilTold, metadata: { annotations: { 'gitmada.io/run': '2' } } }), on('a')),
    );
    await ends('again', 'Complete', ['a']);
    expect(pods('again', 'Succeeded')).toBe(3);
    await removeWithoutTrace('again');
  });
});

describe('a cluster that leaves the policy', () => {
  it('hands over just what is left, counting a pod that finishes meanwhile', async () => {
    const task = job('half', { completions: 40, parallelism: 3, pod: untilTold });
    await push(task, over('a', 'b'));
    await fleet.until(
      'it is half done',
      async () => (await finishRunning('half', ['a', 'b']), pods('half', 'Succeeded') >= 18),
    );
    await fleet.until('a pod runs on a', async () => (await runningPods('a', 'half')).length > 0);
    await push(task, over('b'));
    await fleet.until(
      'the Job on a is withdrawn',
      async () => (await liveJobs('a', 'half'))[0].metadata.deletionTimestamp,
    );
    expect(await waitsOf('half')).toEqual(['Draining']);
    const before = pods('half', 'Succeeded', ['a']);
    await ends('half', 'Complete', ['a', 'b']);
    expect(pods('half', 'Succeeded', ['a'])).toBeGreaterThan(before);
    expect([pods('half', 'Succeeded'), pods('half', 'Killed'), (await statusOf('half')).succeeded]).toEqual([
      40, 0, 40,
    ]);
    await removeWithoutTrace('half');
  });

  it('gives up a Job whose pod never started', async () => {
    await fleet.member('a').kubectl(['cordon', '--selector', 'kubernetes.io/hostname']);
    await push(job('stuck', { pod: quick }), over('a'));
    await fleet.until('its pod is pending', async () => (await livePods('a', 'stuck')).length === 1);
    await push(job('stuck', { pod: quick }), over('b'));
    await ends('stuck');
    await fleet.member('a').kubectl(['uncordon', '--selector', 'kubernetes.io/hostname']);
    await removeWithoutTrace('stuck');
    expect([pods('stuck', 'Started', ['a']), pods('stuck', 'Succeeded', ['b'])]).toEqual([0, 1]);
  });

  it('stops its running pods under Restart', async () => {
    const task = job('redo', { completions: 2, parallelism: 2, pod: untilTold, metadata: handover('Restart') });
    await push(task, over('a'));
    await runsOn('a', 'redo', 2);
    await push(task, over('b'));
    await ends('redo', 'Complete', ['b']);
    expect([pods('redo', 'Killed', ['a']), pods('redo', 'Succeeded', ['a']), pods('redo', 'Succeeded', ['b'])]).toEqual(
      [2, 0, 2],
    );
    await removeWithoutTrace('redo');
  });

  it('is waited for while its agent is dead, unless the Job says Force', async () => {
    const patient = job('patient', { completions: 4, pod: untilTold });
    const forced = job('forced', { pod: untilTold, metadata: handover('Force') });
    for (const task of [patient, forced]) await push(task, over('a'));
    for (const task of ['patient', 'forced']) await runsOn('a', task);
    await fleet.sandbox.agent('a').stop('SIGKILL');
    await fleet.commit({ 'clusters/a.yaml': cluster('a', { annotations: { 'gitmada.io/heartbeat': '1s' } }) });
    for (const task of [patient, forced]) await push(task, over('b'));

    await ends('forced', 'Complete', ['b']);
    await fleet.until('the wait names the silence', async () => (await waitsOf('patient')).includes('AgentSilent'));
    expect((await fleet.gitmada(['get', 'job', 'patient'])).stdout).toMatch(/a 0\/4 Withdrawing .*silent/);
    await finishRunning('patient', ['a']);
    expect(pods('patient', 'Started', ['b'])).toBe(0);

    await fleet.commit({ 'clusters/a.yaml': cluster('a') });
    fleet.sandbox.startAgent('a');
    await fleet.until('a is back', async () =>
      (await liveJobs('a', 'patient')).every(({ metadata }) => metadata.deletionTimestamp),
    );
    await ends('patient', 'Complete', ['a', 'b']);
    expect(await sharesOf('patient')).toEqual(['a Withdrawn', 'b Complete']);
    expect(pods('patient', 'Succeeded')).toBe(4);
    for (const task of ['patient', 'forced']) await removeWithoutTrace(task);
  });
});

describe('an agent that is replaced', () => {
  it('repeats nothing when two run at once, and one is killed', async () => {
    const first = fleet.sandbox.agent('b');
    fleet.sandbox.startAgent('b', ['--state-dir', `${fleet.dir}/second`]);
    await push(job('twins', { completions: 3, pod: untilTold }), on('b'));
    await runsOn('b', 'twins');
    await first.stop('SIGKILL');
    await ends('twins', 'Complete', ['b']);
    expect(pods('twins', 'Started')).toBe(3);
    await removeWithoutTrace('twins');
  });

  it('reports its share Lost after the cluster was wiped, and nothing repeats it', async () => {
    const task = job('wiped', { completions: 4, pod: untilTold });
    await push(task, over('c'));
    await runsOn('c', 'wiped');
    await fleet.sandbox.agent('c').stop('SIGKILL');
    await fleet.member('c').wipe();
    fleet.sandbox.startAgent('c', ['--state-dir', `${fleet.dir}/reinstalled`]);
    await ends('wiped', 'Lost');
    await fleet.applied(await push(task, over('b', 'c')));
    expect(await sharesOf('wiped')).toEqual(['c Lost']);
    expect(pods('wiped', 'Started')).toBe(1);
    for (const name of MEMBERS) expect(await liveJobs(name, 'wiped')).toEqual([]);
  });
});
