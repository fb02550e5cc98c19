import { type JsonObject, numberAt, objectAt, stringAt } from '../../base/json.js';
import {
  type Behavior,
  FAILING_PROBES,
  type PodBehavior,
  defaultBehavior,
  probeField,
  restartPolicyOf,
} from './behavior.js';
import { describePod, goDuration, isMissingImage, probeOutput, pullError } from './kubelet-messages.js';
import { type FindObject, envError, envReferences } from './references.js';

export interface PodEvent {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
  /** Names the container, if the Event is about one. */
  readonly fieldPath?: string;
}

/** One pass of the kubelet over a pod. */
export interface Sync {
  readonly pod: JsonObject;
  readonly requested: PodBehavior;
  readonly now: number;
  /** Returns undefined if the pod's ConfigMaps and Secrets have not been read. Another pass then follows with them. */
  objects(): FindObject | undefined;
  emit(event: PodEvent): void;
  /** Asks for another pass. */
  wakeAt(time: number): void;
}

export interface Exit {
  readonly exitCode: number;
  readonly reason: string;
  readonly startedAt: number;
  readonly finishedAt: number;
}

export type ContainerRole = 'main' | 'init' | 'sidecar';

export const SIGTERM_EXIT_CODE = 143;
export const SIGKILL_EXIT_CODE = 137;
/** How often a missing ConfigMap or Secret is looked for. A real kubelet waits up to two minutes. */
export const LOOKUP_RETRY_MS = 1000;
const LONGEST_BACK_OFF_MS = 300_000;

const EXITING: ReadonlySet<Behavior> = new Set(['succeed', 'fail', 'crash', 'oom']);
/** After the first run, these exit too quickly to be seen running, so the pod stays in CrashLoopBackOff. */
const EXITING_FOR_GOOD: ReadonlySet<Behavior> = new Set(['succeed', 'fail']);

/** The life of one container: pulling, starting, probing, exiting and backing off. It does no I/O. */
export class SimulatedContainer {
  readonly name: string;
  readonly role: ContainerRole;
  /** Set while the container runs. */
  startedAt: number | undefined;
  runs = 0;
  ready = false;
  /** Whether the container runs and has passed its startup probe. */
  started = false;
  /** Set once the container has exited and will not be restarted. */
  done = false;
  /** The last two exits, newest first. */
  exits: readonly Exit[] = [];
  waiting: { readonly reason: string; readonly message: string } | undefined;
  #spec: JsonObject;
  #failedPulls = 0;
  #failedProbes = 0;
  #probeAt = 0;
  /** The next attempt to start, and when the kubelet reports that it is backing off until then. */
  #retry: { readonly at: number; backOff?: { readonly from: number; report(sync: Sync): void } } = { at: 0 };

  constructor(spec: JsonObject, role: ContainerRole) {
    this.name = stringAt(spec, 'name') ?? '';
    this.role = role;
    this.#spec = spec;
  }

  get image(): string {
    return stringAt(this.#spec, 'image') ?? '';
  }

  /** Takes a new version of the container's spec. A corrected image is pulled at once. */
  respecify(spec: JsonObject): void {
    if (spec.image !== this.#spec.image) [this.#retry, this.#failedPulls] = [{ at: 0 }, 0];
    this.#spec = spec;
  }

  advance(sync: Sync): void {
    // A container can start, exit and restart in one pass. The second exit always leads to a back-off.
    while (!this.done && (this.startedAt !== undefined || this.#tryToStart(sync))) {
      this.#run(sync);
      if (this.startedAt !== undefined) return;
    }
  }

  /** Ends the container for good, because its pod ends. */
  stop(exitCode: number, now: number): void {
    if (this.startedAt !== undefined) this.#recordExit(exitCode, now);
    this.waiting = undefined;
    this.done = true;
  }

  /** Whether the container ends its pod's run although the pod stays. */
  exitedForGood(sync: Sync): boolean {
    return this.done || (this.exits.length > 0 && EXITING_FOR_GOOD.has(this.#behavior(sync)));
  }

  #isChosen({ requested }: Sync): boolean {
    return requested.container === undefined ? this.role === 'main' : requested.container === this.name;
  }

  #behavior(sync: Sync): Behavior {
    const { behavior, container } = sync.requested;
    if (this.#isChosen(sync) || (behavior === 'pending' && container === undefined)) return behavior;
    return { main: defaultBehavior(sync.pod), init: 'succeed' as const, sidecar: 'run' as const }[this.role];
  }

  #tryToStart(sync: Sync): boolean {
    if (this.#isBackingOff(sync)) return false;
    if (this.#behavior(sync) === 'pending') {
      const { problem } = sync.requested;
      this.waiting = problem === undefined ? undefined : { reason: 'CreateContainerConfigError', message: problem };
      return false;
    }
    if (!this.#pull(sync) || !this.#configure(sync)) return false;
    this.startedAt = sync.now;
    this.runs += 1;
    this.waiting = undefined;
    this.#failedProbes = this.#probeAt = 0;
    return true;
  }

  #isBackingOff(sync: Sync): boolean {
    const retry = this.#retry;
    if (retry.backOff && sync.now >= retry.backOff.from) {
      retry.backOff.report(sync);
      retry.backOff = undefined;
    }
    if (sync.now >= retry.at) return false;
    sync.wakeAt(retry.backOff?.from ?? retry.at);
    return true;
  }

  #pull(sync: Sync): boolean {
    const { image } = this;
    if (this.#behavior(sync) !== 'fail-pull' && !isMissingImage(image)) return true;
    if (this.#spec.imagePullPolicy === 'Never') {
      const message = `Container image "${image}" is not present with pull policy of Never`;
      if (this.waiting?.message === message) return false;
      this.#emit(sync, 'Warning', 'ErrImageNeverPull', message);
      return this.#cannotStart(sync, 'ErrImageNeverPull', message, 'ErrImageNeverPull');
    }
    const error = pullError(image);
    this.#emit(sync, 'Normal', 'Pulling', `Pulling image "${image}"`);
    this.#emit(sync, 'Warning', 'Failed', `Failed to pull image "${image}": ${error}`);
    const report = (later: Sync): void => {
      const message = `Back-off pulling image "${image}"`;
      this.#emit(later, 'Normal', 'BackOff', message);
      this.#cannotStart(later, 'ImagePullBackOff', `${message}: ErrImagePull: ${error}`, 'ImagePullBackOff');
    };
    const from = sync.now + noticeMs(sync);
    this.#retry = { at: sync.now + backOffMs(sync, this.#failedPulls++), backOff: { from, report } };
    sync.wakeAt(from);
    return this.#cannotStart(sync, 'ErrImagePull', error, 'ErrImagePull');
  }

  #configure(sync: Sync): boolean {
    const references = envReferences(this.#spec);
    if (references.length === 0) return true;
    const find = sync.objects();
    if (!find) return false;
    const error = envError(references, stringAt(sync.pod, 'metadata', 'namespace') ?? '', find);
    if (error === undefined) return true;
    this.#retry = { at: sync.now + LOOKUP_RETRY_MS };
    sync.wakeAt(this.#retry.at);
    return this.#cannotStart(sync, 'CreateContainerConfigError', error, error);
  }

  #cannotStart(sync: Sync, reason: string, message: string, error: string): false {
    this.waiting = { reason, message };
    this.#emit(sync, 'Warning', 'Failed', `Error: ${error}`);
    return false;
  }

  #run(sync: Sync): void {
    const behavior = this.#behavior(sync);
    const has = (probe: string): boolean => objectAt(this.#spec, probeField(probe)) !== undefined;
    // A program that is about to crash answers no probe, so it is only ready if it has none.
    const crashes = behavior === 'crash' || behavior === 'oom';
    const fails = (probe: string): boolean => has(probe) && (crashes || FAILING_PROBES[behavior] === probe);
    this.started = !fails('Startup');
    this.ready = this.role !== 'init' && this.started && behavior !== 'hang' && !fails('Readiness');
    if (EXITING.has(behavior)) this.#exitInTime(sync, behavior);
    else this.#probe(sync, FAILING_PROBES[behavior]);
  }

  #exitInTime(sync: Sync, behavior: Behavior): void {
    const isInstant = (this.role === 'init' && !this.#isChosen(sync)) || this.exitedForGood(sync);
    const exitAt = (this.startedAt ?? 0) + (isInstant ? 0 : sync.requested.afterMs);
    if (sync.now < exitAt) sync.wakeAt(exitAt);
    else if (behavior === 'oom') this.#exit(sync, SIGKILL_EXIT_CODE, 'OOMKilled');
    else this.#exit(sync, behavior === 'succeed' ? 0 : (sync.requested.exitCode ?? 1));
  }

  #probe(sync: Sync, type: string | undefined): void {
    const probe = type === undefined ? undefined : objectAt(this.#spec, probeField(type));
    if (type === undefined || !probe) return;
    this.#probeAt ||= (this.startedAt ?? 0) + (numberAt(probe, 'initialDelaySeconds') ?? 0) * 1000;
    if (sync.now >= this.#probeAt) {
      this.#emit(sync, 'Warning', 'Unhealthy', `${type} probe failed: ${probeOutput(sync.pod, this.#spec, probe)}`);
      this.#probeAt = sync.now + (numberAt(probe, 'periodSeconds') ?? 10) * 1000;
      this.#failedProbes += 1;
    }
    if (type === 'Readiness' || this.#failedProbes < (numberAt(probe, 'failureThreshold') ?? 3)) {
      sync.wakeAt(this.#probeAt);
      return;
    }
    const next = this.#restarts(sync, SIGTERM_EXIT_CODE) ? ', will be restarted' : '';
    this.#emit(sync, 'Normal', 'Killing', `Container ${this.name} failed ${type.toLowerCase()} probe${next}`);
    this.#exit(sync, sync.requested.exitCode ?? SIGTERM_EXIT_CODE);
  }

  #restarts(sync: Sync, exitCode: number): boolean {
    const policy = restartPolicyOf(sync.pod);
    if (this.role === 'sidecar' || (policy === 'Always' && this.role === 'main')) return true;
    if (policy === 'OnFailure' && this.#behavior(sync) === 'fail') return false;
    return policy !== 'Never' && exitCode !== 0;
  }

  #exit(sync: Sync, exitCode: number, reason?: string): void {
    this.#recordExit(exitCode, sync.now, reason);
    this.done = !this.#restarts(sync, exitCode);
    this.ready = this.role === 'init' && exitCode === 0;
    const from = sync.now + (this.exitedForGood(sync) ? 0 : noticeMs(sync));
    // The first restart has no back-off.
    if (this.runs === 1) {
      this.#retry = { at: from };
      return;
    }
    const waitMs = backOffMs(sync, this.runs - 2);
    const report = (later: Sync): void => {
      const pod = describePod(later.pod);
      const message = `back-off ${goDuration(waitMs)} restarting failed container=${this.name} pod=${pod}`;
      this.waiting = { reason: 'CrashLoopBackOff', message };
      this.#emit(later, 'Warning', 'BackOff', `Back-off restarting failed container ${this.name} in pod ${pod}`);
    };
    this.#retry = { at: sync.now + waitMs, backOff: { from, report } };
  }

  #recordExit(exitCode: number, now: number, reason = exitCode === 0 ? 'Completed' : 'Error'): void {
    this.exits = [{ exitCode, reason, startedAt: this.startedAt ?? now, finishedAt: now }, ...this.exits.slice(0, 1)];
    this.startedAt = undefined;
    this.ready = this.started = false;
  }

  #emit(sync: Sync, type: PodEvent['type'], reason: string, message: string): void {
    const fieldPath = `spec.${this.role === 'main' ? 'containers' : 'initContainers'}{${this.name}}`;
    sync.emit({ type, reason, message, fieldPath });
  }
}

function backOffMs({ requested }: Sync, earlierBackOffs: number): number {
  return Math.min(requested.backOffMs * 2 ** earlierBackOffs, LONGEST_BACK_OFF_MS);
}

/** How long an exit or a failed pull shows in the status before the kubelet's next pass replaces it. */
function noticeMs({ requested }: Sync): number {
  return Math.min(requested.backOffMs / 2, 1000);
}
