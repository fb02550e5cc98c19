import { describe, expect, it } from 'vitest';
import { runIdOf } from '../../../../src/decide/features/jobs/identity.js';
import { recoverLedger } from '../../../../src/decide/recover/recovery.js';
import { JobFleet } from '../../../support/job-fleet.js';
import { approval, cluster, divided, dynamic, job, on, policy } from '../../../support/manifests.js';

const [a, b, c] = ['a', 'b', 'c'].map((name) => cluster(name));
const clusters = [a, b, c];
const over = (...names) => policy('p', undefined, { ...on(...names), ...divided() });
const copiesOn = (...names) => policy('p', undefined, on(...names));
const annotated = (annotations) => ({ metadata: { annotations } });
const handover = (mode) => annotated({ 'gitmada.io/job-handover': mode });

async function running(task, placement, ...claimed) {
  const fleet = await JobFleet.of(clusters);
  await fleet.commit(clusters, task, placement);
  for (const name of claimed) fleet.reportShares(name, 'j', 'Claimed');
  return fleet;
}

describe('splitting a Job', () => {
  it('divides completions as it divides parallelism, and gives no cluster a share of nothing', async () => {
    const weights = policy('p', undefined, divided({ a: 3, b: 1 }));
    expect((await running(job('j', { completions: 40, parallelism: 4 }), weights)).shares('j')).toEqual([
      'a 30×3 Published',
      'b 10×1 Published',
    ]);
    expect((await running(job('j', { completions: 1, parallelism: 9 }), weights)).shares('j')).toEqual([
      'a 1×1 Published',
    ]);
  });

  it('follows capacity under dynamic weights', async () => {
    const room = (pods) => ({ resourceSummary: { allocatable: { pods } } });
    const fleet = await JobFleet.of(clusters, room('20'));
    fleet.report('a', { status: room('60') });
    await fleet.commit(clusters, job('j', { completions: 30, parallelism: 10 }), policy('p', undefined, dynamic));
    expect(fleet.shares('j')).toEqual(['a 18×6 Published', 'b 6×2 Published', 'c 6×2 Published']);
    expect(fleet.manifest('a', 'j').spec).toMatchObject({ completions: 18, parallelism: 6 });
  });

  it.each([{ completionMode: 'Indexed', completions: 6, parallelism: 3 }, { parallelism: 3 }])(
    'leaves %j whole',
    async (spec) => {
      const fleet = await running(job('j', spec), over('a', 'b', 'c'));
      const manifests = clusters.flatMap(({ metadata }) => fleet.manifest(metadata.name, 'j') ?? []);
      expect(manifests).toHaveLength(1);
      expect(manifests[0].spec).toEqual(JSON.parse(JSON.stringify(job('j', spec).spec)));
    },
  );

  it('gives equal copies one and the same Work', async () => {
    const fleet = await running(job('j'), copiesOn('a', 'b', 'c'));
    expect(fleet.binding('j').released).toHaveLength(1);
  });

  it('waits for a cluster that is not reporting', async () => {
    const fleet = new JobFleet();
    await fleet.commit(a, job('j'), copiesOn('a'));
    expect(fleet.waits('j')).toEqual(['JobStart/NotReporting on a']);
    fleet.report('a');
    fleet.decide();
    expect(fleet.shares('j')).toEqual(['a 1×1 Published']);
  });

  it.each([
    [job('j', { suspend: true }), copiesOn('a'), 'Paused'],
    [job('j'), policy('p', undefined, on('a'), { suspension: { dispatching: true } }), 'Suspended'],
  ])('starts nothing while suspended', async (task, placement, reason) => {
    const fleet = await running(task, placement);
    expect(fleet.waits('j')).toEqual([`JobStart/${reason} on a`]);
    await fleet.commit(clusters, job('j'), copiesOn('a'));
    expect(fleet.shares('j')).toEqual(['a 1×1 Published']);
  });

  it('gives up on a cluster that does not report within the time to start', async () => {
    const fleet = new JobFleet();
    const { wakeAt } = await fleet.commit(a, job('j', annotated({ 'gitmada.io/start-within': '1h' })), copiesOn('a'));
    expect(wakeAt).toBe(fleet.now + 3_600_000);
    fleet.now = wakeAt;
    fleet.report('a');
    fleet.decide();
    expect(fleet.run('j').outcome).toBe('Expired');
    expect(fleet.works('a')).toEqual([]);
  });

  it.each(['9999999d', '999999999999d'])('writes a time to start of %s as one that agents can read', async (within) => {
    const fleet = await running(job('j', annotated({ 'gitmada.io/start-within': within })), copiesOn('a'));
    expect(fleet.works('a')[0].share.startBy).toBe('9999-12-31T23:59:59.000Z');
  });

  it.each([{ completions: -1 }, { completions: 0.5 }, { parallelism: 0.5 }, { completions: 1e21, parallelism: 2 }])(
    'starts nothing and keeps even a recovered ledger readable with %j',
    async (sizes) => {
      const fleet = await running(job('j', sizes), over('a', 'b'));
      expect([fleet.works('a'), fleet.works('b')]).toEqual([[], []]);
      expect(fleet.decision.diagnostics.map(({ severity }) => severity)).toContain('error');
      fleet.ledger = recoverLedger({ ...fleet, ...fleet.loaded, stale: fleet.ledger, branches: new Map() });
      fleet.decide();
      expect([fleet.works('a'), fleet.works('b')]).toEqual([[], []]);
    },
  );

  it('keeps the id of a run from release to release', () => {
    expect(runIdOf(job('j', { completions: 3, parallelism: 2 }))).toMatchInlineSnapshot(`"e228a7e65cfcebc5319e"`);
  });
});

describe('a finished run', () => {
  it.each([
    ['moved to another cluster', [clusters, job('j'), copiesOn('b')]],
    ['given more clusters', [clusters, job('j'), copiesOn('a', 'b', 'c')]],
    ['divided', [clusters, job('j'), over('b', 'c')]],
    ['left without a policy', [clusters, job('j')]],
    [
      'on a cluster that is forgotten',
      [b, c, job('j'), copiesOn('b'), approval('bye', { clusters: ['a'], forget: true })],
    ],
  ])('does not start again when %s, even if the hub learns both at once', async (_, source) => {
    const fleet = await running(job('j'), copiesOn('a'), 'a');
    const [{ share }] = fleet.works('a');
    fleet.shareReports.set(`a ${share.id}`, {
      ...fleet.shareReports.get(`a ${share.id}`),
      state: 'Complete',
      succeeded: 1,
    });
    fleet.report('a');
    await fleet.commit(source);
    await fleet.commit(clusters, job('j'), copiesOn('a', 'b'));
    expect(fleet.shares('j')).toEqual(['a 1×1 Complete']);
    expect(fleet.works('b')).toEqual([]);
  });

  it('stays fully applied while its cluster leaves the policy and returns', async () => {
    const fleet = await running(job('j'), over('a'), 'a');
    fleet.reportShares('a', 'j', 'Complete');
    for (const placement of [over('a'), over('b'), over('a', 'b')]) {
      await fleet.commit(clusters, job('j'), placement);
      expect(fleet.status.isFullyApplied(fleet.binding('j'))).toBe(true);
      expect(fleet.works('a')).toMatchObject([{ share: { phase: 'Closed' } }]);
    }
  });

  it('runs once on each later cluster if it is for every cluster', async () => {
    const task = job('j', annotated({ 'gitmada.io/job-scope': 'EveryCluster' }));
    const fleet = await running(task, over('a'), 'a');
    fleet.reportShares('a', 'j', 'Complete');
    await fleet.commit(clusters, task, over('b'));
    fleet.reportShares('b', 'j', 'Complete');
    await fleet.commit(clusters, task, over('a', 'b'));
    expect(fleet.shares('j')).toEqual(['a 1×1 Complete', 'b 1×1 Complete']);
    expect(fleet.run('j').outcome).toBe('Complete');
  });

  it.each([
    [job('j', { image: 'other' }), true],
    [job('j', annotated({ 'gitmada.io/run': '2' })), false],
  ])('is followed by a fresh one for another spec after a removal, or a new annotation', async (next, removeFirst) => {
    const fleet = await running(job('j'), copiesOn('a'), 'a');
    fleet.reportShares('a', 'j', 'Complete');
    if (removeFirst) await fleet.commit(clusters);
    await fleet.commit(clusters, next, copiesOn('a'));
    expect(fleet.shares('j')).toEqual(['a 1×1 Published']);
    expect(fleet.status.items(fleet.binding('j'))).toMatchObject([
      { applied: false, status: { succeeded: 0, conditions: [] } },
    ]);
  });
});

describe('editing a placed Job', () => {
  it('is an error for an immutable field, and changes nothing', async () => {
    const fleet = await running(job('j', { completions: 4 }), copiesOn('a'), 'a');
    const before = fleet.works('a');
    const { diagnostics } = await fleet.commit(clusters, job('j', { completions: 5 }), copiesOn('b'));
    expect(diagnostics).toMatchObject([{ severity: 'error', code: 'ImmutableJob', file: 'all.yaml' }]);
    expect([fleet.works('a'), fleet.works('b')]).toEqual([before, []]);
  });

  it('passes on a TTL and a higher parallelism, but never a lower one', async () => {
    const fleet = await running(job('j', { completions: 20, parallelism: 2 }), over('a', 'b'), 'a', 'b');
    await fleet.commit(
      clusters,
      job('j', { completions: 20, parallelism: 6, ttlSecondsAfterFinished: 5 }),
      over('a', 'b'),
    );
    expect(fleet.manifest('a', 'j').spec).toMatchObject({
      completions: 10,
      parallelism: 3,
      ttlSecondsAfterFinished: 5,
    });
    await fleet.commit(clusters, job('j', { completions: 20, parallelism: 1 }), over('a', 'b'));
    expect(fleet.shares('j')).toEqual(['a 10×3 Started', 'b 10×3 Started']);
  });

  it('is not resumed by a revert after it was removed half done', async () => {
    const fleet = await running(job('j', { completions: 4 }), copiesOn('a'), 'a');
    await fleet.commit(clusters);
    await fleet.commit(clusters, job('j', { completions: 4 }), copiesOn('a'));
    expect(fleet.run('j').outcome).toBe('Cancelled');
    expect(fleet.works('a')).toEqual([]);
  });
});

describe('a handover', () => {
  const big = (more = {}) => job('j', { completions: 40, parallelism: 4, ...more });

  it('places only what is left, with what is left of backoffLimit, and only after the final count', async () => {
    const fleet = await running(big(), over('a', 'b'), 'a', 'b');
    await fleet.commit(clusters, big(), over('b'));
    expect(fleet.shares('j')).toEqual(['a 20×2 Started Drain', 'b 20×2 Started']);
    expect(fleet.waits('j')).toEqual(['JobHandover/Draining on a']);

    fleet.reportShares('a', 'j', 'Withdrawn', { succeeded: 7, failed: 2 });
    expect(fleet.works('a')).toEqual([]);
    const [, later] = fleet.works('b').sort((x, y) => x.share.id.localeCompare(y.share.id));
    expect(later.manifest).toMatchObject({
      metadata: { name: expect.stringMatching(/^j-\w{6}$/) },
      spec: { completions: 13, parallelism: 2, backoffLimit: 4 },
    });
    fleet.reportShares('b', 'j', 'Complete');
    expect(fleet.run('j').outcome).toBe('Complete');
  });

  it('cannot be taken back: the cluster gets a new share', async () => {
    const fleet = await running(big(), over('a'), 'a');
    await fleet.commit(clusters, big(), over('b'));
    await fleet.commit(clusters, big(), over('a'));
    fleet.reportShares('a', 'j', 'Withdrawn', { succeeded: 1 });
    expect(fleet.shares('j')).toEqual(['a 40×4 Withdrawn Drain', 'a 39×4 Published']);
  });

  it('moves a duplicated Job without repeating it', async () => {
    const fleet = await running(job('j'), copiesOn('a'), 'a');
    await fleet.commit(clusters, job('j'), copiesOn('b'));
    expect(fleet.works('b')).toEqual([]);
    fleet.reportShares('a', 'j', 'Complete');
    expect(fleet.shares('j')).toEqual(['a 1×1 Complete Drain']);

    const unstarted = await running(job('j'), copiesOn('a'));
    await unstarted.commit(clusters, job('j'), copiesOn('b'));
    unstarted.reportShares('a', 'j', 'NeverStarted');
    expect(unstarted.shares('j')).toEqual(['a 1×1 Withdrawn Drain', 'b 1×1 Published']);
  });

  it.each([
    ['has nowhere to go', [clusters, over('typo')]],
    ['is only outweighed', [clusters, policy('p', undefined, divided({ a: 1, b: 1000 }))]],
    [
      'is on a cordoned cluster',
      [cluster('a', { taints: [{ key: 'x', effect: 'NoSchedule' }] }), b, c, over('a', 'b')],
    ],
  ])('does not interrupt a Job that %s', async (_, source) => {
    const fleet = await running(big(), over('a'), 'a');
    await fleet.commit(source, big());
    expect(fleet.shares('j')).toEqual(['a 40×4 Started']);
  });

  it('waits for a silent cluster and says so, until it is forced', async () => {
    const fleet = await running(big(), over('a'), 'a');
    fleet.reportShares('a', 'j', 'Claimed', { succeeded: 5 });
    fleet.heartbeatStates.set('a', { commit: 'last', silent: true });
    await fleet.commit(clusters, big(), over('b'));
    expect(fleet.waits('j')).toEqual(['JobHandover/AgentSilent on a']);
    await fleet.commit(clusters, big(handover('Restart')), over('b'));
    expect(fleet.shares('j')).toEqual(['a 40×4 Started Stop']);
    await fleet.commit(clusters, big(handover('Force')), over('b'));
    expect(fleet.shares('j')).toEqual(['a 40×4 Forced Stop', 'b 35×4 Published']);
    expect(fleet.works('a')).toEqual([]);
  });

  it('lets a started Indexed Job finish where it is, and moves one that has not started', async () => {
    const indexed = big({ completionMode: 'Indexed', ...handover('Restart') });
    const started = await running(indexed, over('a'), 'a');
    await started.commit(clusters, indexed, over('b'));
    expect(started.waits('j')).toEqual(['JobHandover/FinishesInPlace on a']);

    const waiting = await running(indexed, over('a'));
    await waiting.commit(clusters, indexed, over('b'));
    waiting.reportShares('a', 'j', 'NeverStarted');
    expect(waiting.shares('j')).toEqual(['a 40×4 Withdrawn IfUnstarted', 'b 40×4 Published']);
  });

  it('needs no approval when the cluster leaves the source, and the approval outlasts it', async () => {
    const fleet = await running(big(), over('a', 'b'), 'a', 'b');
    await fleet.commit(b, c, big(), over('a', 'b'), approval('bye', { clusters: ['a'] }));
    expect(fleet.works('a')).toMatchObject([{ share: { withdraw: 'Drain' } }]);
    fleet.reportShares('a', 'j', 'Complete');
    expect(fleet.works('a')).toEqual([]);
  });

  it('places nothing more of a run that has failed', async () => {
    const fleet = await running(big(), over('a', 'b'), 'a', 'b');
    fleet.reportShares('b', 'j', 'Failed', { failed: 7 });
    await fleet.commit(clusters, big(), over('c'));
    fleet.reportShares('a', 'j', 'Withdrawn');
    expect(fleet.run('j').outcome).toBe('Failed');
    expect(fleet.works('c')).toEqual([]);
  });

  it('keeps a long name within 63 characters', async () => {
    const name = 'x'.repeat(63);
    const fleet = await running(job(name, { completions: 4, parallelism: 2 }), over('a', 'b'));
    await fleet.commit(clusters, job(name, { completions: 4, parallelism: 2 }), over('b'));
    fleet.reportShares('a', name, 'NeverStarted');
    const names = fleet.works('b').map(({ manifest }) => manifest.metadata.name);
    expect(new Set(names).size).toBe(2);
    expect(names.map(({ length }) => length)).toEqual([63, 63]);
  });
});

describe('a lost share', () => {
  it.each([
    ['the agent finds its Job gone', (fleet) => fleet.reportShares('a', 'j', 'Lost')],
    ['the agent claims it under another UID', (fleet) => fleet.reportShares('a', 'j', 'Claimed', { uid: 'another' })],
    ['the agent has forgotten its claim', (fleet) => fleet.reportShares('a', 'j', 'NeverStarted')],
    [
      'its cluster is forgotten',
      (fleet) => fleet.commit(b, job('j'), over('a', 'b'), approval('bye', { clusters: ['a'], forget: true })),
    ],
  ])('is not repeated when %s, unless it is forced', async (_, lose) => {
    const fleet = await running(job('j'), over('a'), 'a');
    await lose(fleet);
    await fleet.commit(b, job('j'), over('b'));
    expect(fleet.run('j').outcome).toBe('Lost');
    expect(fleet.codes).toContain('JobLost');
    expect(fleet.works('b')).toEqual([]);
    await fleet.commit(b, job('j', handover('Force')), over('b'));
    expect(fleet.shares('j')).toEqual(['a 1×1 Forced', 'b 1×1 Published']);
  });
});
