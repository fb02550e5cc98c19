import assert from 'node:assert/strict';
import { sum } from '../../../src/base/collections.js';
import { workRef } from '../../../src/state/refs.js';
import { clusterPolicy, deployment, divided, dynamic, yamlOf } from '../../support/manifests.js';
import { pushReports } from '../fleet/reports.js';
import { Rig, git } from '../fleet/rig.js';
import { site, upTo } from '../fleet/source.js';
import { type Row, type Setting, seriesOf } from '../results.js';

const PLACEMENTS = { static: divided(), dynamic };
const replicasOf = (index) => 1 + (Math.floor(index / 2) % 20);

function workload(index) {
  const metadata = { namespace: `team-${Math.floor(index / 100)}`, labels: { by: index % 2 ? 'dynamic' : 'static' } };
  return deployment(`app-${index}`, replicasOf(index), { metadata, requests: { cpu: '100m', memory: '64Mi' } });
}

const policies = Object.entries(PLACEMENTS).map(([by, placement]) =>
  clusterPolicy(by, undefined, placement, {
    resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment', labelSelector: { matchLabels: { by } } }],
  }),
);

/** Deployments of 1 to 20 replicas, half divided by equal weights and half by reported capacity. */
export async function measure({ runs, scale, dir, progress }: Setting): Promise<Row[]> {
  const count = Math.ceil(10_000 * scale);
  const sites = upTo(Math.max(2, Math.round(100 * scale))).map(site);
  const rig = await Rig.start(dir, [['policies.yaml', yamlOf(policies)], ...sites.map(({ file }) => file)]);
  try {
    const repositories = [];
    for (const run of upTo(runs)) {
      repositories[run] = await rig.repository();
      await rig.coldHub(repositories[run]);
      await pushReports(repositories[run], sites);
    }
    await rig.commit(upTo(count).map((index) => [`apps/${index % 100}/${index}.yaml`, yamlOf(workload(index))]));
    const results = [];
    for (const repository of repositories) {
      progress(`run ${results.length + 1}`);
      await rig.push(repository);
      results.push(await rig.coldHub(repository));
      await checkReplicas(repository, sites, count);
    }
    return [
      {
        work: 'Divided workloads scheduled, rendered and released',
        ours: seriesOf('gitmada', '/s', results, ({ phases }) => count / (phases.decideMs / 1000)),
        atLeast: 2000,
      },
      {
        work: '… counting the whole process: start, fetch, parse and push',
        ours: seriesOf('gitmada', '/s', results, ({ seconds }) => count / seconds),
      },
    ];
  } finally {
    await rig.server.stop();
  }
}

/** Each workload's replicas add up, and no cluster is far off an equal share. */
async function checkReplicas({ path }, sites, count) {
  const placed = Array(count).fill(0);
  const loads = [];
  for (const { name } of sites) {
    const lines = await git(path, ['grep', '-E', '^ +replicas: ', workRef(name), '--', 'works']);
    const shares = [...lines.matchAll(/app-(\d+)\.yaml: +replicas: (\d+)/g)].map((match) => match.slice(1).map(Number));
    for (const [index, replicas] of shares) placed[index] += replicas;
    loads.push(sum(shares.map(([, replicas]) => replicas)));
  }
  assert.deepEqual(placed, upTo(count).map(replicasOf));
  assert(Math.max(...loads) < 1.2 * Math.min(...loads), `The clusters' loads are uneven: ${loads}`);
}
