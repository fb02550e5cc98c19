import { type JsonObject, numberAt, objectsAt, stringAt } from '../../base/json.js';
import { behaviorOf, succeedsOnStop } from './behavior.js';
import {
  type ContainerRole,
  LOOKUP_RETRY_MS,
  type PodEvent,
  SIGTERM_EXIT_CODE,
  SimulatedContainer,
  type Sync,
} from './container.js';
import { type FindObject, mountError, volumeReferences } from './references.js';

export type PodOutcome = 'Succeeded' | 'Failed' | 'Killed';

export interface SyncResult {
  readonly events: readonly PodEvent[];
  /** When something next happens to the pod, if nothing changes. */
  readonly wakeAt: number;
  /** Set if the pod waits for its ConfigMaps and Secrets to be read. */
  readonly needsObjects: boolean;
}

const EXIT_CODES: Record<PodOutcome, number> = { Succeeded: 0, Failed: 1, Killed: SIGTERM_EXIT_CODE };
const DEADLINE_EXCEEDED = {
  reason: 'DeadlineExceeded',
  message: 'Pod was active on the node longer than the specified deadline',
};

/** What has happened to a pod on its node, which the API server may not know yet. It does no I/O. */
export class PodLifecycle {
  readonly seenAt: number;
  /** Init containers first, in the order in which they start. */
  readonly containers: readonly SimulatedContainer[];
  mountedAt: number | undefined;
  initializedAt: number | undefined;
  ready = false;
  readyChangedAt: number;
  /** Whether a main container has ever started. */
  hasStarted = false;
  /** How the pod's run ended. A pod that stays in CrashLoopBackOff has an outcome, but has not `ended`. */
  outcome: PodOutcome | undefined;
  ended = false;
  /** Set if the kubelet itself failed the pod. */
  failure: { readonly reason: string; readonly message: string } | undefined;
  #mountAt = 0;
  #problem: string | undefined;

  constructor(pod: JsonObject, now: number) {
    this.seenAt = this.readyChangedAt = now;
    this.containers = specsOf(pod).map(([spec, role]) => new SimulatedContainer(spec, role));
  }

  /** Brings the pod up to `now`. `find` must have just been read, if it is given. */
  sync(pod: JsonObject, now: number, find?: FindObject): SyncResult {
    const result = { events: [] as PodEvent[], wakeAt: Infinity, needsObjects: false };
    const sync: Sync = {
      pod,
      now,
      requested: behaviorOf(pod),
      objects: () => {
        result.needsObjects = !find;
        return find;
      },
      emit: (event) => void result.events.push(event),
      wakeAt: (time) => void (result.wakeAt = Math.min(result.wakeAt, time)),
    };
    if (stringAt(pod, 'metadata', 'deletionTimestamp') !== undefined) {
      this.end(succeedsOnStop(pod) ? 'Succeeded' : 'Killed', now);
    }
    if (!this.ended) this.#enforceDeadline(sync);
    if (!this.ended && this.#mount(sync)) this.#runContainers(sync);
    return result;
  }

  /** Stops every container. A later call keeps the first outcome. */
  end(how: PodOutcome, now: number): void {
    for (const container of this.containers) container.stop(EXIT_CODES[how], now);
    this.outcome ??= how;
    this.ended = true;
    this.#updateReadiness(now);
  }

  #enforceDeadline(sync: Sync): void {
    const deadline = this.seenAt + (numberAt(sync.pod, 'spec', 'activeDeadlineSeconds') ?? Infinity) * 1000;
    if (sync.now < deadline) return sync.wakeAt(deadline);
    this.failure = DEADLINE_EXCEEDED;
    sync.emit({ type: 'Normal', ...DEADLINE_EXCEEDED });
    this.end('Killed', sync.now);
  }

  #mount(sync: Sync): boolean {
    if (this.mountedAt !== undefined) return true;
    const volumes = [...volumeReferences(sync.pod)];
    if (volumes.length > 0 && sync.now >= this.#mountAt) {
      const find = sync.objects();
      if (!find) return false;
      const errors = volumes.flatMap(([name, references]) => mountError(name, references, find) ?? []);
      for (const message of errors) sync.emit({ type: 'Warning', reason: 'FailedMount', message });
      if (errors.length > 0) this.#mountAt = sync.now + LOOKUP_RETRY_MS;
    }
    if (sync.now < this.#mountAt) sync.wakeAt(this.#mountAt);
    else this.mountedAt = sync.now;
    return this.mountedAt !== undefined;
  }

  #runContainers(sync: Sync): void {
    const { problem } = sync.requested;
    // A pod that already runs has no waiting message to show a wrong annotation in.
    if (problem !== undefined && problem !== this.#problem) {
      sync.emit({ type: 'Warning', reason: 'Failed', message: `Error: ${problem}` });
    }
    this.#problem = problem;
    for (const [index, [spec]] of specsOf(sync.pod).entries()) this.containers[index]?.respecify(spec);
    for (const container of this.containers) {
      if (container.role === 'main') this.initializedAt ??= sync.now;
      container.advance(sync);
      if (this.initializedAt === undefined && !isInitialized(container)) break;
    }
    this.#settle(sync);
    this.#updateReadiness(sync.now);
  }

  #settle(sync: Sync): void {
    const main = this.containers.filter(({ role }) => role === 'main');
    this.hasStarted = main.some(({ runs }) => runs > 0);
    const outcome = main.every(({ exits }) => exits[0]?.exitCode === 0) ? 'Succeeded' : 'Failed';
    const initFailed = this.containers.some((each) => each.role === 'init' && each.done && !isInitialized(each));
    if (initFailed || main.every((each) => each.exitedForGood(sync))) this.outcome ??= outcome;
    // What still runs is a sidecar.
    if (initFailed || main.every(({ done }) => done)) this.end('Killed', sync.now);
  }

  #updateReadiness(now: number): void {
    const ready = this.containers.every((each) => each.ready);
    if (ready !== this.ready) [this.ready, this.readyChangedAt] = [ready, now];
  }
}

/** Whether an init container or sidecar lets the next container start. */
export function isInitialized({ role, ready, started }: SimulatedContainer): boolean {
  return role === 'sidecar' ? started : ready;
}

function specsOf(pod: JsonObject): [JsonObject, ContainerRole][] {
  return [
    ...objectsAt(pod, 'spec', 'initContainers').map((spec): [JsonObject, ContainerRole] => [
      spec,
      spec.restartPolicy === 'Always' ? 'sidecar' : 'init',
    ]),
    ...objectsAt(pod, 'spec', 'containers').map((spec): [JsonObject, ContainerRole] => [spec, 'main']),
  ];
}
