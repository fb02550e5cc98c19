import {
  type Manifest,
  type ResourceKey,
  groupKindOf,
  keyOf,
  keyOfManifest,
  refOf,
} from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { withoutValuesIds } from '../../../api/protocol/chart-tokens.js';
import type { Run, Share } from '../../../api/protocol/jobs.js';
import { digest, numberAt, objectAt, stringAt, valueAt } from '../../../base/json.js';

export const isJob = (object: { apiVersion: string; kind: string }): boolean => groupKindOf(object) === 'Job.batch';

/** The fields of a Job's spec that Kubernetes allows to change. Editing one of these starts no new run. */
const MUTABLE_FIELDS = [
  'parallelism',
  'suspend',
  'activeDeadlineSeconds',
  'ttlSecondsAfterFinished',
  'backoffLimit',
  'podReplacementPolicy',
  'maxFailedIndexes',
];

const DEFAULT_BACKOFF_LIMIT = 6;
const NAME_LIMIT = 63;

export const runTokenOf = ({ metadata }: Manifest): string => metadata.annotations?.[ANNOTATIONS.run] ?? '';

/**
 * The id of the run that a Job asks for. Stored ledgers hold these ids, so the formula must never change: a Job that
 * got another id would run again. A chart's tokens count only by their content, since the rest changes with any value.
 */
export function runIdOf(job: Manifest): string {
  const fixed = Object.entries(objectAt(job, 'spec') ?? {}).filter(([field]) => !MUTABLE_FIELDS.includes(field));
  return digest([keyOfManifest(job), withoutValuesIds(Object.fromEntries(fixed)), runTokenOf(job)]);
}

/**
 * Rounds and clamps a count to a non-negative 32-bit integer, since the ledger can store nothing else. A recovery has
 * to record every Job in the source, even one whose counts are invalid.
 */
const asCount = (value: number): number => Math.min(Math.max(Math.ceil(value), 0), 2 ** 31 - 1);

function countAt(job: Manifest, field: string): number | undefined {
  const value = numberAt(job, 'spec', field);
  return value === undefined ? undefined : asCount(value);
}

/**
 * A Job's sizes, with Kubernetes' defaults. A work-queue Job counts as one completion. `whole` means that the Job
 * cannot be divided.
 */
export function sizesOf(job: Manifest): Pick<Run, 'whole' | 'completions' | 'parallelism' | 'backoffLimit'> {
  const completions = countAt(job, 'completions');
  const parallelism = countAt(job, 'parallelism') ?? 1;
  return {
    whole: stringAt(job, 'spec', 'completionMode') === 'Indexed' || (completions === undefined && parallelism > 1),
    completions: completions ?? 1,
    parallelism,
    backoffLimit: numberAt(job, 'spec', 'backoffLimit') ?? DEFAULT_BACKOFF_LIMIT,
  };
}

export function newRun(job: Manifest, now: number): Run {
  return {
    id: runIdOf(job),
    resource: refOf(job),
    token: runTokenOf(job),
    createdAt: now,
    divided: false,
    copies: 1,
    shares: [],
    ...sizesOf(job),
  };
}

/** A share's id does not include its cluster, so that clusters with equal shares can have the same Work. */
export const shareIdOf = (run: Pick<Run, 'id'>, { ordinal }: Pick<Share, 'ordinal'>): string => `${run.id}-${ordinal}`;

export function parseShareId(id: string): { runId: string; ordinal: number } {
  const [runId = '', ordinal] = id.split('-');
  return { runId, ordinal: asCount(Number(ordinal) || 0) };
}

/** The name of a share's Job object. Undefined for a cluster's first share, which keeps the template's name. */
export function shareNameOf(run: Pick<Run, 'id' | 'resource'>, share: Pick<Share, 'ordinal'>): string | undefined {
  if (share.ordinal === 0) return undefined;
  const suffix = `-${digest(shareIdOf(run, share)).slice(0, 6)}`;
  return run.resource.name.slice(0, NAME_LIMIT - suffix.length).replace(/[.-]+$/, '') + suffix;
}

export function shareKeyOf(run: Pick<Run, 'id' | 'resource'>, share: Pick<Share, 'ordinal'>): ResourceKey {
  return keyOf({ ...run.resource, name: shareNameOf(run, share) ?? run.resource.name });
}

export const isPaused = (job: Manifest): boolean =>
  valueAt(job, 'spec', 'suspend') === true || sizesOf(job).parallelism === 0;
