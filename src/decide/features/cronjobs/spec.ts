import type { DiagnosticCode } from '../../../api/diagnostic-codes.js';
import { type Manifest, groupKindOf } from '../../../api/kubernetes/identity.js';
import { measureObject } from '../../../api/kubernetes/object-limits.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { ensure } from '../../../base/collections.js';
import { CronError, type CronSchedule, parseCron } from '../../../base/cron/schedule.js';
import { objectAt, valueAt } from '../../../base/json.js';

export const isCronJob = (object: { apiVersion: string; kind: string }): boolean =>
  groupKindOf(object) === 'CronJob.batch';

/** The hub fires it, and no cluster gets it. */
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

export interface CronProblem {
  readonly code: DiagnosticCode;
  readonly message: string;
}

const CONCURRENCY = ['Allow', 'Forbid', 'Replace'] as const;
const COUNTS = ['startingDeadlineSeconds', 'successfulJobsHistoryLimit', 'failedJobsHistoryLimit'];
/** No API server ever sees this spec, so a misspelt field would otherwise pass in silence. */
const FIELDS = ['schedule', 'timeZone', 'concurrencyPolicy', 'suspend', 'jobTemplate', ...COUNTS];
/** A Job's name holds 63 characters, and Kubernetes keeps 11 of them for the tick. */
const NAME_LIMIT = 52;

const specs = new WeakMap<Manifest, CronSpec | CronProblem>();

export function cronSpecOf(cronJob: Manifest): CronSpec | CronProblem {
  return ensure(specs, cronJob, () => {
    const message = shapeProblem(cronJob);
    return message ? { code: 'InvalidCronJob', message } : readSpec(cronJob);
  });
}

function shapeProblem(cronJob: Manifest): string | undefined {
  // Its Jobs are stored in the ledger, which must stay readable.
  const { excess } = measureObject(cronJob);
  if (excess) return `the object ${excess}`;
  const spec = objectAt(cronJob, 'spec') ?? {};
  if (cronJob.metadata.name.length > NAME_LIMIT)
    return `its name is longer than ${NAME_LIMIT} characters, which leaves no room for the tick in its Jobs' names. Shorten it`;
  const unknown = Object.keys(spec).find((field) => !FIELDS.includes(field));
  if (unknown) return `spec.${unknown} is not a field of a CronJob. Those are ${FIELDS.join(', ')}`;
  if (typeof spec.schedule !== 'string') return 'spec.schedule must be text, such as "0 3 * * *"';
  if (typeof (spec.timeZone ?? '') !== 'string') return 'spec.timeZone must be text, such as Europe/Berlin';
  if (typeof (spec.suspend ?? false) !== 'boolean') return 'spec.suspend must be true or false';
  if (!CONCURRENCY.some((policy) => policy === (spec.concurrencyPolicy ?? 'Allow')))
    return 'spec.concurrencyPolicy must be Allow, Forbid or Replace';
  const count = COUNTS.find((field) => !Number.isInteger(spec[field] ?? 0) || Number(spec[field]) < 0);
  if (count) return `spec.${count} must be a whole number, 0 or more`;
  return objectAt(spec, 'jobTemplate', 'spec', 'template') ? undefined : 'it needs spec.jobTemplate.spec.template';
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
