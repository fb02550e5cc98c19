import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { stringifyYaml } from '../../src/base/yaml/index.js';
import { builtInScope } from '../../src/kinds/scope.js';
import { sourceOf } from '../source/fixtures.js';
import { leaseMember } from '../support/control-planes/lease.js';

const dir = mkdtempSync(join(tmpdir(), 'gitmada-yaml-'));
let member;

beforeAll(async () => {
  member = await leaseMember('scopes', dir);
});
afterAll(async () => {
  await member?.stop();
  rmSync(dir, { recursive: true });
});

it('knows the scope of every kind that the server has', async () => {
  const get = async (path) => (await member.request('GET', path)).body;
  const versions = (await get('/apis')).groups.flatMap((group) => group.versions.map((each) => each.groupVersion));
  const lists = await Promise.all(['/api/v1', ...versions.map((version) => `/apis/${version}`)].map(get));
  const served = lists.flatMap(({ groupVersion: apiVersion, resources }) =>
    resources
      .filter(({ name }) => !name.includes('/'))
      .map(({ kind, namespaced }) => ({ apiVersion, kind, scope: namespaced ? 'Namespaced' : 'Cluster' })),
  );
  expect(served.length).toBeGreaterThan(50);
  expect(served.map((type) => ({ ...type, scope: builtInScope(type) }))).toEqual(served);
});

it('turns an export into manifests that can be created again', async () => {
  const kinds = 'deployment/web job/once service/web'.split(' ');
  await member.kubectl(['create', 'deployment', 'web', '--image=app', '--replicas=0']);
  await member.kubectl(['create', 'job', 'once', '--image=app']);
  await member.kubectl(['create', 'service', 'clusterip', 'web', '--tcp=80']);
  const { templates } = await sourceOf({
    'export.yaml': await member.kubectl(['get', ...kinds, '-o', 'yaml', '--show-managed-fields']),
  });

  // The originals stay, so an address or a selector that was carried over would be refused.
  await member.kubectl(['create', 'namespace', 'copy']);
  const copies = [...templates.values()].map(({ variants: [{ manifest }] }) =>
    stringifyYaml({ ...manifest, metadata: { ...manifest.metadata, namespace: 'copy' } }),
  );
  expect(copies.join('')).not.toMatch(/uid|revision:|status:|managedFields/);
  const created = await member.kubectl(['apply', '--server-side', '-f', '-', '-o', 'name'], copies.join('---\n'));
  expect(created.trim().split('\n')).toHaveLength(kinds.length);
});
