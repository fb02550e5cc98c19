import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { ensure } from '../../base/collections.js';
import type { ResourceType } from '../../kube/api.js';
import type { HandlerContext } from '../handlers/handler.js';

/**
 * If a kind has this many objects and all are new, its watch starts only after they are created, since it would only
 * echo our own writes. Together with `interleaveKinds` and `ExistenceCheck`, this cut the first sync of 1,000 objects
 * from 10 s to 7 s.
 */
const MANY_NEW_OBJECTS = 50;

/**
 * The kinds of the objects in the work commit, and of the `dropped` objects, which have left it and await removal. The
 * kinds in `later` are watched only from the next reconcile pass on.
 */
export function kindsToWatch(
  { desiredState, inventory, catalog }: Pick<HandlerContext, 'desiredState' | 'inventory' | 'catalog'>,
  dropped: readonly ResourceKey[],
): Record<'now' | 'later', ResourceType[]> {
  const kinds = new Map<string, { type: ResourceType; count: number; isKnown: boolean }>();
  const note = (key: ResourceKey, type: ResourceType | undefined): void => {
    if (!type) return;
    const kind = ensure(kinds, `${type.apiVersion}/${type.plural}`, () => ({ type, count: 0, isKnown: false }));
    kind.count++;
    kind.isKnown ||= inventory.get(key) !== undefined;
  };
  for (const { key, address } of desiredState.objects.values()) note(key, address?.type);
  for (const key of dropped)
    note(key, catalog.findAny({ apiVersion: inventory.get(key)?.apiVersion ?? '', kind: identityOf(key).kind }));

  const result: ReturnType<typeof kindsToWatch> = { now: [], later: [] };
  for (const { type, count, isKnown } of kinds.values())
    result[isKnown || count < MANY_NEW_OBJECTS ? 'now' : 'later'].push(type);
  return result;
}
