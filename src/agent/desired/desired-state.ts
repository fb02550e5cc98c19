import {
  type Manifest,
  type ResourceKey,
  groupKindOf,
  identityOf,
  keyOf,
  refOf,
} from '../../api/kubernetes/identity.js';
import { ANNOTATIONS, LABELS } from '../../api/kubernetes/well-known.js';
import type { Work, WorkId, WorkStamp } from '../../api/protocol/work.js';
import { digest, objectAt, stringAt } from '../../base/json.js';
import type { ObjectAddress, ResourceType } from '../../kube/api.js';
import type { Catalog } from '../../kube/catalog.js';
import type { WorkSnapshot } from '../../state/work-branch.js';
import type { InventoryEntry } from '../inventory.js';

/** A Work, as it falls on this cluster. */
export interface DesiredObject {
  /** Of the live object. It differs from `workKey` where the hub, which has no discovery, guessed the scope wrong. */
  readonly key: ResourceKey;
  readonly workKey: ResourceKey;
  readonly id: WorkId;
  readonly work: Work;
  readonly fleet: string;
  /** Equal for Works that ask for the same object. */
  readonly digest: string;
  /** Absent while the cluster does not serve the kind in this version. */
  readonly address: ObjectAddress | undefined;
}

export interface ServedObject extends DesiredObject {
  readonly address: ObjectAddress;
}

/** An accepted commit, as it falls on this cluster. */
export interface DesiredState {
  readonly snapshot: WorkSnapshot;
  readonly objects: ReadonlyMap<ResourceKey, DesiredObject>;
  /** Works that turn out to name the same object as one in `targets`. */
  readonly duplicates: readonly DesiredObject[];
}

export function isServed(target: DesiredObject): target is ServedObject {
  return target.address !== undefined;
}

export function addressAt(key: ResourceKey, type: ResourceType): ObjectAddress {
  const { namespace, name } = identityOf(key);
  return { type, name, namespace: type.namespaced ? namespace : undefined };
}

/** They decide what is applied, so a change to one is a change to the object. */
function retentionScripts(
  { settings }: WorkSnapshot,
  { apiVersion, kind }: { apiVersion: string; kind: string },
): string[] {
  return (settings.rules ?? [])
    .filter((rule) => rule.operation === 'retention' && rule.apiVersion === apiVersion && rule.kind === kind)
    .map(({ script }) => script);
}

/** A target that has not changed since `earlier` is the same object. */
export function buildDesiredState(snapshot: WorkSnapshot, catalog: Catalog, earlier?: DesiredState): DesiredState {
  const fleet = snapshot.stamp.fleetId;
  const targets = new Map<ResourceKey, DesiredObject>();
  const duplicates: DesiredObject[] = [];
  for (const [workKey, { id, work }] of snapshot.works) {
    const ref = refOf(work.manifest);
    const namespaced = catalog.findAny(ref)?.namespaced ?? ref.namespace !== undefined;
    const key = keyOf({ ...ref, namespace: namespaced ? (ref.namespace ?? 'default') : undefined });
    const type = catalog.find(ref);
    const known = earlier?.objects.get(key);
    const target =
      known?.id === id && known.fleet === fleet && known.address?.type.plural === type?.plural
        ? known
        : {
            key,
            workKey,
            id,
            work,
            fleet,
            digest: digest([fleet, work.manifest, ...retentionScripts(snapshot, ref)]),
            address: type && addressAt(key, type),
          };
    const rival = targets.get(key);
    const wins = !rival || key === workKey;
    if (wins) targets.set(key, target);
    if (rival) duplicates.push(wins ? rival : target);
  }
  return { snapshot, objects: targets, duplicates };
}

/** What an entry must remember of its Work, whether or not the Work was applied. */
export function deletionSettingsOf(
  { work }: DesiredObject,
  stamp: WorkStamp,
): Pick<InventoryEntry, 'membership' | 'preserve' | 'cascade' | 'dropped'> {
  return {
    membership: stamp.membershipId,
    preserve: work.preserveOnDeletion || undefined,
    cascade: stringAt(work.manifest, 'metadata', 'annotations', ANNOTATIONS.cascade),
    dropped: undefined,
  };
}

export function newEntry(target: ServedObject, stamp: WorkStamp): InventoryEntry {
  const { apiVersion, plural } = target.address.type;
  return { apiVersion, plural, fleet: target.fleet, listedAt: positionOf(stamp), ...deletionSettingsOf(target, stamp) };
}

export const positionOf = ({ epoch, sequence }: WorkStamp): InventoryEntry['listedAt'] => ({ epoch, sequence });

/** The body of the apply. */
export function desiredManifest({ work: { manifest }, address, fleet }: ServedObject): Manifest {
  const labels = { ...labelsOf(manifest), [LABELS.fleet]: fleet };
  const desired: Manifest = { ...manifest, metadata: { ...manifest.metadata, namespace: address.namespace, labels } };
  const kind = groupKindOf(manifest);
  if (kind === 'Secret') return withoutStringData(desired);
  // A controller fills these in, and applying the usual `rules: []` would empty them again and again.
  if (kind === 'ClusterRole.rbac.authorization.k8s.io' && manifest.aggregationRule) delete desired.rules;
  return desired;
}

/** The server gives these kinds their pods' labels if they have none, and our own label would keep it from that. */
function labelsOf(manifest: Manifest): Manifest['metadata']['labels'] {
  const { labels = {} } = manifest.metadata;
  if (Object.keys(labels).length > 0 || !['Job.batch', 'ReplicationController'].includes(groupKindOf(manifest)))
    return labels;
  return objectAt(manifest, 'spec', 'template', 'metadata', 'labels') as Manifest['metadata']['labels'];
}

/** The server would own the keys under `data`, so one that left `stringData` would stay in the Secret. */
function withoutStringData(secret: Manifest): Manifest {
  const plain = objectAt(secret, 'stringData');
  if (!plain) return secret;
  const encoded = Object.entries(plain).map(([key, value = null]) => {
    if (value !== null && typeof value !== 'string') throw new Error(`stringData.${key} is not a string. Quote it.`);
    return [key, Buffer.from(value ?? '').toString('base64')] as const;
  });
  return { ...secret, stringData: undefined, data: { ...objectAt(secret, 'data'), ...Object.fromEntries(encoded) } };
}
