import { type ResourceKey, keyOf, refOf } from '../../../api/kubernetes/identity.js';
import type { Binding, CronState, SkippedTicks } from '../../../api/ledger/ledger.js';
import type { Source } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import { cronOriginOf, fire, firedKeyOf } from './fired-jobs.js';
import { isFleetCronJob } from './spec.js';

/**
 * The lost ledger may have fired any tick up to now, so none of those fires. A Job that a work branch shows is its
 * CronJob's again, so that it goes on, counts as running, and is pruned in its turn.
 */
export function recoverCrons(
  source: Source,
  bindings: readonly Binding[],
  earlier: ReadonlyMap<ResourceKey, CronState>,
  { now, publishedAt }: { now: number; publishedAt: number | undefined },
): Map<ResourceKey, CronState> {
  const sightings = bindings.flatMap(({ resource, run }) => {
    const key = keyOf(resource);
    const origin = run === undefined || source.templates.has(key) ? undefined : cronOriginOf(resource);
    return origin ? [{ ...origin, key }] : [];
  });
  const seen = groupBy(sightings, ({ cronJob }) => cronJob);
  const crons = new Map<ResourceKey, CronState>();
  for (const [key, template] of source.templates) {
    const { manifest } = template.variants[0];
    if (!isFleetCronJob(manifest)) continue;
    const known = earlier.get(key);
    const jobs = (seen.get(key) ?? [])
      .map((job) => known?.jobs.find((each) => firedKeyOf(each) === job.key) ?? fire(template, job.tick))
      .sort((a, b) => a.tick - b.tick);
    const lastTick = Math.max(known?.lastTick ?? 0, jobs.at(-1)?.tick ?? 0) || undefined;
    const fired = [
      lastTick ?? 0,
      ...jobs.map(({ tick }) => tick),
      ...(known?.skipped ?? []).map(({ before }) => before),
    ];
    const ahead = fired.filter((time) => time > now);
    // This clock may be ahead of the right one, or an earlier clock may have been.
    const skipped: SkippedTicks[] = [{ after: publishedAt, before: now, state: 'Unwatched' }];
    if (ahead.length > 0) skipped.push({ after: now, before: Math.min(...ahead), state: 'Resumed' });
    crons.set(key, { resource: refOf(manifest), since: now, lastTick, skipped, lastSuccess: known?.lastSuccess, jobs });
  }
  return crons;
}
