import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { SourceFolder } from '../../src/admin/source-folder.js';
import { TAINTS } from '../../src/api/source/failover.js';
import { cordon, drain, uncordon } from '../../src/cli/commands/cordon.js';
import { cluster } from '../support/manifests.js';

const head = (name) => `apiVersion: cluster.karmada.io/v1alpha1\nkind: Cluster\nmetadata:\n  name: ${name}\n`;

function folder(text, name = 'clusters.yaml') {
  const dir = mkdtempSync(join(tmpdir(), 'gitmada-cordon-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  writeFileSync(join(dir, name), text);
  const keys = async () => (await SourceFolder.open(dir)).source.clusters[0].spec.taints?.map(({ key }) => key) ?? [];
  return { dir, keys, read: () => readFileSync(join(dir, name), 'utf8') };
}

it('adds each taint once, and uncordon restores the file', async () => {
  const text = `# Oslo\n${head('eu-1')}spec:\n  region: north # Norway\n  taints:\n    # Ask first.\n    - key: gpu\n      effect: NoSchedule\n---\n${head('us-1')}spec:   {}\n`;
  const { dir, keys, read } = folder(text);
  for (const command of [cordon, cordon]) await command('eu-1', { dir });
  expect(await keys()).toEqual(['gpu', TAINTS.cordoned]);
  for (const command of [drain, drain, cordon]) await command('eu-1', { dir });
  expect(await keys()).toEqual(['gpu', TAINTS.cordoned, TAINTS.draining]);
  for (const command of [uncordon, uncordon]) await command('eu-1', { dir });
  expect(read()).toBe(text);
});

it.each(['\r\n', '\r'])('keeps the line end %j', async (end) => {
  const text = `# Oslo\n${head('eu-1')}spec:\n  region: north\n---\n${head('us-1')}`.replaceAll('\n', end);
  const { dir, keys, read } = folder(text);
  await cordon('eu-1', { dir });
  expect(await keys()).toEqual([TAINTS.cordoned]);
  await uncordon('eu-1', { dir });
  expect(read()).toBe(text);
});

it.each([
  ['no spec', head('eu-1'), undefined],
  ['an empty spec', `${head('eu-1')}spec:\n`, undefined],
  ['empty taints', `${head('eu-1')}spec:\n  taints:\n`, undefined],
  ['a flow list', `${head('eu-1')}spec: { taints: [] }\n`, undefined],
  ['JSON', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [cluster('eu-1')] }), 'clusters.json'],
])('edits a Cluster with %s', async (_, text, name) => {
  const { dir, keys } = folder(text, name);
  await drain('eu-1', { dir });
  expect(await keys()).toEqual([TAINTS.cordoned, TAINTS.draining]);
  await uncordon('eu-1', { dir });
  expect(await keys()).toEqual([]);
});

it('touches nothing for a wrong name, or for a spec that Clusters share', async () => {
  const item = (name, spec) =>
    `  - { apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: { name: ${name} }, spec: ${spec} }\n`;
  const text = `apiVersion: v1\nkind: List\nitems:\n${item('eu-1', '&same { region: north }')}${item('us-1', '*same')}`;
  const { dir, read } = folder(text);
  await expect(drain('eu1', { dir })).rejects.toThrow(/no Cluster "eu1".*eu-1/);
  for (const name of ['eu-1', 'us-1']) await expect(drain(name, { dir })).rejects.toThrow('Edit them by hand');
  expect(read()).toBe(text);
});
