// The second half of recreating an object. It is driven by the inventory entry, so it goes on after a crash, and with
// whatever manifest the work commit has by then.
import { describeKey } from '../../api/kubernetes/identity.js';
import type { LabelSelector } from '../../api/kubernetes/selectors.js';
import { numberAt, objectAt } from '../../base/json.js';
import { claimTemplateNames, isRoleBinding } from '../../api/kubernetes/recreation.js';
import type { LiveObject } from '../../kube/api.js';
import type { ObjectState } from '../apply/decide-write.js';
import { HANDOVER_MANAGER } from '../apply/managers.js';
import { type ObjectReading, applyResultOf } from '../apply/read.js';
import type { ApplyResult } from '../apply/results.js';
import { writeObject } from '../apply/write.js';
import type { ServedObject } from '../desired/desired-state.js';
import type { HandlerContext, PendingWrite, WriteNotice } from '../handlers/handler.js';
import type { InventoryEntry } from '../inventory.js';
import { relabelOrphans } from './orphans.js';
import { restartPodsThatLackClaims } from './stateful-sets.js';

type RecreationRecord = NonNullable<InventoryEntry['recreation']>;

/** The selector of the old workload, while its orphans wait for the new one. */
export function orphanedSelectorOf({ recreation }: InventoryEntry): LabelSelector | undefined {
  const selector = recreation?.step === 'Create' ? recreation.selector : undefined;
  return selector === undefined ? undefined : (JSON.parse(selector) as LabelSelector);
}

/** Whether the object was deleted to be recreated, and the next write completes that. */
export function awaitsCreation({ entry, live }: ObjectState): boolean {
  return entry?.recreation?.step === 'Create' && live?.uid !== entry.recreation.uid;
}

/** `writeObject`, with what a new object takes over from the one that it replaces. */
export async function writeOrRecreate(reading: ObjectReading, context: HandlerContext): Promise<LiveObject> {
  const { desired, entry } = reading.state;
  const record = entry?.recreation;
  if (!record) return writeObject(reading, context);
  if (!awaitsCreation(reading.state)) {
    const written = await writeObject(reading, context);
    // The record has no more use if the old object was updated after all, or a later Work has been applied.
    const isObsolete = written.metadata.uid === record.uid || (record.work !== desired.id && !record.step);
    if (isObsolete) context.inventory.update(desired.key, { recreation: undefined });
    return written;
  }

  const selector = orphanedSelectorOf(entry);
  if (selector) await relabelOrphans(desired.key, selector, desired.work.manifest, context.kube);
  const written = await writeWithReplicas(reading, record, context);
  const { work, uid, count } = record;
  const step = claimTemplateNames(written).length > 0 ? 'RestartPods' : undefined;
  context.inventory.update(desired.key, { formerUids: undefined, recreation: { work, uid, count, step } });
  return written;
}

/** Creates the workload with the old one's replica count, if that is to be kept. */
async function writeWithReplicas(
  reading: ObjectReading,
  { work, replicas }: RecreationRecord,
  context: HandlerContext,
): Promise<LiveObject> {
  const { object, state } = reading;
  const { manifest } = state.desired.work;
  const isDecidedByNewerManifest =
    work !== state.desired.id && !state.autoscaled && numberAt(manifest, 'spec', 'replicas') !== undefined;
  if (replicas === undefined || isDecidedByNewerManifest) return writeObject(reading, context);

  const scaled = { ...manifest, spec: { ...objectAt(manifest, 'spec'), replicas } };
  const desired = { ...state.desired, work: { ...state.desired.work, manifest: scaled } };
  const created = object ?? (await writeObject({ ...reading, state: { ...state, desired } }, context));
  // Give the count a second owner, or the API server would reset it when we next apply the manifest without it.
  const { apiVersion, kind, metadata } = created;
  const count = {
    apiVersion,
    kind,
    metadata: { name: metadata.name, namespace: metadata.namespace, uid: metadata.uid },
    spec: { replicas: numberAt(created, 'spec', 'replicas') },
  };
  const shared = await context.kube.apply(desired.address, count, { fieldManager: HANDOVER_MANAGER });
  return object ? writeObject({ ...reading, object: shared }, context) : shared;
}

export function recreatedNotice({ key }: ServedObject): WriteNotice {
  const message = `Recreated ${describeKey(key)} from its Work, to change an immutable field`;
  return { log: 'Recreated the object', event: { reason: 'Recreated', message } };
}

/** While the old object terminates, that is a step of recreating it, and no failure. */
export function withRecreatingStatus(result: ApplyResult, desired: ServedObject, context: HandlerContext): ApplyResult {
  const { report, uid } = result;
  const record = context.inventory.get(desired.key)?.recreation;
  if (report.reason !== 'Terminating' || record?.step !== 'Create' || record.uid !== uid) return result;
  const rights = isRoleBinding(desired.work.manifest) ? ' Until then the old role is still granted.' : '';
  const message = `${report.message} The new ${describeKey(desired.key)} is created once the old one is gone.${rights}`;
  return { ...result, report: { ...report, reason: 'Recreating', message } };
}

export const restartsPods = ({ key }: ServedObject, { inventory }: HandlerContext): boolean =>
  inventory.get(key)?.recreation?.step === 'RestartPods';

/** The next step for a recreated StatefulSet that is applied, but whose old pods may lack a new claim. */
export function podRestart({ object, state }: ObjectReading, context: HandlerContext): PendingWrite | undefined {
  const { desired, entry } = state;
  const record = entry?.recreation;
  if (!object || record?.step !== 'RestartPods' || desired.work.suspended) return undefined;
  const result = applyResultOf(state, { applied: true });
  return {
    kind: 'Update',
    before: result,
    async run() {
      if (await restartPodsThatLackClaims(object, context.kube))
        context.inventory.update(desired.key, { recreation: { ...record, step: undefined } });
      return result;
    },
    preview: () => Promise.resolve(undefined),
    noticeOf: () => undefined,
  };
}
