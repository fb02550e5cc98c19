import {
  type Manifest,
  type ResourceKey,
  groupKindOf,
  keyOf,
  keyOfManifest,
  refOf,
} from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import type { Run, Share } from '../../../api/protocol/jobs.js';
import { digest, numberAt, objectAt, stringAt } from '../../../base/json.js';

export const isJob = (object: { apiVersion: string; kind: string }): boolean => groupKindOf(object) === 'Job.batch';

/** What Kubernetes lets one change on a Job. Changing these starts no new run. */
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

/** Stored ledgers hold these ids. If this ever gave another for the same Job, that Job would run again. */
export function runIdOf(job: Manifest): string {
  const fixed = Object.entries(objectAt(job, 'spec') ?? {}).filter(([field]) => !MUTABLE_FIELDS.includes(field));
  return digest([keyOfManifest(job), Object.fromEntries(fixed), runTokenOf(job)]);
}

/** A recovery records even a Job whose counts are wrong, and a ledger can hold only whole ones. */
const asCount = (value: number): number => Math.min(Math.max(Math.ceil(value), 0), 2 ** 31 - 1);

function countAt(job: Manifest, field: string): number | undefined {
  const value = numberAt(job, 'spec', field);
  return value === undefined ? undefined : asCount(value);
}

/** A Job's sizes, with Kubernetes' defaults. A work queue counts as one completion. */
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

/** It names no cluster, so clusters with equal shares have equal Works. */
export const shareIdOf = (run: Pick<Run, 'id'>, { ordinal }: Pick<Share, 'ordinal'>): string => `${run.id}-${ordinal}`;

export function parseShareId(id: string): { runId: string; ordinal: number } {
  const [runId = '', ordinal] = id.split('-');
  return { runId, ordinal: asCount(Number(ordinal) || 0) };
}

/** A cluster's first share has the Job's own name, and so none here. */
export function shareNameOf(run: Pick<Run, 'id' | 'resource'>, share: Pick<Share, 'ordinal'>): string | undefined {
  if (share.ordinal === 0) return undefined;
  const suffix = `-${digest(shareIdOf(run, share)).slice(0, 6)}`;
  return run.resource.name.slice(0, NAME_LIMIT - suffix.length).replace(/[.-]+$/, '') + suffix;
}

export function shareKeyOf(run: Pick<Run, 'id' | 'resource'>, share: Pick<Share, 'ordinal'>): ResourceKey {
  return keyOf({ ...run.resource, name: shareNameOf(run, share) ?? run.resource.name });
}
