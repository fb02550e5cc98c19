import { expect, onTestFinished, test, vi } from 'vitest';
import { Reconciler } from '../../../src/agent/reconciler.js';
import { deployment } from '../../support/manifests.js';
import { onceRig } from '../once-rig.js';

const [WEB, DB] = ['apps/Deployment/default/web', 'apps/Deployment/default/db'];
const [web, db] = ['web', 'db'].map((name) => deployment(name, 1, { metadata: { namespace: 'default' } }));

test('--once does not stay for a dependency that an earlier run has reported as failed', async () => {
  const rig = onceRig();
  rig.cluster.setHealthy(DB, false, 'Image');
  await rig.sync([db]);
  rig.cluster.settle();
  // As in a real cluster, the status alone does not tell a stuck update from a slow one.
  const status = { conditions: [{ type: 'Progressing', status: 'True', reason: 'ReplicaSetUpdated' }] };
  const type = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments', namespaced: true };
  const address = { type, namespace: 'default', name: 'db', subresource: 'status' } as const;
  await rig.cluster.api('controller').patch(address, { status }, { fieldManager: 'controller' });
  await rig.once();

  const furtherPasses = vi.spyOn(Reconciler.prototype, 'retryNow');
  onTestFinished(() => furtherPasses.mockRestore());
  await rig.sync([db, web], { order: { [WEB]: { needs: [DB] }, [DB]: {} } });
  expect(rig.reportOn(web).reason).toBe('DependencyFailed');
  // The one call is for the new commit.
  expect(furtherPasses).toHaveBeenCalledTimes(1);
});
