import { expect, it } from 'vitest';
import { CHART_YAML, chartOf, usePrograms } from '../../source/programs.js';
import { cluster, clusterPolicy, on, yamlOf } from '../../support/manifests.js';
import { ChartFleet, configMapOf, statusOf } from './fleet.js';

const programs = usePrograms();

it('holds a Chart on a cluster that lacks a label of its values, and only there', async () => {
  const fleet = await ChartFleet.start(programs, { a: statusOf(30), b: statusOf(30), c: statusOf(30) }, '');
  const release = async (version, sites) => {
    const values = { it: `${version}-\${cluster.labels.site}` };
    const chart = chartOf('web', { path: 'app', values }, { annotations: { 'gitmada.io/substitute': 'true' } });
    const clusters = fleet.clusters.map((name) => ({
      ...cluster(name),
      metadata: { name, labels: sites[name] && { site: sites[name] } },
    }));
    await fleet.rig.forceFiles('refs/heads/main', {
      'app/Chart.yaml': CHART_YAML,
      'app/templates/a.yaml': configMapOf('app', '{{ .Values.it }}'),
      'all.yaml': yamlOf(clusters, chart, clusterPolicy('web', [chart], on('a', 'b'))),
    });
    await fleet.settle();
    return [await fleet.objects(), await fleet.waits()];
  };
  expect(await release(1, { a: 'x', b: 'z' })).toEqual([{ a: 'app=1-x', b: 'app=1-z', c: '' }, []]);
  expect(await release(2, { a: 'x' })).toEqual([{ a: 'app=2-x', b: 'app=1-z', c: '' }, ['UnknownVariable on b']]);
  expect((await release(2, {}))[0]).toEqual({ a: 'app=2-x', b: 'app=1-z', c: '' });
  expect(await release(2, { a: 'x', b: 'x' })).toEqual([{ a: 'app=2-x', b: 'app=2-x', c: '' }, []]);
});
