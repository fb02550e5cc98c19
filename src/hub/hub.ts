import type { Diagnostic } from '../api/diagnostics.js';
import { canonicalJson, digest } from '../api/json.js';
import { FleetReader, type FleetState } from '../engine/fleet-reader.js';
import type { Oid } from '../git/objects.js';
import type { Remote } from '../git/remote.js';
import type { Pulse } from '../release/members.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import { HEARTBEAT_REFS, LEDGER_REF } from '../state/refs.js';
import type { Keys } from '../state/trust.js';
import { ClockWatch } from './clock-watch.js';
import { HubStopped } from './consistency.js';
import { Decider } from './decider.js';
import { HubLog, aboutReports } from './hub-log.js';
import { type Look, Lookout, assertUsable } from './lookout.js';
import { Publisher, PushLost } from './publisher.js';
import { PushCheck } from './push-check.js';
import { HubKeys } from './seal-keys.js';
import { Signing } from './signing.js';
import { SilenceWatch } from './silence.js';
import { chooseSource } from './source-choice.js';
import { StepTimer } from './step-timer.js';

export interface HubOptions {
  readonly remote: Remote;
  readonly branch: string;
  readonly path: string;
  /** How often `step` is called. A hub that runs once gives none, and never declares a cluster silent. */
  readonly intervalMs?: number;
  /** If the first step finds the ledger lost, rebuild it instead of stopping. */
  readonly recover?: boolean;
  /** Holds the keys that SOPS files are decrypted with. It is read at every step. */
  readonly ageKeyFile?: string;
  readonly keys?: Keys;
  /** A ledger commit to take as the hub's own, though none of its keys signed it. */
  readonly trustLedger?: Oid;
  readonly clock: Clock;
  readonly logger: Logger;
}

export interface HubStep {
  /** All that is wrong now, not only what is new. */
  readonly diagnostics: readonly Diagnostic[];
  readonly wakeAt?: number;
}

/** The fleet as a step left it. */
export interface HubView extends Pick<FleetState, 'ledger' | 'reports' | 'unreadable' | 'outages'> {
  /** The tip of the source branch. */
  readonly tip?: Oid;
  /** The source commit that the fleet was on when this hub started. */
  readonly inherited?: Oid;
}

/** Another hub may win a push. So many losses in a row mean that the host refuses it. */
const ATTEMPTS = 4;
/** While nothing else changes, a work branch that the host refuses is pushed again after this many polls. */
const POLLS_AFTER_REFUSAL = 6;
/** How long a daemon waits for a state repository's refs before it goes on without them. */
const PATIENCE_MS = 15_000;
/** How long it waits for a push there, which then goes on by itself. Never more than half a poll. */
const PUSH_PATIENCE_MS = 5000;

export class Hub {
  readonly #reader: FleetReader;
  readonly #decider: Decider;
  readonly #publisher: Publisher;
  readonly #pushCheck: PushCheck;
  readonly #silence: SilenceWatch;
  readonly #clockWatch: ClockWatch;
  readonly #signing: Signing;
  readonly #lookout: Lookout;
  readonly #log: HubLog;
  readonly #sourceRef: string;
  #mayRecover: boolean;
  /** The last step that changed nothing, a digest of all that it saw, and until when it stands. */
  #settled?: { readonly inputs: string; readonly step: HubStep; readonly until: number };
  #view?: HubView;
  #keys?: HubKeys;

  constructor(private readonly options: HubOptions) {
    const { keys, clock } = options;
    const patienceMs = options.intervalMs === undefined ? undefined : PATIENCE_MS;
    this.#reader = new FleetReader(options.remote, {
      keys,
      vouched: options.trustLedger,
      patienceMs,
      clock,
      followsDepartures: true,
    });
    this.#signing = new Signing(this.#reader.store, keys);
    this.#decider = new Decider(this.#reader, { ...options, signing: this.#signing });
    const pushPatienceMs = options.intervalMs && Math.min(PUSH_PATIENCE_MS, options.intervalMs / 2);
    this.#publisher = new Publisher(this.#reader, {
      signing: this.#signing,
      clock,
      logger: options.logger,
      patienceMs: pushPatienceMs,
      retryMs: POLLS_AFTER_REFUSAL * (options.intervalMs ?? 0),
    });
    this.#pushCheck = new PushCheck(this.#reader.remote, { keys, clock, patienceMs: pushPatienceMs ?? 0 });
    this.#silence = new SilenceWatch(2 * (options.intervalMs ?? 0));
    this.#clockWatch = new ClockWatch(clock);
    this.#sourceRef = `refs/heads/${options.branch}`;
    this.#lookout = new Lookout(this.#reader, {
      sourceRef: this.#sourceRef,
      keys,
      onBlind: () => this.#silence.blind(),
    });
    this.#log = new HubLog(options.logger);
    this.#mayRecover = options.recover ?? false;
  }

  /** The same object for as long as steps find nothing new. */
  get view(): HubView | undefined {
    return this.#view;
  }

  /** Reads, decides, pushes the ledger and then the work branches. After a lost push it reads everything again. */
  async step(signal?: AbortSignal): Promise<HubStep> {
    const timer = new StepTimer(this.options.clock);
    for (let attempt = 1; ; attempt++) {
      try {
        const step = this.#withWarnings(await this.#attempt(attempt === ATTEMPTS, timer, signal));
        if (timer.times) this.options.logger.debug(timer.times, 'Took a step');
        this.#log.problems(step.diagnostics);
        return step;
      } catch (error) {
        if (!(error instanceof PushLost)) throw error;
        if (attempt === ATTEMPTS) {
          this.#silence.restart();
          throw error;
        }
        this.options.logger.debug(`Reading again. ${error.message}`);
      }
    }
  }

  /** These come and go while all else stands. */
  #withWarnings(step: HubStep): HubStep {
    const warnings = [...this.#publisher.warnings, ...this.#pushCheck.warnings];
    return warnings.length === 0 ? step : { ...step, diagnostics: [...step.diagnostics, ...warnings] };
  }

  async #attempt(isLast: boolean, timer: StepTimer, signal?: AbortSignal): Promise<HubStep> {
    const { clock, branch, path } = this.options;
    const lateWrites = this.#publisher.beforeLook();
    const look = await this.#lookout.look(signal);
    const { state } = look;
    assertUsable(look, this.#mayRecover);
    if (this.#signing.lacksKeyFor(state.refs.get(LEDGER_REF)))
      throw new HubStopped('The ledger is signed, and this hub has no --signing-key. Nothing was changed.');
    this.#log.foreignWork(look.tips);
    const pulses = await this.#pulses(state, signal);
    const signingKey = this.options.keys?.signing?.().publicKey;
    const keys = (this.#keys = await HubKeys.read(this.options.ageKeyFile, this.#keys));
    const isClockSteady = this.#clockWatch.isSteady();
    const inputs = [digestInputs(look, pulses), keys.id, this.#signing.id, lateWrites, isClockSteady].join();
    if (this.#settled?.inputs === inputs && clock.now() < this.#settled.until) return this.#settled.step;

    const search = { reader: this.#reader, signing: this.#signing, keys, branch, path };
    const { pinned, refused, diagnostics } = await chooseSource(state, search);
    const { inherited } = this.#view ?? { inherited: state.ledger?.source?.commit };
    this.#view = { ...state, tip: state.refs.get(this.#sourceRef), inherited };
    if (!pinned || (refused && look.contradiction)) return { diagnostics };
    if (this.#reader.expect(pinned.source)) return this.#attempt(isLast, timer, signal);
    // Only now: the branch that contradicts the ledger may be in a state repository that the source alone names.
    if (!look.contradiction && state.ledger) this.#mayRecover = false;
    timer.finished('read');
    const now = clock.now();
    const choice = { pinned, refused, diagnostics };
    const recovering = this.#mayRecover;
    const decision = await this.#decider.decide({ look, choice, pulses, keys, isClockSteady, recovering });
    const { ledger, wakeAt = Infinity } = decision;
    timer.finished('decide');
    let ledgerCommit = state.refs.get(LEDGER_REF);
    if (ledger !== state.ledger || ledgerCommit === undefined) {
      ledgerCommit = await this.#publisher.commit(ledger, ledgerCommit, state.refs.get(this.#sourceRef), signal);
      this.#log.decision(decision.before, decision);
    }
    this.#view = { ...this.#view, ledger };
    const published = await this.#publisher.publish(look, ledger, ledgerCommit, signal);
    timer.finished('publish');
    if (published.isWorthRetrying && !isLast) throw new PushLost(published.diagnostics[0]?.message);
    this.#mayRecover = false;
    if (published.isComplete && state.outages.size === 0) this.#signing.settle(signingKey);

    const step = {
      diagnostics: [...decision.diagnostics, ...aboutReports(state), ...published.diagnostics],
      wakeAt: decision.wakeAt,
    };
    const mayClear = diagnostics.some(({ transient }) => transient) || pinned.source.unavailableCharts !== undefined;
    if (ledger === state.ledger && published.pushed === 0 && !mayClear)
      this.#settled = { inputs, step, until: Math.min(wakeAt, now + published.retryInMs) };
    return step;
  }

  async #pulses(state: FleetState, signal?: AbortSignal): Promise<Map<string, Pulse>> {
    const members = [...(state.ledger?.members.values() ?? [])];
    const elapsed = this.options.clock.elapsed();
    const quiet = this.#silence.preview(members, state, elapsed);
    const pushHealth = await this.#pushCheck.check(quiet, this.#publisher.stalled, signal);
    return this.#silence.look(members, state, elapsed, pushHealth);
  }
}

/** Heartbeats matter only when they stop, or start again. */
function digestInputs(
  { state: { refs, ledger, outages, replayed }, unreached }: Look,
  pulses: ReadonlyMap<string, Pulse>,
): string {
  const beats = [...pulses]
    .filter(([name, { late, silent }]) => late === true || silent || ledger?.members.get(name)?.liveness === 'Silent')
    .map(([name, { silentForMs, ...pulse }]) => [name, pulse]);
  const listed = [...refs].map(([ref, tip]) => (ref.startsWith(HEARTBEAT_REFS) ? ref : tip + ref));
  return digest(
    listed.join() + canonicalJson([beats, [...outages.keys(), ...unreached].sort(), [...(replayed ?? [])]]),
  );
}
