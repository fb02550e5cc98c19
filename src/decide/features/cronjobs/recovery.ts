import { type ResourceKey, type ResourceRef, refOf } from '../../../api/kubernetes/identity.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { groupBy } from '../../../base/collections.js';
import type { RecoveryEvidence } from '../../ledger/section.js';
import { primaryManifest } from '../../model/manifests.js';
import { cronOriginOf, fire, firedKeyOf } from './fired-jobs.js';
import { isFleetCronJob } from './spec.js';
import type { CronState, FiredJob, SkippedTicks } from './state.js';

/**
 * The lost ledger may have fired any tick up to now, so none of those ticks fires. A Job on a work branch that is named
 * like one of a CronJob's runs is assigned to that CronJob again, so that it counts as running and is pruned in its
 * turn.
 */
export function recoverCrons(evidence: RecoveryEvidence, { bindings }: Ledger): Ledger['crons'] {
  const { source, earlier } = evidence;
  const found = [...bindings].flatMap(([key, { resource, run }]) => {
    const origin = run === undefined || source.templates.has(key) ? undefined : cronOriginOf(resource);
    return origin ? [{ ...origin, key }] : [];
  });
  const foundByCronJob = groupBy(found, ({ cronJob }) => cronJob);
  const crons = new Map<ResourceKey, CronState>();
  for (const [key, template] of source.templates) {
    if (!isFleetCronJob(primaryManifest(template))) continue;
    const known = earlier?.crons.get(key);
    const jobs = (foundByCronJob.get(key) ?? [])
      .map((job) => known?.jobs.find((each) => firedKeyOf(each) === job.key) ?? fire(template, job.tick))
      .sort((a, b) => a.tick - b.tick);
    crons.set(key, recoveredState(refOf(primaryManifest(template)), jobs, known, evidence));
  }
  return crons;
}

function recoveredState(
  resource: ResourceRef,
  jobs: readonly FiredJob[],
  known: CronState | undefined,
  { now, publishedAt }: RecoveryEvidence,
): CronState {
  const lastTick = Math.max(known?.lastTick ?? 0, jobs.at(-1)?.tick ?? 0) || undefined;
  const fired = [lastTick ?? 0, ...jobs.map(({ tick }) => tick), ...(known?.skipped ?? []).map(({ before }) => before)];
  // This hub's clock may be ahead. If it is corrected, the ticks since the last decision can fire after all.
  const skipped: SkippedTicks[] = [{ after: publishedAt, before: now, state: 'Unwatched' }];
  // Or an earlier clock was ahead. Then the ticks between now and the first one that it fired are still to come.
  const future = fired.filter((time) => time > now);
  if (future.length > 0) skipped.push({ after: now, before: Math.min(...future), state: 'Resumed' });
  return { resource, since: now, lastTick, skipped, lastSuccess: known?.lastSuccess, jobs };
}

/** Notes in the recovered binding of each fired Job which CronJob it belongs to. */
export function linkFiredJobs({ bindings, crons }: Ledger): Ledger['bindings'] {
  const owners = new Map([...crons].flatMap(([key, { jobs }]) => jobs.map((job) => [firedKeyOf(job), key] as const)));
  return new Map([...bindings].map(([key, binding]) => [key, { ...binding, firedBy: owners.get(key) }]));
}
