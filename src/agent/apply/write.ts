// The requests that apply one object, and the dry-run requests that preview them.
import type { Manifest } from '../../api/kubernetes/identity.js';
import { numberAt, objectAt, valueAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { desiredManifest } from '../desired/desired-state.js';
import { DRY_RUN_WRITE, type ChangePreview } from '../dry-run/change.js';
import { changesPods, diffFields } from '../dry-run/field-diff.js';
import { takeoverPatch } from '../dry-run/takeover-preview.js';
import type { HandlerContext } from '../handlers/handler.js';
import { ourFields } from '../live/fingerprint.js';
import { type Observation, observeObject } from '../live/observation.js';
import type { ObjectState } from './decide-write.js';
import { HANDOVER_MANAGER, MANAGER } from './managers.js';
import type { ObjectReading } from './read.js';
import { withRetainedFields } from './retain/retain.js';
import { managedFieldsAfterTakeover } from './takeover.js';

/**
 * A resourceVersion that no object has. A server-side apply with it creates an absent object, and gets a conflict if
 * the object exists. So an object that someone has created since our read is not overwritten.
 */
const ONLY_IF_ABSENT = '1';
const NEW_PODS = 'The pod template would change: expect its pods to be replaced.';

export async function writeObject(
  { object, state, decision }: ObjectReading,
  context: HandlerContext,
): Promise<LiveObject> {
  const { kube, lookups, inventory } = context;
  const { desired, entry, live } = state;
  const manifest = desiredManifest(desired);
  // The agent applied this object before, and now the object or its fleet label has vanished. If a wipe or a restore of
  // the cluster did that, the stored inventory entry is gone too, and an object without an entry would never be
  // deleted. So check the stored inventory first.
  if (entry?.uid !== undefined && /* mutant: is-unlabelled */ live?.fleet === undefined)
    await /* mutant: confirm-inventory */ inventory.confirm();
  if (!object) {
    await lookups.ensureNamespaceOf(desired.key);
    const body = withPrecondition(manifest, /* mutant: only-if-absent */ { resourceVersion: ONLY_IF_ABSENT });
    return kube.apply(desired.address, body, { fieldManager: MANAGER });
  }

  const update = (current: LiveObject): Promise<LiveObject> => updateObject(manifest, current, state, context);
  if (decision !== 'Adopt') return update(object);

  const takeOverFields = async (current: LiveObject): Promise<LiveObject | undefined> => {
    const managedFields = managedFieldsAfterTakeover(current);
    const metadata = { resourceVersion: current.metadata.resourceVersion, managedFields };
    return managedFields && kube.patch(desired.address, { metadata }, { fieldManager: MANAGER });
  };
  const adopted = await update((await takeOverFields(object)) ?? object);
  // If the object had no managedFields, our first apply has just given its old fields to the manager
  // `before-first-apply`. Take those over too, and apply again to remove the ones that the manifest lacks.
  const takenOverAgain = await takeOverFields(adopted);
  return takenOverAgain ? update(takenOverAgain) : adopted;
}

async function updateObject(
  manifest: Manifest,
  live: LiveObject,
  { desired: { address }, autoscaled }: ObjectState,
  context: HandlerContext,
): Promise<LiveObject> {
  const { uid, resourceVersion, name, namespace } = live.metadata;
  const apply = (body: Manifest, precondition: Precondition, fieldManager = MANAGER): Promise<LiveObject> =>
    context.kube.apply(address, withPrecondition(body, precondition), { fieldManager });
  const body = withRetainedFields(manifest, live, context);
  // If a Lua retention rule has copied values from the live object into `body`, require the same resourceVersion too,
  // so that those copies cannot overwrite newer values.
  if (!autoscaled) return apply(body, body === manifest ? { uid } : { uid, resourceVersion });

  // We stop applying `spec.replicas` of an autoscaled object. If we were its only owner, the API server would then
  // reset it to 1, so first give the live count a second owner.
  const replicas = numberAt(live, 'spec', 'replicas');
  if (replicas !== undefined && valueAt(ourFields(live), 'f:spec', 'f:replicas')) {
    const count = { apiVersion: live.apiVersion, kind: live.kind, metadata: { name, namespace }, spec: { replicas } };
    await apply(count, { uid, resourceVersion }, HANDOVER_MANAGER);
  }
  return apply(withReplicas(body, undefined), { uid });
}

/**
 * What `writeObject` would change, by server-side dry runs. One dry run cannot see the effect of another, so where the
 * real write takes two requests, this asks for their combined result. Undefined if no value would change.
 */
export async function previewWrite(
  { object, state: { desired, autoscaled }, decision }: ObjectReading,
  context: HandlerContext,
  signal: AbortSignal,
): Promise<ChangePreview | undefined> {
  if ((await context.lookups.namespaceOf(desired.key)) === 'Missing')
    return { action: 'create', details: ['Not validated: the namespace does not exist yet.'] };
  // Use the unwrapped client. During `--dry-run`, `context.kube` refuses every write, even a server-side dry run.
  const { kube } = context.options;
  const manifest = desiredManifest(desired);
  if (!object) {
    await kube.apply(desired.address, manifest, DRY_RUN_WRITE, signal);
    return { action: 'create', details: [] };
  }

  const retained = withRetainedFields(manifest, object, context);
  const body = autoscaled ? withReplicas(retained, numberAt(object, 'spec', 'replicas')) : retained;
  const applied = await kube.apply(desired.address, body, DRY_RUN_WRITE, signal);
  const patch = decision === 'Adopt' ? takeoverPatch(object, applied) : undefined;
  const next = patch ? await kube.patch(desired.address, patch, DRY_RUN_WRITE, signal) : applied;
  const details = [...diffFields(object, next), ...(changesPods(object, next) ? [NEW_PODS] : [])];
  if (decision === 'Adopt') return { action: 'adopt', details };
  return details.length > 0 ? { action: 'change', details } : undefined;
}

/** Notes in the inventory what an apply returned, which is the baseline for detecting drift. */
export function recordApplied(
  written: LiveObject,
  { desired, autoscaled }: ObjectState,
  { inventory, rules }: HandlerContext,
): Observation {
  const live = observeObject(written, rules.interpreter);
  const requested = numberAt(desired.work.manifest, 'spec', 'replicas');
  const isChangedByAdmission = !autoscaled && requested !== undefined && requested !== live.replicas;
  inventory.update(desired.key, {
    apiVersion: desired.address.type.apiVersion,
    fleet: desired.fleet,
    uid: live.uid,
    applied: {
      digest: desired.digest,
      fingerprint: live.fingerprint,
      generation: live.generation,
      replicas: isChangedByAdmission ? live.replicas : undefined,
    },
  });
  return live;
}

interface Precondition {
  readonly uid?: string;
  readonly resourceVersion?: string;
}

function withPrecondition(manifest: Manifest, precondition: Precondition): Manifest {
  return { ...manifest, metadata: { ...manifest.metadata, ...precondition } };
}

function withReplicas(manifest: Manifest, replicas: number | undefined): Manifest {
  const spec = objectAt(manifest, 'spec');
  return spec ? { ...manifest, spec: { ...spec, replicas } } : manifest;
}
