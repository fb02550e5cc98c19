// The first half of recreating an object: after a refused update, delete it, or say why not.
import { type ResourceKey, describeKey, groupKindOf } from '../../api/kubernetes/identity.js';
import { numberAt } from '../../base/json.js';
import { describeImmutable, isRoleBinding, recreateApprovalMessage } from '../../api/kubernetes/recreation.js';
import type { Cascade, LiveObject } from '../../kube/api.js';
import { desiredManifest } from '../desired/desired-state.js';
import type { ObjectState } from '../apply/decide-write.js';
import { describeFailure } from '../apply/failures.js';
import { type ObjectReading, applyResultOf, readAndDecide } from '../apply/read.js';
import type { ApplyResult, ApplyStatus } from '../apply/results.js';
import { withRetainedFields } from '../apply/retain/retain.js';
import type { ChangePreview } from '../dry-run/change.js';
import type { HandlerContext } from '../handlers/handler.js';
import { subjectAt } from '../report/events.js';
import { podConfigTextOf } from '../restart/pod-config.js';
import { type Recreation, decideRecreation } from './decide-recreation.js';
import { adoptsOrphans, selectorOf } from './orphans.js';
import { immutableFieldsIn } from './refusal.js';
import { releaseClaims } from './stateful-sets.js';

/**
 * Handles an update that failed with `error`, which is thrown again unless immutable fields are its only cause. Returns
 * the result to report, or `Changed` if the object has been deleted or replaced and must be read again.
 */
export async function deleteIfImmutable(
  error: unknown,
  refused: ObjectReading,
  context: HandlerContext,
): Promise<ApplyResult | 'Changed'> {
  const { desired } = refused.state;
  const fields = refused.object && (await immutableFieldsIn(error, desired, refused.object, context.kube));
  if (!fields) throw error;
  // The failed write may itself have changed the object's managedFields, and so its resourceVersion.
  const { object, state, decision } = await readAndDecide(desired, context);
  if (typeof decision !== 'string' || !object || object.metadata.uid !== refused.object?.metadata.uid) return 'Changed';

  const recreation = await decideRecreation(state, object, fields, context);
  if (recreation.action !== 'Recreate') {
    const status = statusOf(recreation, error, fields, state);
    return applyResultOf(state, { ...status, immutableUid: object.metadata.uid });
  }
  if (groupKindOf(object) === 'StatefulSet.apps' && !(await releaseClaims(desired.address, object, context.kube))) {
    const message = `Recreating ${describeKey(desired.key)} waits until its controller has seen that the claims are to be retained.`;
    return applyResultOf(state, { applied: false, reason: 'Recreating', message });
  }
  await deleteOld(state, object, { fields, cascade: recreation.cascade }, context);
  return 'Changed';
}

/** What `deleteIfImmutable` would do, for `agent --dry-run`. */
export async function previewIfImmutable(
  error: unknown,
  { object, state }: ObjectReading,
  context: HandlerContext,
): Promise<ChangePreview> {
  const fields = object && (await immutableFieldsIn(error, state.desired, object, context.kube));
  if (!fields) throw error;
  const recreation = await decideRecreation(state, object, fields, context);
  if (recreation.action !== 'Recreate') {
    const { message = '' } = statusOf(recreation, error, fields, state);
    return { action: recreation.action === 'Refuse' ? 'fail' : 'wait', details: [message] };
  }
  return previewOf(fields, recreation.cascade);
}

export function previewOf(fields: readonly string[], cascade: Cascade): ChangePreview {
  const detail = `${describeImmutable(fields)}, so the object would be deleted with cascade ${cascade} and created again.`;
  return { action: 'replace', details: [detail] };
}

function statusOf(
  recreation: Exclude<Recreation, { action: 'Recreate' }>,
  error: unknown,
  fields: readonly string[],
  { desired: { key, work, sealed } }: ObjectState,
): ApplyStatus {
  const subject = describeKey(key);
  if (recreation.action === 'AwaitApproval') return approvalStatus(key, recreation.because, fields);
  const rights = isRoleBinding(work.manifest) ? ', so the old role is still granted' : '';
  const next = recreation.why.replace(/\.$/, '');
  const message = `Cannot apply ${subject}: ${describeImmutable(fields)}${rights}. ${next}. (${describeFailure(error, key, sealed !== undefined)})`;
  return { applied: false, reason: 'ApplyFailed', message };
}

export function approvalStatus(key: ResourceKey, because: string, fields: readonly string[]): ApplyStatus {
  const message = `${recreateApprovalMessage(describeKey(key), because, fields)}.`;
  return { applied: false, reason: 'NeedsApproval', message };
}

export async function deleteOld(
  state: ObjectState,
  object: LiveObject,
  { fields, cascade }: { fields: readonly string[]; cascade: Cascade },
  context: HandlerContext,
): Promise<void> {
  const { kube, inventory, options } = context;
  const { key, id, address } = state.desired;
  const { uid, resourceVersion } = object.metadata;
  const last = state.entry?.recreation?.work === id ? state.entry.recreation : undefined;
  // Store what the new object needs from the old one first, so that another agent can finish after a crash.
  inventory.update(key, {
    formerUids: [...new Set([...(state.entry?.formerUids ?? []), uid])],
    recreation: {
      work: id,
      uid,
      count: (last?.count ?? 0) + (last?.uid === uid ? 0 : 1),
      step: 'Create',
      replicas: replicasToKeep(state, object, context),
      podConfig: podConfigTextOf(object),
      selector: cascade === 'Orphan' && adoptsOrphans(key) ? JSON.stringify(selectorOf(object)) : undefined,
    },
  });
  await inventory.flush();
  await kube.delete(address, /* mutant: recreate-options */ { uid, resourceVersion, propagationPolicy: cascade });
  const resource = describeKey(key);
  options.logger.info({ resource, cascade, fields }, 'Deleted the object to recreate it');
  const message = `Deleted ${resource} with cascade ${cascade} to create it again, because ${describeImmutable(fields)}`;
  options.onEvent?.({ reason: 'DeletedToRecreate', message, subject: subjectAt(key, object.apiVersion, uid) });
}

/**
 * The live count, if the manifest does not decide it. The new workload would otherwise start with one replica, and a
 * StatefulSet would stop the other pods and perhaps delete their claims.
 */
function replicasToKeep(state: ObjectState, live: LiveObject, context: HandlerContext): number | undefined {
  const manifest = desiredManifest(state.desired);
  const written = numberAt(manifest, 'spec', 'replicas');
  const isRetained = numberAt(withRetainedFields(manifest, live, state, context), 'spec', 'replicas') !== written;
  return state.autoscaled || isRetained || written === undefined ? numberAt(live, 'spec', 'replicas') : undefined;
}
