// Writes one object, and records the write in the inventory.
import type { Manifest } from '../../api/kubernetes/identity.js';
import { numberAt, objectAt, valueAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { desiredManifest } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import { ourFields } from '../live/fingerprint.js';
import { type Observation, observeObject } from '../live/observation.js';
import { restartsOf, withRestarts } from '../restart/pod-config.js';
import type { ObjectState } from './decide-write.js';
import { HANDOVER_MANAGER } from './managers.js';
import { type Target, createObject, updateObject, withManagedFields, withPrecondition } from './merge/converge.js';
import { FieldSet, valueAtPath } from './merge/field-set.js';
import { normalize } from './merge/nulls.js';
import { type Intent, lastAppliedByKubectl, ownersForApply } from './merge/ownership.js';
import { packFields, unpackFields } from './merge/remembered-fields.js';
import { fieldsSetBy } from './merge/untracked.js';
import type { ObjectReading } from './read.js';
import { disownFieldsOfOthers } from './retain/disown.js';
import { ignoredKeyFields } from './retain/new-keys.js';
import { withRetainedFields } from './retain/retain.js';
import { oldStatusAfter } from './unchanged-status.js';

export async function writeObject(reading: ObjectReading, context: HandlerContext): Promise<LiveObject> {
  return disownFieldsOfOthers(await createOrUpdate(reading, context), reading.state, context);
}

async function createOrUpdate(reading: ObjectReading, context: HandlerContext): Promise<LiveObject> {
  const { kube, lookups, inventory } = context;
  const { desired, entry, live } = reading.state;
  const manifest = desiredManifest(desired);
  const target = { kube, address: desired.address };
  // The agent applied this object before, and now the object or its fleet label has vanished. If a wipe or a restore of
  // the cluster did that, the stored inventory entry is gone too, and an object without an entry would never be
  // deleted. So check the stored inventory first.
  if (entry?.uid !== undefined && /* mutant: is-unlabelled */ live?.fleet === undefined)
    await /* mutant: confirm-inventory */ inventory.confirm();
  if (!reading.object) {
    await lookups.ensureNamespaceOf(desired.key);
    return createObject(target, normalize(manifest));
  }

  // The object may have appeared since its release was checked.
  if (desired.sealed?.mayReplace(reading.object) === false)
    throw new Error(
      'The live object has just got generated values from elsewhere. The agent will try again, and keep them.',
    );
  const read = await withManagedFields(target, reading.object);
  const object = reading.state.autoscaled ? await handOverReplicas(target, read) : read;
  const { intent, copiesLiveValues } = intentFor(object, reading, context);
  // Values that were copied from the live object must not overwrite newer ones.
  const update = (current: LiveObject): Promise<LiveObject> => {
    const { uid, resourceVersion } = current.metadata;
    return updateObject(
      target,
      current,
      intent,
      /* mutant: copies-live-values */ copiesLiveValues ? { uid, resourceVersion } : { uid },
    );
  };
  const written = await update(object);
  // Someone may have added a field by hand between our read and our apply. The result of this write is what later
  // counts as free of drift, so that field must go now.
  return ownersForApply(written, intent) ? update(written) : written;
}

export function intentFor(
  object: LiveObject,
  { state, decision }: ObjectReading,
  context: HandlerContext,
): { intent: Intent; copiesLiveValues: boolean } {
  const { desired, entry, autoscaled } = state;
  const manifest = desiredManifest(desired);
  // The count is the agent's own, even among annotations that are left to others.
  const retained = withRestarts(withRetainedFields(manifest, object, state, context), restartsOf(manifest));
  const isAdoption = decision === 'Adopt';
  const packed = /* mutant: remembered-fields */ entry?.applied?.fields;
  const remembered = packed === undefined ? undefined : unpackFields(packed);
  const intent = {
    manifest,
    body: normalize(autoscaled ? withReplicas(retained, undefined) : retained, object),
    previous: isAdoption ? lastAppliedByKubectl(object) : (remembered ?? FieldSet.parse(ourFields(object))),
    isAdoption,
    servedVersions: context.catalog.versionsOf(object).map(({ apiVersion }) => apiVersion),
  };
  return { intent, copiesLiveValues: retained !== manifest };
}

/**
 * We stop applying `spec.replicas` of an autoscaled object. If we were its only owner, the API server would then reset
 * it to 1, so first give the live count a second owner.
 */
async function handOverReplicas({ kube, address }: Target, live: LiveObject): Promise<LiveObject> {
  const { uid, resourceVersion, name, namespace } = live.metadata;
  const replicas = numberAt(live, 'spec', 'replicas');
  if (replicas === undefined || !valueAt(ourFields(live), 'f:spec', 'f:replicas')) return live;
  const count = { apiVersion: live.apiVersion, kind: live.kind, metadata: { name, namespace }, spec: { replicas } };
  return kube.apply(address, withPrecondition(count, { uid, resourceVersion }), { fieldManager: HANDOVER_MANAGER });
}

/** Notes in the inventory what an apply returned, which is the baseline for detecting drift. */
export function recordApplied(
  written: LiveObject,
  state: ObjectState,
  { inventory, rules, options }: HandlerContext,
): Observation {
  const { desired, autoscaled } = state;
  const live = observeObject(written, rules.interpreter);
  const requested = numberAt(desired.work.manifest, 'spec', 'replicas');
  const isChangedByAdmission = !autoscaled && requested !== undefined && requested !== live.replicas;
  const status = desired.sealed ? desired.sealed.redactor.status(live.status) : live.status;
  inventory.update(desired.key, {
    apiVersion: desired.address.type.apiVersion,
    fleet: desired.fleet,
    uid: live.uid,
    applied: {
      digest: desired.digest,
      fingerprint: live.fingerprint,
      order: live.order,
      generation: live.generation,
      replicas: isChangedByAdmission ? live.replicas : undefined,
      fields: fieldsOfManifest(written, state),
      oldStatus: oldStatusAfter(written, { ...live, status }, state, options.clock.now()),
    },
  });
  return live;
}

function fieldsOfManifest(written: LiveObject, { desired, live }: ObjectState): string | undefined {
  const ours = ourFields(written);
  // The path of a list element holds the value of its key. Against the sealed manifest, such a path is dropped below.
  const work = { ...desired.work, manifest: desired.sealed?.manifest ?? desired.work.manifest };
  const manifest = desiredManifest({ ...desired, work });
  const ignoredKeys = ignoredKeyFields(manifest);
  if (ours && !live && !desired.sealed && ignoredKeys.size === 0) return packFields(ours);
  if (!ours) return packFields(fieldsSetBy(manifest).toFieldsV1());
  // An update also applies the values that it copies from the live object. Those are not ours to remove later.
  const fromManifest = FieldSet.parse(ours).filter((path) => valueAtPath(manifest, path) !== undefined);
  return packFields(FieldSet.union([fromManifest, ignoredKeys]).toFieldsV1());
}

export function withReplicas(manifest: Manifest, replicas: number | undefined): Manifest {
  const spec = objectAt(manifest, 'spec');
  return spec ? { ...manifest, spec: { ...spec, replicas } } : manifest;
}
