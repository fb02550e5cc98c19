// The requests that take one object to its manifest. Nearly always that is a single server-side apply. If others own
// fields that must go, `managedFields` is corrected first. If the apply is refused, the object is patched as kubectl
// would patch it, and then applied.
import { type Manifest, groupKindOf } from '../../../api/kubernetes/identity.js';
import { type JsonObject, sameJson } from '../../../base/json.js';
import type { KubeApi, LiveObject, ObjectAddress } from '../../../kube/api.js';
import { type KubeError, hasStatus } from '../../../kube/errors.js';
import { MANAGER, managedFields } from '../managers.js';
import { hasDuplicateItems } from './client-merge.js';
import { causesOf, hasUnknownField, isRefusal, isUnmergeable } from './causes.js';
import { FieldSet } from './field-set.js';
import { withoutRefusedNulls } from './nulls.js';
import { type Intent, ownersAfterPatch, ownersForApply } from './ownership.js';
import { searchPatch } from './patch-search.js';

export interface Precondition {
  readonly uid?: string;
  readonly resourceVersion?: string;
}

/** One object's requests. With `dryRun`, the API server stores none of them. */
export interface Target {
  readonly kube: KubeApi;
  readonly address: ObjectAddress;
  readonly dryRun?: boolean;
  readonly signal?: AbortSignal;
}

/**
 * A resourceVersion that no object has. A server-side apply with it creates an absent object, and gets a conflict if
 * the object exists. So an object that someone has created since our read is not overwritten.
 */
const ONLY_IF_ABSENT = '1';
const OWNERSHIP_ATTEMPTS = 5;

export function withPrecondition(manifest: Manifest, precondition: Precondition): Manifest {
  return { ...manifest, metadata: { ...manifest.metadata, ...precondition } };
}

/** A Secret has no defaults that could conflict, and a sealed one is decrypted only for a create or an apply. */
export const mayPatch = (object: Manifest): boolean => groupKindOf(object) !== 'Secret';

export async function createObject(target: Target, manifest: Manifest): Promise<LiveObject> {
  const { kube, address, dryRun, signal } = target;
  const outcome = await tryApply(target, manifest, /* mutant: only-if-absent */ { resourceVersion: ONLY_IF_ABSENT });
  if (outcome.applied) return outcome.applied;
  const { error, body } = outcome;
  if (hasUnknownField(error)) throw await withAllUnknownFields(target, body, error);
  if (!isUnmergeable(outcome.error)) throw error;
  const created = await kube
    .create(address, body, { fieldManager: MANAGER, dryRun }, signal)
    .catch((second: unknown) => {
      // If a value has the wrong type, only the apply's error says where.
      throw hasStatus(second, 400) ? error : second;
    });
  return dryRun ? created : recordOwnership(target, created, body);
}

/** `precondition` is for the apply. Every other write requires the object to be just as it was read. */
export async function updateObject(
  target: Target,
  read: LiveObject,
  intent: Intent,
  precondition: Precondition,
): Promise<LiveObject> {
  let live = read;
  const entries = ownersForApply(live, intent);
  let refusal: KubeError | undefined;
  if (entries) {
    // A policy that the live object breaks refuses even this patch, and may still accept the object once it is fixed.
    live = await patchAt(target, live, { metadata: { managedFields: entries } }).catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
      refusal = error;
      return read;
    });
  }

  let { body } = intent;
  if (!mayPatch(live) || !(refusal ?? hasDuplicateItems(live))) {
    const resourceVersion = precondition.resourceVersion && live.metadata.resourceVersion;
    const outcome = await tryApply(target, body, { ...precondition, resourceVersion });
    if (outcome.applied) return outcome.applied;
    ({ body, error: refusal } = outcome);
  }

  const { patch } = await findPatch(target, live, { ...intent, body }, entries ?? managedFields(live), refusal);
  const patched = await recordOwnership(target, await patchAt(target, live, patch), body, intent.previous);
  // The apply changes no value now. It leaves our entry exact, unless the manifest is one that it cannot read at all.
  return (await tryApply(target, body, { uid: patched.metadata.uid })).applied ?? patched;
}

/**
 * An object without `managedFields` gets them from its first apply, even an empty one. They then show what the object
 * holds, and how its lists are keyed.
 */
export async function withManagedFields(target: Target, live: LiveObject): Promise<LiveObject> {
  if (managedFields(live).length > 0) return live;
  const { apiVersion, kind, metadata } = live;
  const { name, namespace, uid, resourceVersion } = metadata;
  const empty = { apiVersion, kind, metadata: { name, namespace } };
  return (await tryApply(target, empty, { uid, resourceVersion })).applied ?? live;
}

/** Returns a patch that the API server accepts. Otherwise throws its best explanation, which may be `refusal`. */
export async function findPatch(
  target: Target,
  live: LiveObject,
  intent: Intent,
  entries: readonly JsonObject[],
  refusal: KubeError | undefined,
): Promise<{ patch: JsonObject; result: LiveObject }> {
  if (refusal && hasUnknownField(refusal)) throw await withAllUnknownFields(target, intent.body, refusal);
  if (refusal && !mayPatch(live)) throw refusal;
  const { kube, address, signal } = target;
  const dryRun = (patch: JsonObject): Promise<LiveObject> =>
    kube.patch(address, patch, { fieldManager: MANAGER, dryRun: true }, signal);
  const found = await searchPatch(live, intent, entries, dryRun);
  if (found.result) return found;
  // The error for a patch that cannot be decoded quotes the whole object, and would differ on each retry.
  const isUndecodable = causesOf(found.error).some(({ pointer }) => pointer[0] === 'patch');
  throw refusal && isUndecodable ? refusal : found.error;
}

/**
 * An apply names only one unknown field, picked at random, so its error would differ on each retry. The dry run of a
 * create names them all, whether or not the object exists.
 */
async function withAllUnknownFields(target: Target, body: Manifest, refusal: KubeError): Promise<KubeError> {
  const { kube, address, signal } = target;
  return kube.create(address, body, { fieldManager: MANAGER, dryRun: true }, signal).then(
    () => refusal,
    (error: unknown) => (hasStatus(error, 400) && error.message.includes('unknown field') ? error : refusal),
  );
}

/** `body` is what was sent last. */
type Outcome = { body: Manifest } & (
  { applied: LiveObject; error?: undefined } | { applied?: undefined; error: KubeError }
);

/** Applies the body, without the nulls that the API server refuses. Returns a refusal, and throws any other error. */
export async function tryApply(target: Target, body: Manifest, precondition: Precondition): Promise<Outcome> {
  const { kube, address, dryRun, signal } = target;
  try {
    const options = { fieldManager: MANAGER, dryRun };
    return { body, applied: await kube.apply(address, withPrecondition(body, precondition), options, signal) };
  } catch (error) {
    if (!isRefusal(error)) throw error;
    const next = withoutRefusedNulls(body, error);
    return next === body ? { error, body } : tryApply(target, next, precondition);
  }
}

function patchAt({ kube, address }: Target, live: LiveObject, patch: JsonObject): Promise<LiveObject> {
  const { uid, resourceVersion } = live.metadata;
  const metadata = { ...(patch.metadata as JsonObject | undefined), uid, resourceVersion };
  return kube.patch(address, { ...patch, metadata }, { fieldManager: MANAGER });
}

/** Turns our create or patch into an apply in `managedFields`, which is where drift detection looks. */
async function recordOwnership(
  target: Target,
  written: LiveObject,
  body: Manifest,
  previous = new FieldSet(),
): Promise<LiveObject> {
  let live = written;
  for (let attempt = 1; managedFields(live).length > 0; attempt++) {
    try {
      return await patchAt(target, live, { metadata: { managedFields: ownersAfterPatch(live, body, previous) } });
    } catch (error) {
      // A controller usually writes the status right after our write. Any other change needs a new decision.
      const again = hasStatus(error, 409) && attempt < OWNERSHIP_ATTEMPTS && (await target.kube.get(target.address));
      if (!again || !hasSameSpec(again, written)) throw error;
      live = again;
    }
  }
  return live;
}

function hasSameSpec(a: LiveObject, b: LiveObject): boolean {
  const [first, second] = [a, b].map(({ metadata, status, ...rest }) => [metadata.uid, metadata.labels, rest]);
  return sameJson(first, second);
}
