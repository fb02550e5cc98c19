import type { Ledger } from '../../../api/ledger/ledger.js';
import type { PastShares, RunResult } from '../../../api/ledger/remembered-runs.js';
import type { Run, Share } from '../../../api/protocol/jobs.js';
import { groupBy } from '../../../base/collections.js';
import { canonicalJson } from '../../../base/json.js';
import { withReportedShares } from './reported-runs.js';

/**
 * Reduces a run to what is needed if its Job returns to the source: where it ran, and what work is left for a forced
 * handover or an `EveryCluster` run.
 */
export function resultOf(run: Run): RunResult {
  const { outcome = 'Cancelled', divided, whole, copies, sealed, shares } = run;
  const facts = { outcome, divided, whole, copies, sealed };
  // A divided run that is complete never runs again, so one placeholder replaces its shares. Equal results are stored
  // only once, and the real cluster names and counts would make almost every result unique.
  if (divided && outcome === 'Complete' && shares.length > 1) {
    const { completions } = run;
    return { ...facts, shares: [{ clusters: [''], ordinal: 0, completions, succeeded: completions, state: outcome }] };
  }
  const byCopy = groupBy(shares, ({ copy }) => copy);
  const described = shares.map(({ cluster, ordinal, copy, completions, state, succeeded, failed }, index) => {
    const isHandedOn = !divided && byCopy.get(copy)?.length !== 1;
    const counts = { succeeded, failed: state === 'Complete' ? undefined : failed };
    const past = { ordinal, completions, state, ...counts, copy: isHandedOn ? copy : undefined };
    // Equal shares are merged by `kind`. If a copy of the Job was handed over, each of its shares gets a unique `kind`
    // instead. That keeps them in order, and the last one says which cluster has the copy now.
    return { cluster, past, kind: isHandedOn ? index : canonicalJson(past) };
  });
  const groups = [...groupBy(described, ({ kind }) => kind).values()].flatMap((alike) =>
    alike.slice(0, 1).map(({ past }) => ({ ...past, clusters: alike.map(({ cluster }) => cluster) })),
  );
  return { ...facts, shares: groups };
}

function sharesOf(past: readonly PastShares[], divided: boolean): Share[] {
  let nextCopy = past.reduce((next, { copy = -1 }) => Math.max(next, copy + 1), 0);
  return past.flatMap(({ clusters, copy, ...share }) =>
    clusters.map((cluster) => ({
      ...share,
      cluster,
      membershipId: '',
      copy: divided ? 0 : (copy ?? nextCopy++),
      parallelism: 1,
    })),
  );
}

/**
 * Rebuilds a run from its remembered result. `run` supplies the identity and the sizes, which come from the Job itself.
 */
export function withResult(run: Run, { shares: past, ...facts }: RunResult, everyCluster = false): Run {
  const shares = sharesOf(past, facts.divided ?? false);
  return facts.outcome ? { ...run, ...facts, shares } : withReportedShares(run, shares, everyCluster);
}

/** Looks a run up in a later ledger, which may by then have only the run's remembered result. */
export function findRunIn(run: Run | undefined, { runs, remembered }: Ledger): Run | undefined {
  if (!run) return undefined;
  const result = remembered?.get(run.id)?.result;
  return runs.get(run.id) ?? (result && withResult(run, result));
}
