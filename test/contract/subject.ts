import { expect } from 'vitest';
import { FieldSet } from '../../src/agent/apply/merge/field-set.js';
import { ownersForApply } from '../../src/agent/apply/merge/ownership.js';
import type { ObjectAddress, KubeApi, LiveObject, ListQuery } from '../../src/kube/api.js';
import { PODS } from '../../src/kube/builtin-types.js';
import { job, widgetCrd } from '../support/manifests.js';

/** A cluster that the contract cases run on: the simulation's model, or a real control plane. */
export interface Subject {
  readonly kube: KubeApi;
  /** Lets the controllers work until `check` no longer throws. */
  until<T>(check: () => Promise<T>): Promise<T>;
  /** Waits until the controllers have nothing left to do. On a real cluster this is a fixed delay. */
  rest(): Promise<void>;
  finishPod(pod: LiveObject, outcome: 'Succeeded' | 'Failed'): Promise<unknown>;
  /** The kubelet's events for the pods in a namespace, such as `Started`, oldest first. */
  podEvents(namespace: string): string[];
  /** A DELETE without options, which `KubeApi` cannot send. */
  deleteByDefault(address: ObjectAddress): Promise<unknown>;
  /** Compacts old resource versions in the model. Does nothing on a real cluster. */
  compact(): void;
}

export const HOLD = 'example.com/hold';
const CLUSTER_SCOPED = ['Namespace', 'Node', 'CustomResourceDefinition'];

export const typeOf = ({ apiVersion, kind }) => ({
  apiVersion,
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: !CLUSTER_SCOPED.includes(kind),
});

export const withMetadata = (object, metadata) => ({ ...object, metadata: { ...object.metadata, ...metadata } });

/** A Job whose pods run until the case ends them. */
export const batch = (spec = {}, metadata = {}) =>
  job('batch', { ...spec, metadata, pod: { 'sandbox.gitmada.io/behavior': 'run' } });

export const widgetDefinition = (group: string) =>
  widgetCrd(group, { versions: ['v1', 'v2'], subresources: { status: {} } });

/** The result of an API call: `ok`, or a status and reason such as `409 Conflict`. */
export const answerTo = (call: Promise<unknown>) =>
  call.then(
    () => 'ok',
    (error) => {
      if (error.name !== 'KubeError') throw error;
      return `${error.status} ${error.reason}`;
    },
  );

/** One case's namespace on a subject. Objects are named by their manifests. */
export class Scene {
  readonly kube: KubeApi;

  constructor(
    readonly subject: Subject,
    readonly namespace: string,
  ) {
    this.kube = subject.kube;
  }

  address(object, subresource?: 'status'): ObjectAddress {
    const type = typeOf(object);
    const { name, namespace = this.namespace } = object.metadata;
    return { type, name, subresource, ...(type.namespaced && { namespace }) };
  }

  get(object): Promise<any> {
    return this.kube.get(this.address(object));
  }

  create(object, { fieldManager = 'ann', dryRun = false } = {}): Promise<any> {
    return this.kube.create(this.address(object), object, { fieldManager, dryRun });
  }

  apply(object, { fieldManager = 'ann', dryRun = false } = {}): Promise<any> {
    return this.kube.apply(this.address(object), object, { fieldManager, dryRun });
  }

  patch(object, patch, { fieldManager = 'bob', dryRun = false, subresource = undefined } = {}): Promise<any> {
    return this.kube.patch(this.address(object, subresource), patch, { fieldManager, dryRun });
  }

  delete(live, deletion = {}) {
    return this.kube.delete(this.address(live), {
      uid: live.metadata.uid,
      propagationPolicy: 'Background',
      ...deletion,
    });
  }

  async list(query: ListQuery) {
    const list = { items: [] as any[], version: '' };
    for await (const page of this.kube.list({ namespace: this.namespace, ...query })) {
      list.items.push(...page.items);
      list.version = page.resourceVersion;
    }
    return list;
  }

  async pods() {
    return (await this.list({ type: PODS })).items;
  }

  /** Waits until the live object matches `shape`, and returns the object. */
  becomes(object, shape) {
    return this.subject.until(async () => {
      const live = await this.get(object);
      expect(live).toMatchObject(shape);
      return live;
    });
  }

  goes(object) {
    return this.subject.until(async () => expect(await this.get(object)).toBeUndefined());
  }

  /** Waits until exactly `count` pods are running, and returns them. */
  running(count: number) {
    return this.subject.until(async () => {
      const pods = (await this.pods()).filter(({ status }) => status.phase === 'Running');
      expect(pods).toHaveLength(count);
      return pods;
    });
  }
}

export type Cases = Record<string, (scene: Scene) => Promise<void>>;

/** The `managedFields` that the agent gives an object before it adopts it. */
export function ownersAfterAdoption(live, manifest) {
  const intent = { manifest, body: manifest, previous: new FieldSet(), isAdoption: true };
  return ownersForApply(live, { ...intent, servedVersions: [live.apiVersion] });
}
