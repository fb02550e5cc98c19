import type { Ledger } from '../../api/ledger/ledger.js';
import { CLOCK_TOLERANCE_MS, SHORTEST_SKIP_MS } from '../../api/ledger/skipped-time.js';
import { type LedgerPosition, comparePositions } from '../../api/protocol/work.js';
import { groupBy } from '../../base/collections.js';
import { emptyLedger } from '../ledger/empty.js';
import type { RecoveryEvidence } from '../ledger/section.js';
import { SECTION_NAMES, sectionOf } from '../sections.js';

/** What the hub has read before a recovery. */
export interface RecoveryInputs extends Pick<
  RecoveryEvidence,
  'branches' | 'reports' | 'source' | 'interpreter' | 'now'
> {
  /** The ledger on the ledger branch, if it can be read at all. It is not trusted to be the latest. */
  readonly stale: Ledger | undefined;
  /** The date of the latest report, by its cluster's clock. */
  readonly reportedAt?: number;
  /** The id to use if no branch, report or ledger names the fleet. */
  readonly newFleetId: string;
}

/**
 * Rebuilds a ledger, in a new epoch, from what the clusters were given and have reported. The next decision starts from
 * it.
 */
export function recoverLedger(inputs: RecoveryInputs): Ledger {
  const { stale, reports, source, interpreter } = inputs;
  const publishedAt = lastPublishedAt(inputs) ?? stale?.clock?.at;
  // If this hub's clock is behind the last published decision, date the new ledger by that decision. The next decision
  // then sees a clock that has gone back, and shifts the timers in a way that is undone if the clock is corrected.
  const now = publishedAt !== undefined && publishedAt > inputs.now + CLOCK_TOLERANCE_MS ? publishedAt : inputs.now;
  const formerMembers = stale?.departures?.filter(({ name }) => !hasReturned(name, stale, inputs));
  const branches = new Map([...inputs.branches].filter(([name]) => !formerMembers?.some((each) => each.name === name)));
  const { fleetId, latest, earlier } = identifyFleet({ ...inputs, branches });
  const evidence = { earlier, branches, formerMembers, reports, source, interpreter, publishedAt, now };

  let ledger: Ledger = { ...emptyLedger(fleetId), epoch: latest.epoch + 1, sequence: latest.sequence };
  for (const name of SECTION_NAMES) {
    const { recover, linkBindings } = sectionOf(name);
    ledger = { ...ledger, [name]: recover(evidence, ledger) };
    if (linkBindings) ledger = { ...ledger, bindings: linkBindings(ledger, evidence) };
  }
  return ledger;
}

/**
 * Works out which fleet is being recovered: the one whose id most work branches and reports carry. Also returns that
 * fleet's latest known epoch and sequence, and the outdated ledger if it belongs to that fleet.
 */
function identifyFleet({ stale, branches, reports, newFleetId }: RecoveryInputs): {
  fleetId: string;
  latest: LedgerPosition;
  earlier: Ledger | undefined;
} {
  const stamps = [
    ...[...branches.values()].map(({ stamp }) => stamp),
    ...[...reports.values()].flatMap(({ accepted }) => accepted ?? []),
  ];
  const [commonest] = [...groupBy(stamps, (stamp) => stamp.fleetId)].sort(([, a], [, b]) => b.length - a.length);
  const fleetId = commonest?.[0] ?? stale?.fleetId ?? newFleetId;
  const earlier = stale?.fleetId === fleetId ? stale : undefined;
  const latest = (commonest?.[1] ?? []).reduce<LedgerPosition>(
    (a, b) => (comparePositions(a, b) < 0 ? b : a),
    earlier ?? emptyLedger(fleetId),
  );
  return { fleetId, latest, earlier };
}

/**
 * The date of the last work commit. If an agent reported that commit well before that date, the old hub's clock was
 * ahead, and the date of the report is used instead.
 */
function lastPublishedAt({ branches, reports, reportedAt }: RecoveryInputs): number | undefined {
  const last = [...branches.values()].sort((a, b) => comparePositions(a.stamp, b.stamp)).at(-1);
  if (last?.time === undefined || reportedAt === undefined) return last?.time;
  const isAccepted = [...reports.values()].some(({ accepted }) => accepted?.ledgerCommit === last.stamp.ledgerCommit);
  return isAccepted && reportedAt < last.time - SHORTEST_SKIP_MS ? reportedAt : last.time;
}

/** Whether a cluster that had left according to the stale ledger has joined again since. */
function hasReturned(name: string, stale: Ledger, { source, branches }: RecoveryInputs): boolean {
  const stamp = branches.get(name)?.stamp;
  return (
    source.clusters.some((each) => each.name === name) || (stamp !== undefined && comparePositions(stamp, stale) > 0)
  );
}
