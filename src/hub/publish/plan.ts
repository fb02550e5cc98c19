import { clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger, Member } from '../../api/ledger/ledger.js';
import type { Report } from '../../api/protocol/report.js';
import { type WorkStamp, comparePositions } from '../../api/protocol/work.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { isRefName } from '../../git/ref-names.js';
import type { RefUpdate } from '../../git/remote.js';
import { type ProjectionMemo, projectLedger } from '../../state/projection.js';
import { HEARTBEAT_REFS, STATUS_REFS, WORK_REFS, clusterOfRef, refsByCluster, workRef } from '../../state/refs.js';
import { writeWorkCommit } from '../../state/work-branch.js';
import type { WorkTip } from '../read/consistency.js';

export interface Publication {
  readonly ledger: Ledger;
  readonly ledgerCommit: Oid;
  /** The work branches' tips. None is newer than the ledger, so no update can lower a branch's sequence. */
  readonly tips: ReadonlyMap<string, WorkTip>;
  readonly refs: ReadonlyMap<string, Oid>;
  readonly reports: ReadonlyMap<string, Report>;
  /** Clusters that get a new commit even if their work branch is up to date. */
  readonly forced?: ReadonlySet<string>;
  /** The clusters whose work branch starts anew in another repository, each with the tip that it replaces there. */
  readonly opened?: ReadonlyMap<string, Oid | undefined>;
  /** The clusters to plan for. Default: all. */
  readonly includes?: (cluster: string) => boolean;
  readonly now: number;
}

/** Plans the ref updates that bring every work branch in line with the ledger, and delete former members' refs. */
export function planPublication(store: ObjectStore, publication: Publication, memo?: ProjectionMemo): RefUpdate[] {
  const { ledger, refs, includes = (): boolean => true } = publication;
  const included = [...ledger.members.values()].filter(({ name }) => includes(name));
  const deletions = formerMemberDeletions(ledger, refs).filter(({ ref }) => includes(clusterOfRef(ref) ?? ''));
  if (included.length === 0) return deletions;
  const trees = projectLedger(store, ledger, memo);
  const awaited = awaitedSequences(ledger);
  const updates = included.flatMap((member) => {
    const { name: cluster, since, move } = member;
    const tree = trees.get(cluster);
    const earliest = Math.max(since, move?.sequence ?? 0, /* mutant: awaited-sequence */ awaited.get(cluster) ?? 0);
    return tree === undefined ? [] : workUpdate(store, publication, member, { tree, earliest });
  });
  return [...updates, ...deletions];
}

/** No update if the work branch has this tree, from the decision `earliest` or a later one. */
function workUpdate(
  store: ObjectStore,
  { ledger, ledgerCommit, tips, reports, forced, opened, now }: Publication,
  { name: cluster, membershipId }: Member,
  { tree, earliest }: { tree: Oid; earliest: number },
): RefUpdate[] {
  const { fleetId, epoch, sequence } = ledger;
  const tip = opened?.has(cluster) ? undefined : tips.get(cluster);
  const dropsHistory = mustDropHistory(ledger, cluster, tip);
  const wanted = { fleetId, cluster, membershipId, epoch, sequence: earliest };
  const isUpToDate = !dropsHistory && tip?.tree === tree && isAcceptableToAgent(tip, wanted, reports.get(cluster));
  if (isUpToDate && !forced?.has(cluster)) return [];
  const stamp = { fleetId, cluster, membershipId, epoch, sequence, ledgerCommit };
  const to = writeWorkCommit(store, { tree, stamp, previous: dropsHistory ? undefined : tip?.commit, now });
  return [{ ref: workRef(cluster), from: tip?.commit ?? opened?.get(cluster), to }];
}

/**
 * Whether the cluster's agent would accept the work branch's current commit: its trailers must name the cluster and
 * membership id in `wanted`, and a decision no older than the one in `wanted`.
 */
function isAcceptableToAgent(
  tip: WorkTip | undefined,
  wanted: Omit<WorkStamp, 'ledgerCommit'>,
  report: Report | undefined,
): boolean {
  const current = tip?.stamp;
  if (current?.cluster !== wanted.cluster || current.membershipId !== wanted.membershipId) return false;
  // An agent refuses a commit older than the last one that it accepted, even if the two have the same tree.
  const accepted = report?.accepted;
  const wasRewound = accepted?.fleetId === wanted.fleetId && comparePositions(current, accepted) < 0;
  return current.epoch === wanted.epoch && current.sequence >= wanted.sequence && !wasRewound;
}

function formerMemberDeletions({ members }: Ledger, refs: ReadonlyMap<string, Oid>): RefUpdate[] {
  return [WORK_REFS, STATUS_REFS, HEARTBEAT_REFS].flatMap((prefix) =>
    [...refsByCluster(refs, prefix)]
      // Skip the odd ref names that git allows but our client refuses to send. One of them would fail the whole push.
      .filter(([cluster]) => !members.has(cluster) && isRefName(prefix + cluster))
      .map(([cluster, from]) => ({ ref: prefix + cluster, from, to: undefined })),
  );
}

/**
 * Whether a work branch's history may hold plaintext Secrets that the ledger now seals. Such a branch is restarted from
 * a parentless commit.
 */
export function mustDropHistory({ members, epoch }: Ledger, cluster: string, tip: WorkTip | undefined): boolean {
  const sealedSince = members.get(cluster)?.sealedSince;
  const current = tip?.stamp;
  return (
    sealedSince !== undefined && current !== undefined && (current.epoch !== epoch || current.sequence < sealedSince)
  );
}

/**
 * By cluster: the sequence of the latest eviction that the agent has yet to confirm. An agent confirms by reporting a
 * commit at least that new, so it needs a new commit even if its tree is unchanged.
 */
function awaitedSequences({ bindings }: Ledger): Map<string, number> {
  const awaited = new Map<string, number>();
  for (const { evictions = [], released } of bindings.values()) {
    for (const { clusters, sequence } of evictions.filter(({ purged }) => !purged))
      for (const name of clusters.minus(clustersOf(released)).names)
        awaited.set(name, Math.max(sequence, awaited.get(name) ?? 0));
  }
  return awaited;
}
