import {
  type Manifest,
  type ResourceKey,
  type ResourceRef,
  keyOf,
  keyOfManifest,
} from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { SCHEDULED_AT } from '../../../api/protocol/jobs.js';
import type { Source, Template } from '../../../api/source/source.js';
import { digestCached, objectAt } from '../../../base/json.js';
import { timestampOf } from '../../../base/time.js';
import { cachedPerObject } from '../../model/derived.js';
import type { CronState, FiredJob } from './state.js';

const MINUTE = 60_000;
/** The annotations that a fired Job takes over from its CronJob. */
const INHERITED: readonly string[] = [
  ANNOTATIONS.run,
  ANNOTATIONS.jobScope,
  ANNOTATIONS.jobHandover,
  ANNOTATIONS.startWithin,
  ANNOTATIONS.dependsOn,
];

export const firedKeyOf = ({ variants }: FiredJob): ResourceKey => keyOfManifest(variants[0].manifest);

/**
 * Parses a Job name of the form `CRONJOB-MINUTES` into the CronJob's key and the tick (the scheduled time) that the Job
 * would have been created for. Undefined if the name has another form.
 */
export function cronOriginOf({ namespace, name }: ResourceRef): { cronJob: ResourceKey; tick: number } | undefined {
  const [, owner, minutes] = /^(.+)-([1-9]\d{7})$/.exec(name) ?? [];
  if (owner === undefined) return undefined;
  return {
    cronJob: keyOf({ apiVersion: 'batch/v1', kind: 'CronJob', namespace, name: owner }),
    tick: Number(minutes) * MINUTE,
  };
}

/**
 * The Job that a CronJob's `jobTemplate` describes, under the CronJob's own name. Policies select all runs by that
 * name.
 */
export function jobOf(cronJob: Manifest): Manifest {
  const { namespace, name, annotations = {} } = cronJob.metadata;
  const template = objectAt(cronJob, 'spec', 'jobTemplate');
  const own: Partial<Manifest['metadata']> | undefined = objectAt(template, 'metadata');
  const inherited = Object.fromEntries(Object.entries(annotations).filter(([key]) => INHERITED.includes(key)));
  // Kubernetes never sees an annotation that is null in the template, so its own Jobs would lack it too.
  const written = Object.entries(own?.annotations ?? {}).filter(([, value]) => typeof value === 'string');
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: {
      namespace,
      name,
      ...(own?.labels && { labels: own.labels }),
      annotations: { ...inherited, ...Object.fromEntries(written) },
    },
    spec: template?.spec,
  };
}

function mapVariants<From, To>(
  [first, ...rest]: readonly [From, ...From[]],
  map: (variant: From) => To,
): [To, ...To[]] {
  return [map(first), ...rest.map(map)];
}

/** Makes the Job for one tick. As in Kubernetes, its name is the CronJob's name and the tick in minutes. */
export function fire({ variants }: Template, tick: number): FiredJob {
  return {
    tick,
    variants: mapVariants(variants, ({ manifest, targetCluster }) => {
      const job = jobOf(manifest);
      const name = `${job.metadata.name}-${Math.floor(tick / MINUTE)}`;
      const annotations = { ...job.metadata.annotations, [SCHEDULED_AT]: timestampOf(tick) };
      return { manifest: { ...job, metadata: { ...job.metadata, name, annotations } }, targetCluster };
    }),
  };
}

/**
 * Each fired Job keeps the same template object from one decision to the next, so that caches keyed by it stay valid.
 */
const firedTemplatesOf = cachedPerObject((cronJob: Template) =>
  cachedPerObject((job: FiredJob): Template => {
    const { location } = cronJob.variants[0];
    const variants = mapVariants(job.variants, (each) => ({ ...each, digest: digestCached(each.manifest), location }));
    return { key: firedKeyOf(job), firedBy: cronJob, variants };
  }),
);

/** The source, with each fired Job as one more template. */
export function withFiredJobs(source: Source, crons: ReadonlyMap<ResourceKey, CronState>): Source {
  const fired = [...crons].flatMap(([key, { jobs }]) => {
    const cronJob = source.templates.get(key);
    return cronJob ? jobs.map((job) => [firedKeyOf(job), firedTemplatesOf(cronJob)(job)] as const) : [];
  });
  return fired.length === 0 ? source : { ...source, templates: new Map([...source.templates, ...fired]) };
}
