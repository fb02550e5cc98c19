import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { startMember } from '../../../src/sandbox/member.js';
import { findPrograms } from '../../../src/sandbox/programs.js';

/** Calls a method of the ControlPlanePool that global-setup.ts serves. */
async function callPool(method, url = undefined) {
  const socketPath = process.env.CONTROL_PLANE_POOL;
  if (!socketPath) throw new Error('No pool of control planes is running. Only tests in test/live can lease one.');
  const call = request({ socketPath, method: 'POST', agent: false }).end(JSON.stringify({ method, url }));
  const [response] = await once(call, 'response');
  const { result, error } = await json(response);
  if (error) throw new Error(error);
  return result;
}

/** An empty control plane that the caller has to itself. `stop` returns it to the pool. */
export async function leaseControlPlane() {
  const { access, auditLog } = await callPool('lease');
  return {
    access,
    auditLog,
    restartApiServer: () => callPool('restartApiServer', access.url),
    wipe: () => callPool('wipe', access.url),
    stop: () => callPool('release', access.url),
  };
}

/** Like `startMember`, on a leased control plane. The simulated kubelet runs in this process. */
export async function leaseMember(name, dir) {
  return startMember({ name, dir, programs: await findPrograms(), controlPlane: leaseControlPlane });
}
