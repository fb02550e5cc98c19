import { type Manifest, type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { restartTriggersOf } from '../../api/kubernetes/restart-on-change.js';
import { SEALED } from '../../api/protocol/secrets.js';
import type { WorkFile } from '../../api/protocol/work.js';

/**
 * The Works whose change may restart the workload. The name in a sealed reference is known only once the Work is
 * opened, so until then every object of that kind and namespace counts.
 */
export function triggerWorksOf(manifest: Manifest, works: ReadonlyMap<ResourceKey, WorkFile>): string[] {
  const candidates = (key: ResourceKey): ResourceKey[] =>
    identityOf(key).name === SEALED
      ? [...works.keys()].filter((other) => other.startsWith(key.slice(0, -SEALED.length))).sort()
      : [key];
  return restartTriggersOf(manifest)
    .flatMap(candidates)
    .flatMap((key) => works.get(key)?.id ?? []);
}
