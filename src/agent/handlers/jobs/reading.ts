import type { Manifest } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { type ShareReport, type ShareSpec, isFiredJob } from '../../../api/protocol/jobs.js';
import type { LiveObject } from '../../../kube/api.js';
import {
  type DesiredObject,
  type ServedObject,
  desiredManifest,
  newEntry,
  positionOf,
} from '../../desired/desired-state.js';
import { type InventoryEntry, uidsOf } from '../../inventory.js';
import { fleetOf } from '../../live/observation.js';
import type { HandlerContext } from '../handler.js';
import { annotationOf, podsMadeBy } from './job-state.js';
import { updatePatch, withShare } from './job-writes.js';
import { isFinal, mergeShareStatus } from './pushed-shares.js';
import { type ShareAction, type ShareFacts, nextAction, nextStatus } from './state-machine.js';

/** A share's Job as just read from the API server, and the action that it calls for. */
export interface ShareReading extends ShareFacts {
  readonly desired: ServedObject;
  /** The Job's manifest, with the fleet label and the share annotation. */
  readonly manifest: Manifest;
  /** The live Job of that name, even if it belongs to another run or to someone else. */
  readonly live: LiveObject | undefined;
  readonly action: ShareAction;
}

type ShareProgress = Pick<ShareReading, 'desired' | 'share' | 'status' | 'job'>;

/** The status of a listed share. It is stored on the status branch and in the inventory, and either copy is enough. */
export function shareStatusOf(
  { key, workKey, work: { share } }: DesiredObject,
  { inventory, pushedShares }: Pick<HandlerContext, 'inventory' | 'pushedShares'>,
): ShareReport | undefined {
  if (!share) return undefined;
  const stored = inventory.get(key)?.share?.slot;
  return (
    mergeShareStatus(pushedShares.get(workKey, share.id), stored?.id === share.id ? stored : undefined) ??
    pushedShares.unverifiedClaim(workKey, share.id)
  );
}

export async function readShare(
  desired: ServedObject,
  share: ShareSpec,
  context: HandlerContext,
): Promise<ShareReading> {
  const { kube, inventory, pushedShares, options } = context;
  // Get the share's recorded statuses before reading the Job. In the other order, a status could name a Job that was
  // created after our read found none, and that Job would wrongly seem to be lost.
  const pushed = pushedShares.get(desired.workKey, share.id);
  const known = shareStatusOf(desired, context);
  const live = await kube.get(desired.address);

  const owner = live && ownerOf(live, desired, known, context);
  const job = owner === 'ThisShare' ? live : undefined;
  const occupant = owner === 'ThisShare' ? undefined : owner;
  const before: ShareFacts = { share, status: known, pushed, job, occupant, now: options.clock.now() };
  const facts = { ...before, status: nextStatus(before) };
  recordShare({ desired, ...facts }, context);

  const manifest = withShare(desiredManifest(desired), share.id);
  const next = nextAction(facts);
  const isInSync = next === 'Sync' && job && !updatePatch(manifest, job, !isFinal(facts.status));
  const mayHaveEarlierPods = !live && inventory.get(desired.key)?.formerUids !== undefined;
  const action = mayHaveEarlierPods ? 'RemoveEarlierRun' : isInSync ? 'None' : next;
  return { ...facts, desired, manifest, live, action };
}

function ownerOf(
  live: LiveObject,
  { key, fleet, work }: DesiredObject,
  status: ShareReport | undefined,
  { inventory }: HandlerContext,
): 'ThisShare' | NonNullable<ShareFacts['occupant']> {
  const entry = inventory.get(key);
  const { uid } = live.metadata;
  if (uid === status?.uid) return 'ThisShare';
  const label = fleetOf(live);
  const id = annotationOf(live, ANNOTATIONS.share);
  const isOurs = label === undefined ? id !== undefined && uid === entry?.uid : [fleet, entry?.fleet].includes(label);
  if (!isOurs || id === undefined) return 'Foreign';
  if (id === work.share?.id) return 'ThisShare';
  return uid === entry?.spared ? 'RunToOrphan' : 'EarlierRun';
}

/** Updates the inventory and the log of started shares, in memory. Both are stored before the next write or report. */
export function recordShare(progress: ShareProgress, { inventory, desiredState }: HandlerContext): void {
  const { desired, share, status, job } = progress;
  const { stamp } = desiredState.snapshot;
  if (status && !isFiredJob(desired.work.manifest))
    /* mutant: note-started-share */ inventory.started.record(status, stamp.fleetId);
  const entry = inventory.get(desired.key) ?? (status || job ? newEntry(desired, stamp) : undefined);
  if (!entry) return;
  const earlier = entry.share?.id === share.id ? entry.share : undefined;
  inventory.set(desired.key, {
    ...entry,
    ...identityAfter(entry, progress),
    applied: undefined,
    listedAt: earlier ? entry.listedAt : positionOf(stamp),
    share: { id: share.id, slot: status, pods: Math.max(earlier?.pods ?? 0, job ? podsMadeBy(job) : 0) },
  });
}

/**
 * Points an inventory entry at the share's Job. The UID of any earlier Job moves to `formerUids`, so that its pods get
 * deleted.
 */
function identityAfter(
  entry: InventoryEntry,
  { desired, share, status, job }: ShareProgress,
): Pick<InventoryEntry, 'uid' | 'fleet' | 'formerUids'> {
  const uid = job?.metadata.uid ?? (entry.share?.id === share.id ? entry.uid : undefined) ?? status?.uid;
  const formerUids = uidsOf(entry).filter((former) => former !== uid && former !== entry.spared);
  return {
    uid,
    fleet: job && fleetOf(job) === desired.fleet ? desired.fleet : entry.fleet,
    formerUids: formerUids.length > 0 ? formerUids : undefined,
  };
}
