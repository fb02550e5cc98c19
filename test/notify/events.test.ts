import { describe, expect, it } from 'vitest';
import { cronJob } from '../support/cron-jobs.js';
import { approval, cluster, clusterPolicy, configMap, deployment, job, namespace, on } from '../support/manifests.js';
import { CRASH, MINUTE, NotifyRig, ROLLING, SECOND, notifier } from './rig.js';

/** Longer than any grace. */
const A_WHILE = 16 * MINUTE;
const web = (image = 'web:1') => deployment('web', 2, { image, metadata: { namespace: 'shop' } });
const many = (count, prefix) =>
  Array.from({ length: count }, (_, index) => `${prefix}${String(index).padStart(3, '0')}`);
const rollout = (spec = {}) => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Rollout',
  metadata: { name: 'careful' },
  spec: {
    resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment' }],
    stages: [{ targetCluster: { clusterNames: ['a'] } }, {}],
    ...spec,
  },
});
const only = (...events) => ({ notifiers: [notifier('ops', { events })] });

/** `web` fails on cluster a, and that has been announced. */
async function failing(clusters = ['a', 'b']) {
  const rig = await NotifyRig.of(clusters, [web()], only('WorkloadFailed', 'WorkloadRecovered'));
  rig.report({ web: CRASH }, ['a']);
  expect(await rig.titlesAfter(2 * MINUTE)).toEqual(['Deployment shop/web is failing on a']);
  return rig;
}

describe('a commit', () => {
  it.each([
    ['says that it is rolling out', ROLLING],
    ['is too old to give reasons', { health: 'Unhealthy' }],
    ['waits for a new node', { health: 'Unhealthy', reason: 'Unschedulable', message: 'Insufficient cpu' }],
  ])('that rolls out normally is one message, with an agent that %s', async (_, meanwhile) => {
    const rig = await NotifyRig.of(many(6, 'c'), [web()]);
    await rig.commit(web('web:2'));
    // Some cluster is unhealthy for longer than any grace, but each only for a while.
    for (const name of rig.names) {
      expect(rig.take()).toEqual([]);
      rig.report({ web: meanwhile }, [name]);
      await rig.pass(4 * MINUTE);
      rig.report({}, [name]);
    }
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['Commit is live']);
  });

  it('is not announced if it changes nothing', async () => {
    const rig = await NotifyRig.of(['a'], [web(), configMap('x')]);
    await rig.commit(configMap('x'), web());
    expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
  });

  it('is live without a silent cluster, which the message names', async () => {
    const rig = await NotifyRig.of(['a', 'b'], [web()], only('CommitLive'));
    rig.setSilent(['b']);
    await rig.commit(web('web:2'));
    rig.report({}, ['a']);
    await rig.pass(MINUTE);
    expect(rig.take().map(({ lines }) => lines)).toEqual([
      ["The commit's changes are in place on 1 cluster. Not reporting, and so not counted: b"],
    ]);
  });

  it('fails once, is not live because the failing cluster falls silent, and is live once that has applied it', async () => {
    const rig = await NotifyRig.of(['a', 'b'], [web()], only('CommitLive', 'CommitFailed'));
    await rig.commit(web('web:2'));
    rig.report({ web: { applied: false, reason: 'ApplyFailed', message: 'denied by policy' } }, ['a']);
    rig.report({}, ['b']);
    await rig.pass(A_WHILE);
    expect(rig.take()).toMatchObject([
      { event: 'CommitFailed', lines: ['Deployment shop/web on a: denied by policy'] },
    ]);
    rig.setSilent(['a']);
    expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
    rig.setSilent(['a'], false);
    rig.report();
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['Commit is live']);
  });

  it('is live beside an older failure, and a slow one is announced after a later one', async () => {
    const rig = await NotifyRig.of(['a'], [web()], only('CommitLive', 'CommitFailed'));
    await rig.commit(web('web:2'));
    const slow = rig.fleet.pin.commit.slice(0, 10);
    await rig.commit(web('web:2'), configMap('x'));
    rig.report({ web: CRASH });
    await rig.pass(MINUTE);
    expect(rig.take()).toMatchObject([{ title: `Commit ${rig.fleet.pin.commit.slice(0, 10)} is live` }]);
    rig.report();
    await rig.pass(MINUTE);
    expect(rig.take()).toMatchObject([{ title: `Commit ${slow} is live` }]);
  });

  it('that is refused is announced with its error, and so is the next bad one', async () => {
    const rig = await NotifyRig.of(['a'], [web()]);
    for (const commit of ['a'.repeat(40), 'b'.repeat(40)]) {
      const error = { severity: 'error', code: 'InvalidYaml', file: 'web.yaml', line: 3, message: 'Bad indent.' };
      rig.fleet.refused = { commit, diagnostics: [error] };
      rig.decide();
      await rig.pass(A_WHILE);
      expect(rig.take()).toMatchObject([
        {
          title: `Commit ${commit.slice(0, 10)} is refused`,
          lines: [expect.stringContaining('web.yaml:3: error: Bad indent.')],
        },
      ]);
    }
  });
});

describe('a failing workload', () => {
  it('is one message with cause and next step for 500 clusters that report over ten minutes, and so is its recovery', async () => {
    const rig = await NotifyRig.of(many(500, 'c'), [web()]);
    const inWaves = async (changes) => {
      for (let at = 0; at < 500; at += 50) {
        rig.report(changes, rig.names.slice(at, at + 50));
        await rig.pass(MINUTE);
      }
      await rig.pass(A_WHILE);
      return rig.take();
    };
    expect(await inWaves({ web: CRASH })).toMatchObject([
      {
        event: 'WorkloadFailed',
        items: [{ reason: CRASH.reason }],
        next: 'Run: gitmada explain deployment/web -n shop',
      },
    ]);
    expect(await inWaves({})).toMatchObject([{ event: 'WorkloadRecovered', items: [{ clusterCount: 500 }] }]);
    expect(rig.pushes).toBeLessThan(15);
  });

  it('shares one message with 200 others that fail within a minute', async () => {
    const names = many(200, 'app');
    const rig = await NotifyRig.of(
      ['a'],
      names.map((name) => deployment(name, 1)),
    );
    for (const count of [50, 100, 150, 200]) {
      rig.report(Object.fromEntries(names.slice(0, count).map((name) => [name, CRASH])));
      await rig.pass(20 * SECOND);
    }
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['200 Deployments are failing on a']);
  });

  it('is announced after ten minutes if its agent gives no reason', async () => {
    const rig = await NotifyRig.of(['a'], [web()]);
    rig.report({ web: { health: 'Unhealthy', status: { replicas: 3, updatedReplicas: 1, readyReplicas: 2 } } });
    expect(await rig.titlesAfter(9 * MINUTE)).toEqual([]);
    expect(await rig.titlesAfter(2 * MINUTE)).toEqual(['Deployment shop/web is failing on a']);
  });

  it('is announced if no cluster fits it', async () => {
    const rig = await NotifyRig.of(['a'], [], only('WorkloadFailed', 'WorkloadRecovered'));
    await rig.commit(web(), clusterPolicy('all', undefined, on('nowhere')));
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['Deployment shop/web is failing']);
    await rig.commit(web());
    expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
    rig.report();
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['Deployment shop/web has recovered']);
  });

  it('is announced again when it later spreads, or becomes an outage', async () => {
    const rig = await NotifyRig.of(['a', 'b'], [web()]);
    const partly = { ...CRASH, status: { replicas: 2, updatedReplicas: 2, readyReplicas: 1 } };
    rig.report({ web: partly }, ['a']);
    expect(await rig.titlesAfter(A_WHILE)).toHaveLength(1);
    rig.report({ web: partly }, ['b']);
    expect(await rig.titlesAfter(2 * MINUTE)).toEqual(['Deployment shop/web is failing on a, b']);
    rig.report({ web: CRASH }, ['b']);
    await rig.pass(A_WHILE);
    expect(rig.take()).toMatchObject([{ items: [{ impact: 'Outage', clusters: ['b'] }] }]);
  });

  it('does not flood while it flaps, or while its reason changes', async () => {
    const rig = await failing();
    for (let round = 0; round < 12; round++) {
      rig.report({}, ['a']);
      await rig.pass(3 * MINUTE);
      rig.report({ web: { ...CRASH, reason: round % 2 ? 'OOMKilled' : CRASH.reason } }, ['a']);
      await rig.pass(3 * MINUTE);
    }
    expect(rig.take().map(({ event }) => event)).toEqual(['WorkloadRecovered', 'WorkloadFailed']);
    rig.report();
    expect(await rig.titlesAfter(2 * A_WHILE)).toEqual(['Deployment shop/web has recovered on a']);
  });

  it('has not recovered while its cluster is silent, has yet to apply a fix, or rolls that out', async () => {
    const rig = await failing();
    rig.setSilent(['a']);
    expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
    rig.setSilent(['a'], false);
    await rig.commit(web('web:2'));
    expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
    rig.report({ web: ROLLING });
    expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
    rig.report();
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['Deployment shop/web has recovered on a']);
  });

  it('recovers on the clusters that report, and says which do not', async () => {
    const rig = await failing();
    rig.report({ web: CRASH });
    await rig.pass(5 * MINUTE);
    rig.setSilent(['a']);
    rig.report({}, ['b']);
    await rig.pass(A_WHILE);
    expect(rig.take()).toMatchObject([
      { title: 'Deployment shop/web has recovered on b', lines: ['Not known to have recovered on a'] },
    ]);
  });

  it('is closed as removed, once the cluster has deleted it', async () => {
    const rig = await failing();
    await rig.commit();
    expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
    rig.report();
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['Deployment shop/web was failing, and has been removed on a']);
  });

  it('is not called removed while its cluster waits for the approval to leave', async () => {
    const rig = await failing();
    rig.clusters.shift();
    await rig.commit(web());
    expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
    await rig.commit(web(), approval('yes', { clusters: ['a'] }));
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['Deployment shop/web was failing, and has been removed on a']);
  });

  it("quotes no plain Secret's value", async () => {
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'db' }, stringData: { password: 'hunter22' } };
    const rig = await NotifyRig.of(['a'], [secret]);
    rig.report({ db: { applied: false, reason: 'ApplyFailed', message: 'hunter22 is too weak' } });
    await rig.pass(A_WHILE);
    expect(rig.take()).toMatchObject([{ lines: ['(hidden) is too weak'] }]);
  });
});

describe('clusters', () => {
  it('that fall silent together are one message, and so is their return', async () => {
    const rig = await NotifyRig.of(many(300, 'c'), [web()]);
    for (const [isSilent, title] of [
      [true, '300 Clusters are silent'],
      [false, '300 Clusters are reporting again'],
    ]) {
      for (let at = 0; at < 300; at += 100) {
        rig.setSilent(rig.names.slice(at, at + 100), isSilent);
        await rig.pass(20 * SECOND);
      }
      expect(await rig.titlesAfter(A_WHILE)).toEqual([title]);
    }
  });

  it('that fall silent one by one for ten minutes are a few messages, which miss none', async () => {
    const rig = await NotifyRig.of(many(40, 'c'), []);
    for (const name of rig.names) {
      rig.setSilent([name]);
      await rig.pass(15 * SECOND);
    }
    await rig.pass(A_WHILE);
    const counts = rig.take().map(({ items }) => items[0].clusterCount);
    expect([counts.length, counts.reduce((a, b) => a + b)]).toEqual([3, 40]);
  });

  it('that leave need one approval, and do not count as returned', async () => {
    const rig = await NotifyRig.of(
      ['a', 'b'],
      [web(), configMap('x')],
      only('ClusterSilent', 'ClusterReturned', 'ApprovalNeeded'),
    );
    rig.setSilent(['b']);
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['Cluster b is silent']);
    rig.clusters = [cluster('a')];
    await rig.commit(...rig.objects);
    expect(await rig.titlesAfter(A_WHILE)).toEqual([
      'Cluster b needs an approval',
      'Cluster b was silent, and has left the fleet',
    ]);
  });

  it('that refuse their work branch are announced as clusters', async () => {
    const rig = await NotifyRig.of(['a'], [web()], only('WorkloadFailed'));
    await rig.commit(web('web:2'), configMap('x'));
    rig.fleet.reports.set('a', {
      ...rig.fleet.reports.get('a'),
      refusal: { reason: 'Unsigned', message: 'Not signed' },
    });
    rig.decide();
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['Cluster a is failing']);
  });
});

it('announces a held deletion once, with the way to approve or undo it', async () => {
  const rig = await NotifyRig.of(['a', 'b'], [namespace('shop')], only('ApprovalNeeded'));
  await rig.commit();
  await rig.pass(A_WHILE);
  expect(rig.take()).toMatchObject([
    { title: 'Namespace shop needs an approval on a, b', next: expect.stringMatching(/^Revert.*gitmada approve$/) },
  ]);
  await rig.commit(approval('yes', { resources: [namespace('shop')] }));
  expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
});

it('announces a recreation that needs approval', async () => {
  const claim = (storageClassName) => ({
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { name: 'data', annotations: { 'gitmada.io/recreate': 'true' } },
    spec: { storageClassName },
  });
  const rig = await NotifyRig.of(['a'], [claim('slow')], only('ApprovalNeeded'));
  await rig.commit(claim('fast'));
  await rig.pass(A_WHILE);
  expect(rig.take()).toMatchObject([{ items: [{ reason: 'Recreate', clusters: ['a'] }] }]);
});

describe('a Rollout', () => {
  const events = only('RolloutHalted', 'RolloutWaiting');

  it('is announced when it halts, once for each revision', async () => {
    const rig = await NotifyRig.of(['a', 'b'], [web()], events);
    for (const image of ['web:2', 'web:3']) {
      await rig.commit(web(image), rollout());
      rig.report({ web: CRASH }, ['a']);
      await rig.pass(11 * MINUTE);
      rig.decide();
      expect(await rig.titlesAfter(A_WHILE)).toEqual(['Rollout careful has halted']);
    }
  });

  it.each([
    ['a suspension', {}, { suspension: { dispatching: true } }, ['Rollout careful is waiting for a person']],
    ['a window', { stages: [{ windows: [{ schedule: '0 12 * * *', duration: '1h' }] }] }, {}, []],
  ])('that waits for %s', async (_, spec, policySpec, titles) => {
    const rig = await NotifyRig.of(['a', 'b'], [web()], events);
    await rig.commit(web('web:2'), rollout(spec), clusterPolicy('all', undefined, {}, policySpec));
    expect(rig.fleet.ledger.rollouts.get('careful').state).toBe('Waiting');
    expect(await rig.titlesAfter(A_WHILE)).toEqual(titles);
  });
});

describe('a Job', () => {
  const events = only('JobFailed', 'JobLost', 'WorkloadFailed');
  const migrate = (run) => job('migrate', { metadata: { annotations: { 'gitmada.io/run': run } } });
  const cronJob = {
    apiVersion: 'batch/v1',
    kind: 'CronJob',
    metadata: { name: 'report', annotations: { 'gitmada.io/cron': 'Fleet' } },
    spec: { schedule: '*/5 * * * *', jobTemplate: { spec: job('report').spec } },
  };
  const end = (rig, name, state) => (rig.fleet.reportShares('a', name, state), rig.decide());

  it('is announced once for each run that fails or is lost', async () => {
    const rig = await NotifyRig.of(['a'], [], events);
    const ends = [['Failed', 'has failed'], ['Failed', 'has failed'], ['Lost', 'has lost a share'], ['Complete']];
    for (const [index, [state, words]] of ends.entries()) {
      await rig.commit(migrate(`run-${index}`));
      rig.report();
      end(rig, 'migrate', state);
      expect(await rig.titlesAfter(A_WHILE)).toEqual(words ? [`Job default/migrate ${words} on a`] : []);
    }
  });

  it('of a fleet CronJob that fails at every tick is one message', async () => {
    const rig = await NotifyRig.of(['a'], [cronJob], events);
    for (let tick = 0; tick < 6; tick++) {
      await rig.pass(5 * MINUTE);
      rig.decide();
      for (const { share } of rig.fleet.works('a')) end(rig, share.job, 'Failed');
    }
    await rig.pass(MINUTE);
    const next = 'The CronJob runs again at its next tick. Run: gitmada explain cronjob/report -n default';
    expect(rig.take()).toMatchObject([{ title: 'CronJob default/report has failed on a', next }]);
  });

  it('of a fleet CronJob that cannot start has not recovered because an earlier run succeeded', async () => {
    const rig = await NotifyRig.of(['a'], [cronJob], only('WorkloadFailed', 'WorkloadRecovered'));
    const endAll = (state) => rig.fleet.works('a').forEach(({ share }) => end(rig, share.job, state));
    await rig.pass(5 * MINUTE);
    rig.decide();
    endAll('Complete');
    await rig.pass(5 * MINUTE);
    rig.decide();
    rig.report({ '*': { applied: false, reason: 'ApplyFailed', message: 'A webhook denies it' } });
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['CronJob default/report is failing on a']);
    rig.setSilent(['a']);
    expect(await rig.titlesAfter(3 * MINUTE)).toEqual([]);
    rig.setSilent(['a'], false);
    endAll('Complete');
    expect(await rig.titlesAfter(3 * MINUTE)).toEqual(['CronJob default/report has recovered on a']);
  });
});

it("a cluster's own CronJob whose runs fail is one message, and another when a run succeeds", async () => {
  const backup = cronJob('backup', { fleet: false });
  const rig = await NotifyRig.of(['a', 'b'], [backup], only('WorkloadFailed', 'WorkloadRecovered', 'CommitFailed'));
  rig.report({ backup: { health: 'Healthy', reason: 'LastRunFailed', message: 'The last run failed.' } });
  expect(await rig.titlesAfter(2 * MINUTE)).toEqual(['CronJob default/backup is failing on a, b']);
  expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
  rig.report({});
  await rig.pass(A_WHILE);
  expect(rig.take()).toMatchObject([{ event: 'WorkloadRecovered' }]);
});

describe('selectors', () => {
  const db = deployment('db', 1, { metadata: { namespace: 'data', labels: { tier: 'db' } } });

  it('give each Notifier only its own failures, recoveries, commits and clusters', async () => {
    const notifiers = [
      notifier('shop', { namespaces: ['shop'] }),
      notifier('tier', {
        resourceSelectors: [{ apiVersion: '*', kind: '*', labelSelector: { matchLabels: { tier: 'db' } } }],
      }),
      notifier('edge', { targetCluster: { labelSelector: { matchLabels: { at: 'edge' } } } }),
    ];
    const policies = [clusterPolicy('web', [web()]), clusterPolicy('db', [db], on('a'))];
    const rig = await NotifyRig.of(['a', cluster('b', { labels: { at: 'edge' } })], [web(), db, policies], {
      notifiers,
    });
    const told = async () => (
      await rig.pass(A_WHILE),
      rig
        .take()
        .map((each) => `${each.notifier} ${each.event}`)
        .sort()
    );
    rig.report({ db: CRASH });
    expect(await told()).toEqual(['tier WorkloadFailed']);
    rig.report({ web: CRASH }, ['a']);
    expect(await told()).toEqual(['shop WorkloadFailed', 'tier WorkloadRecovered']);
    rig.report();
    await rig.commit(web(), { ...db, spec: { ...db.spec, replicas: 3 } }, policies);
    rig.report();
    expect(await told()).toEqual(['shop WorkloadRecovered', 'tier CommitLive']);
    rig.setSilent(['b']);
    expect(await told()).toEqual(['edge ClusterSilent', 'shop ClusterSilent']);
  });

  it('that match nothing draw a warning', async () => {
    const resourceSelectors = [{ apiVersion: 'apps/v1', kind: 'Deployment', name: 'wep' }];
    const spec = { namespaces: ['shop', 'shopp'], resourceSelectors, targetCluster: { clusterNames: ['z'] } };
    const rig = await NotifyRig.of(['a'], [web()], { notifiers: [notifier('ops', spec)], hubs: 0 });
    const warnings = rig.fleet.decision.diagnostics.filter(({ code }) => code === 'SelectsNothing');
    expect(warnings.map(({ message }) => message).sort()).toEqual([
      'Notifier ops selects the namespace shopp, which has no resource. Did you mean "shop"?',
      'The targetCluster of Notifier ops matches no cluster. Correct or remove it.',
      expect.stringContaining('resourceSelectors[0] of Notifier ops (apps/v1 Deployment wep) matches nothing'),
    ]);
  });

  it('that no longer match end an incident without a recovery', async () => {
    const rig = await failing();
    rig.notifiers = [notifier('ops', { namespaces: ['other'] })];
    await rig.commit(web());
    expect(await rig.titlesAfter(A_WHILE)).toEqual(['Notifier ops works. No problem is open']);
  });
});

it('greets a new Notifier with one summary of the standing problems, and later announces their end', async () => {
  const rig = await NotifyRig.of(
    ['a', 'b'],
    many(30, 'app').map((name) => deployment(name, 1)),
    { notifiers: [] },
  );
  rig.report({ '*': CRASH }, ['a']);
  rig.setSilent(['b']);
  await rig.pass(A_WHILE);
  expect(rig.pushes).toBe(0);
  rig.notifiers = [notifier()];
  await rig.commit(...rig.objects);
  expect(await rig.titlesAfter(A_WHILE)).toEqual(['Notifier ops works. 31 problems are open']);
  rig.setSilent(['b'], false);
  await rig.pass(A_WHILE);
  expect(rig.take().map(({ event }) => event)).toContain('ClusterReturned');
});

it.each([
  ['is edited', [notifier()], notifier('ops', { namespaces: ['shop'] })],
  ['for Alertmanager is added', [], notifier('ops', { type: 'Alertmanager' })],
])('takes no passing state for a failure when a Notifier %s', async (_, notifiers, changed) => {
  const rig = await NotifyRig.of(['a'], [web()], { notifiers });
  rig.report({ web: { health: 'Unhealthy' } });
  rig.notifiers = [changed];
  await rig.commit(web());
  await rig.pass(2 * MINUTE);
  expect(JSON.stringify(rig.received.at(-1).body)).toContain('Notifier ops works');
  expect(JSON.stringify(rig.received.slice(rig.greetings.length).map(({ body }) => body))).not.toMatch(
    /WorkloadFailed|No problem/,
  );
  await rig.pass(A_WHILE);
  expect(JSON.stringify(rig.received.map(({ body }) => body))).toContain('WorkloadFailed');
});
