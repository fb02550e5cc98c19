import type { Agent } from '../../../src/agent/agent.js';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import type { GitObject } from '../../../src/git/objects/codec.js';
import type { LiveObject } from '../../../src/kube/api.js';
import type { App, Home } from '../history/history.js';
import { ModelCluster } from '../model/cluster.js';
import type { Trouble } from '../model/deployment-pods.js';
import { Random } from '../runtime/random.js';
import { START_TIME, SECOND, type Timer } from '../runtime/scheduler.js';
import { Admission } from './admission.js';
import { AGENT_NAMESPACE, startAgent } from './daemons.js';
import type { Host } from './host.js';
import { admitCreation } from './immutable.js';
import { BAD_IMAGE, manifestOf } from './source-files.js';
import { APP, REVISION, keyOfApp, namespaceOf } from './source.js';
import type { World } from './world.js';

/** The actor name of any user of the cluster other than gitmada. */
export const OTHER_USER = 'other-user';
export const FLEET_LABEL = 'gitmada.io/fleet';

const CLAIMS = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', plural: 'persistentvolumeclaims', namespaced: true };

export const isOurs = ({ metadata }: LiveObject) => metadata.labels?.[FLEET_LABEL] !== undefined;

export const isBad = (deployment): boolean => deployment.spec.template.spec.containers[0].image.startsWith(BAD_IMAGE);

/**
 * A model cluster with its agents, driven by the virtual clock: controllers act in random order, pods finish, and other
 * users change objects.
 */
export class Site {
  readonly model: ModelCluster;
  readonly pods: Host[];
  readonly admission: Admission;
  /** The latest process of each agent pod. */
  readonly agents = new Map<string, Agent>();
  readonly disks = new Map<string, { commit: string; objects: GitObject[] }>();
  /** For each agent pod, a function that triggers its periodic resync. */
  readonly resyncs = new Map<string, () => void>();
  /** Whether an agent may have missed a change since the last resync. */
  hasMissedEvents = false;
  /** The keys that agents have read since the last wipe or restore, if there was one. */
  readSinceReset: Set<string> | undefined;
  /** The names of the Deployments that cannot become healthy here. */
  readonly unhealthy = new Set<string>();
  /** The keys of the Deployments that are in a crash loop, and since when. */
  readonly crashLoops = new Map<string, number>();
  stalledUntil = 0;
  readonly #random: Random;
  #tick: Timer | undefined;

  constructor(
    private readonly world: World,
    readonly name: string,
    /** What the agents' `--repo` names. */
    public home: Home,
  ) {
    const { history, scheduler } = world;
    let ids = 0;
    this.admission = new Admission(world);
    this.#random = new Random(history.seed, name);
    this.model = new ModelCluster({
      clock: { now: () => START_TIME + Math.floor(scheduler.now) },
      newId: () => `${name}-uid-${++ids}`,
      admit: admitCreation,
    });
    world.on('cluster-reset', (site: Site) => site === this && (this.readSinceReset = new Set()));
    this.model.breakDeployments(isBad);
    this.model.onWrite(({ key }) => key.includes(AGENT_NAMESPACE) || this.scheduleControllers());
    this.model.onPod(({ event, pod }) => event === 'Started' && this.#run(pod));
    this.pods = (history.setup.twoPods ? [1, 2] : [1]).map((pod) => startAgent(world, this, `${name}-${pod}`));
  }

  get isDead(): boolean {
    return this.pods[0].isDead;
  }

  setDead(isDead: boolean): void {
    for (const pod of this.pods) {
      pod.isDead = isDead;
      if (isDead) pod.kill(0);
      else pod.start();
    }
  }

  repoint(home: Home): boolean {
    if (home === this.home) return false;
    this.home = home;
    this.world.note(`the agents of ${this.name} get the --repo of ${home}`);
    for (const pod of this.pods) pod.terminate(5 * SECOND);
    return true;
  }

  setUnhealthy(app: App, isUnhealthy: boolean, trouble?: Trouble): boolean {
    if (app.kind !== 'Deployment' || this.unhealthy.has(app.name) === isUnhealthy) return false;
    this.unhealthy[isUnhealthy ? 'add' : 'delete'](app.name);
    this.model.setHealthy(keyOfApp(app), !isUnhealthy, trouble);
    this.scheduleControllers();
    return true;
  }

  appAt(key: string): App | undefined {
    return this.world.history.apps.find((app) => keyOfApp(app) === key);
  }

  /** An app's object, or for a Job those of all its shares. */
  objectsOf(app: App): LiveObject[] {
    if (app.kind !== 'Job') return [this.model.get(keyOfApp(app)) ?? []].flat();
    return this.model.objects('Job.batch').filter(({ metadata }) => metadata.labels?.[APP] === app.name);
  }

  resync(): void {
    this.hasMissedEvents = false;
    for (const resync of this.resyncs.values()) resync();
  }

  missEvent(): void {
    this.hasMissedEvents = true;
    this.world.count('watch events missed');
  }

  /**
   * Creates an object with the app's name as another user, replacing an existing one if that can be deleted at once.
   */
  createForeign(app: App): boolean {
    const { model } = this;
    const key = keyOfApp(app);
    const namespace = model.get(`/Namespace//${namespaceOf(app) ?? 'default'}`);
    if (!namespace || namespace.metadata.deletionTimestamp) return false;
    const old = model.get(key);
    if (old && (old.metadata.finalizers?.length || app.kind === 'Namespace' || app.kind === 'Job')) return false;
    if (old) model.delete(OTHER_USER, key, { propagationPolicy: 'Background' });
    if (model.get(key)) return false;
    const manifest = manifestOf({
      ...app,
      revision: OTHER_USER,
      ttl: undefined,
      cascade: undefined,
      keep: undefined,
      recreate: undefined,
      dropsFields: undefined,
      uses: undefined,
    });
    if (app.kind === 'Secret') manifest.data = { password: btoa(OTHER_USER) };
    if (app.kind === 'Job') manifest.spec.suspend = true;
    model.apply(OTHER_USER, manifest);
    return true;
  }

  drift(app: App): boolean {
    const [object] = this.managed(app);
    const patch = { metadata: { annotations: { [REVISION]: 'drifted' } } };
    return Boolean(object && app.kind !== 'Job' && this.model.patch(OTHER_USER, keyOfManifest(object), patch));
  }

  deleteByHand(app: App): boolean {
    const [object] = this.managed(app);
    if (object) this.model.delete(OTHER_USER, keyOfManifest(object), { propagationPolicy: 'Background' });
    return object !== undefined;
  }

  /** Schedules the next round of the cluster's controllers. */
  scheduleControllers(afterMs?: number): void {
    const { scheduler, faulty, history } = this.world;
    if (this.#tick && this.#tick.at <= scheduler.now + 20 * SECOND) return;
    if (this.#tick) this.#tick.run = undefined;
    const isSlow = faulty && this.#random.chance(history.setup.slow ?? 0);
    const delayMs = afterMs ?? this.#random.between(5, isSlow ? 20 * SECOND : 300);
    const tick = (this.#tick = scheduler.after(delayMs, () => {
      const transitions = [...this.model.pending(), ...this.#bindings()];
      const isStalled = scheduler.now < this.stalledUntil;
      for (const transition of isStalled ? [] : transitions) if (this.#random.chance(0.8)) transition.run();
      if (this.#tick === tick) this.#tick = undefined;
      const due = this.model.nextDue();
      if (transitions.length > 0) this.scheduleControllers();
      else if (due !== undefined)
        scheduler.after(due - START_TIME - scheduler.now + 1, () => this.scheduleControllers());
    }));
  }

  /** The transitions of a volume provisioner: one to bind each unbound PersistentVolumeClaim. */
  #bindings(): { run(): void }[] {
    const unbound = this.model.objects(CLAIMS.kind).filter(({ status }) => status?.phase !== 'Bound');
    return unbound.map(({ metadata: { namespace, name } }) => ({
      run: () => {
        const address = { type: CLAIMS, namespace, name, subresource: 'status' as const };
        const binding = this.model
          .api('system:binder')
          .patch(address, { status: { phase: 'Bound' } }, { fieldManager: 'binder' });
        // The PersistentVolumeClaim may have been deleted in the same round.
        binding.catch(() => undefined);
      },
    }));
  }

  managed(app: App): LiveObject[] {
    return this.objectsOf(app).filter(isOurs);
  }

  #run(pod: LiveObject): void {
    const random = this.#random;
    const outcome = random.chance(0.08) ? 'Failed' : 'Succeeded';
    const longestMs = this.world.faulty ? random.pick([1, 60, 200, 200]) * SECOND : 30 * SECOND;
    this.world.scheduler.after(random.between(50, longestMs), () => this.model.finishPod(pod, outcome));
  }
}
