import { beforeAll, expect, test } from 'vitest';
import { parseLabelQuery } from '../../../src/api/kubernetes/label-query.js';
import { selectionFrom } from '../../../src/cli/selection-flags.js';
import { select } from '../../../src/status/selection/selection.js';
import { object } from '../../source/fixtures.js';
import { CHART_YAML, chartOf, usePrograms } from '../../source/programs.js';
import { cluster, clusterPolicy, configMap, deployment, namespace, on, yamlOf } from '../../support/manifests.js';
import { CRASH, CommitFleet } from '../commit/rig.js';

usePrograms();

const web = deployment('web', 2, { metadata: { namespace: 'shop', labels: { app: 'web' } } });
const bank = configMap('bank', {}, { namespace: 'bank' });
const widget = object('example.com/v1', 'Widget', { name: 'old', namespace: 'bank' });
const chart = chartOf('redis', { path: 'redis' }, { namespace: 'shop', labels: { team: 'data' } });
const files = {
  'redis/Chart.yaml': CHART_YAML,
  'redis/templates/all.yaml': yamlOf(
    object('rbac.authorization.k8s.io/v1', 'ClusterRole', { name: 'redis' }),
    configMap('cache', {}, { labels: { team: 'upstream' } }),
  ),
};
const SOURCE = [
  [cluster('a'), cluster('b'), namespace('shop'), web, chart, bank, configMap('lost', {}, { namespace: 'nowhere' })],
  [clusterPolicy('most', [chart, bank, widget]), clusterPolicy('web', [web], on('a'))],
];

const fleet = Object.assign(new CommitFleet(), { broken: { web: CRASH }, files });
beforeAll(async () => {
  await fleet.push('first', [SOURCE, widget]);
  fleet.sync();
  await fleet.push('A', SOURCE);
});

/** A selection as it is written on the command line. */
function written(text) {
  const [words, valueOf] = [text.split(' '), (flag) => new RegExp(`${flag} (\\S+)`).exec(text)?.[1]];
  const selector = valueOf('-l') && parseLabelQuery(valueOf('-l'));
  const names = words.filter((word) => word.includes('/'));
  return selectionFrom({ names, namespace: valueOf('-n'), selector, cluster: valueOf('--cluster')?.split(',') });
}

test.each([
  ['deploy/web', 'Deployment/web'],
  ['deployments.apps/web cm/bank', 'ConfigMap/bank Deployment/web'],
  ['chart/redis', 'ClusterRole/redis ConfigMap/cache'],
  ['-n shop', 'ClusterRole/redis ConfigMap/cache Deployment/web Namespace/shop'],
  ['-n shop --cluster b', 'ClusterRole/redis ConfigMap/cache Namespace/shop'],
  ['-n bank clusterrole/redis', 'ClusterRole/redis'],
  ['-l team=data', 'ClusterRole/redis ConfigMap/cache'],
  ['-n shop -l team!=upstream', 'ClusterRole/redis Deployment/web Namespace/shop'],
  ['rb/web-deployment', 'Deployment/web'],
  ['widget/old cluster/b', 'Widget/old'],
])('%s selects %s', (text, expected) => {
  const keys = select(fleet.observation, written(text)).statuses.map(({ key }) => key.split('/'));
  expect(
    keys
      .map(([, kind, , name]) => `${kind}/${name}`)
      .sort()
      .join(' '),
  ).toBe(expected);
});

test.each([
  ['deploy/wbe', 'The fleet has no deploy/wbe. Did you mean "web"?'],
  ['deplyo/web', 'Did you mean "deploy"?'],
  ['deploy/web -n bank', 'Did you mean -n shop?'],
  ['chart/rediss', 'Did you mean "redis"?'],
  ['-n shpo', 'Did you mean "shop"?'],
  ['-l app=wbe', 'Did you mean "app=web"?'],
  ['-l tier', 'The labels in use include app, team.'],
  ['deploy/web --cluster b', 'It is placed on a.'],
  ['--cluster c', 'The fleet has no cluster "c"'],
  ['cm/lost', 'No policy selects the resource'],
  ['-n nowhere', 'No policy selects the resource'],
])('%s is no success', (text, message) => {
  expect(fleet.wait(written(text))).toMatchObject({ outcome: 'Failed', message: expect.stringContaining(message) });
});

test.each([{ names: ['web'] }, { names: ['deploy/shop/web'] }, { namespace: '' }, { selector: [] }])(
  '%j is wrong usage',
  (flags) => expect(() => selectionFrom(flags)).toThrow(/KIND\/NAME|is empty/),
);

test('everything that is selected is judged, changed or not, and the whole status follows', () => {
  expect(fleet.wait(written('deploy/web')).outcome).toBe('Waiting');
  expect(fleet.wait(written('chart/redis')).message).toMatch(/^At commit A, chart\/redis is healthy: 4\/4 applied/);
  expect(fleet.overview(written('deploy/web'))).toMatchObject({
    selection: 'deploy/web',
    progress: { healthy: false, placements: { wanted: 1 }, clusters: { total: 1 } },
    commit: { state: 'Failed' },
    concerns: [expect.not.objectContaining({ standing: true })],
    clusters: [{ name: 'a', state: 'Unhealthy', wanted: 1 }],
  });
});

test("a Chart's objects are found through their Works if Helm is missing", () => {
  const { observation } = fleet;
  const templates = new Map([...observation.source.templates].filter(([key]) => !/cache|redis/.test(key)));
  const withoutHelm = { ...observation, source: { ...observation.source, templates } };
  for (const text of ['chart/redis', '-l team=data'])
    expect(select(withoutHelm, written(text)).statuses).toHaveLength(2);
});

test('a resource that the commit deletes is waited for until it is gone', () => {
  expect(fleet.wait(written('widget/old')).message).toContain('Not deleted yet');
  fleet.sync();
  expect(fleet.wait(written('widget/old'))).toMatchObject({
    outcome: 'Done',
    message: 'At commit A, widget/old is on no cluster, as the source asks',
  });
});

test('a deleted resource still matches its labels and its Chart, until it is gone', async () => {
  const fleet = Object.assign(new CommitFleet(), { files });
  const labelled = (name, app) => configMap(name, {}, { namespace: 'shop', labels: { app } });
  const [kept, dropped, db] = [labelled('kept', 'web'), labelled('dropped', 'web'), labelled('db', 'db')];
  const rest = [cluster('a'), kept, db, clusterPolicy('all', [chart, kept, dropped, db])];
  await fleet.push('first', [rest, chart, dropped]);
  fleet.sync();
  for (const name of ['A', 'readme']) await fleet.push(name, rest);
  const outcomes = (commit) =>
    ['-l app=web', 'chart/redis', '-l team=data', '-l app=db'].map((text) => fleet.wait(written(text), commit).outcome);
  expect(outcomes('readme')).toEqual(['Waiting', 'Waiting', 'Waiting', 'Done']);
  fleet.sync();
  expect(outcomes('A')).toEqual(['Done', 'Done', 'Done', 'Done']);
});
