import { type JsonObject, isObject, objectAt, valueAt } from '../../../base/json.js';
import { groupKindOf } from '../../kubernetes/identity.js';
import { NEVER_RECREATED } from '../../kubernetes/recreation.js';
import { ANNOTATIONS } from '../../kubernetes/well-known.js';
import { isPassedAnnotation } from '../chart-annotations.js';
import { checkSchema, formatPath, type FieldProblem } from './check.js';
import { annotations } from './metadata.js';

const JOBS = ['Job.batch', 'CronJob.batch'];
const OVERRIDES = ['OverridePolicy.policy.karmada.io', 'ClusterOverridePolicy.policy.karmada.io'];

/** For each annotation that only some kinds read, those kinds. */
const KINDS_BY_ANNOTATION = new Map<string, readonly string[]>([
  [ANNOTATIONS.run, [...JOBS, 'Chart.gitmada.io']],
  [ANNOTATIONS.jobScope, JOBS],
  [ANNOTATIONS.jobHandover, JOBS],
  [ANNOTATIONS.startWithin, JOBS],
  [ANNOTATIONS.cron, ['CronJob.batch']],
  [ANNOTATIONS.substitute, [...OVERRIDES, 'Chart.gitmada.io']],
  [ANNOTATIONS.images, OVERRIDES],
]);

/**
 * Finds annotations on a kind that does not read them. These are errors, because the author would otherwise rely on a
 * setting, such as a Job's handover mode, that has no effect.
 */
export function misplacedAnnotations(
  type: { apiVersion: string; kind: string },
  object: JsonObject,
  base: readonly string[] = [],
): FieldProblem[] {
  const path = [...base, 'metadata', 'annotations'];
  return Object.keys(objectAt(object, ...path) ?? {}).flatMap((key): FieldProblem | FieldProblem[] => {
    if (key === ANNOTATIONS.recreate) return base.length === 0 ? neverRecreatedWarnings(type, object) : [];
    if (key === ANNOTATIONS.restartOnChange) return base.length === 0 ? neverRestartedWarnings(type, object) : [];
    const readers = KINDS_BY_ANNOTATION.get(key);
    if (!readers || readers.includes(groupKindOf(type))) return [];
    const kinds = readers.map((groupKind) => groupKind.split('.')[0]).join(' or ');
    const message = `${formatPath([...path, key])} has no effect here. Move it to the metadata of the ${kinds}, or remove it.`;
    return { path: [...path, key], code: 'InvalidAnnotation', message };
  });
}

/** This is only a warning, because a kustomization's `commonAnnotations` puts the annotation on every object. */
function neverRecreatedWarnings(type: { apiVersion: string; kind: string }, object: JsonObject): FieldProblem[] {
  const path = ['metadata', 'annotations', ANNOTATIONS.recreate];
  const because = NEVER_RECREATED.get(groupKindOf(type));
  if (!because || valueAt(object, ...path) !== 'true') return [];
  const next =
    groupKindOf(type) === 'Job.batch' ? `To run an edited Job, change ${ANNOTATIONS.run} instead` : 'Remove it';
  const message = `${ANNOTATIONS.recreate} has no effect on a ${type.kind}, because ${because}. ${next}.`;
  return [{ severity: 'warning', path, code: 'InvalidAnnotation', message }];
}

/** A warning for the same reason. A Chart passes the annotation on, and other kinds that configure a fleet refuse it. */
function neverRestartedWarnings(type: { apiVersion: string; kind: string }, object: JsonObject): FieldProblem[] {
  const path = ['metadata', 'annotations', ANNOTATIONS.restartOnChange];
  const hasPods = [...JOBS, 'Pod', 'ReplicaSet.apps', 'ReplicationController'].includes(groupKindOf(type));
  const isConfiguration = ['ConfigMap', 'Secret'].includes(groupKindOf(type));
  if (valueAt(object, ...path) !== 'true' || !(hasPods || isConfiguration)) return [];
  const next = hasPods ? 'whose pods are never restarted. Remove it' : 'so move it to the workloads that read it';
  const message = `${ANNOTATIONS.restartOnChange} has no effect on a ${type.kind}, ${next}.`;
  return [{ severity: 'warning', path, code: 'InvalidAnnotation', message }];
}

/** Checks the annotations nested in a Job or CronJob: those of the `jobTemplate` and of the pod template. */
export function checkJobTemplate(object: JsonObject & { apiVersion: string; kind: string }): FieldProblem[] {
  if (!JOBS.includes(groupKindOf(object))) return [];
  const job = object.kind === 'CronJob' ? ['spec', 'jobTemplate'] : [];
  const onPods = misplacedAnnotations({ apiVersion: 'v1', kind: 'Pod' }, object, [...job, 'spec', 'template']);
  if (job.length === 0) return onPods;
  const base = [...job, 'metadata', 'annotations'];
  const written = valueAt(object, ...base) ?? {};
  // kubectl leaves out an annotation that is null, and so does the agent.
  const isSet = ([key, value]: [string, unknown]): boolean => value !== null || key.startsWith('gitmada.io/');
  const set = isObject(written) ? Object.fromEntries(Object.entries(written).filter(isSet)) : written;
  const { problems } = checkSchema(annotations, set);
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

/** Finds the annotations that are meant for a manifest on an object that configures the fleet, such as a policy. */
export function annotationsForManifests(kind: string, object: JsonObject): FieldProblem[] {
  const keys = kind === 'Chart' ? [] : Object.keys(objectAt(object, 'metadata', 'annotations') ?? {});
  return keys.filter(isPassedAnnotation).map((key) => {
    const path = ['metadata', 'annotations', key];
    const message = `${formatPath(path)} has no effect here. Move it to the manifest or its Chart, or add it with an annotationsOverrider.`;
    return { path, code: 'InvalidAnnotation', message };
  });
}
