// Turns a manifest into the body to apply, by keeping the live values of fields that others own.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import {
  type Pointer,
  ignoreFieldsOf,
  ignoreFieldsProblem,
  ignoredFieldsOf,
} from '../../../api/kubernetes/ignored-fields.js';
import { ANNOTATIONS, LABELS } from '../../../api/kubernetes/well-known.js';
import { sameJson, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import type { HandlerContext } from '../../handlers/handler.js';
import { REPLICAS } from '../../live/autoscalers.js';
import { holdsSealedValues } from '../../sealed/marks.js';
import type { ObjectState } from '../decide-write.js';
import { describeRuleFailure } from '../failures.js';
import { injectedFields, withoutAbandonedBundle } from './ca-bundles.js';
import { withLiveValues } from './keep-live.js';
import { withNewKeys } from './new-keys.js';

/**
 * Returns `manifest` itself if no part of the result depends on the live object. Otherwise the write must require the
 * resourceVersion of `live`, even if all values are equal, or it could overwrite a newer value.
 */
export function withRetainedFields(
  manifest: Manifest,
  live: LiveObject,
  state: ObjectState,
  context: HandlerContext,
): Manifest {
  const annotation = ignoreFieldsOf(manifest);
  const problem = annotation === undefined ? undefined : ignoreFieldsProblem(annotation);
  if (problem) throw new Error(`The annotation ${ANNOTATIONS.ignoreFields} ${problem}`);
  const retained = withoutAbandonedBundle(withLuaRetention(manifest, live, context), live);
  // A namespace that the agent made only to hold another object gets its manifest now, which counts as its creation.
  if (state.live?.implicit && state.live.fleet === undefined) return retained;
  // `spec.replicas` is not copied, because the write leaves that field out when others own it.
  const pointers = fieldsOfOthers(live, state).filter((pointer) => !sameJson(pointer, REPLICAS));
  if (pointers.length === 0) return retained;
  return withNewKeys(
    /* mutant: keep-live-values */ withLiveValues(retained, live, pointers),
    retained,
    live,
    state.entry,
  );
}

/** The fields that are ignored, injected or autoscaled. An index in a pointer is that of the manifest's element. */
export function fieldsOfOthers(live: LiveObject, { desired, entry, scaledField }: ObjectState): Pointer[] {
  const { manifest } = desired.work;
  // An override may give one list of pointers to objects of many kinds.
  const exists = ([top = '']: Pointer): boolean => (valueAt(manifest, top) ?? valueAt(live, top)) !== undefined;
  return [
    ...ignoredFieldsOf(manifest).filter(exists),
    ...injectedFields(manifest, live, entry?.uid === live.metadata.uid && entry.applied !== undefined),
    ...(scaledField ? [scaledField] : []),
  ];
}

/** Runs the kind's Lua retention rule, which copies values from the live object. */
function withLuaRetention(manifest: Manifest, live: LiveObject, { rules }: HandlerContext): Manifest {
  const { interpreter } = rules;
  if (!interpreter.retains(manifest)) return manifest;
  try {
    const kept = interpreter.retain(manifest, live);
    const labels = { ...kept.metadata.labels, [LABELS.fleet]: manifest.metadata.labels?.[LABELS.fleet] ?? '' };
    // A script may return the live object's whole metadata, and the API server rejects an apply that has managedFields.
    return { ...kept, metadata: { ...kept.metadata, labels, managedFields: undefined, resourceVersion: undefined } };
  } catch (cause) {
    throw new Error(describeRuleFailure(cause, holdsSealedValues(manifest) ? manifest : live), { cause });
  }
}
