import { type Manifest, type ResourceKey, keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import type { JsonObject } from '../../../src/base/json.js';
import type { KubeApi, LiveObject } from '../../../src/kube/api.js';
import { clientOf } from './client.js';
import { type Controller, transitionsOf } from './controllers/controller.js';
import { deploymentController } from './controllers/deployments.js';
import { definitionController, garbageCollector, namespaceController } from './controllers/garbage.js';
import { expiryOf, jobController, ttlController } from './controllers/jobs.js';
import { Kubelet, type Nodes } from './controllers/kubelet.js';
import { DeploymentPods, type Trouble } from './deployment-pods.js';
import type { DeleteOptions, PodEvent, Transition, Write } from './events.js';
import { ApiServer } from './server.js';
import { Storage, type StorageSnapshot } from './storage.js';

export type { DeleteOptions, PodEvent, Transition, Write };

export interface ModelClusterOptions {
  readonly clock: { now(): number };
  /** Gives each object's UID. It must never repeat, not after a wipe or a restore either. */
  readonly newId: () => string;
  /**
   * Default: one node with 8 cores, 32Gi and 110 pods. Agents report this capacity, but the model does not enforce it.
   */
  readonly nodes?: Nodes;
  /** Admission of a new object, which may change it or throw. */
  readonly admit?: (object: LiveObject) => LiveObject;
}

export type ClusterSnapshot = StorageSnapshot;

const MOST_ROUNDS = 1000;

/**
 * A deterministic in-memory cluster with no timers: it changes only when it is called. The objects that it returns are
 * not copies, so never modify one. test/contract compares the model with a real control plane.
 */
export class ModelCluster {
  /** By Deployment, the troubles that its pods have shown to those who listed them. */
  readonly troublesSeen = new Map<ResourceKey, Set<Trouble>>();
  readonly #options: ModelClusterOptions;
  readonly #storage = new Storage();
  readonly #server: ApiServer;
  readonly #kubelet: Kubelet;
  readonly #jobs: ReturnType<typeof jobController>;
  readonly #controllers: readonly Controller[];
  readonly #unhealthy = new Set<(deployment: LiveObject) => boolean>();
  readonly #unhealthyKeys = new Map<ResourceKey, Trouble>();
  readonly #pods: DeploymentPods;
  #pending: { transitions: readonly Transition[]; changes: number; until: number } | undefined;

  constructor(options: ModelClusterOptions) {
    this.#options = options;
    const server = (this.#server = new ApiServer(this.#storage, options));
    this.#kubelet = new Kubelet(server);
    this.#jobs = jobController(server);
    const isHealthy = (deployment: LiveObject) => !this.troubleOf(deployment);
    this.#pods = new DeploymentPods(options.clock, (deployment) => {
      const trouble = this.troubleOf(deployment);
      if (trouble) this.#noteTrouble(keyOfManifest(deployment), trouble);
      return trouble;
    });
    this.#controllers = [
      definitionController(server),
      deploymentController(server, isHealthy),
      this.#jobs,
      ...this.#kubelet.controllers,
      ttlController(server),
      garbageCollector(server),
      namespaceController(server),
    ];
    this.#install();
  }

  /**
   * Each call does all its work before it returns its promise. A list is read at its first `next()`, and is one page.
   * A watch gives what the log holds after its version, then waits. It ends only by its signal or `endWatches`.
   */
  api(actor: string): KubeApi {
    return clientOf(this.#server, actor, (query) =>
      this.#pods.list(query, this.#storage.ofKind('Deployment.apps').values()),
    );
  }

  /** Called as each write is made. A listener must not write. */
  onWrite(listener: (write: Write) => void): void {
    this.#server.listeners.push(listener);
  }

  onPod(listener: (event: PodEvent) => void): void {
    this.#kubelet.listeners.push(listener);
  }

  /** The cluster's resourceVersion, which changes with each write that changes an object. */
  get revision(): number {
    return this.#storage.revision;
  }

  /** By `group/kind/namespace/name`. */
  get(key: ResourceKey): LiveObject | undefined {
    return this.#storage.get(key);
  }

  /** All objects, or those of a kind such as `Job.batch` or `Pod`. */
  objects(groupKind?: string): LiveObject[] {
    return groupKind === undefined ? this.#storage.all() : [...this.#storage.ofKind(groupKind).values()];
  }

  /**
   * Like `kubectl apply --server-side --force-conflicts`. `apply`, `patch` and `delete` are synchronous, and throw
   * KubeErrors.
   */
  apply(actor: string, manifest: Manifest, fieldManager = actor): LiveObject {
    return this.#server.apply(actor, this.#server.addressOf(manifest), manifest, { fieldManager });
  }

  /** A JSON merge patch. Undefined if there is no such object. */
  patch(actor: string, key: ResourceKey, patch: JsonObject, fieldManager = actor): LiveObject | undefined {
    const object = this.get(key);
    return object && this.#server.patch(actor, this.#server.addressOf(object), patch, { fieldManager });
  }

  /** Without a `propagationPolicy` the API's default holds, which orphans a Job's pods. */
  delete(actor: string, key: ResourceKey, options: DeleteOptions = {}): void {
    this.#server.delete(actor, key, options);
  }

  /**
   * The steps that the controllers, scheduler and kubelet could take now, in a fixed order. Pods end only by
   * `finishPod`.
   */
  pending(): readonly Transition[] {
    const { changes } = this.#storage;
    if (this.#pending?.changes !== changes || this.#options.clock.now() >= this.#pending.until) {
      const transitions = this.#controllers.flatMap(transitionsOf);
      this.#pending = { transitions, changes, until: this.nextDue() ?? Infinity };
    }
    return this.#pending.transitions;
  }

  /** Runs transitions until there are none, or none that `allow` lets through. Gives how many it ran. */
  settle(allow: (transition: Transition) => boolean = () => true): number {
    for (let round = 0, count = 0; round < MOST_ROUNDS; round++) {
      const transitions = this.pending().filter(allow);
      if (transitions.length === 0) return count;
      for (const transition of transitions) transition.run();
      count += transitions.length;
    }
    throw new Error(
      `The cluster does not settle: ${this.pending().map(({ controller, key }) => `${controller} ${key}`)}`,
    );
  }

  /**
   * The next time at which a transition becomes possible without any write, which is when a finished Job's TTL ends.
   */
  nextDue(): number | undefined {
    const now = this.#options.clock.now();
    const times = this.objects('Job.batch').flatMap((job) => expiryOf(job) ?? []);
    const later = times.filter((time) => time > now);
    return later.length > 0 ? Math.min(...later) : undefined;
  }

  /** Pods whose containers run, those that are being deleted included. Only Jobs make pods. */
  runningPods(): LiveObject[] {
    return this.#kubelet.running();
  }

  /** Makes a running pod exit. Returns false if the pod is not running. */
  finishPod(pod: LiveObject, outcome: 'Succeeded' | 'Failed'): boolean {
    return this.#kubelet.finish(pod, outcome);
  }

  /** An unhealthy Deployment gets no available replicas, from its controller's next step on. */
  setHealthy(key: ResourceKey, healthy: boolean, trouble: Trouble = 'Probe'): void {
    this.#pending = undefined;
    if (healthy && this.#unhealthyKeys.get(key) === 'Crash') this.#pods.restarted(key);
    if (healthy) this.#unhealthyKeys.delete(key);
    else this.#unhealthyKeys.set(key, trouble);
    // A container that has been restarted still shows its crash.
    if (!healthy && trouble === 'Crash') this.#noteTrouble(key, trouble);
  }

  troubleOf(deployment: LiveObject): Trouble | undefined {
    const isBroken = [...this.#unhealthy].some((rule) => rule(deployment));
    return isBroken ? 'Image' : this.#unhealthyKeys.get(keyOfManifest(deployment));
  }

  #noteTrouble(key: ResourceKey, trouble: Trouble): void {
    this.troublesSeen.set(key, (this.troublesSeen.get(key) ?? new Set<Trouble>()).add(trouble));
  }

  /** Makes every matching Deployment unhealthy, such as those with a bad image. Returns a function that undoes this. */
  breakDeployments(matches: (deployment: LiveObject) => boolean): () => void {
    this.#unhealthy.add(matches);
    this.#pending = undefined;
    return () => {
      this.#unhealthy.delete(matches);
      this.#pending = undefined;
    };
  }

  /** Drops the change log, as etcd compaction does. A watch or list at an earlier version then fails with 410. */
  compact(): void {
    this.#storage.compact();
  }

  /** Ends each open watch cleanly, as the server does after a while. */
  endWatches(): void {
    this.#storage.endWatches();
  }

  /**
   * Replaces the cluster with an empty one. Write listeners are not called, running pods are `Killed`, and watches
   * break.
   */
  wipe(): void {
    this.restore({ objects: [], revision: this.#storage.revision });
    this.#install();
  }

  /** Takes a backup for `restore`. This is cheap, because no object is copied. */
  snapshot(): ClusterSnapshot {
    return this.#storage.snapshot();
  }

  /**
   * Restores a snapshot like an etcd backup: resource versions go back, watches break, and write listeners are not
   * called. Running pods that the backup lacks are `Killed`. Pods that were running in the backup and have ended since
   * are `Started` again.
   */
  restore(snapshot: ClusterSnapshot): void {
    this.#jobs.restart();
    this.#kubelet.across(() => this.#storage.restore(snapshot));
  }

  #install(): void {
    this.#server.quietly(() => {
      for (const name of ['default', 'kube-system']) {
        this.#server.insert('system:apiserver', { apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
      }
      this.#kubelet.register(this.#options.nodes);
    });
  }
}
