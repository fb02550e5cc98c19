import { type WorkStamp, comparePositions } from '../../api/protocol/work.js';
import { ensure } from '../../base/collections.js';
import type { PublicKey } from '../../crypto/ssh-keys.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { isUnreadable } from '../../state/format.js';
import { LEDGER_REF, WORK_REFS, refsByCluster } from '../../state/refs.js';
import { readReport } from '../../state/status-branch.js';
import { distrust } from '../../state/trust.js';
import { readWorkStamp } from '../../state/work-branch.js';

/** The commit at the tip of one cluster's work branch. */
export interface WorkTip {
  readonly commit: Oid;
  /** Absent if the commit is too large to fetch. */
  readonly tree?: Oid;
  /** The fleet, cluster and decision that the commit's trailers name. Absent unless a trusted hub wrote the commit. */
  readonly stamp?: WorkStamp;
}

/** The hub cannot trust its ledger, and needs an operator. Continuing could delete resources that are still wanted. */
export class HubStopped extends Error {
  override readonly name = 'HubStopped';
}

function readStamp(store: ObjectStore, commit: Oid): WorkStamp | undefined {
  try {
    return readWorkStamp(store, commit);
  } catch (error) {
    if (isUnreadable(error)) return undefined;
    throw error;
  }
}

/** Keyed by the commit's buffer, so that an entry is freed when the object store drops the commit. */
const stampedTips = new WeakMap<Buffer, WorkTip>();

export function readWorkTips(
  store: ObjectStore,
  { refs }: FleetState,
  keys: readonly PublicKey[] | undefined,
): Map<string, WorkTip> {
  const tips = [...refsByCluster(refs, WORK_REFS)];
  return new Map(tips.map(([cluster, commit]) => [cluster, readWorkTip(store, commit, keys)]));
}

export function readWorkTip(store: ObjectStore, commit: Oid, keys: readonly PublicKey[] | undefined): WorkTip {
  if (!store.hasWholeCommit(commit)) return { commit };
  const { data } = store.read(commit);
  const { tree } = store.readCommit(commit);
  if (distrust(data, keys)) return { commit, tree };
  return ensure(stampedTips, data, () => ({ commit, tree, stamp: readStamp(store, commit) }));
}

/**
 * When an agent refuses a work commit that is older than the last one it accepted, its report includes the raw text of
 * the accepted commit as `proof`. Returns the decision that this commit's trailers name, if a hub key signed it.
 */
function stampOfProof(proof: string | undefined, keys: readonly PublicKey[]): WorkStamp | undefined {
  const store = new ObjectStore();
  const commit = proof === undefined ? undefined : store.write('commit', proof);
  return commit === undefined || distrust(store.read(commit).data, keys) ? undefined : readStamp(store, commit);
}

/** Keyed like `stampedTips`. */
const proofs = new WeakMap<Buffer, { proof?: string }>();

/** The decision that a status commit proves its agent to have accepted, if it refuses an older one. */
export function readProvenStamp(store: ObjectStore, commit: Oid, keys: readonly PublicKey[]): WorkStamp | undefined {
  const read = (): { proof?: string } => {
    try {
      return { proof: readReport(store, commit).refusal?.proof };
    } catch (error) {
      if (isUnreadable(error)) return {};
      throw error;
    }
  };
  const { proof } = store.hasWholeCommit(commit) ? ensure(proofs, store.read(commit).data, read) : {};
  return proof === undefined ? undefined : stampOfProof(proof, keys);
}

/**
 * A report that names a decision newer than the ledger stops the hub, since the ledger may have been restored from a
 * backup. If the hub signs its commits, such a report is ignored unless a signed work commit backs it up. Otherwise one
 * compromised cluster could stop the whole fleet.
 */
export function withoutUnprovenReports(
  state: FleetState,
  tips: ReadonlyMap<string, WorkTip>,
  keys: readonly PublicKey[] | undefined,
): FleetState {
  if (!keys) return state;
  const reports = new Map(state.reports);
  const unreadable = new Map(state.unreadable);
  for (const [cluster, report] of state.reports) {
    const { accepted, refusal } = report;
    const onlyThisReport = { ...state, ledgerError: undefined, reports: new Map([[cluster, report]]) };
    if (!accepted || !findContradiction(onlyThisReport, new Map())) continue;
    const signedStamps = [tips.get(cluster)?.stamp, stampOfProof(refusal?.proof, keys)];
    if (signedStamps.some((signed) => signed && proves(signed, accepted))) continue;
    reports.delete(cluster);
    unreadable.set(
      cluster,
      `The report names decision ${accepted.sequence}, which no hub is known to have signed. Check who can write to that branch, and whether the ledger was restored from a backup`,
    );
  }
  return { ...state, reports, unreadable };
}

/**
 * Whether the trailers of a `signed` work commit show that a hub really made the decision that a report has `claimed`,
 * or a later one.
 */
function proves(signed: WorkStamp, claimed: WorkStamp): boolean {
  if (signed.fleetId !== claimed.fleetId) return false;
  const order = comparePositions(claimed, signed);
  return order < 0 || (order === 0 && signed.ledgerCommit === claimed.ledgerCommit);
}

/**
 * Describes any sign that the ledger is not the one that the clusters follow, because it was lost, damaged, or restored
 * from a backup. Returns undefined if work branches and reports agree with the ledger.
 */
export function findContradiction(state: FleetState, tips: ReadonlyMap<string, WorkTip>): string | undefined {
  const { ledger, ledgerError, refs, reports } = state;
  if (ledgerError) return `The ledger cannot be read: ${ledgerError.message}`;
  const claims = [
    ...[...tips].map(([cluster, { stamp }]) => ({ holder: `the work branch of ${cluster}`, stamp })),
    // Skip agents that belong to another fleet. They refuse this fleet's commits, which says nothing about the ledger.
    ...[...reports]
      .filter(([, { accepted }]) => !ledger || accepted?.fleetId === ledger.fleetId)
      .map(([cluster, { accepted }]) => ({ holder: `the report of ${cluster}`, stamp: accepted })),
  ];
  for (const { holder, stamp } of claims) {
    if (!stamp) continue;
    if (!ledger) return `The ledger is missing, but ${holder} names decision ${stamp.sequence}`;
    if (stamp.fleetId !== ledger.fleetId)
      return `The ledger belongs to fleet ${ledger.fleetId}, but ${holder} belongs to fleet ${stamp.fleetId}`;
    const order = comparePositions(stamp, ledger);
    if (order > 0 || (order === 0 && stamp.ledgerCommit !== refs.get(LEDGER_REF))) {
      return `The ledger is at decision ${ledger.sequence}, and ${holder} names a decision ${stamp.sequence} that the ledger does not know`;
    }
  }
  return undefined;
}
