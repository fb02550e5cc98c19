import { type JsonObject, objectAt, valueAt } from '../../../base/json.js';
import { groupKindOf } from '../../kubernetes/identity.js';
import { ANNOTATIONS } from '../../kubernetes/well-known.js';
import { checkSchema, formatPath, type FieldProblem } from './check.js';
import { annotations } from './metadata.js';

const JOBS = ['Job.batch', 'CronJob.batch'];
const OVERRIDES = ['OverridePolicy.policy.karmada.io', 'ClusterOverridePolicy.policy.karmada.io'];

/** The kinds on which each annotation means something. */
const HOMES = new Map<string, readonly string[]>([
  [ANNOTATIONS.run, [...JOBS, 'Chart.gitmada.io']],
  [ANNOTATIONS.jobScope, JOBS],
  [ANNOTATIONS.jobHandover, JOBS],
  [ANNOTATIONS.startWithin, JOBS],
  [ANNOTATIONS.cron, ['CronJob.batch']],
  [ANNOTATIONS.substitute, OVERRIDES],
  [ANNOTATIONS.images, OVERRIDES],
]);

/** An annotation where nothing reads it would leave its author counting on a promise that is not kept. */
export function misplacedAnnotations(
  type: { apiVersion: string; kind: string },
  object: JsonObject,
  base: readonly string[] = [],
): FieldProblem[] {
  const path = [...base, 'metadata', 'annotations'];
  return Object.keys(objectAt(object, ...path) ?? {}).flatMap((key) => {
    const homes = HOMES.get(key);
    if (!homes || homes.includes(groupKindOf(type))) return [];
    const kinds = homes.map((home) => home.split('.')[0]).join(' or ');
    const message = `${formatPath([...path, key])} has no effect here. Move it to the metadata of the ${kinds}, or remove it.`;
    return { path: [...path, key], code: 'InvalidAnnotation', message };
  });
}

/** Checks the annotations within a Job or CronJob: those of its `jobTemplate` and of its pods. */
export function checkJobTemplate(object: JsonObject & { apiVersion: string; kind: string }): FieldProblem[] {
  if (!JOBS.includes(groupKindOf(object))) return [];
  const job = object.kind === 'CronJob' ? ['spec', 'jobTemplate'] : [];
  const onPods = misplacedAnnotations({ apiVersion: 'v1', kind: 'Pod' }, object, [...job, 'spec', 'template']);
  if (job.length === 0) return onPods;
  const base = [...job, 'metadata', 'annotations'];
  const { problems } = checkSchema(annotations, valueAt(object, ...base) ?? {});
  return [
    ...problems.map((problem) => ({
      ...problem,
      path: [...base, ...problem.path],
      message: `In ${formatPath(base)}, ${problem.message.trimStart()}`,
    })),
    ...misplacedAnnotations({ apiVersion: object.apiVersion, kind: 'Job' }, object, job),
    ...onPods,
  ];
}
