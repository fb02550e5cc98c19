// Checks the fleet's final state, after the faults have stopped. Like the checks in safety.ts, these do no I/O.
import { base64 } from '../support/secrets.js';
import { successesOf } from './safety.js';
import {
  COMPLETIONS,
  CONTESTED,
  LEAVING_CLUSTER,
  MEMBERS,
  keyOf,
  membersOf,
  targetOf,
  taskOf,
  vault,
} from './intent.js';

/** Objects that Kubernetes or the agent creates, and that the source does not list. */
const BUILT_IN = /^(Namespace\/(default|kube-.*|gitmada-system)|ConfigMap\/kube-root-ca\.crt)$/;

/** The fields of an object that the run's commits change, as one value to compare. */
function comparedFieldsOf({ kind, data, stringData, spec }) {
  if (kind === 'Deployment') return `${spec.replicas} of ${spec.template.spec.containers[0].image}`;
  return kind === 'Secret' ? (data?.password ?? base64(stringData.password)) : data?.value;
}

function* differences(intent, cluster, objects, foreign) {
  const target = targetOf(intent, cluster);
  const held = intent.held.map(vault).map((object) => [keyOf(object), object]);
  // On the cluster that left and was emptied, an object whose deletion is held may be missing. It is there only if the
  // cluster joined again before the object was removed from the source.
  const optional = new Set(cluster === LEAVING_CLUSTER && intent.unjoins > 0 ? held.map(([key]) => key) : []);
  if (membersOf(intent).includes(cluster)) for (const entry of held) target.set(...entry);
  const live = new Map(objects.map((object) => [keyOf(object), object]));
  for (const [key, version] of Object.entries(foreign)) {
    if (live.get(key)?.metadata.resourceVersion !== version) yield `the foreign ${key} has changed or gone`;
    target.delete(key);
    live.delete(key);
  }
  for (const [key, wanted] of target) {
    if (taskOf(key)) continue;
    if (!live.has(key) && !optional.has(key)) yield `${key} is missing`;
    if (live.has(key) && comparedFieldsOf(live.get(key)) !== comparedFieldsOf(wanted))
      yield `${key} is not as the source has it`;
  }
  const uids = new Set(objects.map(({ metadata }) => metadata.uid));
  for (const [key, { kind, metadata, status }] of live) {
    const [owner] = metadata.ownerReferences ?? [];
    const isWanted = owner
      ? uids.has(owner.uid)
      : target.has(taskOf(key) ? `Job/${taskOf(key)}` : key) && kind !== 'Pod';
    if (!isWanted && !BUILT_IN.test(key)) yield `${key} is an orphan`;
    else if (metadata.deletionTimestamp || metadata.finalizers?.length) yield `${key} is still held by a finalizer`;
    else if (kind === 'Job' && !status.completionTime) yield `${key} has not completed`;
  }
}

/** Status must show each wait that the user has left unresolved, and show everything else as Healthy. */
function* wrongStates(intent, states) {
  const waits = new Map(intent.held.map((name) => [keyOf(vault(name)), ['HoldsData', 'Protected']]));
  const unreported = new Set(waits.keys());
  if ('contested' in intent.maps) unreported.add(CONTESTED.key);
  for (const { key, cluster, state, reason } of states) {
    const expected = key === CONTESTED.key && cluster === CONTESTED.cluster ? ['Conflict'] : waits.get(key);
    if (expected?.includes(reason)) unreported.delete(key);
    else if (reason === 'Cancelled' && intent.interrupted.includes(taskOf(key))) continue;
    else if (expected || state !== 'Healthy') yield `status has ${key} on ${cluster} as ${state} (${reason})`;
  }
  for (const key of unreported) yield `status does not say what ${key} waits for`;
}

/**
 * Lists how the fleet differs from the last commit. For each cluster, `clusters` has its `objects`, and in `foreign`
 * the resourceVersion of each object that belongs to someone else.
 */
export function unmetExpectations({ commit, intent }, { clusters, pods, status }) {
  const successes = successesOf({ pods });
  const short = intent.jobs.filter(
    (task) => !intent.interrupted.includes(task) && successes.get(task)?.length !== COMPLETIONS,
  );
  return [
    ...(status.source === commit ? wrongStates(intent, status.states) : ['the hub has not decided on the last commit']),
    ...short.map(
      (task) => `${successes.get(task)?.length ?? 0} of the ${COMPLETIONS} completions of ${task} have succeeded`,
    ),
    ...MEMBERS.flatMap((cluster) => {
      const { objects, foreign } = clusters[cluster];
      return [...differences(intent, cluster, objects, foreign)].map((text) => `on ${cluster}, ${text}`);
    }),
  ];
}

/**
 * Lists every push and agent write since a time. A record leaves out heartbeats and Lease renewals, which never stop. Nor
 * does the sign of life on `gitmada/state`, so only the commits that it stores count.
 */
export const activitySince = ({ updates, writes }, since) => [
  ...updates.filter(({ at, ref }) => at >= since && ref !== 'state').map(({ ref }) => `${ref} still moves`),
  ...writes.filter(({ at }) => at >= since).map(({ cluster, key }) => `the agent of ${cluster} still writes ${key}`),
];
