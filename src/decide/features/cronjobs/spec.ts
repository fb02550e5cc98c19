import { type Manifest, groupKindOf } from '../../../api/kubernetes/identity.js';
import { measureObject } from '../../../api/kubernetes/object-limits.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { type CronSchedule, parseCron } from '../../../base/cron/schedule.js';
import { CronError } from '../../../base/cron/syntax.js';
import { objectAt, valueAt } from '../../../base/json.js';
import { cachedPerObject } from '../../model/derived.js';

export const isCronJob = (object: { apiVersion: string; kind: string }): boolean =>
  groupKindOf(object) === 'CronJob.batch';

/** A fleet CronJob is fired by the hub. The clusters get its Jobs, and never the CronJob itself. */
export const isFleetCronJob = (manifest: Manifest): boolean =>
  manifest.metadata.annotations?.[ANNOTATIONS.cron] === 'Fleet' && isCronJob(manifest);

/** A CronJob's spec, with Kubernetes' defaults. */
export interface CronSpec {
  readonly schedule: CronSchedule;
  readonly concurrency: (typeof CONCURRENCY)[number];
  readonly deadlineMs: number;
  readonly suspended: boolean;
  readonly keepSucceeded: number;
  readonly keepFailed: number;
}

/** Why a fleet CronJob cannot be fired. */
export interface CronProblem {
  readonly code: 'InvalidCronJob' | 'JobNameClash' | 'DuplicatedRuns' | CronError['code'];
  /** The caller puts the name of the CronJob in front of this. */
  readonly message: string;
}

const CONCURRENCY = ['Allow', 'Forbid', 'Replace'] as const;
const COUNTS = ['startingDeadlineSeconds', 'successfulJobsHistoryLimit', 'failedJobsHistoryLimit'];
/** No API server ever validates a fleet CronJob, so the hub has to refuse unknown fields itself. */
const FIELDS = ['schedule', 'timeZone', 'concurrencyPolicy', 'suspend', 'jobTemplate', ...COUNTS];
/**
 * The longest CronJob name, as in Kubernetes. A Job's name may have 63 characters, and 11 of those are reserved for the
 * suffix with the scheduled time.
 */
const NAME_LIMIT = 52;

/** Reads a fleet CronJob's spec, or says what is wrong with it. */
export const cronSpecOf = cachedPerObject((cronJob: Manifest): CronSpec | CronProblem => {
  const message = shapeProblem(cronJob);
  return message ? { code: 'InvalidCronJob', message } : readSpec(cronJob);
});

function shapeProblem(cronJob: Manifest): string | undefined {
  // The fired Jobs are stored in the ledger, so an oversized CronJob could make the ledger unreadable.
  const { excess } = measureObject(cronJob);
  if (excess) return `the object ${excess}`;
  const spec = objectAt(cronJob, 'spec') ?? {};
  if (cronJob.metadata.name.length > NAME_LIMIT)
    return `its name is longer than ${NAME_LIMIT} characters, which leaves no room for the scheduled time in its Jobs' names. Shorten it`;
  const unknown = Object.keys(spec).find((field) => !FIELDS.includes(field));
  if (unknown) return `spec.${unknown} is not a field of a CronJob. The valid fields are ${FIELDS.join(', ')}`;
  if (typeof spec.schedule !== 'string') return 'spec.schedule must be text, such as "0 3 * * *"';
  if (typeof (spec.timeZone ?? '') !== 'string') return 'spec.timeZone must be text, such as Europe/Berlin';
  if (typeof (spec.suspend ?? false) !== 'boolean') return 'spec.suspend must be true or false';
  if (!CONCURRENCY.some((policy) => policy === (spec.concurrencyPolicy ?? 'Allow')))
    return 'spec.concurrencyPolicy must be Allow, Forbid or Replace';
  const count = COUNTS.find((field) => !Number.isInteger(spec[field] ?? 0) || Number(spec[field]) < 0);
  if (count) return `spec.${count} must be a whole number, 0 or more`;
  return objectAt(spec, 'jobTemplate', 'spec', 'template')
    ? undefined
    : 'spec.jobTemplate.spec.template is missing. Add it';
}

function readSpec(cronJob: Manifest): CronSpec | CronProblem {
  const field = <Value>(name: string, otherwise: Value): Value =>
    (valueAt(cronJob, 'spec', name) ?? otherwise) as Value;
  try {
    const schedule = parseCron(field('schedule', ''), field('timeZone', 'UTC'));
    if ((schedule.intervalMs ?? Infinity) < 60_000)
      throw new CronError('InvalidSchedule', 'Jobs are named by the minute, so the shortest period is 1m');
    return {
      schedule,
      concurrency: field<CronSpec['concurrency']>('concurrencyPolicy', 'Allow'),
      deadlineMs: 1000 * field('startingDeadlineSeconds', Infinity),
      suspended: field('suspend', false),
      keepSucceeded: field('successfulJobsHistoryLimit', 3),
      keepFailed: field('failedJobsHistoryLimit', 1),
    };
  } catch (error) {
    if (!(error instanceof CronError)) throw error;
    const name = error.code === 'InvalidTimeZone' ? 'timeZone' : 'schedule';
    return { code: error.code, message: `spec.${name} is not valid: ${error.message}` };
  }
}
