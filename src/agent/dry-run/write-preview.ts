// What `writeObject` would change, by server-side dry runs. One dry run cannot see the effect of another, so where the
// real write takes several requests, this asks for their combined result.
import type { Manifest } from '../../api/kubernetes/identity.js';
import { SEALED_FIELD } from '../../api/protocol/secrets.js';
import { type Json, type JsonObject, numberAt, objectAt, valueAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { managedFields } from '../apply/managers.js';
import { hasDuplicateItems, mergeOnClient } from '../apply/merge/client-merge.js';
import {
  type Target,
  createObject,
  findPatch,
  mayPatch,
  tryApply,
  withManagedFields,
} from '../apply/merge/converge.js';
import { normalize } from '../apply/merge/nulls.js';
import { type Intent, ownersForApply } from '../apply/merge/ownership.js';
import type { ObjectReading } from '../apply/read.js';
import { intentFor, withReplicas } from '../apply/write.js';
import { type ServedObject, desiredManifest } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import { saltOf } from '../sealed/marks.js';
import { leavesOf } from '../sealed/redactor.js';
import type { ChangePreview } from './change.js';
import { changesPods, diffFields } from './field-diff.js';

const NEW_PODS = 'The pod template would change: expect its pods to be replaced.';

/** Undefined if no value would change. */
export async function previewWrite(
  reading: ObjectReading,
  context: HandlerContext,
  signal?: AbortSignal,
): Promise<ChangePreview | undefined> {
  const { desired, autoscaled } = reading.state;
  if ((await context.lookups.namespaceOf(desired.key)) === 'Missing')
    return { action: 'create', details: ['Not validated: the namespace does not exist yet.'] };
  // Use the unwrapped client. During `--dry-run`, `context.kube` refuses every write, even a server-side dry run.
  const target = { kube: context.options.kube, address: desired.address, dryRun: true, signal };
  if (!reading.object) {
    await createObject(target, normalize(desiredManifest(desired)));
    return { action: 'create', details: [] };
  }

  const live = await withManagedFields(target, reading.object);
  const { intent } = intentFor(live, reading, context);
  const body = autoscaled ? withReplicas(intent.body, numberAt(live, 'spec', 'replicas')) : intent.body;
  const next = await previewUpdate(target, live, { ...intent, body });
  const details = [
    ...diffFields(live, next, showableValues(desired, live)),
    ...(changesPods(live, next) ? [NEW_PODS] : []),
  ];
  if (intent.isAdoption) return { action: 'adopt', details };
  return details.length > 0 ? { action: 'change', details } : undefined;
}

/**
 * Of an object that has or had sealed values, only what the work branch shows anyway is printed. A live secret may be
 * anywhere else, as in an argument that has moved.
 */
function showableValues(desired: ServedObject, live: LiveObject): ((value: Json) => boolean) | undefined {
  const { sealed, work, fleet } = desired;
  if (!sealed && saltOf(live) === undefined) return undefined;
  const known = new Set([fleet, ...leavesOf(sealed?.manifest ?? work.manifest)]);
  for (const leaf of sealed?.values.flatMap(leavesOf) ?? []) known.delete(leaf);
  return (value) => leavesOf(value).every((leaf) => known.has(leaf));
}

async function previewUpdate(target: Target, live: LiveObject, intent: Intent): Promise<Manifest> {
  const entries = ownersForApply(live, intent);
  const { applied, body, error } = await tryApply(target, intent.body, {});
  if (applied && !entries && !hasDuplicateItems(live)) return applied;
  if (applied && entries && !mayPatch(live)) return withoutRemoved(applied, body, entries);
  return (await findPatch(target, live, { ...intent, body }, entries ?? managedFields(live), error)).result;
}

/** For a Secret. Its body may be sealed, so the values come from the result of the apply. */
function withoutRemoved(applied: LiveObject, body: Manifest, entries: readonly JsonObject[]): Manifest {
  const keys = Object.keys(objectAt(body, 'data') ?? {});
  const data = Object.fromEntries(keys.map((key) => [key, valueAt(applied, 'data', key)]));
  return mergeOnClient(applied, { ...body, [SEALED_FIELD]: undefined, data }, entries).object;
}
