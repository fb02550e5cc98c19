import { expect, it, vi } from 'vitest';
import { sameBuilds } from '../../../src/api/source/builds.js';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { FleetContext } from '../../../src/fleet/load-context.js';
import { decideOffline } from '../../../src/fleet/loading.js';
import { sourceFilesOf } from '../../../src/fleet/source-tree.js';
import { preview } from '../../../src/review/preview.js';
import { readFleet } from '../../../src/status/read/read-fleet.js';
import { filesOf } from '../../source/fixtures.js';
import { CHART_YAML, chartOf, usePrograms } from '../../source/programs.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster, clusterPolicy, configMap, on, widgetCrd, yamlOf } from '../../support/manifests.js';
import { withDirectReads } from '../bare-repository.js';
import { ChartFleet, configMapOf, jobOf, statusOf, when } from './fleet.js';

const programs = usePrograms();
const WIDGETS = 'example.com/v1/Widget';
const HAS_WIDGETS = '.Capabilities.APIVersions.Has "example.com/v1"';
const MINOR = '{{ .Capabilities.KubeVersion.Minor }}';
const VERSION = '{{ .Values.version }}';
const EVENT = '{{ ternary "upgrade" "install" .Release.IsUpgrade }}';
const targetsOf = ({ bindings }) =>
  [...bindings].map(([key, { target }]) => [key, JSON.stringify(target.map(({ work }) => work))]).sort();

it("follows each cluster's capabilities without a hook, a Job or a deletion, also through a recovery", async () => {
  const template = [
    configMapOf('app', MINOR),
    when(HAS_WIDGETS, configMapOf('monitor', 'on')),
    when(`not (${HAS_WIDGETS})`, configMapOf('fallback', 'on')),
    jobOf('setup', `setup:${MINOR}`, 'pre-install,pre-upgrade'),
    jobOf('seed', `seed:${MINOR}`),
    when(HAS_WIDGETS, jobOf('register', `register:${MINOR}`)),
  ].join('');
  const fleet = await ChartFleet.start(programs, { a: statusOf(27), b: undefined }, template);
  expect(await fleet.release()).toEqual(['a seed', 'a setup']);
  expect(await fleet.objects()).toEqual({ a: 'app=27 fallback=on', b: '' });
  expect(await fleet.waits()).toContain('AwaitingCapabilities on b');

  fleet.statuses.b = statusOf(30, WIDGETS);
  expect(await fleet.settle()).toEqual(['b register', 'b seed', 'b setup']);
  expect((await fleet.manifests('b')).find(({ data }) => data?.event).data.event).toBe('install');

  fleet.statuses = { a: statusOf(30, WIDGETS), b: statusOf(31) };
  expect((await fleet.settle()).filter((job) => job !== 'a register')).toEqual([]);
  const expected = { a: 'app=30 fallback=on monitor=on', b: 'app=31 monitor=on' };
  expect(await fleet.objects()).toEqual(expected);

  fleet.statuses.a = {};
  fleet.runs();
  expect(await fleet.restart().settle()).toEqual([]);
  expect([await fleet.objects(), fleet.runs()]).toEqual([expected, 0]);

  fleet.statuses = { a: statusOf(30, WIDGETS), b: statusOf(31, WIDGETS) };
  await fleet.settle();
  expect(await fleet.recover()).toEqual([]);
  expect(await fleet.objects()).toEqual(expected);
  // Only the lost ledger could render `fallback` and the finished hook Jobs, so deleting those waits for an approval.
  expect(await fleet.waits()).toEqual(['Recovered on a', 'Recovered on b']);
});

it('renders an upgrade where the Chart is installed and has changed, and an install elsewhere', async () => {
  const template = [
    configMapOf('app', `${VERSION} ${EVENT}`),
    when('.Release.IsUpgrade', jobOf('migrate', 'migrate', 'pre-upgrade')),
  ].join('');
  const fleet = await ChartFleet.start(programs, { a: statusOf(30) }, template);
  expect(await fleet.release({ version: 1 })).toEqual([]);
  expect(await fleet.release({ version: 1 }, { more: [configMap('other')] })).toEqual([]);
  expect(await fleet.objects()).toEqual({ a: 'app=1 install' });

  await fleet.commit({ version: 2 });
  const reader = new FleetReader(withDirectReads(fleet.rig.remote));
  const state = await reader.read(['refs/heads/main']);
  const { pinned } = await reader.sourceAt(state.refs.get('refs/heads/main'), '.', new FleetContext(state, 0));
  const planned = preview(state, { usable: pinned, diagnostics: [] }, fleet.rig.time).decision.ledger;
  await fleet.hub.step();
  expect(targetsOf(await fleet.rig.ledger())).toEqual(targetsOf(planned));
  expect(await fleet.settle()).toEqual(['a migrate']);

  fleet.clusters.push('b');
  fleet.statuses.b = statusOf(30);
  expect(await fleet.release({ version: 2 })).toEqual([]);
  const expected = { a: 'app=2 upgrade', b: 'app=2 install' };
  expect(await fleet.objects()).toEqual(expected);
  expect(await fleet.recover()).toEqual([]);
  expect(await fleet.objects()).toEqual(expected);
  await fleet.release({ version: 2 }, { name: 'renamed', spec: { releaseName: 'web' } });
  expect(await fleet.objects()).toEqual(expected);
});

it('tells a chart of the CRDs that the commit places, and keeps a CRD that it renders only where absent', async () => {
  const ownCrd = when('not (.Capabilities.APIVersions.Has "own.io/v1")', `---\n${yamlOf(widgetCrd('own.io'))}`);
  const template = configMapOf('app', `${VERSION} {{ ${HAS_WIDGETS} }}`) + ownCrd;
  const operator = chartOf('operator', { path: 'operator' });
  const source = {
    more: [operator, clusterPolicy('operator', [operator], on('a'))],
    files: { 'operator/Chart.yaml': CHART_YAML, 'operator/crds/a.yaml': yamlOf(widgetCrd('example.com')) },
  };
  const fleet = await ChartFleet.start(programs, { a: statusOf(30), b: statusOf(30) }, template);
  await fleet.release({ version: 1 }, source);
  expect(await fleet.objects()).toEqual({
    a: 'app=1 true widgets.example.com widgets.own.io',
    b: 'app=1 false widgets.own.io',
  });
  fleet.statuses.b = statusOf(30, 'own.io/v1/Widget');
  await fleet.settle();
  await fleet.release({ version: 2 }, source);
  expect([(await fleet.objects()).b, await fleet.waits()]).toEqual(['app=2 false widgets.own.io', []]);
  fleet.runs();
  await fleet.restart().settle();
  expect(fleet.runs()).toBe(0);
});

it('holds only the clusters that a chart fails for, and refuses one that fails for all', async () => {
  const needs = (minor) => ({ files: { 'app/Chart.yaml': `${CHART_YAML}kubeVersion: ">=1.${minor}.0-0"` } });
  const fleet = await ChartFleet.start(programs, { a: statusOf(31), old: statusOf(25) }, configMapOf('app', VERSION));
  await fleet.release({ version: 1 }, { files: { 'app/templates/b.yaml': configMapOf('dropped', 'x') } });
  await fleet.release({ version: 2 }, needs(30));
  expect(await fleet.objects()).toEqual({ a: 'app=2', old: 'app=1 dropped=x' });
  expect(await fleet.waits()).toEqual(['HelmFailed on old']);
  expect(fleet.diagnostics).toMatchObject([
    { severity: 'warning', message: expect.stringMatching(/old.*kubeVersion/) },
  ]);

  await fleet.release({ version: 2 }, needs(32));
  expect((await fleet.rig.ledger()).refused.diagnostics).toMatchObject([{ code: 'HelmFailed' }]);

  await fleet.release({ version: 2 }, { ...needs(30), placement: on('a') });
  expect([await fleet.objects(), fleet.diagnostics]).toEqual([{ a: 'app=2', old: '' }, []]);
});

it('gives a cluster that joins a Rollout the stable render, and leaves unreached clusters alone on a revert', async () => {
  const template = configMapOf('app', `${VERSION} ${EVENT} ${MINOR}`);
  const rollout = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Rollout',
    metadata: { name: 'web' },
    spec: {
      resourceSelectors: [{ apiVersion: 'gitmada.io/v1alpha1', kind: 'Chart' }],
      stages: [{ name: 'canary', targetCluster: { clusterNames: ['a'] }, soak: '1h' }],
    },
  };
  const fleet = await ChartFleet.start(programs, { a: statusOf(30), b: statusOf(30) }, template);
  const record = async () => (await fleet.rig.ledger()).rollouts.get('web');
  // `c` is the first cluster with these values.
  const spec = { valuesByCluster: [{ targetCluster: { clusterNames: ['c'] }, values: { size: 'small' } }] };
  await fleet.release({ version: 1 }, { spec });
  await fleet.release({ version: 1 }, { spec, more: [rollout] });
  await fleet.release({ version: 2 }, { spec, more: [rollout] });
  const { revision, healthySince } = await record();

  fleet.rig.time += 1000;
  fleet.clusters.push('c');
  Object.assign(fleet.statuses, { b: statusOf(31), c: statusOf(31) });
  await fleet.release({ version: 2 }, { spec, more: [rollout] });
  expect(await fleet.objects()).toEqual({ a: 'app=2 upgrade 30', b: 'app=1 install 30', c: 'app=1 install 31' });
  expect(await record()).toMatchObject({ state: 'Soaking', revision, healthySince });
  const target = (name) =>
    fleet.hub.view.source.templates
      .get('/ConfigMap/apps/app')
      .variants.find(({ targetCluster }) => targetCluster.clusterNames?.includes(name));
  expect(target('c').manifest.data.it).toBe('2 upgrade 31');

  await fleet.release({ version: 1 }, { spec, more: [rollout] });
  expect(await fleet.objects()).toEqual({ a: 'app=1 upgrade 30', b: 'app=1 install 31', c: 'app=1 install 31' });
  expect([(await record()).state, (await fleet.rig.ledger()).builds.size]).toEqual(['Complete', 1]);
});

it('stores each object once, and runs no program for a restart or for status', async () => {
  const big = configMapOf('big', 'x'.repeat(20_000));
  const fleet = await ChartFleet.start(programs, { a: statusOf(30), b: statusOf(31) }, configMapOf('app', MINOR) + big);
  const files = { 'base/kustomization.yaml': 'resources: [a.yaml]', 'base/a.yaml': yamlOf(configMap('built')) };
  await fleet.release({}, { files });
  const [{ files: stored }] = (await fleet.rig.ledger()).builds.values();
  expect([...stored.values()].filter(({ length }) => length > 20_000)).toHaveLength(1);

  vi.stubEnv('PATH', '');
  const { sequence } = await fleet.rig.ledger();
  await fleet.restart().settle();
  expect([
    fleet.diagnostics.filter(({ severity }) => severity === 'error'),
    (await fleet.rig.ledger()).sequence,
  ]).toEqual([[], sequence]);
  const reader = new FleetReader(withDirectReads(fleet.rig.remote));
  const { source } = await readFleet(reader);
  expect([...source.templates].map(([key, { variants }]) => `${key} ${variants.length}`)).toEqual([
    '/ConfigMap/apps/app 2',
    '/ConfigMap/apps/big 1',
    '/ConfigMap/default/built 1',
  ]);
  // `plan` reads a working directory, whose files have no ids.
  const state = await reader.read(['refs/heads/main']);
  const tip = reader.store.readCommit(state.refs.get('refs/heads/main')).tree;
  const unnamed = sourceFilesOf(reader.store, tip).map(({ id, ...file }) => file);
  const { usable } = await reader.sources.inFiles(unnamed, new FleetContext(state, 0));
  expect(sameBuilds(usable.source.builds, source.builds)).toBe(true);
});

it('renders offline for the status in each Cluster file, and places the version of a kind that each one serves', async () => {
  vi.stubEnv('PATH', programs.watched().env.PATH);
  const chart = chartOf('web', { path: 'app' });
  const version = '{{ ternary "v1" "v1beta1" (.Capabilities.APIVersions.Has "policy/v1") }}';
  const clusters = ['v1', 'v1beta1'].map((name) =>
    cluster(name, { status: statusOf(24, `policy/${name}/PodDisruptionBudget`) }),
  );
  const files = filesOf({
    'app/Chart.yaml': CHART_YAML,
    'app/templates/a.yaml': `apiVersion: policy/${version}\nkind: PodDisruptionBudget\nmetadata: {name: web}`,
    'all.yaml': yamlOf(clusters, chart, clusterPolicy('web', [chart])),
  });
  const fleet = Object.assign(new InMemoryFleet(), (await decideOffline(files, 0)).decision);
  expect(['v1', 'v1beta1'].map((name) => fleet.manifest(name, 'web').apiVersion)).toEqual([
    'policy/v1',
    'policy/v1beta1',
  ]);
});

it('keeps deciding while Helm is slow, and takes the commit once it is woken', async () => {
  const fleet = await ChartFleet.start(programs, { a: statusOf(30), b: undefined }, configMapOf('app', VERSION));
  await fleet.release({ version: 1 });
  const woken = new Promise((wake) => fleet.restart({ wake, sleep: () => new Promise(setImmediate) }));
  await fleet.commit({ version: 2 });
  const resume = fleet.pauseHelm();
  fleet.statuses.b = statusOf(30);
  await fleet.settle();
  expect([await fleet.objects(), (await fleet.rig.ledger()).members.get('b').liveness]).toEqual([
    { a: 'app=1', b: 'app=1' },
    'Reporting',
  ]);
  resume();
  await woken;
  await fleet.hub.step();
  expect(await fleet.objects()).toEqual({ a: 'app=2', b: 'app=2' });
});

it('deletes nothing, and runs no delete hook, when a recovery can render a Chart for no cluster', async () => {
  const needsWidgets = when(`not (${HAS_WIDGETS})`, '{{ fail "needs widgets" }}');
  const template =
    needsWidgets + configMapOf('app', 'x') + jobOf('bye', 'bye', 'pre-delete') + jobOf('hi', 'hi', 'pre-install');
  const fleet = await ChartFleet.start(programs, { a: statusOf(30, WIDGETS) }, template);
  expect(await fleet.release()).toEqual(['a hi']);
  fleet.statuses.a = {};
  await fleet.settle();
  expect([await fleet.recover(), await fleet.objects()]).toEqual([[], { a: 'app=x' }]);
  expect(fleet.diagnostics).toContainEqual(
    expect.objectContaining({ message: expect.stringMatching(/needs widgets.*has reported/) }),
  );
  fleet.statuses.a = statusOf(30, WIDGETS);
  expect([await fleet.settle(), await fleet.objects(), await fleet.waits()]).toEqual([[], { a: 'app=x' }, []]);
});
