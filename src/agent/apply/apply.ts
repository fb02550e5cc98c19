import type { Manifest } from '../../api/kubernetes/identity.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import { numberAt, objectAt, stringAt, valueAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { hasStatus } from '../../kube/errors.js';
import { type ServedObject, desiredManifest } from '../desired/desired-state.js';
import { diffFields } from '../dry-run/field-diff.js';
import type { HandlerContext, Handler, ApplyResult, PendingWrite } from '../handlers/handler.js';
import { uidsOf } from '../inventory.js';
import { ourFields } from '../live/fingerprint.js';
import { type Observation, observeObject } from '../live/observation.js';
import { describeUncollected } from '../prune/dependents.js';
import { type ObjectState, type ApplyStatus, type WriteKind, isOurs, decideWrite } from './decide-write.js';
import { describeRuleFailure } from './failures.js';
import { HANDOVER_MANAGER, MANAGER } from './managers.js';
import { managedFieldsAfterTakeover } from './takeover.js';

/** An apply that names a version fails on an object that has another, yet creates one that is absent. */
const ONLY_IF_ABSENT = '1';
const ATTEMPTS = 3;

/** A fresh look at a target, and the verdict on it. */
export interface ObjectReading {
  readonly object: LiveObject | undefined;
  readonly situation: ObjectState;
  readonly verdict: WriteKind | ApplyStatus;
}

function situationOf(target: ServedObject, live: Observation | undefined, context: HandlerContext): ObjectState {
  const { inventory, cache: view, scaled } = context;
  const retained = stringAt(target.work.manifest, 'metadata', 'labels', LABELS.retainReplicas) === 'true';
  return {
    target,
    live,
    entry: inventory.get(target.key),
    namespaceHeld: view.isNamespaceHeld(target.key),
    autoscaled: retained || scaled.has(target.key) || view.isAutoscaled(target.key),
  };
}

export async function read(target: ServedObject, context: HandlerContext, isAbsent = false): Promise<ObjectReading> {
  const { kube, lookups, rules } = context;
  const [object, namespace] = await Promise.all([
    isAbsent ? undefined : kube.get(target.address),
    lookups.namespaceOf(target.key),
  ]);
  const live = object && observeObject(object, rules.interpreter);
  context.cache.checkAgainstRead(target.address.type, target.key, live);
  const known = situationOf(target, live, context);
  const rescales = live?.replicas !== undefined && live.replicas !== numberAt(target.work.manifest, 'spec', 'replicas');
  const situation = {
    ...known,
    namespaceHeld: namespace === 'Held',
    autoscaled: known.autoscaled || (rescales && (await lookups.isAutoscaled(target.key))),
  };
  const verdict = decideWrite(situation);
  const { entry } = situation;
  const message = verdict === 'Create' && entry && (await describeUncollected(target.key, uidsOf(entry), lookups));
  return { object, situation, verdict: message ? { applied: false, reason: 'Collecting', message } : verdict };
}

export function resultOf(situation: ObjectState, standing: ApplyStatus): ApplyResult {
  const { target, live } = situation;
  const health = standing.applied && live ? live.health : 'Unknown';
  const status = isOurs(situation) ? live?.status : undefined;
  const problem = standing.applied ? live?.problem : undefined;
  return { uid: live?.uid, report: { work: target.id, ...problem, ...standing, health, status } };
}

export function withReplicas(manifest: Manifest, replicas: number | undefined): Manifest {
  const spec = objectAt(manifest, 'spec');
  return spec ? { ...manifest, spec: { ...spec, replicas } } : manifest;
}

/** The manifest, with what a retention rule keeps of the live object. */
export function retaining(desired: Manifest, live: LiveObject, { rules: { interpreter } }: HandlerContext): Manifest {
  if (!interpreter.retains(desired)) return desired;
  try {
    const kept = interpreter.retain(desired, live);
    const labels = { ...kept.metadata.labels, [LABELS.fleet]: desired.metadata.labels?.[LABELS.fleet] ?? '' };
    // A script may hand back the live object's metadata whole, and an apply must not carry its managedFields.
    return { ...kept, metadata: { ...kept.metadata, labels, managedFields: undefined, resourceVersion: undefined } };
  } catch (cause) {
    throw new Error(describeRuleFailure(cause, live), { cause });
  }
}

/** The outcome, if the watch's copy is no older than our last apply and calls for no write. */
function fromCache(target: ServedObject, context: HandlerContext): ApplyResult | undefined {
  const live = context.cache.cached(target.address.type, target.key);
  const situation = situationOf(target, live, context);
  const { entry } = situation;
  if (!live || live.uid !== entry?.uid || (live.generation ?? 0) < (entry.applied?.generation ?? 0)) return undefined;
  const verdict = decideWrite(situation);
  return typeof verdict === 'string' ? undefined : { ...resultOf(situation, verdict), watched: true };
}

async function prepare(target: ServedObject, context: HandlerContext): Promise<ApplyResult | PendingWrite> {
  const cached = fromCache(target, context);
  if (cached) return cached;
  const reading = await read(target, context, await context.lookups.existence.isKnownAbsent(target.address));
  const { situation, verdict } = reading;
  if (typeof verdict !== 'string') return resultOf(situation, verdict);
  return {
    write: verdict,
    before: resultOf(situation, { applied: false }),
    run: () => converge(target, reading, context),
  };
}

/** Each write is conditional on what was read. If the object changed in between, it is judged again. */
async function converge(target: ServedObject, first: ObjectReading, context: HandlerContext): Promise<ApplyResult> {
  let reading = first;
  for (let attempt = 1; ; attempt++) {
    const { situation, verdict } = reading;
    if (typeof verdict !== 'string') return resultOf(situation, verdict);
    try {
      const written = await write(target, reading, context);
      const live = record(target, written, reading, context);
      const retains = context.rules.interpreter.retains(written);
      const retained = retains && reading.object && diffFields(reading.object, written).length === 0;
      return { ...resultOf(situationOf(target, live, context), { applied: true }), retained };
    } catch (error) {
      if (!hasStatus(error, 409) || attempt === ATTEMPTS) throw error;
      reading = await read(target, context);
    }
  }
}

async function write(
  target: ServedObject,
  { object, situation, verdict }: ObjectReading,
  context: HandlerContext,
): Promise<LiveObject> {
  const { kube, lookups } = context;
  const { address } = target;
  const desired = desiredManifest(target);
  const apply = (
    manifest: Manifest,
    guard: { uid?: string; resourceVersion?: string },
    fieldManager = MANAGER,
  ): Promise<LiveObject> =>
    kube.apply(address, { ...manifest, metadata: { ...manifest.metadata, ...guard } }, { fieldManager });

  // Whatever took the object or its label may have taken its entry too, and without one it would never be deleted.
  if (situation.entry?.uid !== undefined && /* mutant: is-unlabelled */ situation.live?.fleet === undefined)
    await /* mutant: confirm-inventory */ context.inventory.confirm();
  if (!object) {
    await lookups.ensureNamespaceOf(target.key);
    return apply(desired, /* mutant: only-if-absent */ { resourceVersion: ONLY_IF_ABSENT });
  }

  const update = async (live: LiveObject): Promise<LiveObject> => {
    const { uid, resourceVersion, name, namespace } = live.metadata;
    const kept = retaining(desired, live, context);
    // What a rule copied from the live object must not overwrite a newer value.
    if (!situation.autoscaled) return apply(kept, kept === desired ? { uid } : { uid, resourceVersion });
    // If we are the count's only owner, leaving it out would reset it to 1.
    const replicas = numberAt(live, 'spec', 'replicas');
    if (replicas !== undefined && valueAt(ourFields(live), 'f:spec', 'f:replicas')) {
      const count = { apiVersion: live.apiVersion, kind: live.kind, metadata: { name, namespace }, spec: { replicas } };
      await apply(count, { uid, resourceVersion }, HANDOVER_MANAGER);
    }
    return apply(withReplicas(kept, undefined), { uid });
  };
  if (verdict !== 'Adopt') return update(object);

  const takeOver = async (live: LiveObject): Promise<LiveObject | undefined> => {
    const managedFields = managedFieldsAfterTakeover(live);
    const metadata = { resourceVersion: live.metadata.resourceVersion, managedFields };
    return managedFields && kube.patch(address, { metadata }, { fieldManager: MANAGER });
  };
  const adopted = await update((await takeOver(object)) ?? object);
  // On an object without managedFields, it is our first apply that names the earlier owner.
  const again = await takeOver(adopted);
  return again ? update(again) : adopted;
}

function record(
  target: ServedObject,
  object: LiveObject,
  before: ObjectReading,
  { inventory, rules }: HandlerContext,
): Observation {
  const live = observeObject(object, rules.interpreter);
  const asked = numberAt(target.work.manifest, 'spec', 'replicas');
  const altered = !before.situation.autoscaled && asked !== undefined && asked !== live.replicas;
  inventory.update(target.key, {
    apiVersion: target.address.type.apiVersion,
    fleet: target.fleet,
    uid: live.uid,
    applied: {
      digest: target.digest,
      fingerprint: live.fingerprint,
      generation: live.generation,
      replicas: altered ? live.replicas : undefined,
    },
  });
  return live;
}

/** Server-side apply, for any kind. */
export const applyHandler: Handler = { prepare };
