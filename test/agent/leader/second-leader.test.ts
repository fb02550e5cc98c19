import { expect, it, vi } from 'vitest';
import { CONFIG_MAPS, LEASES } from '../../../src/kube/builtin-types.js';
import { jobRig } from '../job-rig.js';

const metadata = { namespace: 'default', name: 'settings' };

/** Deletes an applied object between two renewals of the Lease. Returns whether the agent re-creates it. */
async function isRepaired({ isLeaseTaken }) {
  const { cluster, release, start } = jobRig();
  release(1, { instead: { apiVersion: 'v1', kind: 'ConfigMap', metadata } });
  start();
  await vi.advanceTimersByTimeAsync(10_100);

  const other = cluster.api('other');
  const lease = { type: LEASES, namespace: 'default', name: 'gitmada-agent' };
  if (isLeaseTaken) await other.patch(lease, { spec: { holderIdentity: 'other' } }, { fieldManager: 'other' });
  const address = { type: CONFIG_MAPS, ...metadata };
  const { uid } = (await other.get(address)).metadata;
  await other.delete(address, { uid, propagationPolicy: 'Background' });
  await vi.advanceTimersByTimeAsync(5000);
  return (await other.get(address)) !== undefined;
}

it('repairs a deletion while it holds the Lease', async () => {
  expect(await isRepaired({ isLeaseTaken: false })).toBe(true);
});

it('does not bring back what another agent deleted, after a restore let that one take the Lease early', async () => {
  expect(await isRepaired({ isLeaseTaken: true })).toBe(false);
});
