import type { Manifest } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { type ShareOrder, type ShareReport, isFiredJob } from '../../../api/protocol/jobs.js';
import type { Health } from '../../../api/protocol/report.js';
import type { LiveObject } from '../../../kube/api.js';
import type { Standing } from '../../apply/verdict.js';
import { type ServedTarget, type Target, desiredManifest, listedBy, newEntry } from '../../desired/targets.js';
import { fleetOf, isHeld, observe } from '../../live/observation.js';
import type { Context, Outcome } from '../handler.js';
import { type Action, type Facts, nextAction, nextSlot } from './course.js';
import { annotationOf, podsMadeBy } from './job-state.js';
import { followPatch, withShare } from './job-writes.js';
import { isFinal, mergeSlots } from './slots.js';

/** A fresh look at a share, and what it calls for. */
export interface ShareReading extends Facts {
  readonly target: ServedTarget;
  readonly desired: Manifest;
  /** The Job of that name, whoever's it is. */
  readonly live: LiveObject | undefined;
  readonly action: Action;
}

const HEALTH: Partial<Record<ShareReport['state'], Health>> = { Complete: 'Healthy', Failed: 'Unhealthy' };

/** A listed share's slot, from whichever of the status branch and the inventory has it. */
export function slotOf(
  { key, workKey, work: { share } }: Target,
  { inventory, slots }: Pick<Context, 'inventory' | 'slots'>,
): ShareReport | undefined {
  const kept = inventory.get(key)?.share?.slot;
  if (!share) return undefined;
  return (
    mergeSlots(slots.get(workKey, share.id), kept?.id === share.id ? kept : undefined) ??
    slots.overheard(workKey, share.id)
  );
}

/** Brings the inventory's entry up to date, in memory. It is stored before any write, and before the report. */
export function remember(
  { target, order, slot, job }: Pick<ShareReading, 'target' | 'order' | 'slot' | 'job'>,
  { inventory, listing }: Context,
): void {
  if (slot && !isFiredJob(target.work.manifest))
    /* mutant: note-started-share */ inventory.started.note(slot, listing.snapshot.stamp.fleetId);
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
    listedAt: isSame ? entry.listedAt : listedBy(listing.snapshot.stamp),
    share: { id: order.id, slot, pods },
  });
}

export async function readShare(target: ServedTarget, order: ShareOrder, context: Context): Promise<ShareReading> {
  const { kube, inventory, slots, options } = context;
  // Before the Job: a claim that we learn of after the read may be for a Job that was created after it.
  const pushed = slots.get(target.workKey, order.id);
  const known = slotOf(target, context);
  const live = await kube.get(target.address);

  const whose = live && ownerOf(live, target, known, context);
  const job = whose === 'Share' ? live : undefined;
  const occupant = whose === 'Share' ? undefined : whose;
  const before: Facts = { order, slot: known, pushed, job, occupant, now: options.clock.now() };
  const facts = { ...before, slot: nextSlot(before) };
  remember({ target, ...facts }, context);

  const desired = withShare(desiredManifest(target), order.id);
  const next = nextAction(facts);
  const isSteady = next === 'Follow' && job && !followPatch(desired, job, !isFinal(facts.slot));
  const hasLeftovers = !live && inventory.get(target.key)?.formerUids !== undefined;
  const action = hasLeftovers ? 'RemoveEarlierRun' : isSteady ? 'Rest' : next;
  return { ...facts, target, desired, live, action };
}

function ownerOf(
  live: LiveObject,
  { key, fleet, work }: Target,
  slot: ShareReport | undefined,
  { inventory }: Context,
): 'Share' | NonNullable<Facts['occupant']> {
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

export async function holdOn({ target, live }: ShareReading, { lookups }: Context): Promise<string | undefined> {
  const what = live && isHeld(live) ? 'object' : (await lookups.namespaceOf(target.key)) === 'Held' && 'namespace';
  return what ? `The ${what} has the annotation ${ANNOTATIONS.hold}.` : undefined;
}

export function outcomeOfShare(reading: ShareReading, standing: Standing, context: Context): Outcome {
  const { target, order, slot, job, live } = reading;
  const seen = job && job.metadata.uid === slot?.uid ? observe(job, context.rules.interpreter) : undefined;
  const applied = standing.applied || order.phase === 'Closed';
  const { succeeded, failed, startTime, completionTime } = slot ?? {};
  const counts = slot?.uid === undefined ? undefined : { succeeded, failed, startTime, completionTime };
  const health = (slot && HEALTH[slot.state]) ?? (applied && !isFinal(slot) ? seen?.health : undefined) ?? 'Unknown';
  const status = seen && !seen.termination ? seen.status : counts;
  const report = { work: target.id, ...seen?.problem, ...standing, applied, health, status, share: slot };
  return { uid: live?.metadata.uid, report };
}
