import { type ResourceKey, type ResourceRef, refOf } from '../../../api/kubernetes/identity.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { groupBy } from '../../../base/collections.js';
import type { RecoveryEvidence } from '../../ledger/section.js';
import { primaryManifest } from '../../model/manifests.js';
import { cronOriginOf, fire, firedKeyOf } from './fired-jobs.js';
import { isFleetCronJob } from './spec.js';
import type { CronState, FiredJob, SkippedTicks } from './state.js';

/**
 * Rebuilds the state of the fleet CronJobs after the ledger was lost. Any tick (scheduled time) up to now may already
 * have fired, so only later ticks fire. A Job on a work branch that is named like one of a CronJob's Jobs is assigned
 * to that CronJob again, so that `concurrencyPolicy` and the history limits apply to it.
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
  // Record the time since the last published decision as skipped. If this hub's clock is ahead and is later corrected,
  // the ticks in that period can then still fire.
  const skipped: SkippedTicks[] = [{ after: publishedAt, before: now, state: 'Unwatched' }];
  // A recorded tick that lies in the future was fired by a clock that was ahead. The ticks between now and the first
  // such tick have not fired, so mark that period as resumed to let them fire.
  const future = fired.filter((time) => time > now);
  if (future.length > 0) skipped.push({ after: now, before: Math.min(...future), state: 'Resumed' });
  return { resource, since: now, lastTick, skipped, lastSuccess: known?.lastSuccess, jobs };
}

/** Notes in the recovered binding of each fired Job which CronJob it belongs to. */
export function linkFiredJobs({ bindings, crons }: Ledger): Ledger['bindings'] {
  const owners = new Map([...crons].flatMap(([key, { jobs }]) => jobs.map((job) => [firedKeyOf(job), key] as const)));
  return new Map([...bindings].map(([key, binding]) => [key, { ...binding, firedBy: owners.get(key) }]));
}
