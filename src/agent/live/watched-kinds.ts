import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { ensure } from '../../base/collections.js';
import type { ResourceType } from '../../kube/api.js';
import type { HandlerContext } from '../handlers/handler.js';

/**
 * From this many on, a watch would only echo their creation. With `mixKinds` and `Vacancies`' one list for a kind, this
 * took 1,000 objects from push to applied in 7 s, not 10.
 */
const MANY_NEW_OBJECTS = 50;

/** The kinds that a commit or the inventory has. Those that are `later` are watched once their objects have been made. */
export function kindsToWatch({
  desiredState: listing,
  dropped,
  inventory,
  catalog,
}: Pick<HandlerContext, 'desiredState' | 'inventory' | 'catalog'> & { dropped: readonly ResourceKey[] }): Record<
  'now' | 'later',
  ResourceType[]
> {
  const kinds = new Map<string, { type: ResourceType; count: number; isKnown: boolean }>();
  const note = (key: ResourceKey, type: ResourceType | undefined): void => {
    if (!type) return;
    const kind = ensure(kinds, `${type.apiVersion}/${type.plural}`, () => ({ type, count: 0, isKnown: false }));
    kind.count++;
    kind.isKnown ||= inventory.get(key) !== undefined;
  };
  for (const { key, address } of listing.objects.values()) note(key, address?.type);
  for (const key of dropped)
    note(key, catalog.findAny({ apiVersion: inventory.get(key)?.apiVersion ?? '', kind: identityOf(key).kind }));

  const result: ReturnType<typeof kindsToWatch> = { now: [], later: [] };
  for (const { type, count, isKnown } of kinds.values())
    result[isKnown || count < MANY_NEW_OBJECTS ? 'now' : 'later'].push(type);
  return result;
}
