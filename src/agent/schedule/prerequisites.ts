// Which objects must not overtake which. Stages keep this order while the API server answers promptly. These rules keep
// it for the objects that a stage has left behind, without holding up the rest of the cluster.
import { type Manifest, type ResourceKey, identityOf, keyOf } from '../../api/kubernetes/identity.js';
import { ensure, groupBy } from '../../base/collections.js';
import { objectAt, objectsAt, stringAt } from '../../base/json.js';
import { dependencies } from '../../kinds/dependencies.js';
import { CONFIGURATION_STAGE, RBAC, WORKLOAD_STAGE, applyStage, groupKindAt } from '../apply/stages.js';
import type { DesiredState, ServedObject } from '../desired/desired-state.js';
import { containersOf } from '../prune/deletion-order.js';

const RBAC_GROUP = 'rbac.authorization.k8s.io';
/** Besides configuration, running pods may still use these. */
const USED_BY_PODS = ['Service', 'PersistentVolumeClaim'];
/** A new one does not take the place of an old one, and the hub may be waiting to start the old one elsewhere. */
const NEVER_REPLACED = ['Job.batch', 'CronJob.batch'];

const namespaceAt = (key: ResourceKey): string => identityOf(key).namespace;

/** True for custom resources too, whose controllers may make pods. */
function mayRunPods(key: ResourceKey): boolean {
  return applyStage(key) === WORKLOAD_STAGE && !USED_BY_PODS.includes(groupKindAt(key));
}

/** The order among the objects of one work commit. Its indexes are built only when some object is slow. */
export class Prerequisites {
  #byNamespace: Map<string, ResourceKey[]> | undefined;
  #byKind: Map<string, ResourceKey[]> | undefined;
  #grants: Map<string, ResourceKey[]> | undefined;

  constructor(private readonly desiredState: DesiredState) {}

  /** The objects to write before this one. Each is of an earlier stage, so no objects wait for each other. */
  ofWrite({ key, address, work: { manifest } }: ServedObject, isCreate: boolean): ResourceKey[] {
    const stage = applyStage(key);
    // A change to an existing webhook may be the fix for whatever is slow, so only a new webhook waits.
    if (stage > WORKLOAD_STAGE) return isCreate ? this.#backendsOf(manifest) : [];
    const used = stage === WORKLOAD_STAGE ? this.#configurationOf(manifest, namespaceAt(key)) : [];
    return [...containersOf(key, address.type.plural), ...used].filter((other) => applyStage(other) < stage);
  }

  /**
   * The objects to write or remove before this one is deleted: a new object that may replace it, and a workload that
   * may use it until then. `dropped` are the objects that await removal.
   */
  *ofRemoval(
    key: ResourceKey,
    dropped: Iterable<ResourceKey>,
    isNew: (key: ResourceKey) => boolean,
  ): Iterable<ResourceKey> {
    const kind = groupKindAt(key);
    const stage = applyStage(key);
    if (stage < CONFIGURATION_STAGE || stage > WORKLOAD_STAGE || NEVER_REPLACED.includes(kind)) return;
    const { namespace, name } = identityOf(key);
    const isAlike = (other: ResourceKey): boolean =>
      namespaceAt(other) === namespace || identityOf(other).name === name;
    yield* this.#ofKind(kind).filter((other) => isNew(other) && isAlike(other));
    // Rights that move to another role are granted before the old ones are taken away.
    const isNewGrant = (other: ResourceKey): boolean => isNew(other) && ['', namespace].includes(namespaceAt(other));
    if (RBAC.includes(kind)) yield* RBAC.flatMap((each) => this.#ofKind(each)).filter(isNewGrant);
    if (!namespace || mayRunPods(key)) return;
    yield* [...this.#inNamespace(namespace), ...dropped].filter(
      (other) => namespaceAt(other) === namespace && mayRunPods(other),
    );
  }

  /** What a pod reads, or is checked against, only when it is created or starts. */
  #configurationOf(manifest: Manifest, namespace: string): ResourceKey[] {
    const named = dependencies(manifest).map((used) => keyOf({ ...used, namespace, name: used.name ?? '' }));
    const pod = podSpecOf(manifest);
    if (!pod) return named;
    return [
      ...named,
      `scheduling.k8s.io/PriorityClass//${stringAt(pod, 'priorityClassName') ?? ''}`,
      ...this.#ofKind('LimitRange').filter((key) => namespaceAt(key) === namespace),
      ...this.#grantsTo(`${namespace}/${stringAt(pod, 'serviceAccountName') ?? 'default'}`),
    ];
  }

  /** Everything in the namespaces of the Services that a webhook configuration or an APIService calls. */
  #backendsOf(manifest: Manifest): ResourceKey[] {
    const services = [
      objectAt(manifest, 'spec', 'service'),
      ...objectsAt(manifest, 'webhooks').map((webhook) => objectAt(webhook, 'clientConfig', 'service')),
    ];
    const namespaces = new Set(services.flatMap((service) => stringAt(service, 'namespace') ?? []));
    return [...namespaces].flatMap((namespace) => this.#inNamespace(namespace));
  }

  /** The bindings of the ServiceAccount `namespace/name`, and their roles. */
  #grantsTo(account: string): ResourceKey[] {
    if (!this.#grants) {
      this.#grants = new Map();
      for (const key of RBAC.flatMap((kind) => this.#ofKind(kind))) {
        const binding = this.desiredState.objects.get(key)?.work.manifest;
        const kind = stringAt(binding, 'roleRef', 'kind');
        const role = `${RBAC_GROUP}/${kind}/${kind === 'Role' ? namespaceAt(key) : ''}/${stringAt(binding, 'roleRef', 'name')}`;
        for (const subject of objectsAt(binding, 'subjects').filter((each) => each.kind === 'ServiceAccount')) {
          const id = `${stringAt(subject, 'namespace') ?? namespaceAt(key)}/${stringAt(subject, 'name')}`;
          ensure(this.#grants, id, (): ResourceKey[] => []).push(key, role);
        }
      }
    }
    return this.#grants.get(account) ?? [];
  }

  #ofKind(kind: string): ResourceKey[] {
    return (this.#byKind ??= groupBy(this.desiredState.objects.keys(), groupKindAt)).get(kind) ?? [];
  }

  #inNamespace(namespace: string): ResourceKey[] {
    return (this.#byNamespace ??= groupBy(this.desiredState.objects.keys(), namespaceAt)).get(namespace) ?? [];
  }
}

function podSpecOf(manifest: Manifest): unknown {
  if (manifest.kind === 'Pod') return manifest.spec;
  return objectAt(objectAt(manifest, 'spec', 'jobTemplate') ?? manifest, 'spec', 'template', 'spec');
}
