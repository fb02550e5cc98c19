import { type JsonObject, isObject, objectAt, objectsAt, stringAt } from '../base/json.js';
import { systemClock as clock } from '../runtime/clock.js';
import type { ApiClient } from './api-client.js';
import { type Nodes, nodeNames, registerNodes } from './nodes.js';
import { type JournalEntry, SimulatedPod, podPath } from './pods/simulated-pod.js';

export interface Kubelet {
  /** Ends a running pod now, and resolves once the API server has stored the pod's final status. */
  finish(namespace: string, name: string, outcome: 'Succeeded' | 'Failed'): Promise<void>;
  /**
   * Every start and end of a pod, oldest first. A pod that starts has a `Started` entry and, once it ends, one entry
   * with its outcome.
   */
  journal(): JournalEntry[];
}

const BOUND_PODS = `/api/v1/pods?fieldSelector=${encodeURIComponent('spec.nodeName!=')}`;
const RELIST_MS = 250;

/** Simulates the kubelets of all of a member's nodes. Pods get a status, but no container runs. */
export class SimulatedKubelet implements Kubelet {
  readonly #client: ApiClient;
  readonly #journal: JournalEntry[] = [];
  /** The pods on the simulated nodes, by UID. */
  readonly #pods = new Map<string, SimulatedPod>();
  #nodes = new Set<string>();
  #stopping = new AbortController();
  #following: Promise<void> = Promise.resolve();

  constructor(client: ApiClient) {
    this.#client = client;
  }

  journal(): JournalEntry[] {
    return [...this.#journal];
  }

  async finish(namespace: string, name: string, outcome: 'Succeeded' | 'Failed'): Promise<void> {
    const object = await this.#client.expect('GET', podPath(namespace, name));
    // The caller may know of the pod before the kubelet's watch has delivered it.
    const pod = isObject(object) ? (this.#pods.get(uidOf(object)) ?? this.#observe(object)) : undefined;
    await pod?.settled();
    if (!pod?.running) throw new Error(`Pod ${namespace}/${name} is not running, so it cannot finish.`);
    await pod.finish(outcome);
  }

  async start(nodes: Required<Nodes>): Promise<void> {
    await this.setNodes(nodes);
    this.#stopping = new AbortController();
    this.#following = this.#follow(this.#stopping.signal);
  }

  async setNodes(nodes: Required<Nodes>): Promise<void> {
    const wanted = nodeNames(nodes);
    // Accept pods on both the old and the new nodes during the change, because the scheduler may bind to either.
    this.#nodes = new Set([...this.#nodes, ...wanted]);
    await registerNodes(this.#client, nodes);
    this.#nodes = new Set(wanted);
    await Promise.all([...this.#pods.values()].filter((pod) => !this.#nodes.has(pod.node)).map((pod) => pod.evict()));
  }

  /** Kills every pod, as a power cut would. The journal is kept. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    for (const uid of this.#pods.keys()) this.#forget(uid);
    this.#client.disconnect();
    await this.#following;
  }

  async #follow(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      // The API server can be down for any length of time. Pods keep running meanwhile, and the next list catches up.
      await this.#listAndWatch(signal).catch(() => clock.sleep(RELIST_MS, signal));
    }
  }

  async #listAndWatch(signal: AbortSignal): Promise<void> {
    const known = [...this.#pods.keys()];
    const list = await this.#client.expect('GET', BOUND_PODS);
    signal.throwIfAborted();
    const listed = new Map(objectsAt(list, 'items').map((object) => [uidOf(object), object]));
    for (const uid of known) if (!listed.has(uid)) this.#forget(uid);
    for (const object of listed.values()) this.#observe(object);
    const version = stringAt(list, 'metadata', 'resourceVersion') ?? '';
    const path = `${BOUND_PODS}&watch=true&timeoutSeconds=60&resourceVersion=${version}`;
    await this.#client.watch(path, signal, (event) => {
      signal.throwIfAborted();
      const object = objectAt(event, 'object');
      if (!object || event.type === 'ERROR') throw new Error("The kubelet's watch of pods has expired.");
      if (event.type === 'DELETED') this.#forget(uidOf(object));
      else this.#observe(object);
    });
  }

  #observe(object: JsonObject): SimulatedPod | undefined {
    let pod = this.#pods.get(uidOf(object));
    if (!pod) {
      if (!this.#nodes.has(stringAt(object, 'spec', 'nodeName') ?? '')) return undefined;
      pod = new SimulatedPod(object, this.#client, (entry) => this.#journal.push(entry));
      this.#pods.set(uidOf(object), pod);
    }
    pod.update(object);
    return pod;
  }

  #forget(uid: string): void {
    this.#pods.get(uid)?.remove();
    this.#pods.delete(uid);
  }
}

function uidOf(pod: JsonObject): string {
  return stringAt(pod, 'metadata', 'uid') ?? '';
}
