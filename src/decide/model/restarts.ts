// Which released workloads roll when a ConfigMap or Secret changes. The agent does the rolling, and the workload's Work
// stays as it is. So Rollouts, status and plans have to make the connection themselves.
import { type ResourceKey, type ResourceRef, groupKindOf } from '../../api/kubernetes/identity.js';
import { restartTriggersOf } from '../../api/kubernetes/restart-on-change.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { Binding, Ledger, ReleasedGroup } from '../../api/ledger/ledger.js';
import type { WorkFile } from '../../api/protocol/work.js';
import { cachedPerObject } from './derived.js';

export const isConfiguration = (resource: ResourceRef): boolean =>
  ['ConfigMap', 'Secret'].includes(groupKindOf(resource));

/** Searching the text saves parsing the many Works without the annotation. */
export const triggersOfWork = cachedPerObject((file: WorkFile): ResourceKey[] =>
  file.text.includes(ANNOTATIONS.restartOnChange) ? restartTriggersOf(file.work.manifest) : [],
);

export interface Follower {
  readonly key: ResourceKey;
  readonly binding: Binding;
  readonly group: ReleasedGroup;
  /** One of the objects that it restarts for. */
  readonly trigger: ResourceKey;
}

/** The released Works that restart for any of these resources. */
export function followersOf(resources: ReadonlyMap<ResourceKey, ResourceRef>, { bindings }: Ledger): Follower[] {
  const namespaces = new Set([...resources.values()].filter(isConfiguration).map(({ namespace }) => namespace));
  if (namespaces.size === 0) return [];
  return [...bindings]
    .filter(([, { resource, removed }]) => !removed && namespaces.has(resource.namespace) && !isConfiguration(resource))
    .flatMap(([key, binding]) =>
      binding.released.flatMap((group) =>
        triggersOfWork(group.work)
          .filter((trigger) => resources.has(trigger))
          .map((trigger) => ({ key, binding, group, trigger })),
      ),
    );
}
