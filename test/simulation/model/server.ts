import {
  type Manifest,
  type ResourceKey,
  groupKindOf,
  keyOf,
  keyOfManifest,
} from '../../../src/api/kubernetes/identity.js';
import type { JsonObject } from '../../../src/base/json.js';
import type { ObjectAddress, LiveObject, ResourceType, WriteOptions } from '../../../src/kube/api.js';
import { KubeError } from '../../../src/kube/errors.js';
import { isReleased, markDeleted } from './deletion.js';
import type { Cause, DeleteOptions, Write } from './events.js';
import { isEmpty } from './field-sets.js';
import { BUILTIN_KINDS, OLDER_VERSIONS, DEFINITIONS, type Kind, customKinds, definedBy } from './kinds.js';
import { forbiddenChange, raisesGeneration } from './kinds.js';
import { applyOnto, recordUpdate } from './ownership.js';
import type { Storage } from './storage.js';
import { mergePatch, received, same, timestamp } from './values.js';

const IMMORTAL = ['/Namespace//default', '/Namespace//kube-system'];

export const keyAt = ({ type, namespace, name }: ObjectAddress): ResourceKey =>
  keyOf({ apiVersion: type.apiVersion, kind: type.kind, namespace: type.namespaced ? namespace : undefined, name });

/** Versions of a custom kind differ in name alone. */
export const inVersion = (object: LiveObject, { apiVersion }: ResourceType): LiveObject =>
  object.apiVersion === apiVersion ? object : { ...object, apiVersion };

const notFound = (kind: string, name: string) =>
  new KubeError(404, 'NotFound', `${kind} "${name}" not found`, { name });
const conflict = (name: string, why: string) =>
  new KubeError(409, 'Conflict', `Operation cannot be fulfilled on "${name}": ${why}`);
/** `why` is `FIELD: MESSAGE`. */
function invalid({ kind, metadata }: Manifest, why: string) {
  const [, field, message] = /^([\w.]+): (.*)$/s.exec(why) ?? [];
  return new KubeError(422, 'Invalid', `${kind} "${metadata.name}" is invalid: ${why}`, {
    causes: [{ field, message }],
  });
}

/** Removes the empty metadata maps and lists that a real API server does not store. */
function tidy(object: any): LiveObject {
  const metadata: any = {};
  for (const key in object.metadata) {
    const value = object.metadata[key];
    if (value !== undefined && (typeof value !== 'object' || !isEmpty(value))) metadata[key] = value;
  }
  const result = { ...object, metadata };
  for (const key of ['data', 'status']) if (key in result && result[key] === undefined) delete result[key];
  if (result.data && isEmpty(result.data) && result.apiVersion === 'v1') delete result.data;
  return result;
}

/** The writes of kube-apiserver, each done in one synchronous step. */
export class ApiServer {
  listeners: ((write: Write) => void)[] = [];

  constructor(
    readonly storage: Storage,
    readonly options: {
      readonly clock: { now(): number };
      readonly newId: () => string;
      readonly admit?: (object: LiveObject) => LiveObject;
    },
  ) {}

  kinds(): Kind[] {
    return [
      ...BUILTIN_KINDS.values(),
      ...OLDER_VERSIONS,
      ...[...this.storage.ofKind(DEFINITIONS).values()].flatMap(customKinds),
    ];
  }

  kindOf(type: { apiVersion: string; kind: string }): Kind {
    const fits = (kind?: Kind) => kind?.type.apiVersion === type.apiVersion && kind.type.kind === type.kind;
    const builtin = BUILTIN_KINDS.get(groupKindOf(type));
    const kind = fits(builtin) ? builtin : this.kinds().find(fits);
    if (!kind) throw new KubeError(404, 'NotServed', 'the server could not find the requested resource');
    return kind;
  }

  addressOf(manifest: Manifest): ObjectAddress {
    return { type: this.kindOf(manifest).type, namespace: manifest.metadata.namespace, name: manifest.metadata.name };
  }

  get(address: ObjectAddress): LiveObject | undefined {
    this.kindOf(address.type);
    const object = this.storage.get(keyAt(address));
    return object && inVersion(object, address.type);
  }

  create(actor: string, address: ObjectAddress, manifest: Manifest, options: WriteOptions): LiveObject {
    const kind = this.kindOf(address.type);
    const given = this.#defaulted(kind, this.#body(kind, address, manifest));
    const owned = recordUpdate(undefined, given, { manager: options.fieldManager, operation: 'Update' }, kind.builtin);
    return this.#add(kind, owned, { actor, verb: 'create' }, options.dryRun);
  }

  apply(actor: string, address: ObjectAddress, manifest: Manifest, options: WriteOptions): LiveObject {
    const kind = this.kindOf(address.type);
    const { subresource, name } = address;
    if (manifest.metadata.managedFields) throw new KubeError(400, 'BadRequest', 'metadata.managedFields must be nil');
    const live = this.get(address);
    const cause = { actor, verb: 'apply', ...(subresource && { subresource }) } as const;
    const writer = { manager: options.fieldManager, operation: 'Apply', ...(subresource && { subresource }) } as const;
    const applied = this.#defaulted(kind, applyOnto(live, this.#body(kind, address, manifest), writer, kind.builtin));
    if (live) return this.#change(kind, live, applied, cause, options.dryRun);
    if (subresource) throw notFound(kind.type.plural, name);
    if (manifest.metadata.uid) throw conflict(name, 'uid mismatch: no existing object was found');
    return this.#add(kind, applied, cause, options.dryRun);
  }

  patch(actor: string, address: ObjectAddress, patch: JsonObject, options: WriteOptions): LiveObject {
    const kind = this.kindOf(address.type);
    const { subresource, name } = address;
    const live = this.get(address);
    if (!live || (subresource && !kind.status)) throw notFound(kind.type.plural, name);
    let next = mergePatch(live, patch);
    if (subresource) {
      const { resourceVersion } = next.metadata;
      // The status of a custom kind is written whatever UID the patch names.
      const { uid } = kind.builtin ? next.metadata : live.metadata;
      next = { ...live, metadata: { ...live.metadata, uid, resourceVersion }, status: next.status };
    } else if (kind.status) next.status = live.status;
    const writer = { manager: options.fieldManager, operation: 'Update', ...(subresource && { subresource }) } as const;
    const owned = recordUpdate(live, tidy(this.#defaulted(kind, next)), writer, kind.builtin);
    return this.#change(
      kind,
      live,
      owned,
      { actor, verb: 'patch', ...(subresource && { subresource }) },
      options.dryRun,
    );
  }

  delete(actor: string, key: ResourceKey, deletion: DeleteOptions): void {
    if (IMMORTAL.includes(key)) throw new KubeError(403, 'Forbidden', 'this namespace may not be deleted');
    const live = this.storage.get(key);
    if (!live) return;
    for (const field of ['uid', 'resourceVersion'] as const) {
      const wanted = deletion[field] ?? live.metadata[field];
      if (wanted !== live.metadata[field]) throw conflict(live.metadata.name, `Precondition failed: ${field}`);
    }
    this.#store(live, tidy(markDeleted(live, deletion, this.options.clock.now())), { actor, verb: 'delete', deletion });
  }

  /** A controller's create. It is checked like any other, but owns no field. */
  insert(actor: string, manifest: Manifest): LiveObject {
    const kind = this.kindOf(manifest);
    return this.#add(kind, this.#defaulted(kind, manifest), { actor, verb: 'create' });
  }

  /** A controller's merge patch, which is not checked. */
  amend(actor: string, object: LiveObject, patch: object): LiveObject {
    const cause = { actor, verb: 'update', ...('status' in patch && { subresource: 'status' as const }) } as const;
    return this.#store(object, tidy(mergePatch(object, patch as JsonObject)), cause);
  }

  quietly(work: () => void): void {
    const { listeners } = this;
    this.listeners = [];
    work();
    this.listeners = listeners;
  }

  /** The error that a create of this kind in this namespace would get now, if any. */
  obstacle(kind: Kind, namespace = ''): KubeError | undefined {
    const isGoing = (definition: LiveObject) =>
      definedBy(definition) === groupKindOf(kind.type) && definition.metadata.deletionTimestamp;
    if (!kind.builtin && [...this.storage.ofKind(DEFINITIONS).values()].some(isGoing)) {
      return new KubeError(403, 'Forbidden', 'create not allowed while custom resource definition is terminating');
    }
    if (!kind.type.namespaced) return undefined;
    const home = this.storage.get(`/Namespace//${namespace}`);
    if (!home) return notFound('namespaces', namespace);
    if (!home.metadata.deletionTimestamp) return undefined;
    const message = `unable to create new content in namespace ${namespace} because it is being terminated`;
    return new KubeError(403, 'Forbidden', message, { causes: [{ reason: 'NamespaceTerminating' }] });
  }

  #body(kind: Kind, { namespace, name, subresource }: ObjectAddress, manifest: Manifest): Manifest {
    const body = received(manifest);
    if (body.metadata.name !== name) throw new KubeError(400, 'BadRequest', 'the name does not match that on the URL');
    if (kind.type.namespaced) body.metadata.namespace = namespace;
    else delete body.metadata.namespace;
    if (kind.status && !subresource) delete body.status;
    if (!subresource) return body;
    const { uid, resourceVersion } = body.metadata;
    const { apiVersion, status } = body;
    return received({ apiVersion, kind: body.kind, metadata: { name, namespace, uid, resourceVersion }, status });
  }

  #defaulted(kind: Kind, object: Manifest): Manifest {
    return kind.defaults?.(object) ?? object;
  }

  #add(kind: Kind, given: Manifest, cause: Cause, dryRun?: boolean): LiveObject {
    const { name, namespace } = given.metadata;
    const obstacle = this.obstacle(kind, namespace);
    if (obstacle) throw obstacle;
    const metadata = {
      ...given.metadata,
      uid: this.options.newId(),
      resourceVersion: undefined,
      creationTimestamp: timestamp(this.options.clock.now()),
      generation: kind.generation && 1,
    };
    const fresh = tidy({ ...given, metadata, ...(kind.builtin && { status: kind.status }) });
    const admitted = this.options.admit?.(fresh) ?? fresh;
    const object = kind.prepare?.(admitted) ?? admitted;
    const problem = kind.validate?.(object);
    if (problem) throw invalid(object, problem);
    if (this.storage.get(keyOfManifest(object))) {
      throw new KubeError(409, 'AlreadyExists', `${kind.type.plural} "${name}" already exists`, { name });
    }
    return dryRun ? object : this.#store(undefined, object, cause);
  }

  #change(kind: Kind, live: LiveObject, given: Manifest, cause: Cause, dryRun?: boolean): LiveObject {
    const { name, uid, resourceVersion, creationTimestamp, deletionTimestamp, generation } = live.metadata;
    if ((given.metadata.resourceVersion ?? resourceVersion) !== resourceVersion) {
      throw conflict(
        name,
        'the object has been modified; please apply your changes to the latest version and try again',
      );
    }
    const kept = { resourceVersion, creationTimestamp, deletionTimestamp, generation };
    const next = tidy({ ...given, metadata: { uid, ...given.metadata, ...kept } });
    const problem = forbiddenChange(kind, live, next) ?? kind.validate?.(next);
    if (problem) throw invalid(live, problem);
    if (generation && raisesGeneration(kind, live, next)) next.metadata.generation = generation + 1;
    if (dryRun) return next;
    const stored = this.storage.get(keyOfManifest(live))!;
    return inVersion(this.#store(stored, same(live, next) ? stored : next, cause), kind.type);
  }

  #store(before: LiveObject | undefined, next: LiveObject, cause: Cause): LiveObject {
    const key = keyOfManifest(next);
    const isGone = isReleased(next);
    const after = !isGone && same(before, next) ? before : this.storage.put(key, isGone ? undefined : next);
    if (isGone && groupKindOf(next) === DEFINITIONS) this.storage.endWatches('Closed', definedBy(next));
    for (const listener of this.listeners) listener({ ...cause, key, before, after });
    return after ?? next;
  }
}
