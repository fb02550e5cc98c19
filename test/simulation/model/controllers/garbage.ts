// The controllers that finish deletions.
import { keyOf, keyOfManifest } from '../../../../src/api/kubernetes/identity.js';
import type { LiveObject } from '../../../../src/kube/api.js';
import { CLEANUP, FOREGROUND, ORPHAN } from '../deletion.js';
import { DEFINITIONS, definedBy, isEstablished } from '../kinds.js';
import type { ApiServer } from '../server.js';
import { type Controller, type Step, hasFinalizer, isOwnedBy, isTerminating, ownersOf, without } from './controller.js';

export function garbageCollector(server: ApiServer): Controller {
  const actor = 'system:garbage-collector';
  const { storage } = server;
  const dependentsOf = (owner: LiveObject) => storage.all().filter((object) => isOwnedBy(object, owner));
  const awaitsDependents = (object: LiveObject) => isTerminating(object) && hasFinalizer(object, FOREGROUND);

  function ownerOf(object: LiveObject, reference: any): LiveObject | undefined {
    const owner =
      storage.get(keyOf({ ...reference, namespace: object.metadata.namespace })) ?? storage.get(keyOf(reference));
    return owner?.metadata.uid === reference.uid ? owner : undefined;
  }

  function asDependent(object: LiveObject): Step {
    const references = ownersOf(object);
    const solid = references.filter((reference) => {
      const owner = ownerOf(object, reference);
      return owner && !awaitsDependents(owner);
    });
    if (solid.length === references.length) return undefined;
    if (solid.length > 0) return () => server.amend(actor, object, { metadata: { ownerReferences: solid } });
    const isAwaited = references.some((reference) => ownerOf(object, reference));
    const propagationPolicy = isAwaited && dependentsOf(object).length > 0 ? 'Foreground' : 'Background';
    return () => server.delete(actor, keyOfManifest(object), { uid: object.metadata.uid, propagationPolicy });
  }

  function asOwner(owner: LiveObject): Step {
    const isHis = ({ uid }: any) => uid === owner.metadata.uid;
    if (hasFinalizer(owner, ORPHAN)) {
      const [dependent] = dependentsOf(owner);
      if (!dependent) return () => server.amend(actor, owner, without(owner, ORPHAN));
      const ownerReferences = ownersOf(dependent).filter((reference) => !isHis(reference));
      return () => server.amend(actor, dependent, { metadata: { ownerReferences } });
    }
    if (!hasFinalizer(owner, FOREGROUND)) return undefined;
    const blocks = (dependent: LiveObject) => ownersOf(dependent).find(isHis).blockOwnerDeletion;
    return dependentsOf(owner).some(blocks) ? undefined : () => server.amend(actor, owner, without(owner, FOREGROUND));
  }

  return {
    name: 'garbage',
    subjects: () => storage.all(),
    plan: (object) =>
      isTerminating(object) ? asOwner(object) : object.metadata.ownerReferences && asDependent(object),
  };
}

/** Deletes one of these objects, or ends the wait once all are gone. */
function emptying(server: ApiServer, actor: string, contents: LiveObject[], finish: () => unknown): Step {
  const next = contents.find((object) => !isTerminating(object));
  if (next) return () => server.delete(actor, keyOfManifest(next), { propagationPolicy: 'Background' });
  return contents.length === 0 ? finish : undefined;
}

export function namespaceController(server: ApiServer): Controller {
  const actor = 'system:namespace-controller';
  return {
    name: 'namespace',
    subjects: () => server.storage.ofKind('Namespace').values(),
    plan(namespace) {
      if (!isTerminating(namespace) || !namespace.spec.finalizers) return undefined;
      const contents = server.storage.all().filter(({ metadata }) => metadata.namespace === namespace.metadata.name);
      return emptying(server, actor, contents, () => server.amend(actor, namespace, { spec: { finalizers: null } }));
    },
  };
}

export function definitionController(server: ApiServer): Controller {
  const actor = 'system:definition-controller';
  const conditions = ['NamesAccepted', 'Established'].map((type) => ({ type, status: 'True' }));
  return {
    name: 'definition',
    subjects: () => server.storage.ofKind(DEFINITIONS).values(),
    plan(definition) {
      if (!isEstablished(definition)) return () => server.amend(actor, definition, { status: { conditions } });
      if (!isTerminating(definition) || !hasFinalizer(definition, CLEANUP)) return undefined;
      const contents = [...server.storage.ofKind(definedBy(definition)).values()];
      return emptying(server, actor, contents, () => server.amend(actor, definition, without(definition, CLEANUP)));
    },
  };
}
