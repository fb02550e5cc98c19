import { RUN_OUTCOMES, type Run, type Share, isActive, isHandedBack } from '../../../api/protocol/jobs.js';
import { groupBy, sum } from '../../../base/collections.js';

/** The state of one copy of a run. A duplicated run has a copy for each cluster, and a divided run is a single copy. */
export interface Allocation {
  readonly copy: number;
  readonly shares: readonly Share[];
  /** The completions that have not succeeded and that no share covers. Only these are ever given to a new share. */
  readonly remaining: number;
  /** How many more pods may fail before the copy has used up its `backoffLimit`. */
  readonly retries: number;
  readonly failed: boolean;
  readonly active: boolean;
}

function allocationOf(run: Run, copy: number, shares: readonly Share[]): Allocation {
  const handedBack = shares.filter(isHandedBack);
  // An override may have changed the size of one cluster's copy, so the copy's first share gives the total.
  const total = run.divided ? run.completions : (shares[0]?.completions ?? run.completions);
  const covered = shares.map((share) =>
    !isHandedBack(share) ? share.completions : run.whole ? 0 : (share.succeeded ?? 0),
  );
  const remaining = Math.max(0, total - sum(covered));
  const retries = run.backoffLimit - sum(handedBack.map(({ failed = 0 }) => failed));
  const failed = shares.some(({ state }) => state === 'Failed') || (retries < 0 && remaining > 0);
  return { copy, shares, remaining: failed ? 0 : remaining, retries, failed, active: shares.some(isActive) };
}

export function allocationsOf(run: Run): Allocation[] {
  if (run.divided) return [allocationOf(run, 0, run.shares)];
  return [...groupBy(run.shares, ({ copy }) => copy)].map(([copy, shares]) => allocationOf(run, copy, shares));
}

/** Sets the outcome of a run once no share is active and enough copies have ended. An existing outcome is kept. */
export function withOutcome(run: Run): Run {
  if (run.outcome || run.shares.some(isActive)) return run;
  if (run.completions === 0) return { ...run, outcome: 'Complete' };
  const ended = allocationsOf(run).filter(({ remaining }) => remaining === 0);
  // A run that was rebuilt after the ledger was lost (`sealed`) never starts another copy of the Job. If it has no
  // copies, it would wait for ever, so end it as Lost.
  if (run.sealed && run.copies === 0) return { ...run, outcome: 'Lost' };
  if (ended.length < Math.max(1, run.copies)) return run;
  const states = new Set<string>(
    ended.flatMap(({ failed, shares }) => (failed ? ['Failed'] : shares.map(({ state }) => state))),
  );
  return { ...run, outcome: RUN_OUTCOMES.find((outcome) => states.has(outcome)) ?? 'Complete' };
}
