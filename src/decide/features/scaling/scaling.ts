import { type Diagnostic, errorAt, messageOf, warningAt } from '../../../api/diagnostics.js';
import { type ResourceKey, describeResource, keyOf } from '../../../api/kubernetes/identity.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { CLOCK_TOLERANCE_MS, SHORTEST_SKIP_MS, trimSkipped } from '../../../api/ledger/skipped-time.js';
import type { CronScaler, ScaleRecord } from '../../../api/source/rollout.js';
import type { Source, Template, Variant } from '../../../api/source/source.js';
import { groupBy, sum } from '../../../base/collections.js';
import { type CronSchedule, parseCron } from '../../../base/cron/schedule.js';
import { digest } from '../../../base/json.js';
import type { Interpreter } from '../../../kinds/interpreter.js';
import { isJob } from '../jobs/identity.js';
import { type RewoundRecord, YEAR_MS } from './scale-rewind.js';

/** The template as if it were written with this many replicas. One of a kind without any, or a Job, comes back as it is. */
export function scaleTemplate(template: Template, replicas: number, interpreter: Interpreter): Template {
  const [first, ...others] = template.variants;
  if (isJob(first.manifest) || interpreter.replicas(first.manifest) === undefined) return template;
  const scale = (variant: Variant): Variant => {
    const manifest = interpreter.reviseReplicas(variant.manifest, replicas);
    return { ...variant, manifest, digest: digest(manifest) };
  };
  return { ...template, variants: [scale(first), ...others.map(scale)] };
}

export interface Scaling {
  /** The source, with the counts that the CronFederatedHPAs have set. */
  readonly source: Source;
  readonly records: ReadonlyMap<ResourceKey, ScaleRecord>;
  readonly wakeTimes: readonly (number | undefined)[];
  readonly diagnostics: readonly Diagnostic[];
}

/** Each firing is one write to the workload's count. It stands until the next, or until the source's own count is edited. */
export function applyScalers(
  source: Source,
  last: ReadonlyMap<ResourceKey, RewoundRecord>,
  interpreter: Interpreter,
  now: number,
  decidedAt = -Infinity,
): Scaling {
  const templates = source.scalers.length > 0 ? new Map(source.templates) : undefined;
  const records = new Map<ResourceKey, ScaleRecord>();
  const wakeTimes: (number | undefined)[] = [];
  const diagnostics: Diagnostic[] = [];
  for (const [key, scalers] of groupBy(source.scalers, ({ target }) => keyOf(target))) {
    const [{ name, target, location }] = scalers as [CronScaler];
    const about = `CronFederatedHPA ${name} targets ${describeResource(target)}`;
    const template = source.templates.get(key);
    const before = last.get(key);
    if (!template) {
      diagnostics.push(
        warningAt(location, 'UnknownWorkload', `${about}, which is not in the source. Correct or remove it.`),
      );
      continue;
    }
    try {
      const { manifest } = template.variants[0];
      const base = isJob(manifest) ? undefined : interpreter.replicas(manifest)?.count;
      if (base === undefined) throw new Error('that has no replicas to set');
      const record = fire(scalers, withBase({ seen: {}, ...before, target }, base), base, { now, decidedAt });
      if (record.fired) templates?.set(key, scaleTemplate(template, record.fired.replicas, interpreter));
      records.set(key, record);
      wakeTimes.push(...activeRules(scalers).map(({ cron }) => cron.next(now)));
    } catch (error) {
      if (before) records.set(key, before);
      diagnostics.push(errorAt(location, 'CannotScale', `${about}, but ${messageOf(error)}.`));
    }
  }
  return { source: templates ? { ...source, templates } : source, records, wakeTimes, diagnostics };
}

/** An edit of the source's count ends the last firing, and a clock that goes back must not have that tick act again. */
function withBase(record: RewoundRecord, base: number): RewoundRecord {
  if (!record.fired || record.fired.base === base) return record;
  const skipped = record.skipped?.filter(({ isOneTick }) => !isOneTick);
  return { ...record, fired: undefined, skipped: skipped?.length ? skipped : undefined };
}

/** The source with the counts that the ledger records, for those that only read. */
export function withScales(source: Source, scales: Ledger['scales'], interpreter: Interpreter): Source {
  if (scales.size === 0) return source;
  const templates = new Map(source.templates);
  for (const [key, { fired }] of scales) {
    const template = templates.get(key);
    try {
      if (template && fired) templates.set(key, scaleTemplate(template, fired.replicas, interpreter));
    } catch {
      // The hub reports the same failure.
    }
  }
  return { ...source, templates };
}

/** For a ledger that is rebuilt: the latest tick stands, unless the clusters run the source's own count. */
export function recoverScales(
  source: Source,
  bindings: Ledger['bindings'],
  interpreter: Interpreter,
  now: number,
): Ledger['scales'] {
  const yearAgo = applyScalers(source, new Map(), interpreter, now - YEAR_MS).records;
  const { records } = applyScalers(source, yearAgo, interpreter, now);
  return new Map(
    // The year that was looked back over was not skipped.
    Array.from(records, ([key, { skipped, ...record }]) => [key, record] as const).filter(([key, { fired }]) => {
      const groups = bindings.get(key)?.released ?? [];
      // Whether it is divided or duplicated, the Works do not say.
      const runs = (count: number): boolean =>
        groups.every(({ replicas }) => replicas === count) ||
        sum(groups.map(({ clusters, replicas = 0 }) => clusters.size * replicas)) === count;
      return fired !== undefined && groups.length > 0 && (runs(fired.replicas) || !runs(fired.base));
    }),
  );
}

interface ActiveRule {
  /** `SCALER/RULE`. */
  readonly id: string;
  /** With its schedule, so that an edited rule does not fire for a time that has passed. */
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

/** A rule counts its ticks from when the hub first sees it. Of those that a stopped hub missed, the last one acts. */
function fire(
  scalers: readonly CronScaler[],
  { looksBack, ...record }: RewoundRecord,
  base: number,
  { now, decidedAt }: { now: number; decidedAt: number },
): ScaleRecord {
  let fired: ScaleRecord['fired'];
  let firstDue = Infinity;
  const seen: Record<string, number> = {};
  for (const { id, key, replicas, cron } of activeRules(scalers)) {
    const from = record.seen[key] ?? now;
    const at = cron.latest(from, now);
    seen[key] = at ?? from;
    if (at === undefined) continue;
    firstDue = Math.min(firstDue, cron.next(from) ?? at);
    if (at >= (fired?.at ?? at)) fired = { rule: id, at, replicas, base };
  }
  if (!fired) return { ...record, seen };
  const isOneTick = firstDue === fired.at || undefined;
  // A hub that is on time for each tick has not had its clock jump.
  const isOnTime = isOneTick && now - fired.at <= CLOCK_TOLERANCE_MS;
  const after = Math.max(...Object.values(record.seen), isOneTick ? decidedAt : -Infinity);
  if (looksBack || isOnTime || fired.at - after <= SHORTEST_SKIP_MS) return { ...record, seen, fired };
  const period = { after, before: fired.at, seen: record.seen, fired: record.fired, isOneTick };
  return { ...record, seen, fired, skipped: trimSkipped([...(record.skipped ?? []), period]) };
}
