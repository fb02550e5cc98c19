import { type ResourceKey, keyOf } from '../../../api/kubernetes/identity.js';
import type { Ledger, ReleasedGroup } from '../../../api/ledger/ledger.js';
import { type PastRun, RememberedRuns } from '../../../api/ledger/remembered-runs.js';
import { type Run, isActive } from '../../../api/protocol/jobs.js';
import type { PassContext } from '../../model/context.js';
import type { ResourcePlacement } from '../../model/placement.js';
import type { StageEffects } from '../../model/stage.js';
import { withOutcome } from './allocations.js';
import { endShare, shareReportOf } from './observe.js';
import { resultOf } from './past-runs.js';
import type { JobRuns } from './runs.js';
import { releasedShares } from './works.js';

/**
 * Records the runs for the next ledger, now that the gates have decided which Works are released. A run whose Job has
 * left the source moves to the remembered runs, unless `needsNoRecord` says that it can never come back.
 */
export function recordRuns(
  { ledger, now }: PassContext,
  jobRuns: JobRuns,
  placements: ReadonlyMap<ResourceKey, ResourcePlacement>,
  bindings: Ledger['bindings'],
  needsNoRecord: (run: Run) => boolean,
): StageEffects {
  const planned = new Map(jobRuns.observed);
  for (const { run } of placements.values()) if (run) planned.set(run.id, run);

  const runs = new Map<string, Run>();
  const removed = new Map<string, PastRun>();
  for (const [id, run] of planned) {
    const binding = bindings.get(keyOf(run.resource));
    const matched = matchReleased(run, binding?.released ?? [], jobRuns);
    if (binding?.run === id || matched.shares.some(isActive)) runs.set(id, matched);
    else if (/* mutant: remember-removed-run */ matched.shares.length > 0 && !needsNoRecord(run))
      removed.set(id, { removedAt: matched.removedAt ?? now, result: resultOf(matched) });
  }
  const { remembered = RememberedRuns.NONE } = ledger;
  const current = [...runs].flatMap(([id, { shares }]) => (shares.length > 0 && id) || []);
  return { records: { runs, remembered: remembered.without(current).with(removed).orNothing } };
}

/** Drops each new share whose Work a gate has held back, and cancels each older share whose Work has been removed. */
function matchReleased(run: Run, released: readonly ReleasedGroup[], { observed, reports }: JobRuns): Run {
  if (!run.shares.some(isActive)) return run;
  const workOf = releasedShares(released);
  const olderShares = observed.get(run.id)?.shares.length ?? 0;
  const shares = run.shares.flatMap((share, index) => {
    if (!isActive(share) || workOf(run, share)) return [share];
    return index < olderShares ? [endShare(share, 'Cancelled', shareReportOf(run, share, reports))] : [];
  });
  return withOutcome({ ...run, shares });
}
