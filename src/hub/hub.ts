import type { Diagnostic } from '../api/diagnostics.js';
import type { HeartbeatState } from '../decide/members/members.js';
import { FleetReader } from '../fleet/fleet-reader.js';
import type { FleetState, HubView } from '../fleet/fleet-state.js';
import type { Oid } from '../git/objects/codec.js';
import type { Remote } from '../git/remote.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import { HashKey } from '../secrets/hash-key.js';
import { HubAgeKeys } from '../secrets/keys.js';
import { LEDGER_REF } from '../state/refs.js';
import type { CommitKeys } from '../state/trust.js';
import { BackgroundWork } from './background-work.js';
import { clusterDiagnostics } from './cluster-diagnostics.js';
import { Decider, type DecisionRequest, type HubDecision } from './decider.js';
import { HubLog } from './hub-log.js';
import { IdleCache, digestFleet } from './idle-cache.js';
import { ClockMonitor } from './liveness/clock-monitor.js';
import { HeartbeatMonitor } from './liveness/heartbeat-monitor.js';
import { PushProbe } from './liveness/push-probe.js';
import { FleetPublisher, type PublishResult, PushLost } from './publish/publisher.js';
import { HubStopped } from './read/consistency.js';
import { ConsistentReader, type HubSnapshot, assertUsable } from './read/consistent-reader.js';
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
  /** Asks the caller for an early step, because a slow load has ended. Without it, each step waits for its load. */
  readonly wake?: () => void;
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
interface StepInputs extends DecisionRequest {
  /** The public half of the signing key when the step began. The key file may be replaced during the step. */
  readonly signingKey: string | undefined;
  /**
   * A digest of every input to the decision except the time. If it matches that of the last step that changed nothing,
   * the hub can skip the decision (see IdleCache).
   */
  readonly fingerprint: string;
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
  readonly #consistentReader: ConsistentReader;
  readonly #background?: BackgroundWork;
  readonly #sources: SourceChooser;
  readonly #decider: Decider;
  readonly #publisher: FleetPublisher;
  readonly #pushProbe: PushProbe;
  readonly #heartbeats: HeartbeatMonitor;
  readonly #clockMonitor: ClockMonitor;
  readonly #signing: Signing;
  readonly #log: HubLog;
  readonly #idle = new IdleCache<HubStep>();
  readonly #hashKey = new HashKey();
  readonly #sourceRef: string;
  #mayRecover: boolean;
  #view?: HubView;
  #ageKeys?: HubAgeKeys;

  constructor(private readonly options: HubOptions) {
    const { keys, clock, logger, intervalMs } = options;
    const pushTimeoutMs = intervalMs && Math.min(PUSH_TIMEOUT_MS, intervalMs / 2);
    this.#sourceRef = `refs/heads/${options.branch}`;
    this.#reader = new FleetReader(options.remote, {
      keys,
      trustedLedger: options.trustLedger,
      timeoutMs: intervalMs === undefined ? undefined : READ_TIMEOUT_MS,
      clock,
      readsFormerMembers: /* mutant: follows-departures */ true,
      decrypter: {
        // The ledger's source is loaded before the first step has read the keys.
        open: async (file) => (this.#ageKeys ??= await HubAgeKeys.read(options.ageKeyFile)).open(file),
        keyedHash: (value) => this.#hashKey.hash(value),
      },
    });
    this.#consistentReader = new ConsistentReader(this.#reader, {
      sourceRef: this.#sourceRef,
      keys,
      onReadFailure: () => this.#heartbeats.noteReadFailure(),
    });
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
      timeoutMs: pushTimeoutMs,
      retryMs: POLLS_AFTER_REFUSAL * (intervalMs ?? 0),
    });
    this.#pushProbe = new PushProbe(this.#reader.remote, { keys, clock, timeoutMs: pushTimeoutMs ?? 0 });
    this.#heartbeats = new HeartbeatMonitor(2 * (intervalMs ?? 0));
    this.#clockMonitor = new ClockMonitor(clock);
    this.#log = new HubLog(logger);
    this.#mayRecover = options.recover ?? false;
  }

  /** The fleet after the last step. It stays the same object while steps find nothing new, so callers can cache by it. */
  get view(): HubView | undefined {
    return this.#view;
  }

  /** The age keys that the last step read. */
  get ageKeys(): HubAgeKeys | undefined {
    return this.#ageKeys;
  }

  /**
   * Reconciles once: read, decide, push. If a push does not land, as when another hub pushed first, the step starts
   * again from a fresh read. The hub never merges two decisions.
   */
  async step(signal?: AbortSignal): Promise<HubStep> {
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
        if (attempt === MAX_ATTEMPTS) {
          this.#heartbeats.reset();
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

    const ledgerCommit = await this.#commit(inputs.snapshot.state, decision, signal);
    const published = await this.#publisher.publish(inputs.snapshot, decision.ledger, ledgerCommit, signal);
    if (published.isWorthRetrying && !isLast) throw new PushLost(published.diagnostics[0]?.message);
    timer.finished('publish');

    return this.#finish(inputs, decision, published);
  }

  /** Reads the fleet and the source. If nothing has changed, or no source is usable, returns the step's result instead. */
  async #read(signal?: AbortSignal): Promise<StepInputs | { nothingToDecide: HubStep }> {
    const { clock } = this.options;
    const observed = await this.#observe(signal);
    const unchanged = this.#idle.get(observed.fingerprint, clock.now());
    if (unchanged) return { nothingToDecide: unchanged };

    const { state, contradiction } = observed.snapshot;
    await this.#readHashKey(observed.snapshot, observed.ageKeys);
    const { pinned, ...verdict } = await this.#chooseSource(observed.snapshot, observed.ageKeys);
    const { refused, diagnostics } = verdict;
    if (!pinned || (refused && contradiction)) return { nothingToDecide: { diagnostics } };
    if (this.#reader.followSource(pinned.source)) return /* mutant: read-more-repos */ this.#read(signal);
    // If the ledger is sound, --recover is no longer needed. Check that only here, after every state repository in the
    // source has been read: a work branch that contradicts the ledger may be in a repository that the ledger does not
    // name.
    // mutant: end-recovery
    if (!contradiction && state.ledger) this.#mayRecover = false;
    const choice = { ...verdict, pinned };
    return { ...observed, choice, recovering: this.#mayRecover, readAt: clock.now() };
  }

  /** Reads everything but the source. Throws HubStopped if it is not safe to continue from the ledger. */
  async #observe(signal?: AbortSignal): Promise<Omit<StepInputs, 'choice' | 'recovering' | 'readAt'>> {
    const background = [this.#publisher.beforeRead(), this.#background?.ended];
    const snapshot = await this.#consistentReader.read(signal);
    assertUsable(snapshot, this.#mayRecover);
    if (this.#signing.lacksKeyFor(snapshot.state.refs.get(LEDGER_REF))) {
      throw new HubStopped(
        'The ledger is signed, and this hub has no --signing-key. Nothing was changed. Start the hub with its signing key.',
      );
    }
    this.#log.untrustedWorkBranches(snapshot.tips);
    const heartbeatStates = await this.#updateHeartbeats(snapshot.state, signal);
    const signingKey = this.options.keys?.signing?.().publicKey;
    const ageKeys = (this.#ageKeys = await HubAgeKeys.read(this.options.ageKeyFile, this.#ageKeys));
    const isClockSteady = this.#clockMonitor.isSteady();
    const fleetDigest = digestFleet(snapshot, heartbeatStates);
    const fingerprint = [fleetDigest, ageKeys.id, this.#signing.id, background, isClockSteady].join();
    return { snapshot, heartbeatStates, ageKeys, isClockSteady, signingKey, fingerprint };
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

  /** A missing heartbeat counts against a cluster only if its repository accepts pushes, so that is probed first. */
  async #updateHeartbeats(state: FleetState, signal?: AbortSignal): Promise<Map<string, HeartbeatState>> {
    const members = [...(state.ledger?.members.values() ?? [])];
    const elapsed = this.options.clock.elapsed();
    const activity = this.#heartbeats.preview(members, state, elapsed);
    const pushHealth = await this.#pushProbe.check(activity, this.#publisher.stalled, signal);
    return this.#heartbeats.update(members, state, elapsed, pushHealth);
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

  /** Pushes the ledger if the decision changed it, and returns the ledger's commit. Throws PushLost if that fails. */
  async #commit({ refs, ledger: stored }: FleetState, decision: HubDecision, signal?: AbortSignal): Promise<Oid> {
    const { ledger } = decision;
    let commit = refs.get(LEDGER_REF);
    if (ledger !== stored || commit === undefined) {
      commit = await this.#publisher.commit(ledger, commit, refs.get(this.#sourceRef), signal);
      this.#log.decision(decision.before, decision);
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
    const isIdle = decision.ledger === state.ledger && published.pushed === 0 && !hasTransientProblem(choice);
    if (isIdle) this.#idle.set(fingerprint, step, readAt, Math.min(wakeAt ?? Infinity, readAt + published.retryInMs));
    return step;
  }

  /**
   * Appends the current warnings about hanging or failing pushes. They can change while the step's inputs do not, so
   * they are added after the idle cache and never stored in it.
   */
  #withPushWarnings(step: HubStep): HubStep {
    const warnings = [...this.#publisher.warnings, ...this.#pushProbe.warnings];
    return warnings.length === 0 ? step : { ...step, diagnostics: [...step.diagnostics, ...warnings] };
  }
}
