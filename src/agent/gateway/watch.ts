import { messageOf } from '../../api/diagnostics.js';
import { GATEWAY_HEARTBEAT_SECONDS } from '../../api/protocol/heartbeat-period.js';
import type { ClusterTips, GatewayLink, GatewayPoll } from '../../git/gateway-link.js';
import { Trigger } from '../../runtime/trigger.js';
import type { AgentOptions } from '../options.js';
import { HoldLimit } from './hold-limit.js';
import { PossibleGatewayError } from './errors.js';
import { timedPoll } from './timed-poll.js';
import { pollTiming, retryDelayMs } from './timing.js';
import { sameTips } from './tips.js';

/** After a change, the fetch gets the open connection, and the next poll waits for another. */
const AFTER_CHANGE_MS = 20;
/** So that a gateway or proxy that holds no poll cannot make the agent spin. */
const AFTER_EARLY_ANSWER_MS = 1000;
/** Heartbeats are this far apart until a work commit tells the period, which may be shorter than the default. */
const UNKNOWN_PERIOD_HOLD_MS = 2000;
/** How long an agent that is stopping waits for its last heartbeat. */
const LAST_HEARTBEAT_MS = 2000;
/** A failure that lasts is logged this often. */
const LOG_AGAIN_MS = 300_000;

export interface GatewayAnswer {
  readonly tips: ClusterTips;
  /** True for the first answer, and for the first after a failure. */
  readonly isBack: boolean;
  readonly hasNewWork: boolean;
}

export interface GatewayWatchParts {
  readonly options: Pick<AgentOptions, 'remote' | 'clock' | 'logger'>;
  /** The heartbeat period, once a work commit has told it. */
  readonly periodSeconds: () => number | undefined;
  /** The heartbeat to send now, if any. */
  readonly heartbeat: (known: ClusterTips) => GatewayPoll['heartbeat'];
  readonly onAnswer: (answer: GatewayAnswer) => void;
}

type Outcome = { readonly tips: ClusterTips; readonly isSpare: boolean } | { readonly error: unknown };

/** How much a poll tells the hub. */
const weightOf = ({ heartbeat }: GatewayPoll): number => (heartbeat ? 1 + Number(heartbeat.hasCurrentReport) : 0);

/**
 * Keeps a long poll open at the gateway, which brings the tips and carries the heartbeats. It runs beside the fetches and
 * pushes, so neither holds up a heartbeat.
 */
export class GatewayWatch {
  /** Resolves when the polls have stopped, and the last heartbeat has been sent. */
  ended: Promise<void> = Promise.resolve();
  readonly #limit: HoldLimit;
  #tips: ClusterTips | undefined;
  #isRunning = false;
  #failures = 0;
  #logged: { readonly message: string; readonly at: number } | undefined;
  /** The poll whose answer is awaited, and what ends that wait. */
  #open: { readonly request: GatewayPoll; readonly end: Trigger; isOutdated?: boolean } | undefined;

  constructor(private readonly parts: GatewayWatchParts) {
    this.#limit = new HoldLimit(parts.options.clock);
  }

  get isRunning(): boolean {
    return this.#isRunning;
  }

  /** The tips in the last answer. Undefined before the first, and without a gateway. */
  get tips(): ClusterTips | undefined {
    return this.parts.options.remote.gateway && this.#tips;
  }

  /**
   * Starts to poll if the repository has turned out to be a gateway, and goes on until the signal aborts. Call this only
   * after a listing has ended, or `tips` could be older than that listing.
   */
  start(signal: AbortSignal): void {
    if (this.#isRunning || !this.parts.options.remote.gateway) return;
    this.#isRunning = true;
    this.ended = this.#run(signal);
  }

  /** Polls again at once if there is now more to tell the hub, or the heartbeat period has become shorter. */
  refresh(): void {
    const open = this.#open;
    if (!open || open.request.holdMs === 0) return;
    const wanted = this.#request();
    if (weightOf(wanted) <= weightOf(open.request) && wanted.holdMs >= open.request.holdMs) return;
    open.isOutdated = true;
    open.end.fire();
  }

  /** For the other requests to the gateway: how long to wait after a failure. Undefined without a gateway. */
  readonly retryMs = (failures: number, error: unknown): number | undefined => {
    const { remote, clock } = this.parts.options;
    // An agent that starts while the hub is down must not be in a git host's long backoff when it returns.
    const mayBeGateway = remote.gateway !== undefined || error instanceof PossibleGatewayError;
    return mayBeGateway ? retryDelayMs(failures, error, this.#periodMs, clock) : undefined;
  };

  get #periodMs(): number {
    return (this.parts.periodSeconds() ?? GATEWAY_HEARTBEAT_SECONDS) * 1000;
  }

  async #run(signal: AbortSignal): Promise<void> {
    const { remote, clock } = this.parts.options;
    for (let { gateway } = remote; gateway && !signal.aborted; { gateway } = remote) {
      const pauseMs = await this.#step(gateway, signal);
      if (pauseMs > 0) await clock.sleep(pauseMs, signal);
    }
    await this.#sendLastHeartbeat();
    this.#tips = undefined;
    this.#isRunning = false;
  }

  /** Gives the next agent, as after a node drain, all the time that the hub allows between two heartbeats. */
  async #sendLastHeartbeat(): Promise<void> {
    const { options } = this.parts;
    const { gateway } = options.remote;
    const request = { ...this.#request(), holdMs: 0 };
    if (!gateway || !request.heartbeat || this.#failures > 0) return;
    await timedPoll(options, { gateway, request, giveUpMs: LAST_HEARTBEAT_MS }).catch(() => undefined);
  }

  /** Returns the pause before the next step. */
  async #step(gateway: GatewayLink, signal: AbortSignal): Promise<number> {
    const { clock } = this.parts.options;
    const [request, startedAt] = [this.#request(), clock.elapsed()];
    const outcome = await this.#firstOutcome(gateway, request, signal);
    if (!outcome || signal.aborted) return 0;
    const tookMs = clock.elapsed() - startedAt;
    if ('error' in outcome || outcome.isSpare) this.#noteLoss(request.holdMs, tookMs);
    if ('error' in outcome) return this.#noteFailure(outcome.error);

    this.#noteAnswer(outcome.tips);
    if (!sameTips(outcome.tips, request.known)) return AFTER_CHANGE_MS;
    if (tookMs < request.holdMs / 2) return AFTER_EARLY_ANSWER_MS;
    if (request.holdMs > 0 && !outcome.isSpare) this.#limit.survived();
    return 0;
  }

  #request(): GatewayPoll {
    const known = this.#tips ?? {};
    // Without a hold, the agent learns at once that the gateway is there again.
    const isUnsure = !this.#tips || this.#failures > 0;
    const heartbeat = known.work === undefined ? undefined : this.parts.heartbeat(known);
    const mayBeDue = heartbeat && this.parts.periodSeconds() === undefined;
    const usualMs = mayBeDue ? UNKNOWN_PERIOD_HOLD_MS : pollTiming(this.#periodMs).holdMs;
    return { known, holdMs: isUnsure ? 0 : Math.min(usualMs, this.#limit.ms), heartbeat };
  }

  /**
   * Sends the poll, and spare ones while its answer is overdue: the connection may be dead, or the answer may be queued
   * behind a download, and heartbeats must go on in both cases. Only the first outcome counts, so the tips never go back
   * because answers overtook each other. The other polls are left to end, since closing a connection that works would
   * cost a handshake. Undefined if `refresh` has ended the wait.
   */
  async #firstOutcome(gateway: GatewayLink, request: GatewayPoll, signal: AbortSignal): Promise<Outcome | undefined> {
    const { options } = this.parts;
    const { graceMs, spareMs, giveUpMs } = pollTiming(this.#periodMs);
    const end = new Trigger(options.clock);
    const open = (this.#open = { request, end, isOutdated: false as boolean });
    const outcomes: Outcome[] = [];
    const send = (each: GatewayPoll): void =>
      void timedPoll(options, { gateway, request: each, giveUpMs }, signal)
        .then(
          (tips) => outcomes.push({ tips, isSpare: each !== request }),
          (error: unknown) => outcomes.push({ error }),
        )
        .then(() => end.fire());

    send(request);
    await end.wait(request.holdMs > 0 ? request.holdMs + graceMs : spareMs, signal);
    this.#open = undefined;
    while (outcomes.length === 0 && !open.isOutdated && !signal.aborted) {
      send({ ...this.#request(), holdMs: 0 });
      await end.wait(spareMs, signal);
    }
    return outcomes[0];
  }

  #noteLoss(holdMs: number, afterMs: number): void {
    if (!this.#limit.lost(holdMs, afterMs)) return;
    this.parts.options.logger.info(
      { holdMs: this.#limit.ms },
      'Something on the way to the gateway cuts idle connections, so the agent polls more often. To save traffic, raise its idle timeout above 30 s',
    );
  }

  #noteFailure(err: unknown): number {
    const { clock, logger } = this.parts.options;
    const retryInMs = Math.round(retryDelayMs(++this.#failures, err, this.#periodMs, clock));
    const [message, at] = [messageOf(err), clock.elapsed()];
    if (message !== this.#logged?.message || at >= this.#logged.at + LOG_AGAIN_MS) {
      logger.warn({ err, retryInMs }, 'Cannot poll the gateway');
      this.#logged = { message, at };
    }
    return retryInMs;
  }

  #noteAnswer(tips: ClusterTips): void {
    const { options, onAnswer } = this.parts;
    const before = this.#tips;
    const isBack = !before || this.#failures > 0;
    if (isBack) options.logger.info({ repo: options.remote.url }, 'Connected to the gateway');
    this.#tips = tips;
    this.#failures = 0;
    this.#logged = undefined;
    onAnswer({ tips, isBack, hasNewWork: tips.work !== before?.work });
  }
}
