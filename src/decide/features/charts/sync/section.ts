import { z } from 'zod';
import { type ResourceKey, keyOf, keyOfManifest } from '../../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../../api/kubernetes/well-known.js';
import { ClusterSet, mergeGroups } from '../../../../api/ledger/cluster-set.js';
import type { Ledger } from '../../../../api/ledger/ledger.js';
import { matchesAffinity } from '../../../../api/source/affinity.js';
import { chartOf } from '../../../../api/source/chart.js';
import { groupBy } from '../../../../base/collections.js';
import { inRecordFolder, stored } from '../../../../state/ledger-storage.js';
import { resourcePath } from '../../../../state/paths.js';
import {
  type LedgerSection,
  type RecoveredBranch,
  type RecoveryEvidence,
  noTimes,
  optionalMap,
  sameDigest,
  sameEntries,
} from '../../../ledger/section.js';
import { runTokenOf } from '../../jobs/identity.js';
import { type SyncHook, unitsOf } from './units.js';

/** The last sync of a hook's unit on some clusters. */
export interface SyncState {
  readonly clusters: ClusterSet;
  /** The unit's revision. It may have changed since the sync began, if that changed nothing in these clusters. */
  readonly revision: string;
  /** The digest of the hook itself. */
  readonly hook: string;
  /** Names the Jobs of the sync. Absent if the hook last ran as an ordinary Job, or may have. */
  readonly token?: string;
  /** The unit's other objects, by which the hub can tell whose a removed object was. */
  readonly keys: readonly ResourceKey[];
}

export interface HookSyncs {
  readonly key: ResourceKey;
  readonly states: readonly SyncState[];
}

declare module '../../../../api/ledger/ledger.js' {
  interface Ledger {
    /** By the key of an Argo CD sync hook in the source. Absent if there is none. */
    readonly syncs?: ReadonlyMap<ResourceKey, HookSyncs>;
  }
}

/** The token begins with the revision, so that a recovery can read both from a Job's Work. */
export const syncToken = (revision: string, { epoch }: Ledger, sequence: number): string =>
  `${revision}-sync-${epoch}.${sequence}`;

export const sequenceIn = (token: string): number => Number(token.split('.').at(-1));

export function syncsOf(states: readonly (SyncState & { readonly key: ResourceKey })[]): Ledger['syncs'] {
  const entries = [...groupBy(states, ({ key }) => key)].map(([key, own]): [ResourceKey, HookSyncs] => [
    key,
    { key, states: mergeGroups(own.map(({ key: _, ...state }) => state)) },
  ]);
  return entries.length > 0 ? new Map(entries) : undefined;
}

const schema: z.ZodType<HookSyncs> = z.object({
  key: z.string(),
  states: z.array(
    z.object({
      clusters: stored.clusterNames,
      revision: z.string(),
      hook: z.string(),
      token: stored.text,
      keys: z.array(z.string()),
    }),
  ),
});

export const syncsSection: LedgerSection<Ledger['syncs']> = {
  empty: () => undefined,
  equal: sameEntries(sameDigest),
  storage: optionalMap(
    inRecordFolder('syncs', schema, {
      keyOf: ({ key }) => key,
      pathOf({ key }) {
        const [namespace, kind, name] = resourcePath(key);
        return [namespace, kind, `${name}.json`];
      },
      toJson: ({ key, states }) => ({
        key,
        states: states.map((each) => ({ ...each, clusters: each.clusters.names })),
      }),
    }),
  ),
  recover: recoverSyncs,
  shiftTimes: noTimes,
};

/** Each cluster goes on with the sync whose Jobs are on its work branch. Without one, its hooks count as having run. */
function recoverSyncs({ source, branches }: RecoveryEvidence): Ledger['syncs'] {
  const states = unitsOf(source).flatMap((unit) =>
    source.clusters.flatMap((cluster) => {
      const branch = branches.get(cluster.name);
      if (!branch) return [];
      const hooks = unit.hooks.filter(({ variant: { targetCluster = {} } }) => matchesAffinity(targetCluster, cluster));
      const token = /* mutant: recovered-sync */ tokenOn(branch, hooks);
      const state = { clusters: ClusterSet.of([cluster.name]), revision: token?.split('-')[0] ?? '', token, keys: [] };
      return hooks.map(({ key, variant }) => ({ ...state, key, hook: variant.digest }));
    }),
  );
  return syncsOf(states);
}

function tokenOn({ works }: RecoveredBranch, hooks: readonly SyncHook[]): string | undefined {
  const jobs = new Set(hooks.map(({ job }) => `${chartOf(job)} ${keyOfManifest(job)}`));
  const tokens = [...works.values()].flatMap(({ work: { manifest } }) => {
    const { namespace, annotations: { [ANNOTATIONS.hook]: name } = {} } = manifest.metadata;
    return name !== undefined && jobs.has(`${chartOf(manifest)} ${keyOf({ ...manifest, namespace, name })}`)
      ? runTokenOf(manifest)
      : [];
  });
  // An earlier sync's Job may still be there, with its deletion held.
  const position = (token: string): string => token.slice(token.indexOf('-'));
  return tokens.sort((a, b) => position(a).localeCompare(position(b), 'en', { numeric: true })).at(-1);
}
