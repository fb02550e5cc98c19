// A CRD's conversion webhook may be the very thing that a commit removes. The API server does not call it for an object
// that is read or deleted in the version in which it is stored, so removals use that version.
import { objectsAt, stringAt } from '../../base/json.js';
import type { LiveObject, ResourceType } from '../../kube/api.js';
import { KubeError } from '../../kube/errors.js';

/**
 * The served versions of a kind, in the order in which to try them. Undefined if the CRD has no conversion webhook.
 * Most objects are in the storage version, but one that has not been written since that changed is in an earlier one.
 */
export function versionsToTry(
  definition: LiveObject | undefined,
  served: readonly ResourceType[],
): ResourceType[] | undefined {
  if (stringAt(definition, 'spec', 'conversion', 'strategy') !== 'Webhook') return undefined;
  const storage = objectsAt(definition, 'spec', 'versions').find((version) => version.storage === true);
  const isStorage = ({ apiVersion }: ResourceType): boolean => apiVersion.endsWith(`/${stringAt(storage, 'name')}`);
  return [...served.filter(isStorage), ...served.filter((type) => !isStorage(type))];
}

/** The result of `read` in the first version that the conversion webhook does not stand in the way of. */
export async function inFirstReadable<Result>(
  [type, ...others]: readonly [ResourceType, ...ResourceType[]],
  read: (type: ResourceType) => Promise<Result>,
): Promise<Result> {
  try {
    return await read(type);
  } catch (error) {
    const [next, ...rest] = others;
    if (!next || !(error instanceof KubeError && error.message.includes('conversion webhook'))) throw error;
    return inFirstReadable([next, ...rest], read);
  }
}
