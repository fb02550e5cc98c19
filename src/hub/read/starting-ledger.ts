import type { Ledger } from '../../api/ledger/ledger.js';
import { digest } from '../../base/json.js';
import { emptyLedger } from '../../decide/ledger/empty.js';
import { recoverLedger } from '../../decide/recover/recovery.js';
import type { FleetState, PinnedSource } from '../../fleet/fleet-state.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import { isUnreadable } from '../../state/format.js';
import { statusRef } from '../../state/refs.js';
import { type WorkSnapshot, readWorkCommit } from '../../state/work-branch.js';
import { type HubSnapshot, untrustedLedgerError } from './consistent-reader.js';

/**
 * Returns the ledger that a decision starts from: the stored one, a recovered one, or an empty one for a new fleet. The
 * snapshot must already include the source's state repositories (see `FleetReader.followSource`), because without a
 * ledger only the source names them.
 */
export function startingLedger(
  { state, tips, contradiction }: HubSnapshot,
  { source, interpreter }: PinnedSource,
  { store, clock, logger, recovering }: { store: ObjectStore; clock: Clock; logger: Logger; recovering: boolean },
): Ledger {
  if (state.ledger && !contradiction) return state.ledger;
  // A new fleet and a fleet that lost its ledger differ only in that the second has work branches. So start a new
  // ledger only if at least one cluster's repository was readable, and had no work branch.
  const isNew = !contradiction && !recovering && source.clusters.some(({ name }) => !state.outages.has(name));
  const [outage] = state.outages.values();
  if (outage && !isNew)
    throw new Error(`The hub cannot create or recover a ledger while a state repository cannot be read. ${outage}`);
  const now = clock.now();
  const newFleetId = digest([now, clock.random(), clock.random()]);
  if (!contradiction) return emptyLedger(newFleetId);
  // The ledger's signer is not trusted. If no work branch's signer is trusted either, the hub has probably been given a
  // new key. Stop, because a recovery reads only trusted work branches and would find nothing.
  if (state.ledgerError?.reason === 'Untrusted' && ![...tips.values()].some(({ stamp }) => stamp))
    throw untrustedLedgerError(state);

  const branches = readWorkBranches(tips, store, logger);
  logger.warn({ reason: contradiction, workBranches: branches.size }, 'Rebuilding the ledger from the work branches');
  return recoverLedger({
    stale: state.ledger,
    branches,
    reports: state.reports,
    reportedAt: latestReportTime(state, store),
    source,
    interpreter,
    newFleetId,
    now,
  });
}

/** By cluster: the contents of each readable work branch that a trusted hub wrote. */
export function readWorkBranches(
  tips: HubSnapshot['tips'],
  store: ObjectStore,
  logger?: Logger,
): Map<string, WorkSnapshot> {
  const branches = new Map<string, WorkSnapshot>();
  let previous: WorkSnapshot | undefined;
  for (const [cluster, { commit }] of [...tips].filter(([, { stamp }]) => stamp)) {
    try {
      branches.set(cluster, (previous = readWorkCommit(store, commit, previous)));
    } catch (error) {
      if (!isUnreadable(error)) throw error;
      logger?.warn({ cluster, err: error }, "The cluster's work branch cannot be read, so the recovery skips it");
    }
  }
  return branches;
}

function latestReportTime({ reports, refs }: FleetState, store: ObjectStore): number | undefined {
  const times = [...reports.keys()].flatMap((cluster) => {
    const tip = refs.get(statusRef(cluster));
    return tip !== undefined && store.hasWholeCommit(tip) ? (store.readCommit(tip).time ?? []) : [];
  });
  return times.length > 0 ? Math.max(...times) : undefined;
}
