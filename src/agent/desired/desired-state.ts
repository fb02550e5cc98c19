import {
  type Manifest,
  type ResourceKey,
  type ResourceRef,
  groupKindOf,
  identityOf,
  keyOf,
  refOf,
} from '../../api/kubernetes/identity.js';
import { ANNOTATIONS, LABELS } from '../../api/kubernetes/well-known.js';
import type { Work, WorkFile, WorkId, WorkStamp } from '../../api/protocol/work.js';
import { type Json, digest, objectAt, sameJson, stringAt } from '../../base/json.js';
import type { LiveObject, ObjectAddress, ResourceType } from '../../kube/api.js';
import type { Catalog } from '../../kube/catalog.js';
import type { WorkSnapshot } from '../../state/work-branch.js';
import { withoutPlaceholderBundles } from '../apply/retain/ca-bundles.js';
import type { InventoryEntry } from '../inventory.js';
import { triggerWorksOf } from '../restart/triggers.js';
import { holdsSealedValues } from '../sealed/marks.js';
import type { Redactor } from '../sealed/redactor.js';

/** A Work, resolved against the kinds that this cluster serves. */
export interface DesiredObject {
  /**
   * The key of the live object. It differs from `workKey` if the hub, which has no API discovery, guessed the kind's
   * scope wrong.
   */
  readonly key: ResourceKey;
  readonly workKey: ResourceKey;
  readonly id: WorkId;
  readonly work: Work;
  readonly fleet: string;
  /**
   * A hash of the fleet id, the manifest, the kind's Lua retention rules and `follows`. The object needs an update
   * when this changes.
   */
  readonly digest: string;
  /** For gitmada.io/restart-on-change: the Works of the ConfigMaps and Secrets that the pods read. */
  readonly follows?: readonly WorkId[];
  /** Absent while the cluster does not serve the kind in this version. */
  readonly address: ObjectAddress | undefined;
}

export interface ServedObject extends DesiredObject {
  readonly address: ObjectAddress;
  /** The manifest and the digest are those of the last apply, because the Work's own waits for a dependency. */
  readonly isEarlier?: boolean;
  /** Set if the manifest in `work` has been opened, and so holds values that must not leave the cluster. */
  readonly sealed?: {
    /** As the work branch has it. */
    readonly manifest: Manifest;
    readonly values: readonly Json[];
    readonly redactor: Redactor;
    /** False if the live object has generated values that the hub has not seen. */
    readonly mayReplace: (live: LiveObject) => boolean;
  };
}

/** An accepted work commit, resolved against the kinds that this cluster serves. */
export interface DesiredState {
  readonly snapshot: WorkSnapshot;
  readonly objects: ReadonlyMap<ResourceKey, DesiredObject>;
  /**
   * Works that name the same live object as one in `objects`, once their namespace is corrected for the kind's scope.
   */
  readonly duplicates: readonly DesiredObject[];
}

export function isServed(desired: DesiredObject): desired is ServedObject {
  return desired.address !== undefined;
}

export function addressAt(key: ResourceKey, type: ResourceType): ObjectAddress {
  const { namespace, name } = identityOf(key);
  return { type, name, namespace: type.namespaced ? namespace : undefined };
}

/**
 * A kind's Lua retention rules copy values from the live object into the body of an apply, so their scripts are part of
 * the object's digest.
 */
function retentionScripts(
  { settings }: WorkSnapshot,
  { apiVersion, kind }: { apiVersion: string; kind: string },
): string[] {
  return (settings.rules ?? [])
    .filter((rule) => rule.operation === 'retention' && rule.apiVersion === apiVersion && rule.kind === kind)
    .map(({ script }) => script);
}

/**
 * An object that has not changed since `earlier` keeps its identity (`===`), which is how the reconciler finds the
 * changed ones.
 */
export function buildDesiredState(snapshot: WorkSnapshot, catalog: Catalog, earlier?: DesiredState): DesiredState {
  const objects = new Map<ResourceKey, DesiredObject>();
  const duplicates: DesiredObject[] = [];
  for (const [workKey, file] of snapshot.works) {
    const desired = resolveWork(workKey, file, snapshot, catalog, earlier);
    const other = objects.get(desired.key);
    // Of two Works for one object, the one whose manifest has the right scope wins.
    const wins = !other || desired.key === workKey;
    if (wins) objects.set(desired.key, desired);
    if (other) duplicates.push(wins ? other : desired);
  }
  return { snapshot, objects, duplicates };
}

function resolveWork(
  workKey: ResourceKey,
  { id, work }: WorkFile,
  snapshot: WorkSnapshot,
  catalog: Catalog,
  earlier: DesiredState | undefined,
): DesiredObject {
  const fleet = snapshot.stamp.fleetId;
  const ref = refOf(work.manifest);
  const key = liveKeyOf(ref, catalog);
  const type = catalog.find(ref);
  const known = earlier?.objects.get(key);
  const isSameType = isSameResource(known?.address?.type, type);
  const follows = /* mutant: followed-works */ triggerWorksOf(work.manifest, snapshot.works);
  if (known?.id === id && known.fleet === fleet && isSameType && sameJson(known.follows ?? [], follows)) return known;
  return {
    key,
    workKey,
    id,
    work,
    fleet,
    digest: digestOf(work.manifest, snapshot, follows),
    ...(follows.length > 0 && { follows }),
    address: type && addressAt(key, type),
  };
}

const isSameResource = (a: ResourceType | undefined, b: ResourceType | undefined): boolean =>
  a?.plural === b?.plural && a?.hasStatus === b?.hasStatus;

export function digestOf(manifest: Manifest, snapshot: WorkSnapshot, follows: DesiredObject['follows'] = []): string {
  return digest([snapshot.stamp.fleetId, manifest, ...retentionScripts(snapshot, manifest), ...follows]);
}

/** Adds or drops the namespace, according to the scope that the kind has in this cluster. */
export function liveKeyOf(ref: ResourceRef, catalog: Catalog): ResourceKey {
  const namespaced = catalog.findAny(ref)?.namespaced ?? ref.namespace !== undefined;
  return keyOf({ ...ref, namespace: namespaced ? (ref.namespace ?? 'default') : undefined });
}

/**
 * The settings that decide how an object is deleted. They are copied to the object's inventory entry, even if this
 * version of the Work is never applied, because the Work is gone by the time of the deletion.
 */
export function deletionSettingsOf(
  { work }: DesiredObject,
  stamp: WorkStamp,
): Pick<InventoryEntry, 'membership' | 'preserve' | 'cascade' | 'dropped' | 'sealed'> {
  return {
    membership: stamp.membershipId,
    preserve: work.preserveOnDeletion || undefined,
    cascade: stringAt(work.manifest, 'metadata', 'annotations', ANNOTATIONS.cascade),
    dropped: undefined,
    sealed: (groupKindOf(work.manifest) !== 'Secret' && holdsSealedValues(work.manifest)) || undefined,
  };
}

export function newEntry(desired: ServedObject, stamp: WorkStamp): InventoryEntry {
  const { apiVersion, plural } = desired.address.type;
  return {
    apiVersion,
    plural,
    fleet: desired.fleet,
    listedAt: positionOf(stamp),
    ...deletionSettingsOf(desired, stamp),
  };
}

export const positionOf = ({ epoch, sequence }: WorkStamp): InventoryEntry['listedAt'] => ({ epoch, sequence });

/** The manifest to send to the API server: with the fleet label, and the namespace that fits the kind's scope. */
export function desiredManifest({ work: { manifest }, address, fleet }: ServedObject): Manifest {
  const labels = { ...labelsOf(manifest), [LABELS.fleet]: fleet };
  const body: Manifest = { ...manifest, metadata: { ...manifest.metadata, namespace: address.namespace, labels } };
  const kind = groupKindOf(manifest);
  if (kind === 'Secret') return withoutStringData(body);
  // A controller fills in the rules of an aggregated ClusterRole. Applying the usual `rules: []` would keep emptying
  // them.
  if (kind === 'ClusterRole.rbac.authorization.k8s.io' && manifest.aggregationRule) delete body.rules;
  return withoutPlaceholderBundles(body);
}

/**
 * The API server copies the pod template's labels to a Job or ReplicationController that has no labels. Our fleet label
 * would prevent that, so we copy them ourselves.
 */
function labelsOf(manifest: Manifest): Manifest['metadata']['labels'] {
  const labels = manifest.metadata.labels ?? {};
  if (Object.keys(labels).length > 0 || !['Job.batch', 'ReplicationController'].includes(groupKindOf(manifest)))
    return labels;
  return objectAt(manifest, 'spec', 'template', 'metadata', 'labels') as Manifest['metadata']['labels'];
}

/**
 * Converts `stringData` to `data`. Server-side apply does not track keys that it converts itself, so a key that was
 * removed from `stringData` would stay in the Secret.
 */
function withoutStringData(secret: Manifest): Manifest {
  const plain = objectAt(secret, 'stringData');
  if (!plain) return secret;
  const encoded = Object.entries(plain).map(([key, value = null]) => {
    if (value !== null && typeof value !== 'string')
      throw new Error(`stringData.${key} is not a string. Put the value in quotes.`);
    return [key, Buffer.from(value ?? '').toString('base64')] as const;
  });
  return { ...secret, stringData: undefined, data: { ...objectAt(secret, 'data'), ...Object.fromEntries(encoded) } };
}
