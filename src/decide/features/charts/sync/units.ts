// Argo CD runs a sync hook whenever it syncs an Application. Here a unit (a chart, kustomization or folder) stands for
// the Application, and a sync begins on a cluster when the unit changes there.
import { syncPhasesOf } from '../../../../api/kubernetes/foreign-hooks.js';
import { asJob } from '../../../../api/kubernetes/hook-jobs.js';
import type { Manifest, ResourceKey } from '../../../../api/kubernetes/identity.js';
import { isHelmHook } from '../../../../api/source/chart.js';
import type { Source, Variant } from '../../../../api/source/source.js';
import { unitOf } from '../../../../api/source/unit.js';
import { groupBy } from '../../../../base/collections.js';
import { digest } from '../../../../base/json.js';
import { cachedPerObject } from '../../../model/derived.js';

export interface UnitObject {
  readonly key: ResourceKey;
  readonly variant: Variant;
}

export interface SyncHook extends UnitObject {
  readonly job: Manifest;
}

export interface SyncUnit {
  /** As `unitOf` names it. */
  readonly name: string;
  readonly hooks: readonly SyncHook[];
  readonly objects: readonly UnitObject[];
  /** A cluster's revision is made from the digests of the parts that are for it. */
  readonly parts: readonly (Pick<Variant, 'targetCluster'> & { readonly digest: string })[];
}

const isSyncHook = ({ manifest }: Variant): boolean => syncPhasesOf(manifest).length > 0 && !isHelmHook(manifest);

/** The units that have a sync hook. Those of Charts that cannot be rendered are left out. */
export const unitsOf = cachedPerObject(({ templates, unavailableCharts = new Set() }: Source): SyncUnit[] => {
  if (![...templates.values()].some(({ variants }) => variants.some(isSyncHook))) return [];
  const all = [...templates.values()].flatMap(({ key, variants }) => variants.map((variant) => ({ key, variant })));
  return [...groupBy(all, ({ variant }) => unitOf(variant))].flatMap(([name, own]) => {
    const hooks = own.filter(({ variant }) => isSyncHook(variant));
    if (hooks.length === 0 || unavailableCharts.has(name.replace(/^Chart /, ''))) return [];
    const parts = [...groupBy(own, ({ variant }) => variant.targetCluster)].map(([targetCluster, alike]) => ({
      targetCluster,
      digest: digest(alike.map(({ variant }) => variant.digest)),
    }));
    return {
      name,
      hooks: hooks.map((hook) => ({ ...hook, job: asJob(hook.variant.manifest) })),
      objects: own.filter(({ variant }) => !isSyncHook(variant)),
      parts,
    };
  });
});
