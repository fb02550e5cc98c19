// After a write, the agent gives up its ownership of the fields that others own. Their changes to those fields are
// then no drift, and their server-side applies get no conflict.
import { type Manifest, describeKey } from '../../../api/kubernetes/identity.js';
import type { Pointer } from '../../../api/kubernetes/ignored-fields.js';
import { sameJson, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { hasStatus } from '../../../kube/errors.js';
import type { HandlerContext } from '../../handlers/handler.js';
import { fingerprint, ourFields } from '../../live/fingerprint.js';
import type { ObjectState } from '../decide-write.js';
import { MANAGER } from '../managers.js';
import { type FieldPath, FieldSet, isItemStep } from '../merge/field-set.js';
import { ownersAfterRelease } from '../merge/ownership.js';
import { coversPath } from './owned-paths.js';
import { fieldsOfOthers } from './retain.js';

/** A controller writes the status of a new object several times in a row. */
const ATTEMPTS = 5;

/**
 * Returns the object as it is afterwards. If the API server refuses, the write still counts: the agent then keeps
 * sharing the fields, and answers a change to one with a write that changes no value.
 */
export async function disownFieldsOfOthers(
  written: LiveObject,
  state: ObjectState,
  { kube, options }: HandlerContext,
): Promise<LiveObject> {
  const { address, key, work } = state.desired;
  // Without the inventory entry, every live caBundle that is not in git counts as injected. That is right here, because
  // the write has just removed any bundle that git dropped.
  const pointers = fieldsOfOthers(written, { ...state, entry: undefined });
  if (pointers.length === 0) return written;
  let current: LiveObject | undefined = written;
  for (let attempt = 1; current && isUnchanged(current, written) && attempt <= ATTEMPTS; attempt++) {
    const owned = FieldSet.parse(ourFields(current));
    const rest = withoutFields(owned, work.manifest, pointers);
    if (rest.size === owned.size) return current;
    const entries = ownersAfterRelease(current, rest, abandonedMaps(owned, rest));
    const metadata = { resourceVersion: current.metadata.resourceVersion, managedFields: entries };
    try {
      return await kube.patch(address, { metadata }, { fieldManager: MANAGER });
    } catch (error) {
      if (!hasStatus(error, 400, 403, 409, 422)) throw error;
      current = hasStatus(error, 409) ? await kube.get(address) : undefined;
    }
  }
  options.logger.debug({ resource: describeKey(key) }, 'Could not give up the ownership of ignored fields');
  return written;
}

/** The result becomes the baseline for drift, so it must not include an edit that someone made after our write. */
function isUnchanged(current: LiveObject, written: LiveObject): boolean {
  const summaryOf = (object: LiveObject): unknown[] => [
    object.metadata.uid,
    fingerprint(object),
    valueAt(object, 'spec', 'replicas'),
  ];
  return current === written || sameJson(summaryOf(current), summaryOf(written));
}

/** An atomic value has no children in a field set, so one with ignored parts stays ours. */
function withoutFields(owned: FieldSet, manifest: Manifest, pointers: readonly Pointer[]): FieldSet {
  // The owner of a list element must own its key fields too.
  const isCovered = (path: FieldPath): boolean =>
    coversPath(pointers, manifest, isKeyField(path) ? path.slice(0, -1) : path);
  const rest = owned.filter((path) => !isCovered(path));
  const isEmptied = (path: FieldPath): boolean =>
    owned.stepsBelow(path).length > 0 && rest.stepsBelow(path).every((step) => isEmptied([...path, step]));
  // A map that is left without children would count as ours in its entirety.
  return rest.filter((path) => isItemStep(path.at(-1)) || !isEmptied(path));
}

/**
 * Top-level maps, such as `data`, in which we no longer own anything. Such a map needs an owner: when another applier
 * withdraws the last owned key, the API server removes the whole map, with the keys that nobody owns.
 */
function abandonedMaps(owned: FieldSet, rest: FieldSet): FieldSet {
  const tops = owned.stepsBelow([]).map((step) => [step]);
  return new FieldSet(tops.filter((path) => owned.stepsBelow(path).length > 0 && !rest.touches(path)));
}

function isKeyField(path: FieldPath): boolean {
  const [element = '', field = ''] = path.slice(-2);
  return element.startsWith('k:') && Object.hasOwn(JSON.parse(element.slice(2)) as object, field.slice(2));
}
