import type { Ledger } from '../../api/ledger/ledger.js';
import { digest } from '../../base/json.js';
import { emptyLedger } from '../../decide/ledger/empty.js';
import { recoverLedger } from '../../decide/recover/recovery.js';
import type { FleetState, PinnedSource } from '../../fleet/fleet-state.js';
import { GitError } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import { StateError } from '../../state/format.js';
import { statusRef } from '../../state/refs.js';
import { type WorkSnapshot, readWorkCommit } from '../../state/work-branch.js';
import { type HubSnapshot, untrustedLedgerError } from './consistent-reader.js';

/**
 * The ledger that a decision starts from: the one that was read, a rebuilt one, or a new fleet's. The look must have
 * followed this source to the state repositories, since without a ledger nothing else names them.
 */
export function startingLedger(
  { state, tips, contradiction }: HubSnapshot,
  { source, interpreter }: PinnedSource,
  { store, clock, logger, recovering }: { store: ObjectStore; clock: Clock; logger: Logger; recovering: boolean },
): Ledger {
  if (state.ledger && !contradiction) return state.ledger;
  // Only work branches tell a new fleet from one whose ledger is lost, so some cluster must be seen to have none.
  const isNew = !contradiction && !recovering && source.clusters.some(({ name }) => !state.outages.has(name));
  const [outage] = state.outages.values();
  if (outage && !isNew)
    throw new Error(`No ledger is begun or recovered while a state repository cannot be read. ${outage}`);
  const now = clock.now();
  const newFleetId = digest([now, clock.random(), clock.random()]);
  if (!contradiction) return emptyLedger(newFleetId);
  // With no work branch that it trusts either, the hub is more likely new to its key, and would recover nothing.
  if (state.ledgerError?.reason === 'Untrusted' && ![...tips.values()].some(({ stamp }) => stamp))
    throw untrustedLedgerError(state);

  const branches = new Map<string, WorkSnapshot>();
  let last: WorkSnapshot | undefined;
  for (const [cluster, { commit }] of [...tips].filter(([, { stamp }]) => stamp)) {
    try {
      branches.set(cluster, (last = readWorkCommit(store, commit, last)));
    } catch (error) {
      if (!(error instanceof StateError || error instanceof GitError)) throw error;
      logger.warn({ cluster }, `Its work branch is no evidence: ${error.message}`);
    }
  }
  logger.warn(`${contradiction}. Rebuilding it from ${branches.size} work branches.`);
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

function latestReportTime({ reports, refs }: FleetState, store: ObjectStore): number | undefined {
  const times = [...reports.keys()].flatMap((cluster) => {
    const tip = refs.get(statusRef(cluster));
    return tip !== undefined && store.hasWholeCommit(tip) ? (store.readCommit(tip).time ?? []) : [];
  });
  return times.length > 0 ? Math.max(...times) : undefined;
}
