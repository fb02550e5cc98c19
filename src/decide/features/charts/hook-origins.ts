// The Job of a hook may be made long after the commit that calls for it, and is in no file.
import { SYNC_PHASES } from '../../../api/kubernetes/foreign-hooks.js';
import { type Manifest, type ResourceKey, identityOf, keyOfManifest } from '../../../api/kubernetes/identity.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { chartOf, recordNameOf } from '../../../api/source/chart.js';
import { cachedPerObject } from '../../model/derived.js';
import { workManifest } from '../../model/manifests.js';
import { isJob } from '../jobs/identity.js';
import { hookJobOf, transitionId, transitionOf } from './hook-sequence.js';
import { removalToken } from './removal/plan.js';
import { sequenceIn } from './sync/section.js';

export interface HookOrigin {
  /** The objects for whose change or deletion the hook runs. */
  readonly keys: readonly ResourceKey[];
  /** The sequence of the decision that began the sync or the removal. Absent for an install or upgrade. */
  readonly since?: number;
  /** Names the Chart of a Helm hook, and is there even before the hook's Job is released. */
  readonly manifest?: Manifest;
}

type Entry = [ResourceKey, HookOrigin];

/** By the key of the hook's Job. */
export const hookOriginsOf = cachedPerObject(
  (ledger: Ledger): ReadonlyMap<ResourceKey, HookOrigin> =>
    new Map([...ofRemovals(ledger), ...ofSyncs(ledger), ...ofTransitions(ledger)]),
);

/** A Job that waits for its turn has no Work to name its Chart. But its run is named after the Chart's record. */
function ofTransitions({ bindings, runs }: Ledger): Entry[] {
  const byToken = new Map<string | undefined, HookOrigin>();
  for (const [key, { resource, released }] of bindings)
    for (const group of resource.name.startsWith(recordNameOf('')) ? released : []) {
      const manifest = workManifest(group);
      if (chartOf(manifest)) byToken.set(transitionId(transitionOf(group)), { keys: [key], manifest });
    }
  return [...bindings].flatMap(([key, { run = '', released }]): Entry[] => {
    const origin = released.length === 0 ? byToken.get(runs.get(run)?.token) : undefined;
    return origin ? [[key, origin]] : [];
  });
}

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
