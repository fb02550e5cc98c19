import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startMember } from '../../src/sandbox/member.js';
import { findPrograms } from '../../src/sandbox/programs.js';
import { temporaryFolder } from '../git/fixtures.js';
import { ControlPlanePool } from '../support/control-planes/pool.js';
import { configMap, deployment, namespace, widgetCrd } from '../support/manifests.js';

const dir = temporaryFolder();
const DEFAULT = '/api/v1/namespaces/default';
const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';
const until = (check) => vi.waitFor(check, { timeout: 90_000, interval: 200 });

test('the next user of a control plane sees nothing that the last one left, and its controllers work', async () => {
  // A pool of its own, so that no other file can take the control plane between the two leases.
  const pool = new ControlPlanePool();
  onTestFinished(() => pool.stop());
  const urls = [];
  const controlPlane = async () => {
    const lease = await pool.lease();
    urls.push(lease.access.url);
    return { ...lease, stop: () => pool.release(lease.access.url) };
  };
  const programs = await findPrograms();
  const lease = (name, nodes) => startMember({ name, nodes, programs, dir: join(dir, name), controlPlane });

  const first = await lease('first', { count: 2 });
  for (const [method, path, object] of [
    ['POST', DEPLOYMENTS, deployment('web', 2)],
    ['POST', '/api/v1/namespaces', namespace('left')],
    ['POST', `${DEFAULT}/configmaps`, configMap('stuck', {}, { finalizers: ['example.com/keep'] })],
    ['POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', widgetCrd('left.example.com')],
    ['PATCH', DEFAULT, { metadata: { labels: { left: 'yes' } } }],
  ])
    expect((await first.request(method, path, object)).status, path).toBeLessThan(300);
  await until(() => expect(first.kubelet.journal()).toHaveLength(2));
  await first.stop();

  const second = await lease('second');
  onTestFinished(() => second.stop());
  const get = async (path) => (await second.request('GET', path)).body;
  expect(urls[1]).toBe(urls[0]);
  for (const path of [`${DEPLOYMENTS}/web`, '/api/v1/namespaces/left', `${DEFAULT}/configmaps/stuck`])
    expect((await get(path)).code, path).toBe(404);
  expect((await get('/apis')).groups.map(({ name }) => name)).not.toContain('left.example.com');
  expect((await get(DEFAULT)).metadata.labels).not.toHaveProperty('left');
  expect((await get('/api/v1/nodes')).items).toHaveLength(1);
  expect((await get('/api/v1/pods')).items).toEqual([]);
  expect((await second.audit()).filter(({ user }) => user.username === 'admin')).toEqual([]);

  await second.request('POST', DEPLOYMENTS, deployment('web', 1));
  await until(async () => expect((await get(`${DEPLOYMENTS}/web`)).status.readyReplicas).toBe(1));
  expect(second.kubelet.journal()).toHaveLength(1);
});
