import { type WorkStamp, comparePositions } from '../../api/protocol/work.js';
import { ensure } from '../../base/collections.js';
import type { PublicKey } from '../../crypto/ssh-keys.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import { GitError } from '../../git/errors.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { StateError } from '../../state/format.js';
import { LEDGER_REF, WORK_REFS, refsByCluster } from '../../state/refs.js';
import { distrust } from '../../state/trust.js';
import { readWorkStamp } from '../../state/work-branch.js';

export interface WorkTip {
  readonly commit: Oid;
  /** Absent where the commit is too large to fetch. */
  readonly tree?: Oid;
  /** Absent where something other than a hub wrote the commit. */
  readonly stamp?: WorkStamp;
}

/** The hub has stopped, because going on could delete what it no longer knows to be wanted. */
export class HubStopped extends Error {
  override readonly name = 'HubStopped';
}

function readStamp(store: ObjectStore, commit: Oid): WorkStamp | undefined {
  try {
    return readWorkStamp(store, commit);
  } catch (error) {
    if (error instanceof StateError || error instanceof GitError) return undefined;
    throw error;
  }
}

/** By the commit's bytes, so that an entry lasts as long as the store holds the commit. */
const stampedTips = new WeakMap<Buffer, WorkTip>();

export function readWorkTips(
  store: ObjectStore,
  { refs }: FleetState,
  keys: readonly PublicKey[] | undefined,
): Map<string, WorkTip> {
  const read = (commit: Oid): WorkTip => {
    if (!store.hasWholeCommit(commit)) return { commit };
    const { data } = store.read(commit);
    const { tree } = store.readCommit(commit);
    if (distrust(data, keys)) return { commit, tree };
    return ensure(stampedTips, data, () => ({ commit, tree, stamp: readStamp(store, commit) }));
  };
  return new Map([...refsByCluster(refs, WORK_REFS)].map(([cluster, commit]) => [cluster, read(commit)]));
}

function provenStamp(proof: string | undefined, keys: readonly PublicKey[]): WorkStamp | undefined {
  const store = new ObjectStore();
  const commit = proof === undefined ? undefined : store.write('commit', proof);
  return commit === undefined || distrust(store.read(commit).data, keys) ? undefined : readStamp(store, commit);
}

/**
 * A report that names a decision which the ledger never had stops the hub. Where the hub signs, such a report must show
 * that decision under the hub's own signature, or one cluster could stop the fleet.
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
    if (
      !accepted ||
      !findContradiction({ ...state, ledgerError: undefined, reports: new Map([[cluster, report]]) }, new Map())
    )
      continue;
    const shown = [tips.get(cluster)?.stamp, provenStamp(refusal?.proof, keys)];
    if (
      shown.some(
        (stamp) =>
          stamp?.fleetId === accepted.fleetId &&
          (comparePositions(accepted, stamp) < 0 ||
            (stamp.ledgerCommit === accepted.ledgerCommit && comparePositions(accepted, stamp) === 0)),
      )
    )
      continue;
    reports.delete(cluster);
    unreadable.set(cluster, `It names a decision ${accepted.sequence} that no hub is known to have signed`);
  }
  return { ...state, reports, unreadable };
}

/** Evidence that the ledger is not the one that the clusters follow: it was lost, damaged, or restored from a backup. */
export function findContradiction(state: FleetState, tips: ReadonlyMap<string, WorkTip>): string | undefined {
  const { ledger, ledgerError, refs, reports } = state;
  if (ledgerError) return `The ledger cannot be read: ${ledgerError.message}`;
  const witnesses = [
    ...[...tips].map(([cluster, { stamp }]) => ({ who: `the work branch of ${cluster}`, stamp })),
    // An agent that is bound to another fleet refuses ours and says so. That is its own matter.
    ...[...reports]
      .filter(([, { accepted }]) => !ledger || accepted?.fleetId === ledger.fleetId)
      .map(([cluster, { accepted }]) => ({ who: `the report of ${cluster}`, stamp: accepted })),
  ];
  for (const { who, stamp } of witnesses) {
    if (!stamp) continue;
    if (!ledger) return `The ledger is missing, but ${who} names decision ${stamp.sequence}`;
    if (stamp.fleetId !== ledger.fleetId)
      return `The ledger is of fleet ${ledger.fleetId}, but ${who} is of ${stamp.fleetId}`;
    const order = comparePositions(stamp, ledger);
    if (order > 0 || (order === 0 && stamp.ledgerCommit !== refs.get(LEDGER_REF))) {
      return `The ledger is at decision ${ledger.sequence}, and ${who} names a decision ${stamp.sequence} that it never had`;
    }
  }
  return undefined;
}
