import type { Diagnostic } from '../api/diagnostics.js';
import { FleetReader } from '../fleet/fleet-reader.js';
import type { HubView } from '../fleet/fleet-state.js';
import { PushBudget } from '../gateway/push-budget.js';
import type { GatewayService } from '../gateway/service.js';
import type { Oid } from '../git/objects/codec.js';
import type { RefUpdate, Remote } from '../git/remote.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import { HashKey } from '../secrets/hash-key.js';
import type { HubAgeKeys } from '../secrets/keys.js';
import { LEDGER_REF, STATE_REF } from '../state/refs.js';
import type { CommitKeys } from '../state/trust.js';
import { BackgroundWork } from './background-work.js';
import { clusterDiagnostics } from './cluster-diagnostics.js';
import { Decider, type DecisionRequest, type HubDecision } from './decider.js';
import { GatewayHost, type GatewayOptions } from './gateway/gateway-host.js';
import type { GatewayPushes } from './gateway/metrics.js';
import { gatewayMismatch } from './gateway/mismatch.js';
import { HubLog } from './hub-log.js';
import { IdleCache } from './idle-cache.js';
import { Mover } from './move/mover.js';
import { FleetPublisher, type PublishResult, PushLost } from './publish/publisher.js';
import type { HubSnapshot } from './read/consistent-reader.js';
import { FleetObserver, type Observation } from './read/fleet-observer.js';
import { type SourceChoice, hasTransientProblem } from './read/source-choice.js';
import { SourceChooser } from './read/source-chooser.js';
import { readWorkBranches } from './read/starting-ledger.js';
import { Signing } from './signing.js';
import { StepTimer } from './step-timer.js';

export interface HubOptions {
  readonly remote: Remote;
  readonly branch: string;
  readonly path: string;
  /** How often the caller runs `step`. Omit it for `hub --once`, which never marks a cluster Silent. */
  readonly intervalMs?: number;
  /**
   * Asks the caller for an early step, at least `minDelayMs` after the last, because a slow load has ended or a report
   * has arrived. Without it, each step waits for its load.
   */
  readonly wake?: (minDelayMs?: number) => void;
  /** Given if this hub serves the gateway. */
  readonly gateway?: GatewayOptions;
  /** Aborts when the hub stops, so that waiting renders do not keep the process alive. */
  readonly signal?: AbortSignal;
  /** If the first step finds the ledger lost or out of date, rebuild it from the work branches instead of stopping. */
  readonly recover?: boolean;
  /** The age keys that decrypt SOPS files. The file is read at every step, so keys can change without a restart. */
  readonly ageKeyFile?: string;
  readonly keys?: CommitKeys;
  /** A ledger commit to accept although none of the hub's keys signed it (--trust-ledger). */
  readonly trustLedger?: Oid;
  readonly clock: Clock;
  readonly logger: Logger;
}

export interface HubStep {
  /** Every current problem, including those that earlier steps already reported. */
  readonly diagnostics: readonly Diagnostic[];
  /** When the next step is due even if nothing changes in git, as for a CronJob's tick. */
  readonly wakeAt?: number;
}

/** Everything that a step has read, ready to be decided. */
interface StepInputs extends DecisionRequest, Observation {
  readonly readAt: number;
}

/**
 * A push can lose a race with another hub, and the step then starts again. After this many failed attempts in a row,
 * assume that the git host is refusing the push, and fail the step.
 */
const MAX_ATTEMPTS = 4;
/** While nothing else changes, a work branch that the host refused is pushed again after this many polls. */
const POLLS_AFTER_REFUSAL = 6;
/** How long a step waits to read a state repository before it continues without that repository. */
const READ_TIMEOUT_MS = 15_000;
/** How long a step waits for a push to a state repository, which then continues in the background. */
const PUSH_TIMEOUT_MS = 5000;

/** The hub's reconcile loop, one `step` at a time. */
export class Hub {
  readonly #reader: FleetReader;
  readonly #observer: FleetObserver;
  readonly #background?: BackgroundWork;
  readonly #sources: SourceChooser;
  readonly #decider: Decider;
  readonly #publisher: FleetPublisher;
  readonly #budget: PushBudget;
  readonly #gateway: GatewayHost;
  readonly #mover: Mover;
  readonly #signing: Signing;
  readonly #log: HubLog;
  readonly #idle = new IdleCache<HubStep>();
  readonly #hashKey = new HashKey();
  readonly #sourceRef: string;
  #mayRecover: boolean;
  #view?: HubView;
  /** The problems that the last decision found, which a step repeats while it cannot decide. */
  #lastDiagnostics: readonly Diagnostic[] = [];

  constructor(private readonly options: HubOptions) {
    const { keys, clock, logger, intervalMs } = options;
    const pushTimeoutMs = intervalMs && Math.min(PUSH_TIMEOUT_MS, intervalMs / 2);
    this.#sourceRef = `refs/heads/${options.branch}`;
    const budget = (this.#budget = new PushBudget(options.remote.url, clock));
    this.#reader = new FleetReader(budget.limited(options.remote), {
      gatewayTips: (...listed) => this.#gateway.tipsFrom(...listed),
      keys,
      trustedLedger: options.trustLedger,
      timeoutMs: intervalMs === undefined ? undefined : READ_TIMEOUT_MS,
      clock,
      readsFormerMembers: /* mutant: follows-departures */ true,
      decrypter: {
        open: async (file) => (await this.#observer.firstAgeKeys()).open(file),
        keyedHash: (value) => this.#hashKey.hash(value),
      },
    });
    const mover = (this.#mover = new Mover(this.#reader, {
      ...options,
      timeoutMs: intervalMs && READ_TIMEOUT_MS,
      wasWriting: (url) => this.#publisher.wasWriting(url),
    }));
    this.#gateway = new GatewayHost(this.#reader, { ...options, budget, mover, sourceRef: this.#sourceRef });
    this.#signing = new Signing(this.#reader.store, keys);
    this.#background = options.wake && new BackgroundWork(options.wake);
    this.#sources = new SourceChooser({
      ...options,
      reader: this.#reader,
      signing: this.#signing,
      background: this.#background,
    });
    this.#decider = new Decider(this.#reader, {
      ...options,
      signing: this.#signing,
      hashKey: this.#hashKey,
      wake: this.#background?.noteEnd,
    });
    this.#publisher = new FleetPublisher(this.#reader, {
      signing: this.#signing,
      clock,
      logger,
      budget,
      mover,
      timeoutMs: pushTimeoutMs,
      retryMs: POLLS_AFTER_REFUSAL * (intervalMs ?? 0),
    });
    this.#log = new HubLog(logger);
    this.#observer = new FleetObserver(this.#reader, {
      ...options,
      sourceRef: this.#sourceRef,
      pushTimeoutMs,
      host: this.#gateway,
      publisher: this.#publisher,
      mover,
      signing: this.#signing,
      background: this.#background,
      log: this.#log,
    });
    this.#mayRecover = options.recover ?? false;
  }

  /** The fleet after the last step. It stays the same object while steps find nothing new, so callers can cache by it. */
  get view(): HubView | undefined {
    return this.#view;
  }

  /** The age keys that the last step read. */
  get ageKeys(): HubAgeKeys | undefined {
    return this.#observer.ageKeys;
  }

  /** The state repository that agents use. Undefined unless this hub serves the gateway. */
  get gateway(): GatewayService | undefined {
    return this.#gateway.repository;
  }

  /** `Fleet.spec.gateway`, once a step has loaded the source. */
  get gatewayUrl(): string | undefined {
    return this.#gateway.url;
  }

  /** Undefined for a fleet without a gateway. */
  get gatewayPushes(): GatewayPushes | undefined {
    return this.#gateway.pushes;
  }

  get isActive(): boolean {
    return !this.#gateway.isStandby;
  }

  /** A standby reads the fleet and loads its source, so that it can take over at once. It decides and serves nothing. */
  setActive(isActive: boolean): void {
    this.#gateway.setActive(isActive);
  }

  /** Makes the next step ask the git host for its refs, even if a report wakes the hub at the same time. */
  expectPush(): void {
    this.#gateway.expectPush();
  }

  /** Wraps another client of the source's repository, so that its pushes share the budget of a fleet with a gateway. */
  withinBudget(remote: Remote): Remote {
    return this.#budget.limited(remote);
  }

  /**
   * Reconciles once: read, decide, push. If a push does not land, as when another hub pushed first, the step starts
   * again from a fresh read. The hub never merges two decisions.
   */
  async step(signal?: AbortSignal): Promise<HubStep> {
    const { clock } = this.options;
    const startedAt = clock.elapsed();
    let step: HubStep | undefined;
    try {
      step = await this.#attemptUntilLanded(signal);
    } finally {
      this.#gateway.noteStep(clock.elapsed() - startedAt, step === undefined);
    }
    const dueAt = clock.now() + this.#gateway.msUntilDue;
    return dueAt < (step.wakeAt ?? Infinity) ? { ...step, wakeAt: dueAt } : step;
  }

  async #attemptUntilLanded(signal?: AbortSignal): Promise<HubStep> {
    const { clock, logger } = this.options;
    const timer = new StepTimer(clock);
    for (let attempt = 1; ; attempt++) {
      try {
        const step = this.#withPushWarnings(await this.#attempt(attempt === MAX_ATTEMPTS, timer, signal));
        if (timer.times) logger.debug(timer.times, 'Took a step');
        this.#log.problems(step.diagnostics);
        return step;
      } catch (error) {
        if (!(error instanceof PushLost)) throw error;
        this.#gateway.expectPush();
        if (attempt === MAX_ATTEMPTS) {
          this.#observer.resetHeartbeats();
          throw error;
        }
        logger.debug({ err: error, attempt }, 'A push did not land, so the hub reads the fleet again');
      }
    }
  }

  async #attempt(isLast: boolean, timer: StepTimer, signal?: AbortSignal): Promise<HubStep> {
    const inputs = await this.#read(signal);
    if ('nothingToDecide' in inputs) return inputs.nothingToDecide;
    timer.finished('read');

    const decided = await this.#decider.decide(inputs);
    const sealed = await this.#decider.seal(decided);
    const decision = await this.#decider.verifyReadable(sealed);
    timer.finished('decide');

    const ledgerCommit = await this.#commit(inputs.snapshot, decision, signal);
    if (ledgerCommit === undefined)
      return {
        diagnostics: [...decision.diagnostics, ...clusterDiagnostics(inputs.snapshot.state)],
        wakeAt: decision.wakeAt,
      };
    const published = await this.#publisher.publish(inputs.snapshot, decision.ledger, ledgerCommit, signal);
    if (published.isWorthRetrying && !isLast) throw new PushLost(published.diagnostics[0]?.message);
    timer.finished('publish');

    return this.#finish(inputs, decision, published);
  }

  /** Reads the fleet and the source. If nothing has changed, or no source is usable, returns the step's result instead. */
  async #read(signal?: AbortSignal): Promise<StepInputs | { nothingToDecide: HubStep }> {
    const { clock } = this.options;
    const observed = await this.#observer.observe(this.#mayRecover, signal);
    if (!observed) return { nothingToDecide: { diagnostics: this.#lastDiagnostics } };
    const { state, contradiction } = observed.snapshot;
    const withoutDecision = async (step: HubStep): Promise<{ nothingToDecide: HubStep }> => {
      await this.#gateway.publisher.flush(state, signal);
      return { nothingToDecide: step };
    };
    const unchanged = this.#idle.get(observed.fingerprint, clock.now());
    if (unchanged) return withoutDecision(unchanged);

    await this.#readHashKey(observed.snapshot, observed.ageKeys);
    const { pinned, ...verdict } = await this.#chooseSource(observed.snapshot, observed.ageKeys);
    const { refused, diagnostics } = verdict;
    if (pinned) this.#gateway.followSource(pinned.source);
    if (!pinned || (refused && contradiction)) return withoutDecision({ diagnostics });
    const isOutdated =
      this.#reader.followSource(pinned.source) || (await this.#mover.locate(observed.snapshot, pinned.source, signal));
    this.#gateway.followKeys();
    if (isOutdated) return /* mutant: read-more-repos */ this.#read(signal);
    if (observed.awaitsReports) return withoutDecision({ diagnostics });
    // If the ledger is sound, --recover is no longer needed. Check that only here, after every state repository in the
    // source has been read: a work branch that contradicts the ledger may be in a repository that the ledger does not
    // name.
    // mutant: end-recovery
    if (!contradiction && state.ledger) this.#mayRecover = false;
    if (this.#gateway.isStandby) return { nothingToDecide: { diagnostics: [] } };
    const choice = { ...verdict, pinned };
    const moveEvidence = await this.#mover.completeEvidence(observed, pinned.source, signal);
    const { locations } = this.#mover;
    return { ...observed, choice, moveEvidence, locations, recovering: this.#mayRecover, readAt: clock.now() };
  }

  #readHashKey({ state, tips }: HubSnapshot, ageKeys: HubAgeKeys): Promise<void> {
    const stored = state.ledger?.hashKey;
    if (!this.#mayRecover) return this.#hashKey.read(ageKeys, stored);
    const branches = [...readWorkBranches(tips, this.#reader.store).values()];
    return this.#hashKey.recover(
      ageKeys,
      stored,
      branches.flatMap(({ works }) => [...works.values()]),
    );
  }

  /**
   * Chooses the source commit to decide from. Also updates `view`, so that metrics and commit statuses show a refused
   * commit even if no decision follows.
   */
  async #chooseSource(snapshot: HubSnapshot, ageKeys: HubAgeKeys): Promise<SourceChoice> {
    const { state } = snapshot;
    const choice = await this.#sources.choose(snapshot, ageKeys);
    const { inherited, source }: Partial<HubView> = this.#view ?? { inherited: state.ledger?.source?.commit };
    this.#view = { ...state, tip: state.refs.get(this.#sourceRef), inherited, source };
    return choice;
  }

  /**
   * Pushes the ledger if the decision changed it, with the gateway's work commits, and returns the ledger's commit.
   * Throws PushLost if that fails. Returns undefined if the push must wait for the budget.
   */
  async #commit(snapshot: HubSnapshot, decision: HubDecision, signal?: AbortSignal): Promise<Oid | undefined> {
    const { refs, ledger: stored } = snapshot.state;
    const { ledger } = decision;
    const onLanded = (): void => {
      this.#log.decision(decision.before, decision);
      this.#gateway.followLedger(ledger);
      this.#gateway.liveness?.follow({ ...snapshot.state, ledger });
    };
    let commit = refs.get(LEDGER_REF);
    if (this.#gateway.isStandby) return undefined;
    if (this.#gateway.isNeededFor(ledger)) {
      const plan = (ledgerCommit: Oid): readonly RefUpdate[] =>
        this.#publisher.plan(snapshot, ledger, ledgerCommit, true);
      commit = await this.#gateway.publisher.commit(snapshot.state, { ledger, plan, onLanded }, signal);
      if (commit === undefined) return undefined;
    } else if (ledger !== stored || commit === undefined) {
      commit = await this.#publisher.commit(ledger, commit, refs.get(this.#sourceRef), signal);
      onLanded();
    }
    // The decision may have refused the chosen source, and fallen back to the one before.
    const { pin, source } = decision.request.choice.pinned;
    this.#view &&= { ...this.#view, ledger, ...(pin.commit === ledger.source?.commit && { source }) };
    return commit;
  }

  /** Builds the step's result, and caches it if repeating the step with the same inputs would do nothing. */
  #finish(inputs: StepInputs, decision: HubDecision, published: PublishResult): HubStep {
    const { snapshot, choice, fingerprint, readAt } = inputs;
    const { state } = snapshot;
    this.#mayRecover = false;
    if (published.isComplete && state.outages.size === 0) this.#signing.markAllSigned(inputs.signingKey);

    const { wakeAt } = decision;
    const diagnostics = [...decision.diagnostics, ...clusterDiagnostics(state), ...published.diagnostics];
    const step = { diagnostics, wakeAt };
    this.#lastDiagnostics = diagnostics;
    const hasPushed = published.pushed > 0 || this.#reader.stateBranch.commit !== state.refs.get(STATE_REF);
    const isIdle = decision.ledger === state.ledger && !hasPushed && !hasTransientProblem(choice);
    if (isIdle) this.#idle.set(fingerprint, step, readAt, Math.min(wakeAt ?? Infinity, readAt + published.retryInMs));
    return step;
  }

  /**
   * Appends the current warnings about hanging or failing pushes. They can change while the step's inputs do not, so
   * they are added after the idle cache and never stored in it.
   */
  #withPushWarnings(step: HubStep): HubStep {
    const { gateway, intervalMs } = this.options;
    const mismatch = intervalMs === undefined ? [] : gatewayMismatch(this.#view, gateway !== undefined);
    const warnings = [
      ...this.#publisher.warnings,
      ...this.#observer.warnings,
      ...this.#mover.warnings,
      ...this.#gateway.warnings,
      ...mismatch,
    ];
    return warnings.length === 0 ? step : { ...step, diagnostics: [...step.diagnostics, ...warnings] };
  }
}
