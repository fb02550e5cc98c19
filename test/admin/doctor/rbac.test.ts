import { expect, test } from 'vitest';
import { checkRbac } from '../../../src/admin/doctor/rbac.js';
import { deployment } from '../../support/manifests.js';

test('the right to the restart key is checked by name, once a workload restarts on change', async () => {
  const kube: any = {
    discover: async () => ({ types: [], unavailable: [] }),
    username: async () => 'agent',
    create: async (_, { spec }) => ({ status: { allowed: spec.resourceAttributes.name !== 'gitmada-restart-key' } }),
  };
  const findingsFor = async (annotations) => {
    const works = new Map([['web', { work: { manifest: deployment('web', 1, { metadata: { annotations } }) } }]]);
    return JSON.stringify(await checkRbac(kube, 'system', { works } as any));
  };
  expect(await findingsFor({})).not.toContain('secrets');
  expect(await findingsFor({ 'gitmada.io/restart-on-change': 'true' })).toContain(
    'resources: [secrets], resourceNames: [gitmada-restart-key], verbs: [get, patch]',
  );
});
