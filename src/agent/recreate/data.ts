// What a live object holds that no manifest can bring back.
import { type Manifest, describeKey, describeResource, groupKindOf, refOf } from '../../api/kubernetes/identity.js';
import { ignoredFieldsOf, isIgnored } from '../../api/kubernetes/ignored-fields.js';
import { describeMark, keepMarkOf } from '../../api/kubernetes/keep-marks.js';
import { asksToRecreate } from '../../api/kubernetes/recreation.js';
import { ensure } from '../../base/collections.js';
import { objectAt, objectsAt, stringAt, valueAt } from '../../base/json.js';
import { builtInScope } from '../../kinds/scope.js';
import type { Cascade, LiveObject } from '../../kube/api.js';
import { CLAIMS, JOBS, NAMESPACES, PODS, SECRETS, VOLUMES } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import type { ObjectState } from '../apply/decide-write.js';
import { withRetainedFields } from '../apply/retain/retain.js';
import { CRD, groupKindAt } from '../apply/stages.js';
import { desiredManifest } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import { ourFields } from '../live/fingerprint.js';
import { collect } from '../live/lookups.js';
import { isHeld } from '../live/observation.js';

/** Why the object's content in this cluster calls for an approval. The text follows "because". */
export async function describeLiveData(
  state: ObjectState,
  live: LiveObject,
  cascade: Cascade,
  context: HandlerContext,
): Promise<string | undefined> {
  const manifest = desiredManifest(state.desired);
  if (['Secret', 'ConfigMap'].includes(groupKindOf(live))) {
    const keys = keysOfOthers(manifest, withRetainedFields(manifest, live, state, context), live);
    if (keys.length > 0)
      return `the values of ${keys.slice(0, 5).join(', ')} were set in the cluster and would be lost`;
  }
  const isBuiltIn = Boolean(builtInScope(live));
  // Few built-in objects own data, so search only if this one is to be recreated.
  if (isBuiltIn && !asksToRecreate(manifest)) return undefined;
  // An operator's finalizer deletes what the operator made, which may be a database outside the cluster.
  const [finalizer] = live.metadata.finalizers ?? [];
  if (finalizer && !isBuiltIn)
    return `its finalizer ${finalizer} may delete the resources that this ${live.kind} manages`;
  return cascade === 'Orphan' ? undefined : describeOwnedData(live, isBuiltIn, context);
}

/**
 * The keys that someone else has added or filled in. `retained` is the manifest with the live values that an update
 * would keep, because they are ignored or a Lua rule retains them.
 */
function keysOfOthers(manifest: Manifest, retained: Manifest, live: LiveObject): string[] {
  const ignored = ignoredFieldsOf(manifest);
  return ['data', 'binaryData'].flatMap((map) =>
    Object.entries(objectAt(live, map) ?? {}).flatMap(([key, value]) => {
      const written = valueAt(manifest, map, key);
      const isOurs = valueAt(ourFields(live), `f:${map}`, `f:${key}`) !== undefined;
      const isKept = isIgnored(ignored, map, key) || valueAt(retained, map, key) === value;
      return value && value !== written && (isKept || (!written && !isOurs)) ? [key] : [];
    }),
  );
}

/** Finds a claim, volume, Secret, Job or Namespace that the garbage collector would delete after the object. */
async function describeOwnedData(
  live: LiveObject,
  isBuiltIn: boolean,
  context: HandlerContext,
): Promise<string | undefined> {
  const { namespace, uid } = live.metadata;
  // What a workload's pods own, such as the claim of an ephemeral volume, is lost whenever a pod is replaced.
  const leadsToObject = ownerSearch(uid, isBuiltIn ? 'Pod' : undefined, context);
  try {
    for (const type of [CLAIMS, SECRETS, JOBS, ...(namespace ? [] : [VOLUMES, NAMESPACES])]) {
      const owned = await collect(context.kube, { type, namespace, metadataOnly: true }, (object) =>
        objectsAt(object, 'metadata', 'ownerReferences').length > 0 ? [object] : [],
      );
      for (const object of owned)
        if (await leadsToObject(object)) return `${describeResource(refOf(object))} would be deleted with it`;
    }
    return undefined;
  } catch (error) {
    if (isBuiltIn && hasStatus(error, 403, 404)) return undefined;
    if (hasStatus(error, 403)) return 'the agent lacks the rights to see whether it owns claims, Secrets or Jobs';
    throw error;
  }
}

/**
 * Returns a test of whether `uid` is among an object's owners, or their owners in turn. Each owner is read once, and
 * those of the kind `skipped` do not count.
 */
function ownerSearch(
  uid: string,
  skipped: string | undefined,
  { kube, catalog }: HandlerContext,
): (object: LiveObject) => Promise<boolean> {
  const owners = new Map<string, Promise<LiveObject | undefined>>();
  const search = async (object: LiveObject, seen: Set<string>): Promise<boolean> => {
    for (const reference of objectsAt(object, 'metadata', 'ownerReferences')) {
      const owner = reference as { apiVersion: string; kind: string; name: string; uid: string };
      if (owner.kind === skipped) continue;
      if (owner.uid === uid) return true;
      const type = catalog.findAny(owner);
      if (!type || seen.has(owner.uid)) continue;
      const address = { type, name: owner.name, namespace: type.namespaced ? object.metadata.namespace : undefined };
      const found = await ensure(owners, owner.uid, () => kube.get(address));
      if (found && (await search(found, seen.add(owner.uid)))) return true;
    }
    return false;
  };
  return (object) => search(object, new Set());
}

/** Why the object must stay for now, even with an approval, and the next step. */
export async function describeUse(live: LiveObject, context: HandlerContext): Promise<string | undefined> {
  const kind = groupKindOf(live);
  if (kind === CRD) return describeKeptInstance(live, context);
  // Kubernetes would accept the DELETE, and finish it whenever the last user happens to stop. No revert could undo that.
  if (kind === 'PersistentVolume' && stringAt(live, 'status', 'phase') === 'Bound') {
    const claim = `${stringAt(live, 'spec', 'claimRef', 'namespace')}/${stringAt(live, 'spec', 'claimRef', 'name')}`;
    return `The volume is not recreated while it is bound to PersistentVolumeClaim ${claim}. Revert the change`;
  }
  if (kind !== 'PersistentVolumeClaim') return undefined;
  const { namespace, name } = live.metadata;
  const users = await collect(context.kube, { type: PODS, namespace }, (pod) =>
    objectsAt(pod, 'spec', 'volumes').filter(
      (volume) => stringAt(pod, 'spec', 'nodeName') && stringAt(volume, 'persistentVolumeClaim', 'claimName') === name,
    ),
  );
  return users.length > 0
    ? 'The claim is not recreated while a pod uses it. Revert the change. For other storage, add a claim with a new name and copy the data'
    : undefined;
}

/** Deleting a CRD deletes every object of its kind. */
async function describeKeptInstance(
  definition: LiveObject,
  { kube, catalog, inventory }: HandlerContext,
): Promise<string | undefined> {
  const [group, kind = ''] = [stringAt(definition, 'spec', 'group'), stringAt(definition, 'spec', 'names', 'kind')];
  const type = catalog.findAny({ apiVersion: `${group}/any`, kind });
  const marked = !type
    ? []
    : await collect(kube, { type, metadataOnly: true }, (object) => {
        const mark = keepMarkOf(object);
        const why = mark ? `is marked ${describeMark(mark)}` : isHeld(object) && 'is on hold';
        return why ? [`${describeResource(refOf(object))} ${why}`] : [];
      });
  const preserved = inventory
    .keys()
    .find((key) => groupKindAt(key) === `${kind}.${group}` && inventory.get(key)?.preserve);
  const because = marked[0] ?? (preserved && `${describeKey(preserved)} is preserved on deletion`);
  return because && `The CustomResourceDefinition is not recreated, because ${because}. Revert the change`;
}
