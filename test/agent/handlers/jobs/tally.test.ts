import { describe, expect, it } from 'vitest';
import { hasEnded, sumUp, tallyAfterDeletion } from '../../../../src/agent/handlers/jobs/tally.js';

describe('the count of a Job that was deleted by hand at second 100', () => {
  const at = (second: number) => new Date(second * 1000).toISOString();
  const pod = (second: number): any => ({
    metadata: { uid: `pod-${second}`, creationTimestamp: at(second / 10) },
    status: { phase: 'Succeeded', containerStatuses: [{ state: { terminated: { finishedAt: at(second) } } }] },
  });

  it.each([
    { when: 'no pod is missing', counted: 2, seen: 3, ends: [50, 100, 101], total: 3 },
    { when: 'counted pods were collected', counted: 5, seen: 7, ends: [50, 150, 160], total: 7 },
    { when: 'some were collected, and one ended just then', counted: 5, seen: 6, ends: [100, 150], total: undefined },
    {
      when: 'a lagging controller may have counted a later one',
      counted: 2,
      seen: 2,
      ends: [50, 150],
      total: undefined,
    },
    { when: 'a running pod has gone', counted: 1, seen: 3, ends: [50, 150], total: undefined },
    { when: 'it started, and has no pod', counted: 0, seen: 0, ends: [], total: undefined },
  ])('is $total when $when', ({ counted, seen, ends, total }) => {
    const job: any = { metadata: { deletionTimestamp: at(100) }, status: { startTime: at(0), succeeded: counted } };
    const pods = ends.map(pod);
    const tally = tallyAfterDeletion(job, pods, seen);
    expect(tally && sumUp(tally, job, pods).succeeded).toBe(total);
  });
});

describe('a deleted pod that a kubelet before 1.27 leaves in its phase', () => {
  it.each([
    { when: 'the kubelet has confirmed that it stopped', ended: true },
    { when: 'its grace period is running', grace: 30, ended: false },
    { when: 'it never had a grace period', specGrace: 0, ended: false },
    { when: 'it was force-deleted while a container ran', state: { running: {} }, ended: false },
    { when: 'the drain did not delete it', annotations: {}, ended: false },
  ])('has ended: $ended, when $when', ({ grace = 0, specGrace = 30, state = { waiting: {} }, ended, ...rest }) => {
    const { annotations = { 'gitmada.io/removed': 'true' } } = rest;
    const pod: any = {
      metadata: { annotations, deletionTimestamp: '2030-01-01T00:00:00Z', deletionGracePeriodSeconds: grace },
      spec: { nodeName: 'node', terminationGracePeriodSeconds: specGrace },
      status: { phase: 'Pending', containerStatuses: [{ state }] },
    };
    expect(hasEnded(pod)).toBe(ended);
  });
});
