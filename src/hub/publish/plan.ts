import { clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { Report } from '../../api/protocol/report.js';
import { type WorkStamp, comparePositions } from '../../api/protocol/work.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { isRefName } from '../../git/ref-names.js';
import type { RefUpdate } from '../../git/remote.js';
import { type ProjectionMemo, projectLedger } from '../../state/projection.js';
import { HEARTBEAT_REFS, STATUS_REFS, WORK_REFS, refsByCluster, workRef } from '../../state/refs.js';
import { writeWorkCommit } from '../../state/work-branch.js';
import type { WorkTip } from '../read/consistency.js';

export interface Publication {
  readonly ledger: Ledger;
  readonly ledgerCommit: Oid;
  /** Read no later than the ledger, and found not to be ahead of it. So no update can lower a branch's sequence. */
  readonly tips: ReadonlyMap<string, WorkTip>;
  readonly refs: ReadonlyMap<string, Oid>;
  readonly reports: ReadonlyMap<string, Report>;
  /** Clusters that get a new commit even if their branch is right. */
  readonly renewed?: ReadonlySet<string>;
  readonly now: number;
}

/** The updates that make the work branches show the ledger, and remove the refs of clusters that it no longer has. */
export function planPublication(
  store: ObjectStore,
  { ledger, ledgerCommit, tips, refs, reports, renewed, now }: Publication,
  memo?: ProjectionMemo,
): RefUpdate[] {
  const { fleetId, epoch, sequence, members } = ledger;
  const trees = projectLedger(store, ledger, memo);
  const awaited = awaitedSequences(ledger);
  const updates: RefUpdate[] = [];
  for (const { name: cluster, membershipId, since } of members.values()) {
    const tip = tips.get(cluster);
    const tree = trees.get(cluster);
    const restarts = mustDropHistory(ledger, cluster, tip);
    const earliest = Math.max(since, /* mutant: awaited-sequence */ awaited.get(cluster) ?? 0);
    const wanted = { fleetId, cluster, membershipId, epoch, sequence: earliest };
    const isRight = !restarts && tip?.tree === tree && isAddressed(tip, wanted, reports.get(cluster));
    if (tree === undefined || (isRight && !renewed?.has(cluster))) continue;
    const stamp = { fleetId, cluster, membershipId, epoch, sequence, ledgerCommit };
    updates.push({
      ref: workRef(cluster),
      from: tip?.commit,
      to: writeWorkCommit(store, { tree, stamp, previous: restarts ? undefined : tip?.commit, now }),
    });
  }
  return [...updates, ...deletions(ledger, refs)];
}

/** Whether an agent would take this tip as meant for it, and as no older than `wanted`. */
function isAddressed(
  tip: WorkTip | undefined,
  wanted: Omit<WorkStamp, 'ledgerCommit'>,
  report: Report | undefined,
): boolean {
  const old = tip?.stamp;
  if (old?.cluster !== wanted.cluster || old.membershipId !== wanted.membershipId) return false;
  // An agent refuses a commit older than the one it has accepted, even if their trees are equal.
  const accepted = report?.accepted;
  const setBack = accepted?.fleetId === wanted.fleetId && comparePositions(old, accepted) < 0;
  return old.epoch === wanted.epoch && old.sequence >= wanted.sequence && !setBack;
}

function deletions({ members }: Ledger, refs: ReadonlyMap<string, Oid>): RefUpdate[] {
  return [WORK_REFS, STATUS_REFS, HEARTBEAT_REFS].flatMap((prefix) =>
    [...refsByCluster(refs, prefix)]
      // Git allows a few names that we do not send, and one of them would fail the whole push.
      .filter(([cluster]) => !members.has(cluster) && isRefName(prefix + cluster))
      .map(([cluster, from]) => ({ ref: prefix + cluster, from, to: undefined })),
  );
}

/** Whether a work branch may hold Secrets in the clear that the ledger now seals. It then starts again without its history. */
export function mustDropHistory({ members, epoch }: Ledger, cluster: string, tip: WorkTip | undefined): boolean {
  const sealedSince = members.get(cluster)?.sealedSince;
  const old = tip?.stamp;
  return sealedSince !== undefined && old !== undefined && (old.epoch !== epoch || old.sequence < sealedSince);
}

/** By cluster: the latest eviction that its agent must confirm. It can do so only with a commit at least as new, even of the same tree. */
function awaitedSequences({ bindings }: Ledger): Map<string, number> {
  const awaited = new Map<string, number>();
  for (const { evictions = [], released } of bindings.values()) {
    for (const { clusters, sequence } of evictions.filter(({ purged }) => !purged))
      for (const name of clusters.minus(clustersOf(released)).names)
        awaited.set(name, Math.max(sequence, awaited.get(name) ?? 0));
  }
  return awaited;
}
