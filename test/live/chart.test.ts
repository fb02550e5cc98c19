import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { readDirectory } from '../../src/source/directory.js';
import { chartOf, usePrograms } from '../source/programs.js';
import { LiveFleet } from '../support/live-fleet.js';
import { approval, cluster, job, on, policy } from '../support/manifests.js';

usePrograms();
const EXAMPLE = fileURLToPath(new URL('../../examples/helm', import.meta.url));
const RELEASE = readFileSync(`${EXAMPLE}/gateway/release.yaml`, 'utf8');
const DEPLOYMENT = '/apis/apps/v1/namespaces/helm/deployments/gateway';
const CLEANUP = job('cleanup', { metadata: { annotations: { 'helm.sh/hook': 'pre-delete' } } });

let fleet;
beforeAll(async () => {
  fleet = await LiveFleet.start(['a', 'b'], { start: { hub: false } });
});
afterAll(() => fleet?.stop());

/** The hooks' Jobs and the Deployment's images, in the order in which the API server was first given them. */
async function history(member) {
  const writes = (await fleet.agentWrites(member)).filter(
    ({ verb, objectRef, requestURI }) =>
      !requestURI.includes('dryRun') &&
      (objectRef?.resource === 'deployments' || (objectRef?.resource === 'jobs' && verb === 'create')),
  );
  const names = writes.map(({ objectRef }) => objectRef.name.replace(/-[\da-f]{8}$/, ''));
  return names.filter((name, index) => name !== 'gateway' || names[index - 1] !== name);
}

const succeeded = (member) =>
  fleet
    .member(member)
    .kubelet.journal()
    .filter(({ event, labels }) => event === 'Succeeded' && labels.task)
    .map(({ labels }) => labels.task);
const ran = (member, count) => fleet.until(`${count} hooks ran on ${member}`, () => succeeded(member).length >= count);
const ROUND = ['gateway-certificate', 'gateway', 'gateway-patch'];

it('installs a chart with CRDs, a webhook, hooks and RBAC in kube-system', async () => {
  const files = (await readDirectory(EXAMPLE)).filter(({ path }) => !path.startsWith('clusters/'));
  const texts = Object.fromEntries(files.map((file) => [file.path, Buffer.from(file.read()).toString()]));
  await fleet.commit({ ...texts, 'clusters/b.yaml': null, 'charts/gateway/templates/cleanup.yaml': CLEANUP });
  fleet.sandbox.startHub();
  await ran('a', 2);
  expect(await history('a')).toEqual(ROUND);
  for (const path of [
    '/apis/gateway.example.com/v1/routes/gateway-default',
    '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/gateway',
    '/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/rolebindings/gateway:leader-election',
  ]) {
    expect(await fleet.live('a', path), path).toBeDefined();
  }
});

it('upgrades it, and installs it with its own values on a cluster that joins', async () => {
  await fleet.commit({ 'gateway/release.yaml': RELEASE.replace('replicas: 2', 'replicas: 2\n    image: nginx:1.28') });
  await ran('a', 3);
  const commit = await fleet.commit({ 'clusters/b.yaml': cluster('b', { labels: { env: 'staging' } }) });
  await Promise.all([ran('a', 4), ran('b', 2)]);
  await fleet.applied(commit);

  expect([await history('a'), await history('b')]).toEqual([[...ROUND, ...ROUND], ROUND]);
  expect([succeeded('a'), succeeded('b')]).toEqual([
    ['certificate', 'patch', 'certificate', 'patch'],
    ['certificate', 'patch'],
  ]);
  for (const [member, replicas, event] of [
    ['a', 2, 'upgrade'],
    ['b', 1, 'install'],
  ]) {
    const { spec } = await fleet.live(member, DEPLOYMENT);
    expect([spec.replicas, spec.template.spec.containers[0].image]).toEqual([replicas, 'nginx:1.28']);
    expect((await fleet.live(member, '/api/v1/namespaces/helm/configmaps/gitmada.chart.gateway')).data.event).toBe(
      event,
    );
    expect((await fleet.live(member, '/apis/batch/v1/namespaces/helm/jobs')).items).toHaveLength(2);
  }
});

it('runs the pre-delete hook on a cluster that the policy drops, and leaves nothing behind', async () => {
  await fleet.commit({
    'gateway/policy.yaml': policy('gateway', [chartOf('gateway', {})], on('a'), { namespace: 'helm' }),
    'approval.yaml': approval('drop-b', { clusters: ['b'] }),
  });
  const jobs = async () => (await fleet.live('b', '/apis/batch/v1/namespaces/helm/jobs')).items;
  await fleet.until(
    'b has no release',
    async () => !(await fleet.live('b', DEPLOYMENT)) && (await jobs()).length === 0,
  );
  expect([(await history('b')).slice(ROUND.length), succeeded('b').at(-1)]).toEqual([
    ['cleanup', 'gateway'],
    'cleanup',
  ]);
  expect(succeeded('a')).not.toContain('cleanup');
});
