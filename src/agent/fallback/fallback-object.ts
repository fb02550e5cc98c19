import type { Manifest } from '../../api/kubernetes/identity.js';
import { stringAt } from '../../base/json.js';
import { blockerOf } from '../../kube/admission.js';
import type { KubeApi, LiveObject, ObjectAddress, ResourceType } from '../../kube/api.js';
import { NAMESPACES } from '../../kube/builtin-types.js';
import { KubeError, hasStatus } from '../../kube/errors.js';
import { MANAGER } from '../apply/managers.js';

const ANNOTATION = 'gitmada.io/fallback';
const WRITE = { fieldManager: MANAGER };

const admissionType = (kind: string): ResourceType => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: false,
});

const POLICY_BINDINGS = admissionType('ValidatingAdmissionPolicyBinding');

/**
 * Kubernetes calls no webhook for these kinds, so that a broken webhook can always be removed. Admission policies skip
 * the first kind too, but it is served only from Kubernetes 1.30 on.
 */
export const UNBLOCKABLE_TYPES = [POLICY_BINDINGS, admissionType('ValidatingWebhookConfiguration')];

export interface Fallback {
  readonly address: ObjectAddress;
  readonly uid: string;
  readonly version: string;
  readonly text: string;
}

export const describeFallback = ({ address }: Fallback): string => `${address.type.kind} ${address.name}`;

function fallbackOf(address: ObjectAddress, { metadata }: LiveObject): Fallback {
  const text = stringAt(metadata, 'annotations', ANNOTATION) ?? '';
  return { address, uid: metadata.uid, version: metadata.resourceVersion, text };
}

/** Whether the write certainly did not happen, and would be refused again: by RBAC, by admission, or for its kind. */
export const isRefusal = (error: unknown): error is KubeError =>
  hasStatus(error, 403) || blockerOf(error) !== undefined;

/**
 * One text that the agent keeps in the cluster, by compare-and-swap, while admission control blocks its usual place.
 * The text is an annotation on an object that does nothing: a binding of no policy, or a configuration of no webhooks.
 */
export class FallbackObject {
  readonly #addresses: readonly ObjectAddress[];

  /** The object is created as the first of the `types` that the cluster accepts. */
  constructor(
    private readonly kube: KubeApi,
    private readonly namespace: string,
    purpose: 'lock' | 'records',
    types: readonly ResourceType[],
  ) {
    const name = `gitmada-${purpose}.${namespace}`;
    this.#addresses = types.map((type) => ({ type, name, ...(type.namespaced && { namespace }) }));
  }

  /** Looks under every kind, since the cluster may have been upgraded since the object was created. */
  async read(signal?: AbortSignal): Promise<Fallback | undefined> {
    const readAt = async (address: ObjectAddress): Promise<Fallback | undefined> => {
      try {
        const live = await this.kube.get(address, signal);
        return live && fallbackOf(address, live);
      } catch (error) {
        if (hasStatus(error, 403, 404)) return undefined;
        throw error;
      }
    };
    return (await Promise.all(this.#addresses.map(readAt))).find((found) => found !== undefined);
  }

  /** Replaces the text of `current`, or creates the object. Throws status 404 or 409 if `current` is out of date. */
  async write(current: Fallback | undefined, text: string, signal?: AbortSignal): Promise<Fallback> {
    if (!current) return this.#create(text, signal);
    const metadata = { resourceVersion: current.version, annotations: { [ANNOTATION]: text } };
    return fallbackOf(current.address, await this.kube.patch(current.address, { metadata }, WRITE, signal));
  }

  /**
   * Deletes the object. If the agent may not, this sets its text to `emptyText` instead, and returns what is left.
   * Throws status 409 if `current` is out of date.
   */
  async clear(current: Fallback, emptyText: string, signal?: AbortSignal): Promise<Fallback | undefined> {
    const { address, uid, version: resourceVersion } = current;
    try {
      await this.kube.delete(address, { uid, resourceVersion, propagationPolicy: 'Background' }, signal);
      return undefined;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      return current.text === emptyText ? current : this.write(current, emptyText, signal);
    }
  }

  async #create(text: string, signal?: AbortSignal): Promise<Fallback> {
    const { kube, namespace } = this;
    // With the namespace as its owner, the object goes when the agent's other state does.
    const uid = (await kube.get({ type: NAMESPACES, name: namespace }, signal))?.metadata.uid;
    const ownerReferences = uid ? [{ apiVersion: 'v1', kind: 'Namespace', name: namespace, uid }] : [];
    let refusal: KubeError | undefined;
    for (const address of this.#addresses) {
      const { type, name } = address;
      const manifest: Manifest = {
        apiVersion: type.apiVersion,
        kind: type.kind,
        metadata: { name, annotations: { [ANNOTATION]: text }, ...(type.namespaced ? {} : { ownerReferences }) },
        ...(type === POLICY_BINDINGS && { spec: { policyName: name, validationActions: ['Audit'] } }),
      };
      try {
        return fallbackOf(address, await kube.create(address, manifest, WRITE, signal));
      } catch (error) {
        if (isRefusal(error)) refusal ??= error;
        else if (!hasStatus(error, 404)) throw error;
      }
    }
    throw refusal ?? new KubeError(403, 'Forbidden', 'The cluster serves no kind that admission control skips');
  }
}
