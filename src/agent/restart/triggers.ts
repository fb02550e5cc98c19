import { type Manifest, type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { ignoredFieldsOf, isIgnored } from '../../api/kubernetes/ignored-fields.js';
import { restartTriggersOf } from '../../api/kubernetes/restart-on-change.js';
import { SEALED } from '../../api/protocol/secrets.js';
import type { WorkFile } from '../../api/protocol/work.js';
import { type Json, objectAt, valueAt } from '../../base/json.js';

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

/** The values that `holder` has for the keys that git decides in a ConfigMap or Secret. */
export function dataOf(manifest: Manifest, holder: Manifest): Json {
  const ignored = ignoredFieldsOf(manifest);
  return ['data', 'binaryData'].map((map) =>
    Object.keys(objectAt(manifest, map) ?? {})
      .filter((name) => !isIgnored(ignored, map, name))
      .sort()
      .map((name) => [name, valueAt(holder, map, name) ?? '']),
  );
}
