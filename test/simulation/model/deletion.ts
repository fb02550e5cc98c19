// What a DELETE does to an object.
import { groupKindOf } from '../../../src/api/kubernetes/identity.js';
import type { LiveObject } from '../../../src/kube/api.js';
import type { DeleteOptions } from './events.js';
import { DEFINITIONS } from './kinds.js';
import { timestamp } from './values.js';

export const ORPHAN = 'orphan';
export const FOREGROUND = 'foregroundDeletion';
export const CLEANUP = 'customresourcecleanup.apiextensions.k8s.io';
const CASCADE_FINALIZERS = { Orphan: [ORPHAN], Foreground: [FOREGROUND], Background: [] };

export const hasEnded = (pod: any): boolean => ['Succeeded', 'Failed'].includes(pod.status.phase);

/** Whether the object is being deleted, and nothing (such as a finalizer) still blocks its removal. */
export function isReleased({ kind, metadata, spec }: any): boolean {
  if (!metadata.deletionTimestamp || metadata.deletionGracePeriodSeconds || metadata.finalizers?.length) return false;
  return kind !== 'Namespace' || !spec.finalizers?.length;
}

function gracePeriod(object: any, { gracePeriodSeconds }: DeleteOptions): number {
  if (object.kind !== 'Pod' || !object.spec.nodeName || hasEnded(object)) return 0;
  return gracePeriodSeconds ?? object.spec.terminationGracePeriodSeconds ?? 30;
}

function finalizersAfter(object: LiveObject, { propagationPolicy }: DeleteOptions): string[] {
  const { finalizers = [], deletionTimestamp } = object.metadata;
  if (groupKindOf(object) === DEFINITIONS) return deletionTimestamp ? finalizers : [...finalizers, CLEANUP];
  const earlier: string[] = finalizers.filter((name) => name === ORPHAN || name === FOREGROUND);
  const unnamed = earlier.length === 0 && groupKindOf(object) === 'Job.batch' ? [ORPHAN] : earlier;
  const wanted: string[] = propagationPolicy ? CASCADE_FINALIZERS[propagationPolicy] : unnamed;
  if (wanted.join() === earlier.join()) return finalizers;
  return [...finalizers.filter((name) => !earlier.includes(name)), ...wanted];
}

export function markDeleted(object: LiveObject, options: DeleteOptions, now: number): LiveObject {
  const { deletionTimestamp, generation } = object.metadata;
  const pending = object.metadata.deletionGracePeriodSeconds as number | undefined;
  if (pending && (options.gracePeriodSeconds ?? pending) >= pending) return object;
  const grace = deletionTimestamp && !pending ? 0 : gracePeriod(object, options);
  const since = deletionTimestamp ? Date.parse(deletionTimestamp) - (pending ?? 0) * 1000 : now;
  const isPlain = object.kind !== 'Namespace' && groupKindOf(object) !== DEFINITIONS;
  const metadata = {
    ...object.metadata,
    finalizers: finalizersAfter(object, options),
    deletionTimestamp: timestamp(since + grace * 1000),
    deletionGracePeriodSeconds: isPlain ? grace : undefined,
    generation: generation && generation + (isPlain && !deletionTimestamp ? 1 : 0),
  };
  return { ...object, metadata, ...(object.kind === 'Namespace' && { status: { phase: 'Terminating' } }) };
}
