import { type ResourceKey, describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { DeletionReport } from '../../api/protocol/report.js';
import { type WorkStamp, comparePositions } from '../../api/protocol/work.js';
import { ensure } from '../../base/collections.js';
import { stringAt } from '../../base/json.js';
import { type ObjectAddress, CASCADES, type Cascade, type LiveObject } from '../../kube/api.js';
import { CRDS } from '../../kube/builtin-types.js';
import { KubeError } from '../../kube/errors.js';
import { formatPosition } from '../acceptance.js';
import { MANAGER, isOurApply, managedFields } from '../apply/managers.js';
import { CONTROLLER_PARTS, CRD, NAMESPACE, groupKindAt, hasOutsideController } from '../apply/stages.js';
import { type DesiredObject, addressAt, positionOf, deletionSettingsOf } from '../desired/desired-state.js';
import type { HandlerContext, ApplyResult } from '../handlers/handler.js';
import { hasFinalizer } from '../handlers/jobs/job-state.js';
import type { InventoryEntry } from '../inventory.js';
import { fleetOf, isHeld, terminationOf } from '../live/observation.js';
import { holdInMark, reasonInContents, reasonInMark } from './removal-marks.js';
import { isPartOfAgent } from './self.js';

interface Found {
  readonly address: ObjectAddress;
  readonly object: LiveObject;
}

export type Removal =
  /** Nothing of ours is there. `survivor` is the UID of what is. */
  | { readonly action: 'Forget'; readonly survivor?: string }
  | ({ readonly action: 'LetGo'; readonly why: string } & Found)
  | ({ readonly action: 'Delete'; readonly cascade: Cascade } & Found)
  | ({ readonly action: 'DropFinalizer' } & Found)
  | { readonly action: 'Wait'; readonly report: DeletionReport };

/** The API server refuses to delete these. */
const SYSTEM_NAMESPACES = ['default', 'kube-system', 'kube-public'];

const MADE_EARLIER = 'it was made before the cluster joined anew';

const describe = (key: ResourceKey): string => describeResource(identityOf(key));

/** The Namespace and the CRD whose deletion would take this object along. */
function containersOf(key: ResourceKey, plural: string | undefined): ResourceKey[] {
  const { group, namespace } = identityOf(key);
  return [`/Namespace//${namespace}`, `apiextensions.k8s.io/${CRDS.kind}//${plural}.${group}`];
}

/** A ledger that was recovered from a backup may list a run that is older than the cluster's. Only an open one needs the name. */
function mayBeLaterRun(entry: InventoryEntry, { work: { share } }: DesiredObject, stamp: WorkStamp): boolean {
  if (!share || share.phase === 'Open' || entry.uid === undefined) return false;
  return entry.membership !== stamp.membershipId && entry.share?.id !== share.id;
}

/** A cluster that was restored under a running agent may have objects of a later decision than it shows as accepted. */
function isOfLaterDecision({ listedAt }: InventoryEntry, stamp: WorkStamp): boolean {
  return /* mutant: listed-later */ listedAt !== undefined && comparePositions(listedAt, stamp) > 0;
}

/** Whether the Job of this name is another share than the listed one, and is from a later decision. */
export function isOfLaterShare(entry: InventoryEntry, { work: { share } }: DesiredObject, stamp: WorkStamp): boolean {
  const isOther = entry.share !== undefined && entry.share.id !== share?.id;
  return isOther && entry.fleet === stamp.fleetId && isOfLaterDecision(entry, stamp);
}

export const describeLaterDecision = (stamp: WorkStamp): string =>
  `It was made for a later decision than ${formatPosition(stamp)}, which is all that the agent has read.`;

/** Brings the inventory's terms up to the commit, and gives the keys that the commit no longer lists. */
export function markDropped({
  inventory,
  desiredState: listing,
}: Pick<HandlerContext, 'inventory' | 'desiredState'>): ResourceKey[] {
  const { stamp } = listing.snapshot;
  const dropped = [];
  for (const key of inventory.keys()) {
    const target = listing.objects.get(key);
    const entry = inventory.get(key);
    if (target && entry && isOfLaterShare(entry, target, stamp)) continue;
    if (target && entry && mayBeLaterRun(entry, target, stamp))
      inventory.update(key, /* mutant: later-run */ { spared: entry.uid });
    if (target && entry && isOfLaterDecision(entry, stamp)) inventory.update(key, { listedAt: positionOf(stamp) });
    inventory.update(
      key,
      target ? deletionSettingsOf(target, stamp) : { dropped: entry?.dropped ?? formatPosition(stamp) },
    );
    if (!target) dropped.push(key);
  }
  for (const key of dropped) {
    const entry = inventory.get(key);
    if (!entry?.preserve) continue;
    for (const container of containersOf(key, entry.plural)) {
      if (!listing.objects.has(container)) inventory.update(container, { preserve: true });
    }
  }
  return dropped;
}

/** Why the object of a dropped entry is to stay, if the commit alone settles that. */
export function reasonToKeep(
  entry: InventoryEntry,
  { desiredState: { snapshot } }: HandlerContext,
): string | undefined {
  if (entry.fleet !== snapshot.stamp.fleetId) return 'it was made for another fleet';
  if (entry.membership !== snapshot.stamp.membershipId) return MADE_EARLIER;
  if (snapshot.settings.keepWorkloads) return 'the cluster is leaving with its workloads';
  return entry.preserve ? 'it, or something in it, is preserved on deletion' : undefined;
}

/** Decides the fate of dropped entries, one stage at a time. It reads, always afresh, and writes nothing. */
export class RemovalPlanner {
  /** By container, or by `Kind.group`, a listed object that needs it. */
  readonly #needed = new Map<string, ResourceKey>();
  /** By container, or by the revision that dropped it, a dropped object that must go first. */
  readonly #ahead = new Map<string, ResourceKey>();
  readonly #listedUids = new Set<string | undefined>();
  /** Listed objects that we could not read, by kind, namespace and name: any may be a dropped one in a new group. */
  readonly #unread = new Map<string, ResourceKey>();
  #username: Promise<string | undefined> | undefined;

  constructor(
    private readonly context: HandlerContext,
    dropped: Iterable<ResourceKey>,
    outcomes: ReadonlyMap<ResourceKey, ApplyResult>,
  ) {
    for (const { key, address } of context.desiredState.objects.values()) {
      for (const needed of [...containersOf(key, address?.type.plural), groupKindAt(key)]) {
        ensure(this.#needed, needed, () => key);
      }
      const uid = outcomes.get(key)?.uid;
      if (uid) this.#listedUids.add(uid);
      else this.#unread.set(key.slice(key.indexOf('/')), key);
    }
    for (const key of [...dropped].sort()) {
      const entry = context.inventory.get(key);
      if (!entry) continue;
      for (const container of containersOf(key, entry.plural)) ensure(this.#ahead, container, () => key);
      if (entry.dropped && hasOutsideController(key)) ensure(this.#ahead, entry.dropped, () => key);
    }
  }

  async plan(key: ResourceKey, entry: InventoryEntry): Promise<Removal> {
    const { desiredState: listing, lookups } = this.context;
    const wait = (reason: string, message: string): Removal => ({ action: 'Wait', report: { key, reason, message } });
    const found = await this.#find(key, entry);
    if (!found) return { action: 'Forget' };
    const { stamp } = listing.snapshot;
    if (entry.fleet === stamp.fleetId && isOfLaterDecision(entry, stamp))
      return wait('Waiting', describeLaterDecision(stamp));
    const { object } = found;
    const { uid } = object.metadata;

    // A copy of our object has the label too, but neither its UID nor our field manager.
    const labelled = [entry.fleet, stamp.fleetId].includes(fleetOf(object) ?? '');
    const isJob = groupKindAt(key) === 'Job.batch';
    // A Job is not applied but created, and its entry may already speak of the next run.
    const written = managedFields(object).some((fields) =>
      /* mutant: any-write-of-a-job */ isJob ? fields.manager === MANAGER : isOurApply(fields),
    );
    // Whoever takes the label off a Job must not be left with a finalizer that nobody will remove.
    const ours = labelled ? uid === entry.uid || written : uid === entry.uid && hasFinalizer(object);
    if (!ours || this.#listedUids.has(uid)) return { action: 'Forget', survivor: uid };

    const termination = terminationOf(object);
    const kept = uid === entry.spared ? MADE_EARLIER : reasonToKeep(entry, this.context);
    const isOursToEnd = isJob && hasFinalizer(object);
    if (termination && !kept && !isOursToEnd)
      return { action: 'Wait', report: { key, reason: 'Terminating', ...termination } };
    if (isHeld(object) || (await lookups.namespaceOf(key)) === 'Held') {
      return wait('Held', `The object or its namespace has the annotation ${ANNOTATIONS.hold}.`);
    }
    if (termination && !kept) return { action: 'DropFinalizer', ...found };
    const why = (labelled ? kept : 'it has lost our label') ?? (await this.#reasonToSpare(key, object));
    return why ? { action: 'LetGo', why, ...found } : this.#planDeletion(key, entry, found);
  }

  /** For an object that is ours, and that the commit means to be deleted. */
  async #planDeletion(key: ResourceKey, entry: InventoryEntry, found: Found): Promise<Removal> {
    const { object } = found;
    const wait = (reason: string, message: string): Removal => ({ action: 'Wait', report: { key, reason, message } });
    const hold = holdInMark(key, object);
    if (hold) return wait('Held', hold);
    const marked = reasonInMark(object);
    if (marked) return { action: 'LetGo', why: marked, ...found };

    const user = this.#listedUser(key, object);
    if (user) return wait('Waiting', `${describe(user)} is still listed, and depends on it.`);
    const first =
      this.#ahead.get(key) ?? (CONTROLLER_PARTS.includes(groupKindAt(key)) && this.#ahead.get(entry.dropped ?? ''));
    if (first) return wait('Waiting', `${describe(first)} has to go first.`);
    const needed = await reasonInContents(key, object, this.context);
    if (needed) return { action: 'LetGo', why: needed, ...found };

    const asked = stringAt(object, 'metadata', 'annotations', ANNOTATIONS.cascade) ?? entry.cascade ?? 'Background';
    const cascade = CASCADES.find((known) => known.toLowerCase() === asked.toLowerCase());
    if (cascade) return { action: 'Delete', cascade, ...found };
    return wait('DeleteFailed', `Set the annotation ${ANNOTATIONS.cascade} to one of ${CASCADES.join(', ')}.`);
  }

  #listedUser(key: ResourceKey, object: LiveObject): ResourceKey | undefined {
    const defined = `${stringAt(object, 'spec', 'names', 'kind')}.${stringAt(object, 'spec', 'group')}`;
    return (
      this.#needed.get(key) ??
      (groupKindAt(key) === CRD ? this.#needed.get(defined) : undefined) ??
      this.#unread.get(key.slice(key.indexOf('/')))
    );
  }

  async #reasonToSpare(key: ResourceKey, object: LiveObject): Promise<string | undefined> {
    if (groupKindAt(key) === NAMESPACE && SYSTEM_NAMESPACES.includes(object.metadata.name)) {
      return 'Kubernetes needs it';
    }
    const username = (): Promise<string | undefined> => (this.#username ??= this.context.kube.username());
    return (await isPartOfAgent(key, object, username, this.context)) ? 'the agent needs it' : undefined;
  }

  async #find(key: ResourceKey, { apiVersion, plural }: InventoryEntry): Promise<Found | undefined> {
    const { kube, catalog } = this.context;
    const { group, kind, namespace } = identityOf(key);
    const type = catalog.findAny({ apiVersion, kind });
    if (!type) {
      // A kind that is merely out of reach may still have its objects.
      if (catalog.isPartial({ apiVersion, kind }) || (await kube.get({ type: CRDS, name: `${plural}.${group}` }))) {
        throw new KubeError(404, 'NotServed', `The cluster is not serving ${groupKindAt(key)}.`);
      }
      return undefined;
    }
    // A kind changes its scope only by being deleted, with all its objects.
    if (type.namespaced !== (namespace !== '')) return undefined;
    const address = addressAt(key, type);
    const object = await kube.get(address);
    return object && { address, object };
  }
}
