// What happens to an object that the work commit no longer lists. It is deleted only if no rule here objects.
import { type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS, FINALIZER, LABELS } from '../../api/kubernetes/well-known.js';
import type { DeletionReason } from '../../api/protocol/reasons.js';
import { stringAt } from '../../base/json.js';
import { CASCADES, type Cascade, type LiveObject, type ObjectAddress } from '../../kube/api.js';
import { MANAGER, isOurApply, managedFields } from '../apply/managers.js';
import type { AgentDeletionReport } from '../apply/results.js';
import { NAMESPACE, groupKindAt } from '../apply/stages.js';
import { describeLaterDecision, isOfLaterDecision } from '../desired/later-decision.js';
import type { Handler, HandlerContext } from '../handlers/handler.js';
import type { InventoryEntry } from '../inventory.js';
import { isHeld, terminationOf } from '../live/observation.js';
import type { DeletionOrder } from './deletion-order.js';
import { describeBlockingMark, describeKeepMark, describeMarkedContents } from './removal-marks.js';
import { isPartOfAgent } from './self.js';

export interface FoundObject {
  readonly address: ObjectAddress;
  readonly object: LiveObject;
}

export type Removal =
  /**
   * No object of ours has this name, so only the entry is left to remove. If a live object has the name and must stay,
   * `survivor` is its UID, so that its dependents are left alone.
   */
  | { readonly action: 'Forget'; readonly survivor?: string }
  /** `why` follows the word "because". */
  | ({ readonly action: 'Orphan'; readonly why: string } & FoundObject)
  | ({ readonly action: 'Delete'; readonly cascade: Cascade } & FoundObject)
  | ({ readonly action: 'DropFinalizer' } & FoundObject)
  | { readonly action: 'Wait'; readonly report: AgentDeletionReport };

/** A dropped inventory entry, and the live object that has its name. */
export interface Candidate extends FoundObject {
  readonly key: ResourceKey;
  readonly entry: InventoryEntry;
  readonly handler: Handler;
  /** The object has the fleet label, with the entry's fleet or the current one. */
  readonly isLabelled: boolean;
  /** Why the object must be orphaned, if the entry and the commit say so. */
  readonly keepReason: string | undefined;
}

export interface RuleContext extends HandlerContext {
  readonly order: DeletionOrder;
  /** The agent's own Kubernetes username. */
  readonly username: () => Promise<string | undefined>;
}

type RemovalRule = (candidate: Candidate, context: RuleContext) => Removal | undefined | Promise<Removal | undefined>;

/** In order. The first rule that returns a removal decides, so each rule may assume that all earlier ones passed. */
const REMOVAL_RULES: readonly RemovalRule[] = [
  waitForNewerCommit,
  forgetIfNotOurs,
  waitWhileTerminating,
  waitWhileHeld,
  dropOurFinalizer,
  orphanIfUnlabelledOrKept,
  orphanIfClusterNeedsIt,
  waitForBlockingMark,
  orphanIfMarkedToKeep,
  waitForListedUser,
  waitForPredecessor,
  waitForWaitingUpdate,
  orphanIfContentsAreMarked,
];

export async function decideRemoval(candidate: Candidate, context: RuleContext): Promise<Removal> {
  for (const rule of REMOVAL_RULES) {
    const removal = await rule(candidate, context);
    if (removal) return removal;
  }
  return deleteWithCascade(candidate);
}

/** The API server refuses to delete these. */
const SYSTEM_NAMESPACES = ['default', 'kube-system', 'kube-public'];

const hasOurFinalizer = ({ metadata }: LiveObject): boolean => metadata.finalizers?.includes(FINALIZER) ?? false;

function wait({ key }: Candidate, reason: DeletionReason, message: string): Removal {
  return { action: 'Wait', report: { key, reason, message } };
}

function orphanIf(why: string | undefined, { address, object }: Candidate): Removal | undefined {
  return why ? { action: 'Orphan', why, address, object } : undefined;
}

function waitForNewerCommit(candidate: Candidate, { desiredState }: RuleContext): Removal | undefined {
  const { key, entry } = candidate;
  const { stamp } = desiredState.snapshot;
  if (entry.fleet !== stamp.fleetId || !isOfLaterDecision(entry, stamp)) return undefined;
  return wait(candidate, 'Waiting', describeLaterDecision(key, stamp));
}

function forgetIfNotOurs(candidate: Candidate, { order }: RuleContext): Removal | undefined {
  const { uid } = candidate.object.metadata;
  return !isOurObject(candidate) || order.isListed(uid) ? { action: 'Forget', survivor: uid } : undefined;
}

function isOurObject({ entry, object, handler, isLabelled }: Candidate): boolean {
  const hasRecordedUid = object.metadata.uid === entry.uid;
  // Removing the label takes an object out of our hands. But if it still has our finalizer, we must remove that first.
  if (!isLabelled) return hasRecordedUid && hasOurFinalizer(object);
  // The label alone is not enough, since a copy that someone made of our object has it too. A copy has neither the
  // recorded UID nor our field manager. Requiring the recorded UID would be too strict, because a Job's entry may
  // already describe the next run while the earlier Job still exists.
  const isWrittenByUs = managedFields(object).some((fields) =>
    /* mutant: any-write-of-a-job */ handler.writesWithoutApply ? fields.manager === MANAGER : isOurApply(fields),
  );
  return hasRecordedUid || isWrittenByUs;
}

function waitWhileTerminating({ key, object, handler, keepReason }: Candidate): Removal | undefined {
  const termination = terminationOf(object);
  const waitsForUs = handler.dropFinalizer !== undefined && hasOurFinalizer(object);
  if (!termination || keepReason || waitsForUs) return undefined;
  return { action: 'Wait', report: { key, reason: 'Terminating', ...termination } };
}

async function waitWhileHeld(candidate: Candidate, { lookups }: RuleContext): Promise<Removal | undefined> {
  const { key, object } = candidate;
  if (!isHeld(object) && (await lookups.namespaceOf(key)) !== 'Held') return undefined;
  const message = `Deleting ${describeKey(key)} is on hold. Remove the annotation ${ANNOTATIONS.hold} from the object or its namespace to continue.`;
  return wait(candidate, 'Held', message);
}

function dropOurFinalizer({ address, object, keepReason }: Candidate): Removal | undefined {
  return terminationOf(object) && !keepReason ? { action: 'DropFinalizer', address, object } : undefined;
}

function orphanIfUnlabelledOrKept(candidate: Candidate): Removal | undefined {
  return orphanIf(candidate.isLabelled ? candidate.keepReason : `its label ${LABELS.fleet} was removed`, candidate);
}

async function orphanIfClusterNeedsIt(candidate: Candidate, context: RuleContext): Promise<Removal | undefined> {
  const { key, object } = candidate;
  if (groupKindAt(key) === NAMESPACE && SYSTEM_NAMESPACES.includes(object.metadata.name))
    return orphanIf('Kubernetes needs it', candidate);
  const isNeeded = await isPartOfAgent(key, object, context.username, context);
  return orphanIf(isNeeded ? 'the agent needs it in order to run' : undefined, candidate);
}

function waitForBlockingMark(candidate: Candidate): Removal | undefined {
  const message = describeBlockingMark(candidate.key, candidate.object);
  return message ? wait(candidate, 'Held', message) : undefined;
}

function orphanIfMarkedToKeep(candidate: Candidate): Removal | undefined {
  return orphanIf(describeKeepMark(candidate.object), candidate);
}

function waitForListedUser(candidate: Candidate, { order }: RuleContext): Removal | undefined {
  const user = order.listedUserOf(candidate.key, candidate.object);
  if (!user) return undefined;
  const message = `Deleting ${describeKey(candidate.key)} waits for ${describeKey(user)}, which depends on it and is still placed on this cluster.`;
  return wait(candidate, 'Waiting', message);
}

function waitForPredecessor(candidate: Candidate, { order }: RuleContext): Removal | undefined {
  const first = order.predecessorOf(candidate.key, candidate.entry);
  if (!first) return undefined;
  return wait(
    candidate,
    'Waiting',
    `Deleting ${describeKey(candidate.key)} waits until ${describeKey(first)} is gone.`,
  );
}

async function waitForWaitingUpdate(candidate: Candidate, { order, kube }: RuleContext): Promise<Removal | undefined> {
  const waiter = await order.declared.waiterNeeding(candidate.key, candidate.object, kube);
  if (!waiter) return undefined;
  const message = `Deleting ${describeKey(candidate.key)} waits until ${describeKey(waiter)}, which may replace or use it, has stopped waiting for its dependencies.`;
  return wait(candidate, 'Waiting', message);
}

async function orphanIfContentsAreMarked(candidate: Candidate, context: RuleContext): Promise<Removal | undefined> {
  return orphanIf(await describeMarkedContents(candidate.key, candidate.object, context), candidate);
}

function deleteWithCascade(candidate: Candidate): Removal {
  const { key, entry, address, object } = candidate;
  const requested = stringAt(object, 'metadata', 'annotations', ANNOTATIONS.cascade) ?? entry.cascade ?? 'Background';
  const cascade = CASCADES.find((known) => known.toLowerCase() === requested.toLowerCase());
  if (cascade) return { action: 'Delete', cascade, address, object };
  const message = `Cannot delete ${describeKey(key)}: its annotation ${ANNOTATIONS.cascade} is not valid. Set it in the cluster to one of ${CASCADES.join(', ')}.`;
  return wait(candidate, 'DeleteFailed', message);
}
