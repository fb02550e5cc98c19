import {
  type Manifest,
  type ResourceKey,
  type ResourceRef,
  keyOf,
  keyOfManifest,
} from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import type { CronState, FiredJob } from '../../../api/ledger/ledger.js';
import { SCHEDULED_AT } from '../../../api/protocol/jobs.js';
import type { Source, Template, Variant } from '../../../api/source/source.js';
import { ensure } from '../../../base/collections.js';
import { digestCached, objectAt } from '../../../base/json.js';
import { timestampOf } from '../../../base/time.js';

const MINUTE = 60_000;
const INHERITED: readonly string[] = [
  ANNOTATIONS.run,
  ANNOTATIONS.jobScope,
  ANNOTATIONS.jobHandover,
  ANNOTATIONS.startWithin,
];

export const firedKeyOf = ({ variants }: FiredJob): ResourceKey => keyOfManifest(variants[0].manifest);

/** The CronJob and tick that a Job of this name would come from. */
export function cronOriginOf({ namespace, name }: ResourceRef): { cronJob: ResourceKey; tick: number } | undefined {
  const [, owner, minutes] = /^(.+)-([1-9]\d{7})$/.exec(name) ?? [];
  if (owner === undefined) return undefined;
  return {
    cronJob: keyOf({ apiVersion: 'batch/v1', kind: 'CronJob', namespace, name: owner }),
    tick: Number(minutes) * MINUTE,
  };
}

/** A CronJob's Job before it has a tick. It has the CronJob's name, by which policies can select every run. */
export function jobOf(cronJob: Manifest): Manifest {
  const { namespace, name, annotations = {} } = cronJob.metadata;
  const template = objectAt(cronJob, 'spec', 'jobTemplate');
  const own: Partial<Manifest['metadata']> | undefined = objectAt(template, 'metadata');
  const inherited = Object.fromEntries(Object.entries(annotations).filter(([key]) => INHERITED.includes(key)));
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: {
      namespace,
      name,
      ...(own?.labels && { labels: own.labels }),
      annotations: { ...inherited, ...own?.annotations },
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

const templatesOfJobs = new WeakMap<Template, WeakMap<FiredJob, Template>>();

function templateOf(job: FiredJob, cronJob: Template): Template {
  const { location } = cronJob.variants[0];
  return ensure(
    ensure(templatesOfJobs, cronJob, () => new WeakMap<FiredJob, Template>()),
    job,
    () => ({
      key: firedKeyOf(job),
      firedBy: cronJob,
      variants: mapVariants(job.variants, (variant) => ({
        ...variant,
        digest: digestCached(variant.manifest),
        location,
      })),
    }),
  );
}

/** The source, with each fired Job as one more template. */
export function withFiredJobs(source: Source, crons: ReadonlyMap<ResourceKey, CronState>): Source {
  const fired = [...crons].flatMap(([key, { jobs }]) => {
    const cronJob = source.templates.get(key);
    return cronJob ? jobs.map((job) => [firedKeyOf(job), templateOf(job, cronJob)] as const) : [];
  });
  return fired.length === 0 ? source : { ...source, templates: new Map([...source.templates, ...fired]) };
}

/** A template as policies see it: a fired Job goes by its CronJob's name. */
export function asSelected(template: Template): Template {
  const name = template.firedBy?.variants[0].manifest.metadata.name;
  if (name === undefined) return template;
  const renamed = ({ manifest, ...variant }: Variant): Variant => ({
    ...variant,
    manifest: { ...manifest, metadata: { ...manifest.metadata, name } },
  });
  return { ...template, variants: mapVariants(template.variants, renamed) };
}
