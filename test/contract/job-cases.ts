// The Job controller.
import { expect } from 'vitest';
import { countsOf, isUnreleased } from '../../src/agent/handlers/jobs/job-state.js';
import { unreleasedManifest } from '../../src/agent/handlers/jobs/job-writes.js';
import { listPods } from '../../src/agent/handlers/jobs/pods.js';
import { hasEnded, hasStarted, isTracked } from '../../src/agent/handlers/jobs/tally.js';
import { type Cases, HOLD, batch } from './subject.js';

const INDEX = 'batch.kubernetes.io/job-completion-index';
const conditions = (...types) => types.map((type) => ({ type, status: 'True' }));
const COMPLETE = {
  status: { conditions: conditions('SuccessCriteriaMet', 'Complete'), completionTime: expect.any(String) },
};

async function succeed(s, count) {
  for (const pod of await s.running(count)) await s.subject.finishPod(pod, 'Succeeded');
}

export const jobCases: Cases = {
  async 'a Job gets its defaults, and starts nothing while it is suspended'(s) {
    const job = await s.create(unreleasedManifest(batch()));
    const defaults = { completions: 1, parallelism: 1, backoffLimit: 6, completionMode: 'NonIndexed' };
    expect(job.spec).toMatchObject({ ...defaults, podReplacementPolicy: 'TerminatingOrFailed' });
    const waiting = await s.becomes(job, { status: { conditions: conditions('Suspended'), ready: 0 } });
    expect([isUnreleased(waiting), await s.pods()]).toEqual([true, []]);
    await s.patch(job, { spec: { suspend: false } });
    await s.becomes(job, {
      status: { active: 1, ready: 1, startTime: expect.any(String), conditions: [{ status: 'False' }] },
    });
  },

  async 'its pods are labelled, owned and tracked until they are counted'(s) {
    const job = await s.create(batch());
    const [pod] = await s.running(1);
    const { uid } = job.metadata;
    expect(pod.metadata).toMatchObject({
      labels: { 'batch.kubernetes.io/controller-uid': uid, 'controller-uid': uid, 'job-name': 'batch', task: 'batch' },
      ownerReferences: [{ kind: 'Job', name: 'batch', uid, controller: true, blockOwnerDeletion: true }],
    });
    const facts = async () =>
      (await listPods(job, s.kube)).pods.map((each) => [hasStarted(each), hasEnded(each), isTracked(each)]);
    expect(await facts()).toEqual([[true, false, true]]);
    await succeed(s, 1);
    await s.becomes(job, COMPLETE);
    expect(await facts()).toEqual([[true, true, false]]);
    expect((await s.get(pod)).status.containerStatuses).toMatchObject([
      { state: { terminated: { exitCode: 0, finishedAt: expect.any(String) } } },
    ]);
  },

  async 'it runs no more pods than its parallelism, and no more than are left to do'(s) {
    const job = await s.create(batch({ completions: 5, parallelism: 1 }));
    await s.running(1);
    await s.patch(job, { spec: { parallelism: 2 } });
    for (const count of [2, 2, 1]) await succeed(s, count);
    expect(countsOf(await s.becomes(job, COMPLETE))).toMatchObject({ succeeded: 5, failed: 0 });
    expect(await s.pods()).toHaveLength(5);
  },

  async 'a work queue replaces no pod once one has succeeded, and ends with the last'(s) {
    const job = await s.create(batch({ parallelism: 2 }));
    await s.subject.finishPod((await s.running(2))[0], 'Succeeded');
    expect((await s.becomes(job, { status: { succeeded: 1, active: 1 } })).status.conditions).toBeUndefined();
    await succeed(s, 1);
    await s.becomes(job, COMPLETE);
    expect(await s.pods()).toHaveLength(2);
  },

  async 'an Indexed Job runs each index once, lowest first'(s) {
    const job = await s.create(batch({ completions: 3, parallelism: 2, completionMode: 'Indexed' }));
    const indexes = (pods) => pods.map(({ metadata }) => metadata.annotations[INDEX]);
    const pods = await s.running(2);
    expect(indexes(pods)).toEqual(['0', '1']);
    await s.subject.finishPod(pods[1], 'Succeeded');
    await s.becomes(job, { status: { completedIndexes: '1', succeeded: 1 } });
    expect(indexes(await s.running(2))).toEqual(['0', '2']);
    await succeed(s, 2);
    expect((await s.becomes(job, COMPLETE)).status.completedIndexes).toBe('0-2');
  },

  async 'a pod that fails or is deleted counts as failed, and is replaced'(s) {
    const job = await s.create(batch({ backoffLimit: 1 }));
    await s.delete((await s.running(1))[0]);
    await s.becomes(job, { status: { failed: 1, active: 1 } });
    await s.subject.finishPod((await s.running(1))[0], 'Failed');
    await s.becomes(job, { status: { failed: 2, conditions: conditions('FailureTarget', 'Failed') } });
  },

  async 'past its backoffLimit it kills the other pods'(s) {
    const job = await s.create(batch({ completions: 2, parallelism: 2, backoffLimit: 0 }));
    await s.subject.finishPod((await s.running(2))[0], 'Failed');
    const { status } = await s.becomes(job, { status: { conditions: conditions('FailureTarget', 'Failed') } });
    expect([status.failed, status.completionTime, status.conditions[1].reason]).toEqual([
      2,
      undefined,
      'BackoffLimitExceeded',
    ]);
    expect(s.subject.podEvents(s.namespace)).toEqual(['Started', 'Started', 'Failed', 'Killed']);
  },

  async 'suspending it or lowering its parallelism kills pods, and counts none of them'(s) {
    const job = await s.create(batch({ completions: 2, parallelism: 2 }));
    await s.running(2);
    await s.patch(job, { spec: { parallelism: 1 } });
    await s.running(1);
    await s.patch(job, { spec: { suspend: true } });
    await s.subject.until(async () => expect(await s.pods()).toEqual([]));
    const live = await s.becomes(job, { status: { terminating: 0, conditions: conditions('Suspended') } });
    expect(countsOf(live)).toMatchObject({ succeeded: 0, failed: 0 });
  },

  async 'deleted under a finalizer, it starts no pod, lets one finish and stops counting'(s) {
    const job = await s.create(batch({ completions: 3 }, { finalizers: [HOLD] }));
    await succeed(s, 1);
    await s.becomes(job, { status: { succeeded: 1, ready: 1 } });
    await s.delete(job);
    await s.subject.until(async () => expect((await s.pods()).filter(isTracked)).toEqual([]));
    // The agent clears `status.ready` like this, and learns from its return that the Job controller has seen the
    // deletion.
    await s.patch(job, { status: { ready: null } }, { subresource: 'status' });
    await s.becomes(job, { status: { ready: 1 } });
    await succeed(s, 1);
    await s.becomes(job, { status: { ready: 0 } });
    await s.subject.rest();
    expect([countsOf(await s.get(job)).succeeded, (await s.pods()).length]).toEqual([1, 2]);
    await s.patch(job, { metadata: { finalizers: null } });
    await s.subject.until(async () => expect(await s.pods()).toEqual([]));
  },

  async 'an apply onto a finished Job keeps its UID and its outcome'(s) {
    const { uid } = (await s.apply(batch())).metadata;
    await succeed(s, 1);
    await s.becomes(batch(), COMPLETE);
    expect(await s.apply(batch())).toMatchObject({ ...COMPLETE, metadata: { uid } });
  },

  async 'its TTL takes the pods, and a finalizer keeps its outcome'(s) {
    const job = await s.create(batch({ ttlSecondsAfterFinished: 1 }, { finalizers: [HOLD] }));
    await succeed(s, 1);
    await s.becomes(job, { ...COMPLETE, metadata: { deletionTimestamp: expect.any(String), finalizers: [HOLD] } });
    expect(await s.pods()).toEqual([]);
  },
};
