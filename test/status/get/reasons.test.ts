import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openRemote } from '../../../src/git/open.js';
import { run } from '../../cli/run.js';
import { initBare } from '../../hub/bare-repository.js';
import { HubRig } from '../../hub/rig.js';
import { JobFleet } from '../../support/job-fleet.js';
import { cluster, configMap, deployment, job, on, policy } from '../../support/manifests.js';
import { publish, reportLike } from '../status-rig.js';

const SITES = Array.from({ length: 40 }, (_, index) => `site-${10 + index}`);
const PULL = 'Container app cannot pull web:2';
const EXIT = 'Container main exited with code 3';
const pods = (replicas, readyReplicas, updatedReplicas = replicas) => ({ replicas, readyReplicas, updatedReplicas });
const unhealthy = (reason, message, status) => ({ health: 'Unhealthy', reason, message, status });
const healthy = { wanted: 2, status: pods(2, 2) };

/** What each cluster reports, by the resource's name. Every site reports the same. */
const REPORTS = {
  'site-10': {
    web: { ...unhealthy('ImagePullBackOff', PULL, pods(3, 2, 1)), wanted: 2 },
    'web-api': healthy,
    cart: { ...unhealthy('RollingOut', 'Pods are being replaced', pods(3, 2, 1)), wanted: 2 },
    scraper: { reason: 'NoStatus' },
  },
  core: {
    web: { ...unhealthy('OOMKilled', 'Container app ran out of memory', pods(2, 0)), wanted: 2 },
    'web-api': { wanted: 0, status: {} },
    cart: healthy,
    scraper: { reason: 'NoStatus' },
  },
};

const repo = mkdtempSync(join(tmpdir(), 'gitmada-get-'));
const ask = (command) => run(...command.split(' '), '--repo', repo);
const json = async (command) => JSON.parse((await ask(`${command} -o json`)).stdout);
/** The rows of a table, with one bar between cells. */
const rows = async (command) => (await ask(command)).stdout.trimEnd().replaceAll(/ {3,}/g, '|').split('\n');

beforeAll(async () => {
  const clusters = ['core', ...SITES].map((name) => cluster(name));
  const monitor = { apiVersion: 'monitoring.coreos.com/v1', kind: 'ServiceMonitor', metadata: { name: 'scraper' } };
  const web = deployment('web', 2);
  web.spec.template.metadata.labels.tier = 'front';
  const migrate = job('migrate');
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'probe', namespace: 'tools' },
    spec: web.spec.template.spec,
  };
  const objects = [
    ...[web, deployment('web-api', 2), deployment('cart', 2), monitor, migrate, configMap('settings'), pod],
    ...[policy('all'), policy('job', [migrate], on('core'))],
    { ...policy('tools', undefined, on('core')), metadata: { name: 'tools', namespace: 'tools' } },
  ];
  const fleet = await JobFleet.of(clusters);
  await fleet.commit(clusters, objects);
  fleet.reportShares('core', 'migrate', 'Failed', { failed: 1 });
  for (const name of ['core', 'site-10']) {
    const failed = (share) => ({
      ...unhealthy('BackoffLimitExceeded', EXIT, {}),
      share: fleet.shareReports.get(`core ${share.id}`),
    });
    fleet.report(name, {
      about: ({ manifest, share }) => (share ? failed(share) : REPORTS[name][manifest.metadata.name]),
    });
  }
  reportLike(fleet, 'site-10', SITES);
  initBare(repo);
  await publish(Object.assign(new HubRig(), { remote: openRemote(repo) }), fleet, [clusters, objects]);
});

afterAll(() => rmSync(repo, { recursive: true }));

const STUCK = `The update is stuck, and the old pods still serve: ${PULL}`;
const OUTAGE = 'No pod is ready: Container app ran out of memory';
const ALL_SITES = 'site-10, site-11, site-12 and 37 more';

describe('get', () => {
  test('shows the worst state of each resource, with its cause and the live pods', async () => {
    const placed = 'core:2,site-10:2,site-11:2,site-12:2,+37|41/41';
    expect(await rows('get deploy')).toEqual([
      'NAMESPACE|NAME|READY|CLUSTERS|APPLIED|HEALTHY|STATE|REASON|MESSAGE',
      `default|cart|82/82|${placed}|1/41|Progressing|RollingOut|${ALL_SITES}: Pods are being replaced`,
      `default|web|80/82|${placed}|0/41|Unhealthy|OOMKilled|core: ${OUTAGE} (and 1 other problem)`,
      // Someone has scaled it to 0 on one cluster.
      `default|web-api|80/80|${placed}|41/41|Healthy`,
    ]);
    expect((await rows('get deploy web --cluster site-20'))[1]).toContain(
      `|1/1|0/1|Unhealthy|ImagePullBackOff|site-20: ${STUCK}`,
    );
    expect((await rows('get binding web'))[1]).toContain('|Unhealthy|OOMKilled|core: No pod');
    expect((await rows('get jobs'))[1]).toMatch(new RegExp(`^default\\|migrate\\|Failed\\|.*\\|core: ${EXIT}$`));
  });

  test('never calls a kind without a status healthy', async () => {
    expect((await rows('get servicemonitors'))[1]).toMatch(/\|41\/41\|-\|no status$/);
    expect((await ask('get works scraper --cluster core')).stdout).toMatch(/True +no status\n$/);
    expect((await ask('explain servicemonitor/scraper')).stdout).toMatch(
      /Applied on 41 of 41, no status on 41\.\n\nReports\n.*applied +no status\n/,
    );
  });

  test("has the causes in JSON, beside Karmada's fields", async () => {
    const clusterStates = [
      {
        clusters: ['core'],
        state: 'Unhealthy',
        reason: 'OOMKilled',
        message: OUTAGE,
        impact: 'Outage',
        ready: 0,
        wanted: 2,
      },
      {
        clusters: SITES,
        state: 'Unhealthy',
        reason: 'ImagePullBackOff',
        message: STUCK,
        impact: 'UpdateStuck',
        ready: 80,
        wanted: 80,
      },
    ];
    expect((await json('get deploy web')).status).toMatchObject({ readyReplicas: 80, clusterStates });
    const { status } = await json('get binding web');
    expect(status.clusterStates).toEqual(clusterStates);
    expect(status.aggregatedStatus[0]).toEqual({
      clusterName: 'core',
      applied: true,
      health: 'Unhealthy',
      status: pods(2, 0),
    });
    const work = (await json('get work cart --cluster site-11')).status;
    expect(work.conditions[0]).toEqual({ type: 'Applied', status: 'True', reason: 'AppliedSuccessful' });
    expect(work).toMatchObject({
      manifestStatuses: [{ health: 'Unhealthy' }],
      clusterStates: [{ clusters: ['site-11'], state: 'Progressing', reason: 'RollingOut', ready: 2, wanted: 2 }],
    });
  });
});

describe('explain', () => {
  test('starts with one line for each cause, and says what the reason means', async () => {
    expect((await rows('explain deploy/web')).slice(3, 7)).toEqual([
      'Reports',
      `  core|applied|Unhealthy|0/2 ready|OOMKilled|${OUTAGE}`,
      `  ${ALL_SITES}|applied|Unhealthy|80/80 ready|ImagePullBackOff|${STUCK}`,
      expect.stringMatching(/^ {2}OOMKilled: .*memory limit/),
    ]);
    expect((await json('explain deploy/cart')).reports[0]).toMatchObject({
      health: 'Unhealthy',
      state: 'Progressing',
      reason: 'RollingOut',
    });
  });

  test("takes a pod's name for its workload", async () => {
    const { stdout, stderr } = await ask('explain pod/web-api-5d4f8c7b9-x2xkq');
    expect([stdout, stderr]).toEqual([
      expect.stringMatching(/^Deployment default\/web-api /),
      expect.stringContaining('one by one'),
    ]);
    expect((await ask('explain pod/other-x2xkq')).stderr).toContain('not found');
    expect((await ask('explain pods/probe')).stdout).toMatch(/^Pod tools\/probe/);
  });
});

describe('get pods', () => {
  const workloads = async (args) => [
    ...new Set((await rows(`get pods ${args}`)).slice(1).map((row) => row.split('|')[1])),
  ];

  test('lists the declared Pods, and then each state of each workload and Job', async () => {
    expect((await ask('get pods')).stderr).toContain('do not report pods one by one');
    expect((await rows('get pods')).slice(1)).toEqual([
      expect.stringMatching(/^tools\|probe\|/),
      '',
      'NAMESPACE|WORKLOAD|CLUSTERS|PODS|STATE|REASON|MESSAGE',
      `default|deployment/cart|${ALL_SITES}|80/80 ready|Progressing|RollingOut|Pods are being replaced`,
      'default|deployment/cart|core|2/2 ready|Healthy',
      `default|deployment/web|core|0/2 ready|Unhealthy|OOMKilled|${OUTAGE}`,
      `default|deployment/web|${ALL_SITES}|80/80 ready|Unhealthy|ImagePullBackOff|${STUCK}`,
      'default|deployment/web-api|core, site-10, site-11 and 38 more|80/80 ready|Healthy',
      `default|job/migrate|core|1 failed|Failed|JobFailed|${EXIT}`,
    ]);
  });

  test.each([
    ['-l tier=front', ['deployment/web']],
    ['-l job-name=migrate', ['job/migrate']],
    ['-n default --cluster site-11', ['deployment/cart', 'deployment/web', 'deployment/web-api']],
    ['web', ['deployment/web']],
    ['web-5d4f8c7b9-x2xkq', ['deployment/web']],
    ['web-api-5d4f8c7b9-x2xkq', ['deployment/web-api']],
    ['migrate-7kq2z', ['job/migrate']],
    ['probe', ['probe']],
    ['-n empty', []],
  ])('%s', async (args, expected) => expect(await workloads(args)).toEqual(expected));

  test('gives scripts only Pods, and an error for a name that nothing could own', async () => {
    expect(await ask('get pods -o name')).toMatchObject({ code: 0, stdout: 'pod/probe\n' });
    expect(await json('get pods -n default')).toEqual({ apiVersion: 'v1', kind: 'List', items: [] });
    for (const args of ['web-admin', 'web-5d4f8c7b9-x2xkq -o json'])
      expect(await ask(`get pod ${args}`)).toMatchObject({
        code: 1,
        stdout: '',
        stderr: expect.stringContaining('not found'),
      });
  });
});

test('get events lists recent decisions, and then what is wrong now, with the worst last', async () => {
  expect((await ask('get events')).stderr).toContain('kubectl get events');
  const lines = await rows('get events web --cluster core');
  expect(lines.at(-1)).toBe(`now|Unhealthy|OOMKilled|Deployment default/web|core|${OUTAGE}`);
  expect(lines.join('\n')).not.toMatch(/cart|site-|migrate|web-api/);
  expect((await rows('get events')).at(-2)).toBe(`now|Failed|JobFailed|Job default/migrate|core|${EXIT}`);
  expect((await ask('get events -n tools')).stdout).not.toContain('default/');
  expect((await json('get events')).items).toEqual([]);
});

test('get all lists the kinds that kubectl does', async () => {
  const names = [
    'pod/probe',
    ...['cart', 'web', 'web-api'].map((name) => `deployment.apps/${name}`),
    'job.batch/migrate',
  ];
  expect((await ask('get all -o name')).stdout).toBe(`${names.join('\n')}\n`);
});

test.each([
  ['get rs', 0, 'do not report ReplicaSets'],
  ['get nodes', 0, 'gitmada get clusters -o wide'],
  ['get endpoints', 0, 'gitmada get pods'],
  ['get endpointslices', 0, 'gitmada get pods'],
  ['explain node/a', 1, 'gitmada get clusters'],
  ['get ep', 0, 'gitmada get pods'],
  ['get propagationpolicies', 1, 'PropagationPolicy goes to no cluster'],
  ['logs web', 2, 'gitmada get pods'],
  ['describe pod web', 2, 'gitmada explain'],
  ['rollout undo', 2, 'git revert'],
])('%s points to the right command', async (command, code, text) => {
  expect(await ask(command)).toMatchObject({ code, stderr: expect.stringContaining(text) });
});
