import { type ResourceKey, keyOf } from '../../api/kubernetes/identity.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { ReleasedGroup } from '../../api/ledger/ledger.js';
import { AGENT_FEATURES, type AgentFeature } from '../../api/protocol/agent-features.js';
import type { Work } from '../../api/protocol/work.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import { defineGate } from '../model/gate.js';
import type { PendingChanges } from '../model/pending-changes.js';
import type { DeclaredWait } from '../model/waits.js';
import type { WorkChange } from '../model/work-changes.js';
import { rescaleGroup, sameRevision } from '../render/rescale.js';
import { makeBeforeBreakGate } from './make-before-break.js';

const UPGRADE = "Upgrade the agent to the hub's version";

export const agentUpgradeGate = defineGate({
  name: 'AgentUpgrade',
  summary: 'Holds Works that an older agent would misread, and new revisions of the workloads that use those objects.',
  reasons: {
    AgentTooOld: "The Work needs a feature that the cluster's agent does not report, so upgrade the agent.",
  },
  before: [makeBeforeBreakGate],
  check(resources, { lacking, interpreter }) {
    for (const [feature, clusters] of lacking) {
      const held = new Map<ResourceKey, DeclaredWait>();
      for (const pending of resources) {
        const wait = holdChanges(pending, feature, clusters, interpreter);
        if (wait) held.set(pending.key, wait);
        suspendReleased(pending, feature, clusters.minus(wait?.clusters ?? ClusterSet.EMPTY), clusters);
      }
      if (held.size > 0) for (const pending of resources) holdIfUsing(pending, held, interpreter);
    }
  },
});

/** The objects of the agent's own chart are never held, since they may be the very upgrade that is waited for. */
const isAgent = ({ manifest }: Work): boolean =>
  manifest.metadata.labels?.['app.kubernetes.io/name'] === 'gitmada-agent';

function needs({ work: { work } }: ReleasedGroup, feature: AgentFeature): boolean {
  return AGENT_FEATURES[feature].isNeededBy(work) && !isAgent(work);
}

/** A Job that a cluster already has must go on to its end, or be withdrawn, whatever else its Work says. */
const continuesJob = ({ from, to }: WorkChange): boolean =>
  to?.work.work.share !== undefined && to.work.work.share.id === from?.work.work.share?.id;

function tooOld({ subject }: PendingChanges, feature: AgentFeature, clusters: ClusterSet): DeclaredWait {
  const message = `${subject} uses ${AGENT_FEATURES[feature].usage}, which the cluster's agent is too old to support. ${UPGRADE}`;
  return agentUpgradeGate.wait('AgentTooOld', clusters, message);
}

/** Returns the wait, with all the clusters on which a change was held. */
function holdChanges(
  pending: PendingChanges,
  feature: AgentFeature,
  old: ClusterSet,
  interpreter: Interpreter,
): DeclaredWait | undefined {
  const held: ClusterSet[] = [];
  for (const change of pending.changes) {
    const clusters = change.clusters.intersect(old);
    if (clusters.size === 0 || !change.to || !needs(change.to, feature) || continuesJob(change)) continue;
    holdRevision(pending, change, tooOld(pending, feature, clusters), interpreter);
    held.push(clusters);
  }
  return held.length > 0 ? tooOld(pending, feature, ClusterSet.union(held)) : undefined;
}

/** The clusters keep the revision that they have, but get the new replica count, so that failover goes on. */
function holdRevision(
  pending: PendingChanges,
  change: WorkChange,
  wait: DeclaredWait,
  interpreter: Interpreter,
): WorkChange {
  const { from, to } = change;
  const scaled = from && to && !from.work.work.share ? rescaleGroup(from, to.replicas, interpreter) : undefined;
  return scaled && scaled !== from ? pending.amend(change, wait, scaled) : pending.hold(change, wait);
}

/**
 * A cluster has such a Work already if its agent was rolled back, or had not reported yet. Taking the Work away would
 * delete the object, so it is suspended, which every agent understands. `unexplained` are the `old` clusters that have
 * no wait yet.
 */
function suspendReleased(
  pending: PendingChanges,
  feature: AgentFeature,
  unexplained: ClusterSet,
  old: ClusterSet,
): void {
  for (const group of pending.released) {
    const clusters = group.clusters.intersect(old);
    if (clusters.size === 0 || !needs(group, feature) || group.work.work.share) continue;
    pending.suspendedOn = ClusterSet.union([pending.suspendedOn, clusters]);
    const silent = clusters.intersect(unexplained);
    if (silent.size > 0) pending.note(tooOld(pending, feature, silent));
  }
}

/** A workload's new revision may not start without the ConfigMap or Secret that is held. */
function holdIfUsing(
  pending: PendingChanges,
  held: ReadonlyMap<ResourceKey, DeclaredWait>,
  interpreter: Interpreter,
): void {
  for (let change of pending.changes) {
    const { from, to } = change;
    if (!to || isAgent(to.work.work) || sameRevision(from, to, interpreter)) continue;
    for (const wait of objectsUsedBy(to.work.work, interpreter).flatMap((key) => held.get(key) ?? [])) {
      const message = `${pending.subject} is waiting for an object that it needs. ${wait.message}`;
      change = holdRevision(pending, change, { ...wait, message }, interpreter);
    }
  }
}

function objectsUsedBy({ manifest }: Work, interpreter: Interpreter): ResourceKey[] {
  try {
    return interpreter.dependencies(manifest).flatMap(({ name, ...rest }) => (name ? [keyOf({ ...rest, name })] : []));
  } catch {
    // A Lua rule has failed. Placement reports that error if the policy propagates dependencies.
    return [];
  }
}
