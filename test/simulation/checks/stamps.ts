// Follows the accepted stamp of each cluster through its ConfigMap, and the fallback that stands in for that.
import { gunzipSync } from 'node:zlib';
import { type WorkStamp, comparePositions } from '../../../src/api/protocol/work.js';
import type { Write } from '../model/cluster.js';
import type { Site } from '../world/site.js';

const CONFIG_MAP = '/ConfigMap/gitmada-system/gitmada-accepted';
const fallbackKey = (purpose: string) =>
  `admissionregistration.k8s.io/ValidatingAdmissionPolicyBinding//gitmada-${purpose}.gitmada-system`;

export const [FALLBACK_LOCK, FALLBACK_RECORDS] = ['lock', 'records'].map(fallbackKey);
export const isLock = (key: string) => key.includes('/Lease/') || key === FALLBACK_LOCK;
export const isFallback = (key: string) => key === FALLBACK_RECORDS;

export const lockIn = (object): { holder?: string; releasedLease?: string } =>
  JSON.parse(object?.metadata.annotations['gitmada.io/fallback'] ?? '{}');

export interface StampChange {
  readonly was: WorkStamp | undefined;
  readonly is: WorkStamp | undefined;
  /** False if the stamp only moved from one object to the other. */
  readonly isAcceptance: boolean;
  /** `was` and `is` are not two versions of one object. */
  readonly isAcrossObjects: boolean;
}

function stampIn(object): WorkStamp | undefined {
  if (!object || object.kind === 'ConfigMap') return object && JSON.parse(object.data.json);
  const text = gunzipSync(Buffer.from(object.metadata.annotations['gitmada.io/fallback'], 'base64')).toString();
  return JSON.parse(text).changes.find(({ kind }) => kind === 'accepted')?.value;
}

export class StoredStamps {
  /** For each fallback object, by UID, the ledger commits of the stamps that it has held. */
  readonly #held = new Map<string, Set<string>>();

  /** Undefined if the write does not change which stamp the cluster has. */
  changedBy({ key, before, after }: Write, { model }: Site): StampChange | undefined {
    if (key !== CONFIG_MAP && key !== FALLBACK_RECORDS) return undefined;
    const other = model.get(key === CONFIG_MAP ? FALLBACK_RECORDS : CONFIG_MAP);
    const [own, is, others] = [before, after, other].map(stampIn);
    if (key === FALLBACK_RECORDS) {
      if (!is) return own && { was: own, is: others, isAcceptance: false, isAcrossObjects: true };
      const { uid } = after.metadata;
      this.#held.set(uid, (this.#held.get(uid) ?? new Set()).add(is.ledgerCommit));
      if (is.ledgerCommit === (own ?? others)?.ledgerCommit) return undefined;
    } else if (!is || this.#held.get(other?.metadata.uid)?.has(is.ledgerCommit)) {
      return is && { was: own, is, isAcceptance: false, isAcrossObjects: false };
    }
    const isAcrossObjects = others !== undefined && (!own || comparePositions(others, own) > 0);
    return { was: isAcrossObjects ? others : own, is, isAcceptance: true, isAcrossObjects };
  }
}
