import { type ResourceKey, keyOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { ReleasedGroup } from '../../api/ledger/ledger.js';
import { AGENT_FEATURES, type AgentFeature } from '../../api/protocol/agent-features.js';
import type { Work } from '../../api/protocol/work.js';
import { chartOf, isHookRun, recordNameOf } from '../../api/source/chart.js';
import { groupBy } from '../../base/collections.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import { defineGate } from '../model/gate.js';
import { workManifest } from '../model/manifests.js';
import type { PendingChanges } from '../model/pending-changes.js';
import type { DeclaredWait } from '../model/waits.js';
import type { WorkChange } from '../model/work-changes.js';
import { rescaleGroup, sameRevision } from '../render/rescale.js';
import { makeBeforeBreakGate } from './make-before-break.js';

export const agentUpgradeGate = defineGate({
  name: 'AgentUpgrade',
  summary: 'Holds Works that an older agent would misread, and new revisions of the workloads that use those objects.',
  reasons: {
    AgentTooOld: "The Work needs a feature that the cluster's agent does not report, so upgrade the agent.",
    AgentUnknown: "The Work needs a feature, and the cluster's report, which lists them, is missing or unreadable.",
  },
  before: [makeBeforeBreakGate],
  check(resources, { agents: { lacking, unknown }, interpreter }) {
    for (const [feature, known] of lacking) {
      if (known.size + unknown.size === 0) continue;
      const held = new Map<ResourceKey, DeclaredWait[]>();
      for (const pending of resources.filter((each) => mayNeed(each, feature))) {
        // A report that goes missing must not end a hold.
        const old = ClusterSet.union([known, unknown.intersect(tooOldBefore(pending))]);
        const waits = [
          holdChanges(pending, feature, old, 'AgentTooOld', interpreter),
          holdChanges(pending, feature, unknown.minus(old), 'AgentUnknown', interpreter),
        ].flat();
        if (waits.length > 0) held.set(pending.key, waits);
        suspendReleased(pending, feature, old);
      }
      if (held.size === 0) continue;
      for (const pending of resources) holdIfUsing(pending, held, interpreter);
      for (const [chart, members] of groupBy(resources, chartOfResource))
        if (chart !== undefined) holdRestOfChart(chart, members, held, interpreter);
    }
  },
});

const EXPLANATIONS = {
  AgentTooOld: "which the cluster's agent is too old to support. Upgrade the agent to the hub's version",
  AgentUnknown:
    "and the hub has no report that says whether the cluster's agent supports it. Check that the agent runs and can push",
};
type Reason = keyof typeof EXPLANATIONS;

export function upgradeWait(
  subject: string,
  feature: AgentFeature,
  clusters: ClusterSet,
  reason: Reason,
): DeclaredWait {
  const message = `${subject} uses ${AGENT_FEATURES[feature].usage}, ${EXPLANATIONS[reason]}`;
  return agentUpgradeGate.wait(reason, clusters, message);
}

function tooOldBefore({ previous }: PendingChanges): ClusterSet {
  return clustersOf(previous?.waits.filter((wait) => agentUpgradeGate.matches(wait, 'AgentTooOld')) ?? []);
}

/** The objects of the agent's own chart are never held, since they may be the very upgrade that is waited for. */
const isAgent = ({ manifest }: Work): boolean =>
  manifest.metadata.labels?.['app.kubernetes.io/name'] === 'gitmada-agent';

function needs({ work: { work } }: ReleasedGroup, feature: AgentFeature): boolean {
  return AGENT_FEATURES[feature].isNeededBy(work) && !isAgent(work);
}

/** A quick first test, since most resources need no feature, and the work on sets of clusters adds up. */
function mayNeed({ changes, released }: PendingChanges, feature: AgentFeature): boolean {
  return changes.some(({ to }) => to && needs(to, feature)) || released.some((group) => needs(group, feature));
}

/** Holds the changes on `among` that need the feature, and returns their waits. */
function holdChanges(
  pending: PendingChanges,
  feature: AgentFeature,
  among: ClusterSet,
  reason: Reason,
  interpreter: Interpreter,
): DeclaredWait[] {
  return pending.changes.flatMap((change) => {
    const clusters = change.clusters.intersect(among);
    if (clusters.size === 0 || !change.to || !needs(change.to, feature)) return [];
    // A change of the replica count alone is not held. Nor is a change to a Job that the cluster already has.
    if (sameRevision(change.from, change.to, interpreter)) return [];
    const wait = upgradeWait(pending.subject, feature, clusters, reason);
    holdRevision(pending, change, wait, interpreter);
    return [wait];
  });
}

/** The clusters keep the revision that they have, but get the new replica count, so that failover goes on. */
export function holdRevision(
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
 * A cluster may already have a Work that needs the feature: its agent was downgraded, or had not reported yet. Taking
 * the Work away would delete the object, so it is suspended, which every agent understands.
 */
function suspendReleased(pending: PendingChanges, feature: AgentFeature, old: ClusterSet): void {
  if (old.size === 0) return;
  for (const group of pending.released) {
    const clusters = group.clusters.intersect(old);
    if (clusters.size === 0 || !needs(group, feature) || group.work.work.share) continue;
    pending.suspendedOn = ClusterSet.union([pending.suspendedOn, clusters]);
    pending.note(upgradeWait(pending.subject, feature, clusters, 'AgentTooOld'));
  }
}

/** A workload's new revision may not start without the ConfigMap or Secret that is held. */
function holdIfUsing(
  pending: PendingChanges,
  held: ReadonlyMap<ResourceKey, readonly DeclaredWait[]>,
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

function chartOfResource({ binding, wanted, before }: PendingChanges): string | undefined {
  const manifest = [...wanted, ...before].slice(0, 1).map(workManifest)[0];
  return manifest && !binding.everywhere && !isHookRun(manifest) ? chartOf(manifest) : undefined;
}

/**
 * While one of a Chart's objects is held on a cluster, none of the others is deleted there, since the held one may be
 * its replacement. An upgrade with hooks is held entirely, or a migration would run months before the code that needs it.
 */
function holdRestOfChart(
  chart: string,
  members: readonly PendingChanges[],
  held: ReadonlyMap<ResourceKey, readonly DeclaredWait[]>,
  interpreter: Interpreter,
): void {
  // Only a Chart with hooks has this ConfigMap, and a change to it starts the hooks.
  const recordName = recordNameOf(chart.slice(chart.indexOf('/') + 1));
  const record = members.find(({ binding }) => binding.resource.name === recordName);
  const startingHooks = clustersOf(record?.changes.filter(({ to }) => to) ?? []);
  let covered = ClusterSet.EMPTY;
  for (const cause of members.flatMap(({ key }) => held.get(key) ?? [])) {
    const clusters = cause.clusters.minus(covered);
    if (clusters.size === 0) continue;
    covered = ClusterSet.union([covered, clusters]);
    const wait = { ...cause, clusters, message: `Another object of Chart ${chart} is held. ${cause.message}` };
    const upgradeWait = { ...wait, clusters: clusters.intersect(startingHooks) };
    for (const pending of members) {
      for (const change of pending.changes) {
        const { from, to } = change;
        if (!to) pending.hold(change, wait);
        else if (!isAgent(to.work.work) && !sameRevision(from, to, interpreter))
          holdRevision(pending, change, upgradeWait, interpreter);
      }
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
