import { parseGoDuration } from '../duration.js';

export class CronError extends Error {
  override readonly name = 'CronError';

  constructor(
    readonly code: 'InvalidSchedule' | 'InvalidTimeZone',
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** The values of each cron field that a schedule matches. */
export interface Calendar extends Record<'minutes' | 'hours' | 'days' | 'months' | 'weekdays', ReadonlySet<number>> {
  /** Both the day of the month and the day of the week are restricted. Cron then fires on a day that matches either. */
  readonly eitherDay: boolean;
}

interface Field {
  readonly label: string;
  readonly min: number;
  readonly max: number;
  readonly names?: readonly string[];
}

const MINUTE: Field = { label: 'minute', min: 0, max: 59 };
const HOUR: Field = { label: 'hour', min: 0, max: 23 };
const DAY: Field = { label: 'day of the month', min: 1, max: 31 };
const MONTH: Field = {
  label: 'month',
  min: 1,
  max: 12,
  names: 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' '),
};
const WEEKDAY: Field = { label: 'day of the week', min: 0, max: 6, names: 'sun mon tue wed thu fri sat'.split(' ') };

const DESCRIPTORS = new Map([
  ['@yearly', '0 0 1 1 *'],
  ['@annually', '0 0 1 1 *'],
  ['@monthly', '0 0 1 * *'],
  ['@weekly', '0 0 * * 0'],
  ['@daily', '0 0 * * *'],
  ['@midnight', '0 0 * * *'],
  ['@hourly', '0 * * * *'],
]);

const LENGTH_LIMIT = 1000;

function refuse(message: string): never {
  throw new CronError('InvalidSchedule', message);
}

/**
 * The period of `@every DURATION` in milliseconds, rounded down to whole seconds but at least one. DURATION is in Go's
 * notation, such as `1h30m`. Undefined for other schedules.
 */
export function parseInterval(text: string): number | undefined {
  if (text.length > LENGTH_LIMIT) refuse(`the schedule is longer than ${LENGTH_LIMIT} characters`);
  if (!text.startsWith('@every ')) return undefined;
  const duration = text.slice('@every '.length);
  const ms = parseGoDuration(duration) ?? refuse(`"${duration}" is not a duration such as 90m or 1h30m`);
  // Rounding to microseconds first keeps a floating-point error from losing a whole second.
  return Math.max(1, Math.floor(Math.round(ms * 1000) / 1e6)) * 1000;
}

export function parseCalendar(text: string): Calendar {
  if (text.includes('TZ')) refuse('the schedule may not hold TZ or CRON_TZ. Set timeZone instead');
  if (text.startsWith('@') && !DESCRIPTORS.has(text))
    refuse(`a schedule that starts with @ must be one of ${[...DESCRIPTORS.keys()].join(', ')} or @every DURATION`);
  const fields = (DESCRIPTORS.get(text) ?? text).split(/\s+/).filter(Boolean);
  if (fields.length !== 5)
    refuse(
      `a schedule needs 5 fields (minute, hour, day of the month, month, day of the week), and this one has ${fields.length}`,
    );
  const read = (index: number, field: Field): Range => {
    const ranges = (fields[index] ?? '').split(',').flatMap((part) => (part ? [parseRange(part, field)] : []));
    return { values: new Set(ranges.flatMap(({ values }) => [...values])), any: ranges.some(({ any }) => any) };
  };
  const [days, weekdays] = [read(2, DAY), read(4, WEEKDAY)];
  return {
    minutes: read(0, MINUTE).values,
    hours: read(1, HOUR).values,
    days: days.values,
    months: read(3, MONTH).values,
    weekdays: weekdays.values,
    eitherDay: !days.any && !weekdays.any,
  };
}

interface Range {
  readonly values: ReadonlySet<number>;
  /**
   * Whether the field is `*` or `?`, and so restricts nothing. This decides `eitherDay`. Unlike in Vixie cron, a
   * wildcard with a step above 1 counts as a restriction.
   */
  readonly any: boolean;
}

function parseRange(text: string, field: Field): Range {
  const { label, min, max } = field;
  const bad = (why: string): never => refuse(`the ${label} "${text}" ${why}`);
  const { first, last, step, wildcard } = readBounds(text, field) ?? bad('is not a number, a name, a range or a step');
  if (first < min || Math.max(first, last) > max) bad(`is outside ${min}-${max}`);
  if (first > last) bad('ends before it begins');
  if (step === 0) bad('has a step of 0');
  const values = Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, index) => first + index * step);
  return { values: new Set(values), any: wildcard && step === 1 };
}

/** Reads `*`, `N`, `N-M` or a name, each with an optional `/STEP`. Undefined if the text has none of these forms. */
function readBounds(
  text: string,
  { min, max, names = [] }: Field,
): { first: number; last: number; step: number; wildcard: boolean } | undefined {
  const number = (word: string): number => (/^(\+?\d{1,18}|-0+)$/.test(word) ? Number(word) : NaN);
  const value = (word: string): number =>
    names.includes(word.toLowerCase()) ? min + names.indexOf(word.toLowerCase()) : number(word);

  const [span = '', stepText, ...moreSteps] = text.split('/');
  const [low = '', high, ...moreBounds] = span.split('-');
  const step = stepText === undefined ? 1 : number(stepText);
  if (moreSteps.length > 0 || Number.isNaN(step)) return undefined;
  if (low === '*' || low === '?') return { first: min, last: max, step, wildcard: true };
  // `N/STEP` runs from N to the field's maximum.
  const [first, last] = [value(low), high === undefined && stepText !== undefined ? max : value(high ?? low)];
  return moreBounds.length > 0 || Number.isNaN(first + last) ? undefined : { first, last, step, wildcard: false };
}
