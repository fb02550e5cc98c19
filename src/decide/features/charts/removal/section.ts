// A removed Chart is no longer in the source when its delete hooks are due, so the ledger keeps them, as a Helm release
// record does.
import { z } from 'zod';
import { type ResourceKey, keyOf } from '../../../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../../../api/ledger/cluster-set.js';
import type { Ledger } from '../../../../api/ledger/ledger.js';
import { DELETE_EVENTS, type Hook, chartRef } from '../../../../api/source/chart.js';
import type { PolicyRef } from '../../../../api/source/policy.js';
import { canonicalJson, digestCached } from '../../../../base/json.js';
import { stringifyYaml } from '../../../../base/yaml/index.js';
import { inRecordFolder, stored } from '../../../../state/ledger-storage.js';
import { resourcePath } from '../../../../state/paths.js';
import { type LedgerSection, noTimes, optionalMap, sameEntries } from '../../../ledger/section.js';
import { storedManifest } from '../../../ledger/stored-manifest.js';
import { cachedPerObject } from '../../../model/derived.js';

/** A release that is being removed from some clusters. */
export interface Removal {
  /**
   * - `Held`: a gate holds the deletion of one of the release's objects, so no hook has started.
   * - `PreDelete`: the `pre-delete` hooks run, and the objects stay.
   * - `PostDelete`: the objects are deleted, and then the `post-delete` hooks run.
   */
  readonly stage: 'Held' | 'PreDelete' | 'PostDelete';
  /** The sequence of the decision that started the hooks. With the epoch, it names their Jobs. */
  readonly since?: number;
  /** The objects whose deletion the `post-delete` hooks wait for. */
  readonly keys?: readonly ResourceKey[];
  /** The policy that placed the release. */
  readonly policy?: PolicyRef;
}

/** Clusters that have a release, and the delete hooks of the revision that they have. */
export interface InstalledHooks {
  readonly clusters: ClusterSet;
  /** The Helm release, as `namespace/name`. */
  readonly release: string;
  readonly hooks: readonly Hook[];
  readonly removal?: Removal;
}

export interface ChartDeleteHooks {
  /** The Chart, as `namespace/name`. */
  readonly chart: string;
  readonly groups: readonly InstalledHooks[];
}

declare module '../../../../api/ledger/ledger.js' {
  interface Ledger {
    /** By Chart. Absent if no cluster has a release with delete hooks. */
    readonly deleteHooks?: ReadonlyMap<string, ChartDeleteHooks>;
  }
}

/** Equal for groups that differ only in their clusters. */
export const groupIdOf = ({ release, hooks, removal }: InstalledHooks): string =>
  canonicalJson([release, digestCached(hooks), removal ?? null]);

const hookSchema = z.object({
  events: z.array(z.enum(DELETE_EVENTS)),
  weight: z.number(),
  manifest: storedManifest,
  location: z.object({ file: z.string(), line: stored.count }),
});

const chartSchema: z.ZodType<ChartDeleteHooks> = z.object({
  chart: z.string(),
  groups: z.array(
    z.object({
      clusters: stored.clusterNames,
      release: z.string(),
      hooks: z.array(hookSchema),
      removal: z
        .object({
          stage: z.enum(['Held', 'PreDelete', 'PostDelete']),
          since: stored.count.optional(),
          keys: z.array(z.string()).optional(),
          policy: z.object({ namespace: stored.text, name: z.string() }).optional(),
        })
        .optional(),
    }),
  ),
});

const storedHooks = cachedPerObject((hooks: readonly Hook[]): object[] =>
  hooks.map((hook) => ({ ...hook, manifest: stringifyYaml(hook.manifest) })),
);

const idOf = ({ groups }: ChartDeleteHooks): string => groups.map((each) => each.clusters.id + groupIdOf(each)).join();

export const deleteHooksSection: LedgerSection<Ledger['deleteHooks']> = {
  empty: () => undefined,
  equal: sameEntries((before, after) => idOf(before) === idOf(after)),
  storage: optionalMap(
    inRecordFolder('delete-hooks', chartSchema, {
      keyOf: ({ chart }) => chart,
      pathOf({ chart }) {
        const [namespace, , name] = resourcePath(keyOf(chartRef(chart)));
        return [namespace, `${name}.json`];
      },
      toJson: ({ chart, groups }) => ({
        chart,
        groups: groups.map((each) => ({ ...each, clusters: each.clusters.names, hooks: storedHooks(each.hooks) })),
      }),
    }),
  ),
  // Nothing shows whether the hooks of a Chart that is gone have run, so they are forgotten. The next decision records
  // those of the Charts that are still placed.
  recover: () => undefined,
  shiftTimes: noTimes,
};
