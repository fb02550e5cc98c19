import { vi } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { KubeError } from '../../../src/kube/errors.js';
import { statusRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import { jobRig } from '../job-rig.js';

export const callFailure = (name = 'check.example.com') =>
  new KubeError(500, 'InternalError', `failed calling webhook "${name}": read tcp 10.0.0.1:${Date.now()}: reset`);

/** A model cluster whose agent's writes first pass `admission.check`, which blocks one by throwing. */
export function blockedRig() {
  const rig = jobRig();
  const admission: { check: (address, send: () => Promise<unknown>) => unknown } = { check: () => undefined };
  const api = rig.options.kube;
  const write =
    (verb) =>
    async (address, ...rest) => {
      const send = () => api[verb](address, ...rest);
      await admission.check(address, send);
      return send();
    };
  const kube = {
    ...api,
    create: write('create'),
    apply: write('apply'),
    patch: write('patch'),
    delete: write('delete'),
  };
  /** Blocks the agent's own objects of these kinds, and has RBAC forbid the `forbidden` kinds. */
  const block = (kinds: string[], forbidden = /^$/) => {
    admission.check = ({ type, name }) => {
      if (forbidden.test(type.kind)) throw new KubeError(403, 'Forbidden', `cannot create resource ${type.plural}`);
      if (kinds.includes(type.kind) && name.startsWith('gitmada-')) throw callFailure();
    };
  };
  const once = async () => {
    const running = new Agent({ ...rig.options, kube }).runOnce(new AbortController().signal);
    await vi.advanceTimersByTimeAsync(10_000);
    return running;
  };
  const report = () => readReport(rig.repository.store, rig.repository.refs.get(statusRef('a')));
  return { ...rig, kube, admission, block, once, report };
}
