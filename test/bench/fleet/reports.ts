import assert from 'node:assert/strict';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import type { Report } from '../../../src/api/protocol/report.js';
import { signPayload } from '../../../src/crypto/ssh-signature.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { openRemote } from '../../../src/git/open.js';
import { writeHeartbeat } from '../../../src/state/heartbeat.js';
import { heartbeatRef, statusRef, workRef } from '../../../src/state/refs.js';
import { writeReportTree, writeStatusCommit } from '../../../src/state/status-branch.js';
import { type WorkSnapshot, readWorkCommit } from '../../../src/state/work-branch.js';

const served = (groupVersion, ...kinds) => ({
  groupVersion,
  resources: kinds.map((kind) => ({ kind, name: `${kind.toLowerCase()}s` })),
});

const STATUS = {
  kubernetesVersion: 'v1.34.3',
  conditions: [{ type: 'Ready', status: 'True' }],
  nodeSummary: { totalNum: 100, readyNum: 100 },
  resourceSummary: { allocatable: { cpu: '1600', memory: '6400Gi', pods: '11000' }, allocated: { pods: '200' } },
  apiEnablements: [
    served('v1', 'ConfigMap', 'Namespace', 'Service', 'ServiceAccount'),
    served('apps/v1', 'Deployment'),
    served('rbac.authorization.k8s.io/v1', 'Role'),
  ],
};

const REFLECTED = {
  Deployment: ({ spec: { replicas } }) => ({
    replicas,
    readyReplicas: replicas,
    updatedReplicas: replicas,
    availableReplicas: replicas,
  }),
  Namespace: () => ({ phase: 'Active' }),
};

/** The report of an agent that has applied this whole work commit. */
export function reportOf({ stamp, works }: WorkSnapshot, unhealthy = undefined): Report {
  const entries = [...works].map(([key, { id, work }]) => {
    const health = unhealthy && key === keyOfManifest(unhealthy) ? 'Unhealthy' : 'Healthy';
    return [key, { work: id, applied: true, health, status: REFLECTED[work.manifest.kind]?.(work.manifest) }] as const;
  });
  const { cluster } = stamp;
  return { cluster, agentVersion: '0.1.0', accepted: stamp, status: STATUS, works: new Map(entries), deletions: [] };
}

/** Pushes, signed by each site's own key, the report and heartbeat of an agent that has applied its whole branch. */
export async function pushReports({ url }, sites, { unhealthy = undefined } = {}) {
  const remote = openRemote(url);
  let signingKey;
  const store = new ObjectStore((payload) => signPayload(payload, signingKey));
  const refs = await remote.listRefs(['refs/heads/gitmada/', 'refs/gitmada/']);
  const wants = sites.flatMap(({ name }) => [workRef(name), statusRef(name)].flatMap((ref) => refs.get(ref) ?? []));
  await remote.fetch(store, { wants, haves: [] });
  let snapshot;
  const updates = sites.flatMap(({ name: cluster, key }) => {
    [signingKey, snapshot] = [key, readWorkCommit(store, refs.get(workRef(cluster)), snapshot)];
    const report = reportOf(snapshot, unhealthy);
    const [previous, now] = [refs.get(statusRef(cluster)), Date.now()];
    return [
      [statusRef(cluster), writeStatusCommit(store, { tree: writeReportTree(store, report), cluster, previous, now })],
      [heartbeatRef(cluster), writeHeartbeat(store, cluster, now)],
    ].map(([ref, to]) => ({ ref, from: refs.get(ref), to }));
  });
  for (const [ref, result] of await remote.push(store, { updates })) assert.deepEqual(result, { ok: true }, ref);
}
