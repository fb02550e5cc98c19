import { errorAt, messageOf, warningAt } from '../../../api/diagnostics.js';
import { type ResourceKey, describeResource, keyOf } from '../../../api/kubernetes/identity.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { CLOCK_TOLERANCE_MS, SHORTEST_SKIP_MS, trimSkipped } from '../../../api/ledger/skipped-time.js';
import type { CronScaler, ScaleRecord } from '../../../api/source/rollout.js';
import type { Source, Template } from '../../../api/source/source.js';
import { earliest, groupBy, sum } from '../../../base/collections.js';
import { type CronSchedule, parseCron } from '../../../base/cron/schedule.js';
import type { Interpreter } from '../../../kinds/interpreter.js';
import type { RecoveryEvidence } from '../../ledger/section.js';
import type { AdjustedClock } from '../../model/clock.js';
import type { DecisionInputs } from '../../model/inputs.js';
import { primaryManifest } from '../../model/manifests.js';
import { type StageEffects, type StageResult, combine } from '../../model/stage.js';
import { isJob } from '../jobs/identity.js';
import { type RewoundRecord, YEAR_MS, rewindScales } from './scale-rewind.js';
import { scaleTemplate } from './templates.js';

/**
 * `value.scales` holds the scale records to apply to workloads. If a CronFederatedHPA fails, its previous record stays
 * in the ledger but is left out of `value`, so the workload gets the replica count from the source.
 */
type Scaling = StageResult<Pick<Ledger, 'scales'>>;

interface ScalingTime {
  readonly now: number;
  /** The time of the last decision. */
  readonly decidedAt: number;
}

/**
 * Fires the rules of the CronFederatedHPAs that are due. Each firing sets the workload's replica count once. That count
 * lasts until the next firing, or until the count in the source is edited.
 */
export function advanceScalers(source: Source, { interpreter, now }: DecisionInputs, clock: AdjustedClock): Scaling {
  const time = { now, decidedAt: clock.decidedAt ?? -Infinity };
  return applyScalers(source, rewindScales(clock, now), interpreter, time);
}

function applyScalers(
  source: Source,
  last: ReadonlyMap<ResourceKey, RewoundRecord>,
  interpreter: Interpreter,
  time: ScalingTime,
): Scaling {
  const inEffect = new Map<ResourceKey, ScaleRecord>();
  const scales = new Map<ResourceKey, ScaleRecord>();
  const effects: StageEffects[] = [{ records: { scales } }];
  for (const [key, scalers] of groupBy(source.scalers, ({ target }) => keyOf(target))) {
    const [{ name, target, location }] = scalers as [CronScaler];
    const about = `CronFederatedHPA ${name} targets ${describeResource(target)}`;
    const template = source.templates.get(key);
    const before = last.get(key);
    if (!template) {
      const message = `${about}, which is not in the source. Correct or remove it.`;
      effects.push({ diagnostics: [warningAt(location, 'UnknownWorkload', message)] });
      continue;
    }
    try {
      const record = advanceRecord(template, scalers, { seen: {}, ...before, target }, interpreter, time);
      scales.set(key, record);
      inEffect.set(key, record);
      effects.push({ wakeAt: earliest(activeRules(scalers).map(({ cron }) => cron.next(time.now))) });
    } catch (error) {
      if (before) scales.set(key, before);
      effects.push({ diagnostics: [errorAt(location, 'CannotScale', `${about}, but ${messageOf(error)}.`)] });
    }
  }
  return { value: { scales: inEffect }, ...combine(effects) };
}

/** Throws if the workload cannot be given the resulting count. */
function advanceRecord(
  template: Template,
  scalers: readonly CronScaler[],
  before: RewoundRecord,
  interpreter: Interpreter,
  time: ScalingTime,
): ScaleRecord {
  const manifest = primaryManifest(template);
  const base = isJob(manifest) ? undefined : interpreter.replicas(manifest)?.count;
  if (base === undefined)
    throw new Error('that object has no replicas to set. Correct scaleTargetRef, or add a Lua rule for its kind');
  const record = fireRules(scalers, withBase(before, base), base, time);
  // The result is not needed here. Trying it makes a failing Lua rule an error of this scaler.
  if (record.fired) scaleTemplate(template, record.fired.replicas, interpreter);
  return record;
}

/**
 * `base` is the replica count in the source. If it was edited since the last firing, the edit wins and that firing is
 * forgotten. The states saved for single late firings (`isOneTick`) are dropped too. Otherwise setting the clock back
 * could repeat such a firing, and override the edit.
 */
function withBase(record: RewoundRecord, base: number): RewoundRecord {
  if (!record.fired || record.fired.base === base) return record;
  const skipped = record.skipped?.filter(({ isOneTick }) => !isOneTick);
  return { ...record, fired: undefined, skipped: skipped?.length ? skipped : undefined };
}

/**
 * Rebuilds the scale records after the ledger was lost. The rule of each CronFederatedHPA that was due most recently
 * counts as fired, unless the work branches show that the clusters run the replica count from the source.
 */
export function recoverScales({ source, interpreter, now }: RecoveryEvidence, { bindings }: Ledger): Ledger['scales'] {
  const applyAt = (last: Ledger['scales'], time: number): Ledger['scales'] =>
    applyScalers(source, last, interpreter, { now: time, decidedAt: -Infinity }).records?.scales ?? last;
  const records = applyAt(applyAt(new Map(), now - YEAR_MS), now);
  return new Map(
    // Looking back a year only served to find the most recent firing. The hub did not miss that year, so drop the
    // `skipped` period that was recorded for it.
    Array.from(records, ([key, { skipped, ...record }]) => [key, record] as const).filter(([key, { fired }]) => {
      const groups = bindings.get(key)?.released ?? [];
      // The Works do not say whether the workload is duplicated or divided. So `count` matches if every cluster has
      // that many replicas, or if the clusters have that many in total.
      const isRunning = (count: number): boolean =>
        groups.every(({ replicas }) => replicas === count) ||
        sum(groups.map(({ clusters, replicas = 0 }) => clusters.size * replicas)) === count;
      return fired !== undefined && groups.length > 0 && (isRunning(fired.replicas) || !isRunning(fired.base));
    }),
  );
}

interface ActiveRule {
  /** `SCALER/RULE`. */
  readonly id: string;
  /** The key in `seen`. It includes the schedule, so that an edited rule does not fire for a time that has passed. */
  readonly key: string;
  readonly replicas: number;
  readonly cron: CronSchedule;
}

function activeRules(scalers: readonly CronScaler[]): ActiveRule[] {
  return scalers.flatMap(({ name: scaler, rules }) =>
    rules
      .filter(({ suspend }) => !suspend)
      .map(({ name, schedule, timeZone = 'UTC', targetReplicas }) => ({
        id: `${scaler}/${name}`,
        key: `${scaler}/${name} ${schedule} ${timeZone}`,
        replicas: targetReplicas,
        cron: parseCron(schedule, timeZone),
      })),
  );
}

/**
 * Fires the rule with the most recent due tick (scheduled time). Ticks from before the hub first saw a rule are
 * ignored. If the hub was stopped and has missed several ticks, only the last one sets the replica count.
 */
function fireRules(
  scalers: readonly CronScaler[],
  { looksBack, ...record }: RewoundRecord,
  base: number,
  time: ScalingTime,
): ScaleRecord {
  let fired: ScaleRecord['fired'];
  let firstDue = Infinity;
  const seen: Record<string, number> = {};
  for (const { id, key, replicas, cron } of activeRules(scalers)) {
    const from = record.seen[key] ?? time.now;
    const at = cron.latest(from, time.now);
    seen[key] = at ?? from;
    if (at === undefined) continue;
    firstDue = Math.min(firstDue, cron.next(from) ?? at);
    if (at >= (fired?.at ?? at)) fired = { rule: id, at, replicas, base };
  }
  if (!fired) return { ...record, seen };
  const skipped = looksBack ? record.skipped : withSkippedPeriod(record, fired.at, firstDue === fired.at, time);
  return { ...record, seen, fired, skipped };
}

/**
 * A tick that fires late, or after missed ticks, may be the result of a clock that has jumped ahead. This records the
 * state from before the tick, so that `rewindScales` can restore it if the clock is corrected.
 */
function withSkippedPeriod(
  { seen, fired, skipped }: ScaleRecord,
  tick: number,
  isOneTick: boolean,
  { now, decidedAt }: ScalingTime,
): ScaleRecord['skipped'] {
  const isOnTime = isOneTick && now - tick <= CLOCK_TOLERANCE_MS;
  const after = Math.max(...Object.values(seen), isOneTick ? decidedAt : -Infinity);
  if (isOnTime || tick - after <= SHORTEST_SKIP_MS) return skipped;
  return trimSkipped([...(skipped ?? []), { after, before: tick, seen, fired, isOneTick: isOneTick || undefined }]);
}
