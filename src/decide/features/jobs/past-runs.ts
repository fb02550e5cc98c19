import type { Ledger } from '../../../api/ledger/ledger.js';
import type { PastShares, RunResult } from '../../../api/ledger/remembered-runs.js';
import type { Run, Share } from '../../../api/protocol/jobs.js';
import { groupBy } from '../../../base/collections.js';
import { canonicalJson } from '../../../base/json.js';
import { withReportedShares } from './reported-runs.js';

/** Keeps all that a Job which comes back could need: where it ran, and what is left for `Force` or `EveryCluster`. */
export function resultOf(run: Run): RunResult {
  const { outcome = 'Cancelled', divided, whole, copies, sealed, shares } = run;
  const facts = { outcome, divided, whole, copies, sealed };
  // Nothing opens such a run again, and nearly each would have a result of its own.
  if (divided && outcome === 'Complete' && shares.length > 1) {
    const { completions } = run;
    return { ...facts, shares: [{ clusters: [''], ordinal: 0, completions, succeeded: completions, state: outcome }] };
  }
  const byCopy = groupBy(shares, ({ copy }) => copy);
  const described = shares.map(({ cluster, ordinal, copy, completions, state, succeeded, failed }, index) => {
    const isHandedOn = !divided && byCopy.get(copy)?.length !== 1;
    const counts = { succeeded, failed: state === 'Complete' ? undefined : failed };
    const past = { ordinal, completions, state, ...counts, copy: isHandedOn ? copy : undefined };
    // The shares of one copy keep their order, since the last one says where the copy is.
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

/** `run` gives the identity and the sizes, which the Job itself holds. */
export function withResult(run: Run, { shares: past, ...facts }: RunResult, everyCluster = false): Run {
  const shares = sharesOf(past, facts.divided ?? false);
  return facts.outcome ? { ...run, ...facts, shares } : withReportedShares(run, shares, everyCluster);
}

/** What a later ledger says of a run, which it may by then only remember. */
export function findRunIn(run: Run | undefined, { runs, remembered }: Ledger): Run | undefined {
  if (!run) return undefined;
  const result = remembered?.get(run.id)?.result;
  return runs.get(run.id) ?? (result && withResult(run, result));
}
