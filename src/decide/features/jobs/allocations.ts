import { RUN_OUTCOMES, type Run, type Share, isActive, isHandedBack } from '../../../api/protocol/jobs.js';
import { groupBy, sum } from '../../../base/collections.js';

/** Where one copy of a run stands. A divided run is a single copy that several clusters work on. */
export interface Allocation {
  readonly copy: number;
  readonly shares: readonly Share[];
  /** Completions that have not succeeded and that no share answers for. Only these are ever placed. */
  readonly remaining: number;
  /** What is left of `backoffLimit`. */
  readonly retries: number;
  readonly failed: boolean;
  readonly active: boolean;
}

function accountOf(run: Run, copy: number, shares: readonly Share[]): Allocation {
  const handedBack = shares.filter(isHandedBack);
  // An override may give one cluster's copy its own size.
  const total = run.divided ? run.completions : (shares[0]?.completions ?? run.completions);
  const answeredFor = shares.map((share) =>
    !isHandedBack(share) ? share.completions : run.whole ? 0 : (share.succeeded ?? 0),
  );
  const owed = Math.max(0, total - sum(answeredFor));
  const retries = run.backoffLimit - sum(handedBack.map(({ failed = 0 }) => failed));
  const failed = shares.some(({ state }) => state === 'Failed') || (retries < 0 && owed > 0);
  return { copy, shares, remaining: failed ? 0 : owed, retries, failed, active: shares.some(isActive) };
}

export function allocationsOf(run: Run): Allocation[] {
  if (run.divided) return [accountOf(run, 0, run.shares)];
  return [...groupBy(run.shares, ({ copy }) => copy)].map(([copy, shares]) => accountOf(run, copy, shares));
}

/** Gives the run its outcome once nothing is active and enough copies have ended. An outcome is not taken back here. */
export function withOutcome(run: Run): Run {
  if (run.outcome || run.shares.some(isActive)) return run;
  if (run.completions === 0) return { ...run, outcome: 'Complete' };
  const ended = allocationsOf(run).filter(({ remaining: owed }) => owed === 0);
  // A sealed run gets no further copy, so none will ever end.
  if (run.sealed && run.copies === 0) return { ...run, outcome: 'Lost' };
  if (ended.length < Math.max(1, run.copies)) return run;
  const states = new Set<string>(
    ended.flatMap(({ failed, shares }) => (failed ? ['Failed'] : shares.map(({ state }) => state))),
  );
  return { ...run, outcome: RUN_OUTCOMES.find((outcome) => states.has(outcome)) ?? 'Complete' };
}
