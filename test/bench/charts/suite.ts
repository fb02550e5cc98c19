import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { openRemote } from '../../../src/git/open.js';
import { builtScript } from '../../../src/sandbox/built-script.js';
import { environmentWithout, run } from '../../../src/sandbox/process.js';
import { cluster, clusterPolicy, configMap, deployment, policy, yamlOf } from '../../support/manifests.js';
import { releasedScript } from '../../support/released.js';
import { tool } from '../../support/tools.js';
import { Rig } from '../fleet/rig.js';
import { type Row, type Setting, seriesOf } from '../results.js';

const RELEASED = '0.1.0';
const clustersOf = (count: number) => Array.from({ length: count }, (_, n) => `edge-${n}`);

/** A chart of eleven objects, of which one differs by cluster. */
function withChart(count: number): [string, string][] {
  const valuesByCluster = clustersOf(count).map((site) => ({
    targetCluster: { clusterNames: [site] },
    values: { site },
  }));
  const chart = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Chart',
    metadata: { name: 'web', namespace: 'default' },
    spec: { path: 'chart', valuesByCluster },
  };
  const shared = Array.from({ length: 10 }, (_, n) => deployment(`web-${n}`, 2));
  return [
    ['chart/Chart.yaml', 'apiVersion: v2\nname: web\nversion: 1.0.0\n'],
    [
      'chart/templates/all.yaml',
      yamlOf(configMap('site', { name: 'SITE' }), shared).replace('SITE', '{{ .Values.site }}'),
    ],
    [
      'all.yaml',
      yamlOf(
        clustersOf(count).map((name) => cluster(name)),
        chart,
        clusterPolicy('web', [chart]),
      ),
    ],
  ];
}

function withoutChart(count: number): [string, string][] {
  const apps = Array.from({ length: count }, (_, n) => deployment(`web-${n}`, 2));
  return [
    [
      'all.yaml',
      yamlOf(
        clustersOf(count).map((name) => cluster(name)),
        apps,
        policy('all'),
      ),
    ],
  ];
}

/** Runs a command with an empty cache folder. Gives its CPU seconds with those of its children, and its runs of Helm. */
async function costOf(script: string, args: string[], dir: string): Promise<{ seconds: number; helmRuns: number }> {
  const own = mkdtempSync(join(dir, 'run-'));
  const [log, helm] = [join(own, 'log'), await tool('helm')];
  writeFileSync(log, '');
  writeFileSync(join(own, 'helm'), `#!/bin/sh\necho "$1" >> '${log}'\nexec '${helm}' "$@"\n`, { mode: 0o755 });
  const PATH = [own, dirname(process.execPath), process.env.PATH].join(delimiter);
  const env = { ...environmentWithout('GITMADA_'), PATH, GITMADA_CACHE_DIR: join(own, 'cache') };
  // The last line of `times` is the user and system time of the shell's children, such as "0m1.20s 0m0.30s".
  const output = await run('sh', ['-c', '"$@" > /dev/null && times', 'sh', process.execPath, script, ...args], { env });
  const times = [
    ...output
      .trim()
      .split('\n')
      .at(-1)
      .matchAll(/(\d+)m([\d.]+)s/g),
  ];
  const seconds = times.reduce((total, [, minutes, rest]) => total + 60 * Number(minutes) + Number(rest), 0);
  return {
    seconds,
    helmRuns: readFileSync(log, 'utf8')
      .split('\n')
      .filter((line) => line === 'template').length,
  };
}

async function checkWorks(url: string, key: string, count: number): Promise<void> {
  const { ledger } = await new FleetReader(openRemote(url)).read();
  const found = ledger.bindings.get(key)?.released.length;
  if (found !== count) throw new Error(`${key} has ${found} Works, not ${count}.`);
}

/** A chart with values for each of 200 clusters, and a fleet without charts, each against the released program. */
export async function measure({ runs, scale, dir, progress }: Setting): Promise<Row[]> {
  const count = Math.max(2, Math.round(200 * scale));
  const scripts = { gitmada: builtScript('cli/main.js'), [RELEASED]: await releasedScript() };
  const rowsFor = async (fleet: string, files: [string, string][], check: (url: string) => Promise<void>) => {
    const rig = await Rig.start(mkdtempSync(join(dir, 'fleet-')), files);
    const results = { gitmada: [], [RELEASED]: [] };
    try {
      for (let round = 0; round < runs; round++) {
        for (const [name, script] of Object.entries(scripts)) {
          progress(`${fleet}, ${name}`);
          const { url } = await rig.repository();
          const cold = await costOf(script, ['hub', '--repo', url, '--once'], dir);
          await check(url);
          const restarted = await costOf(script, ['hub', '--repo', url, '--once'], dir);
          results[name].push({ cold, restarted, status: await costOf(script, ['status', '--repo', url], dir) });
        }
      }
    } finally {
      await rig.server.stop();
    }
    const row = (work: string, step: string, atMost?: number): Row => {
      const [ours, peer] = Object.keys(scripts).map((name) =>
        seriesOf(name, 's', results[name], (each) => each[step].seconds),
      );
      return { work: `${fleet}: ${work}, CPU`, ours, peer, atMost };
    };
    return { row, ours: results.gitmada };
  };

  const chart = await rowsFor('With a chart', withChart(count), (url) =>
    checkWorks(url, '/ConfigMap/default/site', count),
  );
  const plain = await rowsFor('Without', withoutChart(count), (url) =>
    checkWorks(url, 'apps/Deployment/default/web-0', 1),
  );
  const later = seriesOf('gitmada', '', chart.ours, ({ restarted, status }) => restarted.helmRuns + status.helmRuns);
  return [
    chart.row('first hub --once', 'cold', 1),
    chart.row('restarted hub --once', 'restarted', 0.2),
    chart.row('status', 'status', 0.2),
    { work: 'Runs of Helm by the restarted hub and status', ours: later, atMost: 0 },
    plain.row('first hub --once', 'cold'),
    plain.row('restarted hub --once', 'restarted'),
  ];
}
