// Turns a manifest into the body to apply, by keeping the live values of fields that others own.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { LABELS } from '../../../api/kubernetes/well-known.js';
import type { LiveObject } from '../../../kube/api.js';
import type { HandlerContext } from '../../handlers/handler.js';
import { describeRuleFailure } from '../failures.js';

/**
 * Runs the kind's Lua retention rule, which copies values from the live object. Without a rule, returns `manifest`
 * itself.
 */
export function withRetainedFields(manifest: Manifest, live: LiveObject, { rules }: HandlerContext): Manifest {
  const { interpreter } = rules;
  if (!interpreter.retains(manifest)) return manifest;
  try {
    const kept = interpreter.retain(manifest, live);
    const labels = { ...kept.metadata.labels, [LABELS.fleet]: manifest.metadata.labels?.[LABELS.fleet] ?? '' };
    // A script may return the live object's whole metadata, and the API server rejects an apply that has managedFields.
    return { ...kept, metadata: { ...kept.metadata, labels, managedFields: undefined, resourceVersion: undefined } };
  } catch (cause) {
    throw new Error(describeRuleFailure(cause, live), { cause });
  }
}
