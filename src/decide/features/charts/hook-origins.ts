// The Job of a delete hook or a sync hook may be made long after the commit that calls for it, and is in no file.
import { SYNC_PHASES } from '../../../api/kubernetes/foreign-hooks.js';
import { type Manifest, type ResourceKey, identityOf, keyOfManifest } from '../../../api/kubernetes/identity.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { cachedPerObject } from '../../model/derived.js';
import { isJob } from '../jobs/identity.js';
import { hookJobOf } from './hook-sequence.js';
import { removalToken } from './removal/plan.js';
import { sequenceIn } from './sync/section.js';

export interface HookOrigin {
  /** The objects for whose change or deletion the hook runs. */
  readonly keys: readonly ResourceKey[];
  /** The sequence of the decision that began the sync or the removal. */
  readonly since: number;
  /** A delete hook as its Chart rendered it. */
  readonly manifest?: Manifest;
}

type Entry = [ResourceKey, HookOrigin];

/** By the key of the hook's Job. */
export const hookOriginsOf = cachedPerObject(
  (ledger: Ledger): ReadonlyMap<ResourceKey, HookOrigin> => new Map([...ofRemovals(ledger), ...ofSyncs(ledger)]),
);

function ofRemovals(ledger: Ledger): Entry[] {
  const groups = [...(ledger.deleteHooks?.values() ?? [])].flatMap((chart) => chart.groups);
  return groups.flatMap((group) => {
    const { keys = [], since } = group.removal ?? {};
    if (since === undefined) return [];
    return group.hooks
      .filter(({ manifest }) => isJob(manifest))
      .flatMap(({ manifest, events }) =>
        events.map((event): Entry => [
          keyOfManifest(hookJobOf(manifest, event, removalToken(group, ledger))),
          { keys, since, manifest },
        ]),
      );
  });
}

function ofSyncs({ syncs }: Ledger): Entry[] {
  return [...(syncs?.values() ?? [])].flatMap(({ key, states }) => {
    const { namespace, name } = identityOf(key);
    const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { namespace, name } };
    return states.flatMap(({ token, keys }) =>
      token === undefined
        ? []
        : SYNC_PHASES.map((phase): Entry => [
            keyOfManifest(hookJobOf(job, phase, token)),
            { keys, since: sequenceIn(token) },
          ]),
    );
  });
}
