import { expect, it } from 'vitest';
import { loadSource } from '../../../src/fleet/loading.js';
import { makePlan } from '../../../src/review/plan/plan.js';
import { filesOf } from '../../source/fixtures.js';
import { CHART_YAML, chartOf, usePrograms } from '../../source/programs.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster, clusterPolicy, on, yamlOf } from '../../support/manifests.js';
import { ChartFleet, configMapOf, statusOf } from './fleet.js';

const programs = usePrograms();
const SUBSTITUTE = { 'gitmada.io/substitute': 'true' };
const filesFor = (...objects) => ({
  'app/Chart.yaml': CHART_YAML,
  'app/templates/a.yaml': configMapOf('app', '{{ .Values.it }}'),
  'all.yaml': yamlOf(...objects),
});

it('holds a Chart on a cluster that lacks a label of its values, and only there', async () => {
  const fleet = await ChartFleet.start(programs, { a: statusOf(30), b: statusOf(30), c: statusOf(30) }, '');
  const release = async (version, sites) => {
    const values = { it: `${version}-\${cluster.labels.site}` };
    const chart = chartOf('web', { path: 'app', values }, { annotations: SUBSTITUTE });
    const clusters = fleet.clusters.map((name) => cluster(name, { labels: sites[name] && { site: sites[name] } }));
    await fleet.rig.forceFiles(
      'refs/heads/main',
      filesFor(clusters, chart, clusterPolicy('web', [chart], on('a', 'b'))),
    );
    await fleet.settle();
    return [await fleet.objects(), await fleet.waits()];
  };
  expect(await release(1, { a: 'x', b: 'z' })).toEqual([{ a: 'app=1-x', b: 'app=1-z', c: '' }, []]);
  expect(await release(2, { a: 'x' })).toEqual([{ a: 'app=2-x', b: 'app=1-z', c: '' }, ['UnknownVariable on b']]);
  expect((await release(2, {}))[0]).toEqual({ a: 'app=2-x', b: 'app=1-z', c: '' });
  expect(await release(2, { a: 'x', b: 'x' })).toEqual([{ a: 'app=2-x', b: 'app=2-x', c: '' }, []]);
});

it('plans a change once if it differs between clusters only by a variable', async () => {
  const loadFor = async (domain) => {
    const values = { it: `\${cluster.name}.${domain}` };
    const chart = chartOf('web', { path: 'app', values }, { annotations: SUBSTITUTE });
    return loadSource(filesOf(filesFor([cluster('eu-1'), cluster('eu-2')], chart, clusterPolicy('web', [chart]))));
  };
  const [current, proposed] = [await loadFor('old'), await loadFor('new')];
  const fleet = Object.assign(new InMemoryFleet(), { loaded: current.usable });
  fleet.decide();
  const { ledger, reports, now } = fleet;
  const state = { ledger, reports, refs: new Map(), unreadable: new Map(), outages: new Map(), heartbeats: new Map() };
  const { diffs } = await makePlan({ state, current, proposed, now } as any);
  expect(diffs.map(({ lines }) => lines.filter((line) => line.startsWith('+')))).toEqual([
    ['+  it: ${cluster.name}.new'],
  ]);
});
