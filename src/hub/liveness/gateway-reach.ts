import { messageOf, warningAt } from '../../api/diagnostics.js';
import { withoutTrailingSlash } from '../../base/urls.js';
import type { Clock } from '../../runtime/clock.js';
import { withTimeout } from '../../runtime/timeout.js';
import type { HubDiagnostic } from '../hub-log.js';

/** Sends a request to the gateway's public URL. Rejects with the reason unless this very process answers it. */
export type GatewayProbe = (url: string, signal: AbortSignal) => Promise<void>;

const PROBE_TIMEOUT_MS = 5000;
/** The URL is probed even while no heartbeat is overdue, so that the warning comes before a failover depends on it. */
const IDLE_PROBE_MS = 60_000;
const RETRY_PROBE_MS = 10_000;
/** After a failure, this many probes in a row must succeed, because an Ingress that is half down passes some. */
const SUCCESSES_TO_RECOVER = 3;
/** A new pod cannot reach itself until the Service lists it. */
const WARN_AFTER_MS = 30_000;
/** A serving hub writes about once a minute, and this hub may need another minute to see that. */
const OTHER_HUB_MS = 150_000;

interface ProbeFailure {
  readonly since: number;
  /** The first error's text. A warning whose text changes would be logged again. */
  readonly error: string;
  successes: number;
}

/** What is known of one public URL. Times are by the monotonic clock. */
interface UrlState {
  readonly url: string;
  provenAt: number;
  probedAt: number;
  hasAnswered: boolean;
  isProbing: boolean;
  failure?: ProbeFailure;
}

const normalized = (url: string): string => withoutTrailingSlash(url).toLowerCase();

/** Knows whether agents can reach this hub. If they cannot, missing heartbeats say nothing about their clusters. */
export class GatewayReach {
  #state?: UrlState;
  /** When this hub last saw another serving hub write, and the time before that. */
  #otherWritesAt: readonly [number, number] = [-Infinity, -Infinity];

  constructor(private readonly options: { probe?: GatewayProbe; clock: Clock; signal?: AbortSignal }) {}

  /** When a probe or a heartbeat last came in through the public URL. */
  get provenAt(): number {
    return this.#state?.provenAt ?? -Infinity;
  }

  get isProbeFailing(): boolean {
    return this.#state?.failure !== undefined;
  }

  /** For how long the probe that is under way has had no answer, or 0. */
  get unansweredMs(): number {
    return this.#state?.isProbing ? this.options.clock.elapsed() - this.#state.probedAt : 0;
  }

  /**
   * Some agents cannot get through, or get through to another hub, whatever the others do. Heartbeats do not outweigh a
   * probe that used to work: after a certificate has expired, open connections last for hours, and end one by one.
   */
  get isBroken(): boolean {
    const now = this.options.clock.elapsed();
    const hasStoppedAnswering = this.#state?.failure !== undefined && this.#state.hasAnswered;
    const hasOtherHub = now - this.#otherWritesAt[0] < OTHER_HUB_MS;
    return /* mutant: probe-stopped */ hasStoppedAnswering || /* mutant: other-hub */ hasOtherHub;
  }

  get warnings(): HubDiagnostic[] {
    const now = this.options.clock.elapsed();
    const { url, failure, hasAnswered } = this.#state ?? {};
    const warnings: HubDiagnostic[] = [];
    if (failure && now - failure.since >= WARN_AFTER_MS) {
      const effect = hasAnswered ? 'no cluster is failed over' : 'a dead cluster may not be failed over';
      const message = `The hub cannot reach its own gateway at ${url}, so ${effect}. Check the Ingress and the certificate, and that the hub's DNS, proxy settings and --ca-file let it call that URL. ${failure.error}`;
      warnings.push(warningAt(undefined, 'GatewayUnreachable', message));
    }
    // A single write may be the last one of the hub that this one took over from.
    if (now - this.#otherWritesAt[1] < 2 * OTHER_HUB_MS && now - this.#otherWritesAt[0] < OTHER_HUB_MS) {
      const message =
        'Another hub is serving the gateway too, so missing heartbeats are not counted, and no cluster is failed over. Give both hubs the same --lease and check that they reach its API server, or stop one.';
      warnings.push(warningAt(undefined, 'TwoActiveHubs', message));
    }
    return warnings;
  }

  /** `url` is `Fleet.spec.gateway`. */
  follow(url: string | undefined): void {
    if (url === this.#state?.url) return;
    const never = { provenAt: -Infinity, probedAt: -Infinity, hasAnswered: false };
    this.#state = url === undefined ? undefined : { url, ...never, isProbing: false };
  }

  /** An agent that dialled another URL, such as the Service's, proves nothing about the Ingress. */
  noteHeartbeat(url: string | undefined): void {
    const state = this.#state;
    if (state && (url === undefined || normalized(url) === normalized(state.url)))
      state.provenAt = this.options.clock.elapsed();
  }

  noteOtherWriter(): void {
    this.#otherWritesAt = [this.options.clock.elapsed(), this.#otherWritesAt[0]];
  }

  /** Starts a probe in the background, unless one has been sent within `maxAgeMs`. */
  probeIfOlderThan(maxAgeMs: number): void {
    const state = this.#state;
    if (!state || state.isProbing) return;
    const retryMs = state.failure?.successes === 0 ? RETRY_PROBE_MS : 0;
    const dueMs = Math.min(maxAgeMs, state.failure ? retryMs : IDLE_PROBE_MS);
    if (this.options.clock.elapsed() - state.probedAt >= dueMs) void this.#probe(state);
  }

  async #probe(state: UrlState): Promise<void> {
    const { probe, clock, signal } = this.options;
    if (!probe) return;
    const sentAt = (state.probedAt = clock.elapsed());
    state.isProbing = true;
    try {
      await withTimeout(PROBE_TIMEOUT_MS, clock, (limit) => probe(state.url, limit), signal);
      state.hasAnswered = true;
      if (state.failure && ++state.failure.successes < SUCCESSES_TO_RECOVER) return;
      state.failure = undefined;
      state.provenAt = Math.max(state.provenAt, sentAt);
    } catch (error) {
      state.failure = { since: sentAt, error: messageOf(error), ...state.failure, successes: 0 };
    } finally {
      state.isProbing = false;
    }
  }
}
