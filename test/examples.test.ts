import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { formatDiagnostic } from '../src/api/diagnostics.js';
import { decideOffline } from '../src/fleet/loading.js';
import { readDirectory } from '../src/source/directory.js';
import { usePrograms } from './source/programs.js';
import { InMemoryFleet } from './support/in-memory-fleet.js';

usePrograms();

const ROOT = fileURLToPath(new URL('../examples', import.meta.url));
const FOLDERS = readdirSync(ROOT, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? entry.name : []));

async function render(folder) {
  const { decision, diagnostics } = await decideOffline(await readDirectory(join(ROOT, folder)), 0);
  expect(diagnostics.map((each) => formatDiagnostic(each))).toEqual([]);
  return Object.assign(new InMemoryFleet(), { ledger: decision.ledger });
}

it.each(FOLDERS)('%s renders without a diagnostic', async (folder) => {
  expect((await render(folder)).ledger.members.size).toBeGreaterThan(0);
});

it.each([
  ['quickstart', 'Deployment', 'web', [4, 2]],
  ['add-on', 'DaemonSet', 'logs', [true, true]],
  ['static-weights', 'Deployment', 'web', [4, 4, 2]],
  ['dynamic-weights', 'Deployment', 'web', [4, 2, 2]],
  ['aggregated', 'Deployment', 'web', [4]],
  ['spread-by-region', 'Deployment', 'web', [2, undefined, 2]],
  ['primary-backup', 'Deployment', 'web', [6, 2]],
  ['dependencies', 'ConfigMap', 'settings', [undefined, true]],
  ['dependencies', 'ServiceAccount', 'web', [undefined, true]],
  ['custom-resource', 'WorkerPool', 'render', [3, 3, 3]],
  ['quota', 'ResourceQuota', 'team', [true, true]],
  ['rebalancer', 'Deployment', 'web', [2, 2, 2]],
  ['rollout', 'Deployment', 'web', [3, 3, 3]],
  ['scheduled-scaling', 'Deployment', 'web', [1, 1, 1]],
])('%s places the %s %s as %j', async (folder, kind, name, shares) => {
  const expected = Object.fromEntries(shares.map((share, index) => [`member-${index + 1}`, share]));
  expect((await render(folder)).placed(name, kind)).toEqual(expected);
});

it('overrides gives each cluster its own image and name', async () => {
  const fleet = await render('overrides');
  for (const [cluster, image] of [
    ['member-1', 'east.registry.example.com/nginx:1.27'],
    ['member-3', 'west.registry.example.com/nginx:1.28'],
  ]) {
    const [container] = fleet.manifest(cluster, 'web').spec.template.spec.containers;
    expect(container).toMatchObject({ image, env: [{ name: 'CLUSTER', value: cluster }] });
  }
});

it('custom-resource and quota write each share into its manifest', async () => {
  expect((await render('custom-resource')).manifest('member-2', 'render').spec).toEqual({ workers: 3 });
  expect((await render('quota')).manifest('member-2', 'team').spec).toEqual({ hard: { cpu: '4' } });
});
