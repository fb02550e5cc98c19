import { messageOf } from '../../api/diagnostics.js';
import { type ResourceKey, identityOf, keyOf } from '../../api/kubernetes/identity.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import { objectsAt, sameJson } from '../../base/json.js';
import type { KubeApi, LiveObject, ListQuery, ResourceType } from '../../kube/api.js';
import { AUTOSCALERS, JOBS, NAMESPACES } from '../../kube/builtin-types.js';
import { Informer, type InformerOptions } from '../../kube/informer.js';
import { Trigger } from '../../runtime/trigger.js';
import type { AgentOptions } from '../options.js';
import { scaledBy } from './autoscalers.js';
import type { KindRules } from './kind-rules.js';
import { type Observation, type Termination, isHeld, observeObject, terminationOf } from './observation.js';

export interface CacheListeners {
  changed(key: ResourceKey): void;
  /** A hold began or ended. */
  namespaceChanged(name: string): void;
}

/** A CronJob's Job that is being deleted. */
export interface TerminatingJob extends Termination {
  readonly owner: ResourceKey;
}

/** A list that takes longer is not waited for. Its objects are read one by one meanwhile. */
const LIST_WAIT_MS = 10_000;

/** A watch that keeps failing, for some 12 seconds, no longer vouches for its objects. They are then read one by one. */
const BLIND_AFTER_FAILURES = 7;

const idOf = ({ apiVersion, plural }: ResourceType): string => `${apiVersion}/${plural}`;

function lingering(job: LiveObject): TerminatingJob | undefined {
  const termination = terminationOf(job);
  const name = objectsAt(job, 'metadata', 'ownerReferences').find(({ kind }) => kind === 'CronJob')?.name;
  if (!termination || typeof name !== 'string') return undefined;
  const owner = keyOf({ apiVersion: JOBS.apiVersion, kind: 'CronJob', namespace: job.metadata.namespace, name });
  return { ...termination, owner };
}

/** What watches tell us. It says when to look and spares us reads, but no write rests on it alone. */
export class ClusterCache {
  readonly #managed = new Map<string, Informer<Observation>>();
  readonly #contradicted = new WeakSet<Observation>();
  #holds: Informer<true> | undefined;
  #autoscalers: Informer<ResourceKey> | undefined;
  #jobs: Informer<TerminatingJob> | undefined;
  #scaled: Set<ResourceKey> | undefined;
  #starting: Promise<void>[] = [];

  constructor(
    private readonly kube: KubeApi,
    private readonly options: AgentOptions,
    private readonly rules: KindRules,
    private readonly events: CacheListeners,
  ) {}

  /** Watches the objects of these kinds that carry our label, and no others. */
  async watchKinds(types: readonly ResourceType[], signal: AbortSignal): Promise<void> {
    const wanted = new Map(types.map((type) => [idOf(type), type]));
    for (const [id, mirror] of this.#managed) {
      if (wanted.has(id)) continue;
      mirror.stop();
      this.#managed.delete(id);
    }
    for (const [id, type] of wanted) {
      if (this.#managed.has(id)) continue;
      const project = (object: LiveObject): Observation => observeObject(object, this.rules.interpreter);
      const query = { type, labelSelector: LABELS.fleet };
      this.#managed.set(
        id,
        this.#mirror(query, project, (key) => this.events.changed(key)),
      );
    }
    this.#followSurroundings(wanted.has('batch/v1/cronjobs'));

    const listed = new Trigger(this.options.clock);
    void Promise.all(this.#starting.splice(0)).then(() => listed.fire());
    await listed.wait(LIST_WAIT_MS, signal);
  }

  cached(type: ResourceType, key: ResourceKey): Observation | undefined {
    const mirror = this.#managed.get(idOf(type));
    const copy = mirror?.isSynced ? mirror.values.get(key) : undefined;
    return copy && /* mutant: contradicted-by-a-read */ this.#contradicted.has(copy) ? undefined : copy;
  }

  /** A watch may have missed events. Its copy does not count while the last read has shown something else. */
  checkAgainstRead(type: ResourceType, key: ResourceKey, read: Observation | undefined): void {
    const copy = this.#managed.get(idOf(type))?.values.get(key);
    if (!copy) return;
    if (sameJson(copy, read)) this.#contradicted.delete(copy);
    else this.#contradicted.add(copy);
  }

  isNamespaceHeld(key: ResourceKey): boolean {
    return this.#holds?.values.has(keyOf({ ...NAMESPACES, name: identityOf(key).namespace })) ?? false;
  }

  isAutoscaled(key: ResourceKey): boolean {
    return (this.#scaled ??= new Set(this.#autoscalers?.values.values())).has(key);
  }

  get terminatingJobs(): ReadonlyMap<ResourceKey, TerminatingJob> {
    return this.#jobs?.values ?? new Map<ResourceKey, TerminatingJob>();
  }

  /** Forgets everything. The next `follow` lists it anew. */
  stop(): void {
    for (const mirror of [...this.#managed.values(), this.#holds, this.#autoscalers, this.#jobs]) mirror?.stop();
    this.#managed.clear();
    this.#holds = this.#autoscalers = this.#jobs = this.#scaled = undefined;
  }

  #followSurroundings(hasCronJobs: boolean): void {
    this.#holds ??= this.#mirror(
      { type: NAMESPACES },
      (namespace) => isHeld(namespace) || undefined,
      (key) => this.events.namespaceChanged(identityOf(key).name),
    );
    this.#autoscalers ??= this.#mirror({ type: AUTOSCALERS }, scaledBy, (_, now, before) => {
      if (now === before) return;
      this.#scaled = undefined;
      for (const key of [now, before]) if (key) this.events.changed(key);
    });
    if (hasCronJobs) {
      this.#jobs ??= this.#mirror({ type: JOBS }, lingering, (_, now, before) => {
        const owner = (now ?? before)?.owner;
        if (owner) this.events.changed(owner);
      });
    } else {
      this.#jobs?.stop();
      this.#jobs = undefined;
    }
  }

  #mirror<Value>(
    query: ListQuery,
    project: InformerOptions<Value>['project'],
    onChange: InformerOptions<Value>['onChange'],
  ): Informer<Value> {
    const { clock, logger } = this.options;
    const onError = (error: unknown, failures: number): void => {
      logger.warn(`Cannot watch ${idOf(query.type)}: ${messageOf(error)}`);
      if (failures === BLIND_AFTER_FAILURES) for (const key of mirror.values.keys()) this.events.changed(key);
    };
    const mirror: Informer<Value> = new Informer({ kube: this.kube, clock, query, project, onChange, onError });
    this.#starting.push(mirror.started);
    return mirror;
  }
}
