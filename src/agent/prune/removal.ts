import { type ResourceKey, describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import type { DeletionReport } from '../../api/protocol/report.js';
import { hasReason, hasStatus } from '../../kube/errors.js';
import { MANAGER } from '../apply/managers.js';
import type { HandlerContext, Handler } from '../handlers/handler.js';
import { type InventoryEntry, uidsOf } from '../inventory.js';
import { subjectAt } from '../report/events.js';
import { type Removal, type RemovalPlanner, reasonToKeep } from './removal-plan.js';

const ATTEMPTS = 8;

/** Takes a dropped entry as far as it can go now. With nothing left to report, the entry is gone. */
export async function remove(
  key: ResourceKey,
  planner: RemovalPlanner,
  handler: Handler,
  context: HandlerContext,
): Promise<DeletionReport[]> {
  const { inventory } = context;
  // After each write we read again, since only a read shows that an object is gone.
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
    // Cleaning up needs the UID and the cascade when the object is no longer there to tell.
    if (removal.action === 'Delete' && handler.cleanUp) await noteDeletion(key, entry, removal, context);
    await carryOut(key, removal, handler, context).catch((error: unknown) => {
      if (!hasStatus(error, 409) && !hasReason(error, 'NotFound')) throw error;
    });
  }
  throw new Error('The object keeps changing or coming back.');
}

async function noteDeletion(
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
  removal: Extract<Removal, { action: 'LetGo' | 'Delete' | 'DropFinalizer' }>,
  handler: Handler,
  context: HandlerContext,
): Promise<void> {
  const { kube } = context;
  const { logger, onEvent } = context.options;
  const { uid, resourceVersion } = removal.object.metadata;
  const what = describeResource(identityOf(key));
  const subject = subjectAt(key, removal.object.apiVersion, uid);
  if (removal.action === 'LetGo') {
    const metadata = { resourceVersion, labels: { [LABELS.fleet]: null } };
    await (handler.orphan?.(removal.object, context) ??
      kube.patch(removal.address, { metadata }, { fieldManager: MANAGER }));
    logger.info(`Let go of ${what}: ${removal.why}`);
    onEvent?.({ reason: 'LetGo', message: `No longer managed: ${removal.why}`, subject });
    return;
  }
  if (removal.action === 'DropFinalizer') return handler.dropFinalizer?.(removal.object, context);
  // The version guards against a hold, or the loss of our label, since the read.
  await kube.delete(
    removal.address,
    /* mutant: delete-options */ { uid, resourceVersion, propagationPolicy: removal.cascade },
  );
  logger.info({ cascade: removal.cascade }, `Deleted ${what}`);
  onEvent?.({ reason: 'Deleted', message: `Its Work is gone. Deleted with cascade ${removal.cascade}`, subject });
}
