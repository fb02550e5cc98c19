import type { ClusterTips } from '../../git/gateway-link.js';
import type { Oid } from '../../git/objects/codec.js';
import { statusRef, workRef } from '../../state/refs.js';

export function refsOf(cluster: string, { work, status }: ClusterTips): Map<string, Oid> {
  const refs = new Map<string, Oid>();
  if (work !== undefined) refs.set(workRef(cluster), work);
  if (status !== undefined) refs.set(statusRef(cluster), status);
  return refs;
}

export function tipsIn(cluster: string, refs: ReadonlyMap<string, Oid>): ClusterTips {
  return { work: refs.get(workRef(cluster)), status: refs.get(statusRef(cluster)) };
}

export function sameTips(one: ClusterTips, other: ClusterTips): boolean {
  return one.work === other.work && one.status === other.status;
}
