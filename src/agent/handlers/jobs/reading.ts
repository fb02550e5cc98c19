import type { Manifest } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { type ShareSpec, type ShareReport, isFiredJob } from '../../../api/protocol/jobs.js';
import type { Health } from '../../../api/protocol/report.js';
import type { LiveObject } from '../../../kube/api.js';
import type { ApplyStatus } from '../../apply/decide-write.js';
import {
  type ServedObject,
  type DesiredObject,
  desiredManifest,
  positionOf,
  newEntry,
} from '../../desired/desired-state.js';
import { fleetOf, isHeld, observeObject } from '../../live/observation.js';
import type { HandlerContext, ApplyResult } from '../handler.js';
import { annotationOf, podsMadeBy } from './job-state.js';
import { updatePatch, withShare } from './job-writes.js';
import { isFinal, mergeShareStatus } from './pushed-shares.js';
import { type ShareAction, type ShareFacts, nextAction, nextStatus } from './state-machine.js';

/** A fresh look at a share, and what it calls for. */
export interface ShareReading extends ShareFacts {
  readonly target: ServedObject;
  readonly desired: Manifest;
  /** The Job of that name, whoever's it is. */
  readonly live: LiveObject | undefined;
  readonly action: ShareAction;
}

const HEALTH: Partial<Record<ShareReport['state'], Health>> = { Complete: 'Healthy', Failed: 'Unhealthy' };

/** A listed share's slot, from whichever of the status branch and the inventory has it. */
export function shareStatusOf(
  { key, workKey, work: { share } }: DesiredObject,
  { inventory, pushedShares: slots }: Pick<HandlerContext, 'inventory' | 'pushedShares'>,
): ShareReport | undefined {
  const kept = inventory.get(key)?.share?.slot;
  if (!share) return undefined;
  return (
    mergeShareStatus(slots.get(workKey, share.id), kept?.id === share.id ? kept : undefined) ??
    slots.unverifiedClaim(workKey, share.id)
  );
}

/** Brings the inventory's entry up to date, in memory. It is stored before any write, and before the report. */
export function recordShare(
  { target, order, slot, job }: Pick<ShareReading, 'target' | 'order' | 'slot' | 'job'>,
  { inventory, desiredState: listing }: HandlerContext,
): void {
  if (slot && !isFiredJob(target.work.manifest))
    /* mutant: note-started-share */ inventory.started.record(slot, listing.snapshot.stamp.fleetId);
  const entry = inventory.get(target.key) ?? (slot || job ? newEntry(target, listing.snapshot.stamp) : undefined);
  if (!entry) return;
  const isSame = entry.share?.id === order.id;
  const uid = job?.metadata.uid ?? (isSame ? entry.uid : undefined) ?? slot?.uid;
  const formerUids = [...new Set([...(entry.formerUids ?? []), entry.uid ?? []].flat())].filter(
    (old) => old !== uid && old !== entry.spared,
  );
  const pods = Math.max((isSame && entry.share?.pods) || 0, job ? podsMadeBy(job) : 0);
  inventory.set(target.key, {
    ...entry,
    uid,
    fleet: job && fleetOf(job) === target.fleet ? target.fleet : entry.fleet,
    formerUids: formerUids.length > 0 ? formerUids : undefined,
    applied: undefined,
    listedAt: isSame ? entry.listedAt : positionOf(listing.snapshot.stamp),
    share: { id: order.id, slot, pods },
  });
}

export async function readShare(
  target: ServedObject,
  order: ShareSpec,
  context: HandlerContext,
): Promise<ShareReading> {
  const { kube, inventory, pushedShares: slots, options } = context;
  // Before the Job: a claim that we learn of after the read may be for a Job that was created after it.
  const pushed = slots.get(target.workKey, order.id);
  const known = shareStatusOf(target, context);
  const live = await kube.get(target.address);

  const whose = live && ownerOf(live, target, known, context);
  const job = whose === 'Share' ? live : undefined;
  const occupant = whose === 'Share' ? undefined : whose;
  const before: ShareFacts = { order, slot: known, pushed, job, occupant, now: options.clock.now() };
  const facts = { ...before, slot: nextStatus(before) };
  recordShare({ target, ...facts }, context);

  const desired = withShare(desiredManifest(target), order.id);
  const next = nextAction(facts);
  const isSteady = next === 'Follow' && job && !updatePatch(desired, job, !isFinal(facts.slot));
  const hasLeftovers = !live && inventory.get(target.key)?.formerUids !== undefined;
  const action = hasLeftovers ? 'RemoveEarlierRun' : isSteady ? 'Rest' : next;
  return { ...facts, target, desired, live, action };
}

function ownerOf(
  live: LiveObject,
  { key, fleet, work }: DesiredObject,
  slot: ShareReport | undefined,
  { inventory }: HandlerContext,
): 'Share' | NonNullable<ShareFacts['occupant']> {
  const entry = inventory.get(key);
  const { uid } = live.metadata;
  if (uid === slot?.uid) return 'Share';
  const label = fleetOf(live);
  const id = annotationOf(live, ANNOTATIONS.share);
  const isOurs = label === undefined ? id !== undefined && uid === entry?.uid : [fleet, entry?.fleet].includes(label);
  if (!isOurs || id === undefined) return 'Foreign';
  if (id === work.share?.id) return 'Share';
  return uid === entry?.spared ? 'SparedRun' : 'EarlierRun';
}

export async function holdOn({ target, live }: ShareReading, { lookups }: HandlerContext): Promise<string | undefined> {
  const what = live && isHeld(live) ? 'object' : (await lookups.namespaceOf(target.key)) === 'Held' && 'namespace';
  return what ? `The ${what} has the annotation ${ANNOTATIONS.hold}.` : undefined;
}

export function resultOfShare(reading: ShareReading, standing: ApplyStatus, context: HandlerContext): ApplyResult {
  const { target, order, slot, job, live } = reading;
  const seen = job && job.metadata.uid === slot?.uid ? observeObject(job, context.rules.interpreter) : undefined;
  const applied = standing.applied || order.phase === 'Closed';
  const { succeeded, failed, startTime, completionTime } = slot ?? {};
  const counts = slot?.uid === undefined ? undefined : { succeeded, failed, startTime, completionTime };
  const health = (slot && HEALTH[slot.state]) ?? (applied && !isFinal(slot) ? seen?.health : undefined) ?? 'Unknown';
  const status = seen && !seen.termination ? seen.status : counts;
  const report = { work: target.id, ...seen?.problem, ...standing, applied, health, status, share: slot };
  return { uid: live?.metadata.uid, report };
}
