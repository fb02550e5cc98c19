import { z } from 'zod';
import { parseCron } from '../../../base/cron/schedule.js';
import { CronError } from '../../../base/cron/syntax.js';
import { parseDuration } from '../../../base/duration.js';
import { rule } from './check.js';

/** A duration such as `10m`, parsed to milliseconds. */
export const duration = z
  .string()
  .refine((text) => parseDuration(text) !== undefined, 'must be a duration with its unit, such as 30s, 10m or 2h.')
  .transform((text) => parseDuration(text) ?? 0);

function acceptedBy(parse: (text: string) => unknown): z.ZodString {
  return z.string().check(
    rule((text, reject) => {
      try {
        parse(text);
      } catch (error) {
        if (!(error instanceof CronError)) throw error;
        reject([], `cannot be used: ${error.message}`, 'InvalidSchedule');
      }
    }),
  );
}

/**
 * A cron schedule for rollout windows and scaling rules. `@every` is refused, because an interval needs a start time to
 * count from, and neither a window nor a rule has one.
 */
export const cronSchedule = acceptedBy(parseCron).refine(
  (text) => !text.includes('@every'),
  'must name times of day, not an interval. Replace @every with a cron schedule, such as "0 9 * * *".',
);

export const timeZone = acceptedBy((zone) => parseCron('@daily', zone));
