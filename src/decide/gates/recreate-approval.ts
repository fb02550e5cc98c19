import {
  asksToRecreate,
  objectionToRecreating,
  reasonToApproveRecreating,
  recreateApprovalMessage,
} from '../../api/kubernetes/recreation.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { RecreateGrant, ReleasedGroup } from '../../api/ledger/ledger.js';
import type { Report } from '../../api/protocol/report.js';
import type { WorkFile } from '../../api/protocol/work.js';
import { groupBy } from '../../base/collections.js';
import { compareText } from '../../base/json.js';
import type { PassContext } from '../model/context.js';
import { cachedPerObject } from '../model/derived.js';
import { defineGate } from '../model/gate.js';
import { workManifest } from '../model/manifests.js';
import type { PendingChanges } from '../model/pending-changes.js';
import { immutableChange } from '../model/recreation.js';
import { pairGroups } from '../model/work-changes.js';
import { deletionApprovalGate } from './deletion-approval.js';

/**
 * Only the API server knows whether a change needs the object to be recreated. So the Work goes out, and it is the agent
 * that waits. This gate shows that wait, so that `gitmada approve` finds it, and turns the approval into a grant for
 * each waiting cluster. Grants reach the agents in `settings.json`, so they change no Work.
 */
export const recreateApprovalGate = defineGate({
  name: deletionApprovalGate.name,
  summary: 'Lets an agent recreate an object that holds data only once a DeletionApproval covers that change.',
  reasons: {
    Recreate: 'An immutable field has changed, and recreating the object would lose data, or the object is protected.',
  },
  after: [deletionApprovalGate],
  check(resources, context) {
    for (const pending of resources) if (mayRecreate(pending.wanted)) review(pending, context);
  },
  stateToKeep: ({ recreateGrants }) => (recreateGrants.length > 0 ? { recreateGrants } : undefined),
});

/** An agent's message is copied into the ledger, which every cluster shares. */
const LONGEST_MESSAGE = 1000;

const mayRecreate = cachedPerObject((wanted: readonly ReleasedGroup[]) =>
  wanted.some((group) => asksToRecreate(workManifest(group))),
);

/** One cluster's object, which is to change from one Work to another, or has been sent the latter already. */
interface Copy {
  readonly cluster: string;
  readonly from: WorkFile;
  readonly to: WorkFile;
  readonly report: Report | undefined;
}

interface Request {
  readonly message: string;
  readonly uid?: string;
}

function review(pending: PendingChanges, { reports, approved, sequence }: PassContext): void {
  const earlier = new Map(pending.previous?.recreateGrants?.map((grant) => [grant.cluster, grant]));
  const grants: RecreateGrant[] = [];
  const waiting: { cluster: string; message: string }[] = [];
  const unasked: Copy[] = [];
  const isApproved = approved.resources.has(pending.key);
  for (const copy of copiesOf(pending, reports)) {
    const { cluster, to } = copy;
    const grant = earlier.get(cluster);
    if (grant && /* mutant: grant-for-one-work */ grant.work === to.id && !isSpent(grant, pending, copy)) {
      grants.push({ ...grant, work: to.id });
      continue;
    }
    const request = requestOf(pending, copy);
    if (!request) unasked.push(copy);
    else if (isApproved || approved.clusters.has(cluster))
      grants.push({ cluster, work: to.id, uid: request.uid, sequence });
    else waiting.push({ cluster, message: request.message });
  }
  if (isApproved && grants.length === 0) grants.push(...grantsForNewChange(pending, unasked, sequence));
  pending.recreateGrants = grants.sort((a, b) => compareText(a.cluster, b.cluster));
  for (const [message, alike] of groupBy(waiting, (each) => each.message))
    pending.note(recreateApprovalGate.wait('Recreate', ClusterSet.of(alike.map(({ cluster }) => cluster)), message));
}

/** The copies whose wanted Work has the annotation `gitmada.io/recreate`. */
function copiesOf({ before, wanted }: PendingChanges, reports: PassContext['reports']): Copy[] {
  return [...pairGroups(before, wanted)].flatMap(({ clusters, from, to }) =>
    from && to && asksToRecreate(workManifest(to))
      ? clusters.names.map((cluster) => ({ cluster, from: from.work, to: to.work, report: reports.get(cluster) }))
      : [],
  );
}

/**
 * For an approval that names the resource, although no cluster asks for one. The hub cannot foresee every recreation,
 * such as that of a custom resource. So the approval covers the change that it was committed with, unless the resource
 * is also leaving a cluster, which may be all that was meant.
 */
function grantsForNewChange(pending: PendingChanges, copies: readonly Copy[], sequence: number): RecreateGrant[] {
  if (clustersOf(pending.before).minus(clustersOf(pending.wanted)).size > 0) return [];
  return copies
    .filter((copy) => copy.from.id !== copy.to.id && !wasWanted(pending, copy))
    .map(({ cluster, to }) => ({ cluster, work: to.id, sequence }));
}

/** Whether the last decision already wanted this Work on the cluster. */
function wasWanted({ previous }: PendingChanges, { cluster, to }: Copy): boolean {
  return clustersOf(previous?.target.filter(({ work }) => work === to.id) ?? []).has(cluster);
}

/**
 * A grant ends once its Work is applied. It also ends if the agent has seen it and still asks for an approval, which
 * means that the object in the cluster is not the one that was approved.
 */
function isSpent(grant: RecreateGrant, { key }: PendingChanges, { report }: Copy): boolean {
  const entry = report?.works.get(key);
  if (entry?.work !== grant.work) return false;
  if (entry.applied) return true;
  // While the API server is slow, an agent reports the commit with the grant before it has acted on that.
  if (grant.uid !== undefined && entry.immutableUid === grant.uid) return false;
  return entry.reason === 'NeedsApproval' && (report?.accepted?.sequence ?? 0) >= grant.sequence;
}

/** The approval that the cluster's agent asks for, or is expected to ask for. */
function requestOf(pending: PendingChanges, copy: Copy): Request | undefined {
  const { from, to } = copy;
  const entry = copy.report?.works.get(pending.key);
  const asked =
    entry?.reason === 'NeedsApproval'
      ? { message: (entry.message ?? '').slice(0, LONGEST_MESSAGE).replace(/\.$/, ''), uid: entry.immutableUid }
      : undefined;
  if (entry?.work === to.id) return asked;
  if (from.id === to.id) return expectedEarlier(pending, copy);

  const change = immutableChange(from, to, entry);
  if (!change || change.mayBeRevert || objectionToRecreating(to.work, from.work.manifest, change.fields))
    return undefined;
  const because = reasonToApproveRecreating(from.work.manifest, to.work.manifest);
  if (because) return { message: recreateApprovalMessage(pending.subject, because, change.fields), uid: change.uid };
  return change.uid ? asked : undefined;
}

/** Once the Work is released, the hub has no earlier Work to compare it with. So the wait stays until the agent reports. */
function expectedEarlier(pending: PendingChanges, copy: Copy): Request | undefined {
  const wait = pending.previous?.waits.find(
    (each) => recreateApprovalGate.matches(each, 'Recreate') && each.clusters.has(copy.cluster),
  );
  return wait && wasWanted(pending, copy) ? { message: wait.message } : undefined;
}
