import { type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import { hasReason, hasStatus } from '../../kube/errors.js';
import { MANAGER } from '../apply/managers.js';
import type { AgentDeletionReport } from '../apply/results.js';
import type { Handler, HandlerContext } from '../handlers/handler.js';
import { handlerOf } from '../handlers/handlers.js';
import { type InventoryEntry, uidsOf } from '../inventory.js';
import { subjectAt } from '../report/events.js';
import { reasonToKeep } from './dropped-entries.js';
import type { RemovalPlanner } from './removal-plan.js';
import type { Removal } from './removal-rules.js';

const ATTEMPTS = 8;

/**
 * Deletes or orphans one dropped object, as far as that is possible now. Returns what it is still waiting for. An empty
 * list means that the removal is complete, and the inventory entry is gone. `findBlocker` names an object that must
 * be written or removed before this one is deleted.
 */
export async function remove(
  key: ResourceKey,
  planner: RemovalPlanner,
  context: HandlerContext,
  findBlocker: () => ResourceKey | undefined,
): Promise<AgentDeletionReport[]> {
  const { inventory } = context;
  const handler = handlerOf(key);
  // Plan again after each write. A DELETE also succeeds while a finalizer holds the object, so only a read shows it
  // gone.
  for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
    const entry = inventory.get(key);
    if (!entry) return [];
    const removal = await planner.plan(key, entry);
    if (removal.action === 'Wait') return [removal.report];
    if (removal.action === 'Forget') {
      const uids = uidsOf(entry).filter((uid) => uid !== removal.survivor);
      const left = reasonToKeep(entry, context) ? [] : ((await handler.cleanUp?.(key, uids, entry, context)) ?? []);
      if (left.length === 0) inventory.delete(key);
      return left;
    }
    const blocker = removal.action === 'Delete' && findBlocker();
    if (blocker) return [{ key, reason: 'Waiting', message: describeBlocker(key, blocker, context) }];
    if (removal.action === 'Delete' && handler.cleanUp) await storeForCleanUp(key, entry, removal, context);
    await carryOut(key, removal, handler, context).catch((error: unknown) => {
      if (!hasStatus(error, 409) && !hasReason(error, 'NotFound')) throw error;
    });
  }
  throw new Error(
    'Something in the cluster keeps changing or re-creating the object. Find that controller and stop it.',
  );
}

function describeBlocker(key: ResourceKey, blocker: ResourceKey, { desiredState }: HandlerContext): string {
  const awaited = desiredState.objects.has(blocker)
    ? 'which may replace or use it, is applied'
    : 'which may use it, is gone';
  return `Deleting ${describeKey(key)} waits until ${describeKey(blocker)}, ${awaited}.`;
}

/** `Handler.cleanUp` needs the object's UID and cascade after the object is gone, so store them before deleting it. */
async function storeForCleanUp(
  key: ResourceKey,
  entry: InventoryEntry,
  { object, cascade }: Extract<Removal, { action: 'Delete' }>,
  { inventory }: HandlerContext,
): Promise<void> {
  const { uid } = object.metadata;
  if (uid === entry.uid && cascade === (entry.cascade ?? 'Background')) return;
  inventory.update(key, { uid, formerUids: uidsOf(entry), cascade });
  await inventory.flush();
}

async function carryOut(
  key: ResourceKey,
  removal: Extract<Removal, { action: 'Orphan' | 'Delete' | 'DropFinalizer' }>,
  handler: Handler,
  context: HandlerContext,
): Promise<void> {
  const { kube } = context;
  const { logger, onEvent } = context.options;
  const { address, object } = removal;
  const { uid, resourceVersion } = object.metadata;
  const resource = describeKey(key);
  const subject = subjectAt(key, object.apiVersion, uid);
  if (removal.action === 'Orphan') {
    const { why } = removal;
    const metadata = { resourceVersion, labels: { [LABELS.fleet]: null } };
    await (handler.orphan?.(object, context) ?? kube.patch(address, { metadata }, { fieldManager: MANAGER }));
    logger.info({ resource, because: why }, 'Orphaned the object');
    onEvent?.({ reason: 'LetGo', message: `Orphaned ${resource} instead of deleting it, because ${why}`, subject });
    return;
  }
  if (removal.action === 'DropFinalizer') return handler.dropFinalizer?.(object, context);

  const { cascade } = removal;
  // The preconditions make the DELETE fail if, since our read, someone has replaced the object, put a hold on it, or
  // removed the fleet label.
  await kube.delete(address, /* mutant: delete-options */ { uid, resourceVersion, propagationPolicy: cascade });
  logger.info({ resource, cascade }, 'Deleted the object');
  const message = `Deleted ${resource} with cascade ${cascade}, because it is no longer placed on this cluster`;
  onEvent?.({ reason: 'Deleted', message, subject });
}
