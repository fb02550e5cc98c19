import type { Diagnostic } from '../api/diagnostics.js';
import { CLOCK_TOLERANCE_MS, periodContains } from '../api/ledger/skipped-time.js';
import { canonicalJson, digest } from '../base/json.js';
import type { HeartbeatState } from '../decide/members/members.js';
import { FleetReader } from '../fleet/fleet-reader.js';
import type { FleetState, HubView } from '../fleet/fleet-state.js';
import type { Oid } from '../git/objects/codec.js';
import type { Remote } from '../git/remote.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import { HubAgeKeys } from '../secrets/keys.js';
import { HEARTBEAT_REFS, LEDGER_REF } from '../state/refs.js';
import type { CommitKeys } from '../state/trust.js';
import { Decider, type DecisionRequest, type HubDecision } from './decider.js';
import { HubLog, clusterDiagnostics } from './hub-log.js';
import { ClockMonitor } from './liveness/clock-monitor.js';
import { HeartbeatMonitor } from './liveness/heartbeat-monitor.js';
import { PushProbe } from './liveness/push-probe.js';
import { type PublishResult, FleetPublisher, PushLost } from './publish/publisher.js';
import { HubStopped } from './read/consistency.js';
import { type HubSnapshot, ConsistentReader, assertUsable } from './read/consistent-reader.js';
import { type SourceChoice, chooseSource } from './read/source-choice.js';
import { Signing } from './signing.js';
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
  readonly keys?: CommitKeys;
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

/** What a step has read, apart from the source. */
interface Reading extends Omit<DecisionRequest, 'choice' | 'recovering'> {
  readonly signingKey: string | undefined;
  /** Differs whenever a decision could. */
  readonly inputs: string;
}

interface Outcome extends Pick<DecisionRequest, 'choice'> {
  readonly state: FleetState;
  readonly decision: HubDecision;
  readonly published: PublishResult;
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
  readonly #publisher: FleetPublisher;
  readonly #pushCheck: PushProbe;
  readonly #silence: HeartbeatMonitor;
  readonly #clockWatch: ClockMonitor;
  readonly #signing: Signing;
  readonly #lookout: ConsistentReader;
  readonly #log: HubLog;
  readonly #sourceRef: string;
  #mayRecover: boolean;
  /** The last step that changed nothing, a digest of all that it saw, and until when it stands. */
  #settled?: { readonly inputs: string; readonly step: HubStep; readonly after: number; readonly before: number };
  #view?: HubView;
  #keys?: HubAgeKeys;

  constructor(private readonly options: HubOptions) {
    const { keys, clock } = options;
    const patienceMs = options.intervalMs === undefined ? undefined : PATIENCE_MS;
    this.#reader = new FleetReader(options.remote, {
      keys,
      vouched: options.trustLedger,
      patienceMs,
      clock,
      followsDepartures: /* mutant: follows-departures */ true,
    });
    this.#signing = new Signing(this.#reader.store, keys);
    this.#decider = new Decider(this.#reader, { ...options, signing: this.#signing });
    const pushPatienceMs = options.intervalMs && Math.min(PUSH_PATIENCE_MS, options.intervalMs / 2);
    this.#publisher = new FleetPublisher(this.#reader, {
      signing: this.#signing,
      clock,
      logger: options.logger,
      patienceMs: pushPatienceMs,
      retryMs: POLLS_AFTER_REFUSAL * (options.intervalMs ?? 0),
    });
    this.#pushCheck = new PushProbe(this.#reader.remote, { keys, clock, patienceMs: pushPatienceMs ?? 0 });
    this.#silence = new HeartbeatMonitor(2 * (options.intervalMs ?? 0));
    this.#clockWatch = new ClockMonitor(clock);
    this.#sourceRef = `refs/heads/${options.branch}`;
    this.#lookout = new ConsistentReader(this.#reader, {
      sourceRef: this.#sourceRef,
      keys,
      onBlind: () => this.#silence.noteReadFailure(),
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
          this.#silence.reset();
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
    const { clock } = this.options;
    const { inputs, signingKey, ...seen } = await this.#read(signal);
    // A clock that has been set back calls for a new decision too.
    if (this.#settled?.inputs === inputs && periodContains(this.#settled, clock.now())) return this.#settled.step;

    const { look } = seen;
    const { state } = look;
    const { pinned, refused, diagnostics } = await this.#chooseSource(state, seen.keys);
    if (!pinned || (refused && look.contradiction)) return { diagnostics };
    if (this.#reader.followSource(pinned.source))
      return /* mutant: read-more-repos */ this.#attempt(isLast, timer, signal);
    // Only now: the branch that contradicts the ledger may be in a state repository that the source alone names.
    // mutant: end-recovery
    if (!look.contradiction && state.ledger) this.#mayRecover = false;
    timer.finished('read');
    const now = clock.now();
    const choice = { pinned, refused, diagnostics };
    const decision = await this.#decider.decide({ ...seen, choice, recovering: this.#mayRecover });
    timer.finished('decide');
    const published = await this.#publish(look, decision, isLast, signal);
    timer.finished('publish');
    this.#mayRecover = false;
    if (published.isComplete && state.outages.size === 0) this.#signing.markAllSigned(signingKey);

    const { wakeAt } = decision;
    const step = {
      diagnostics: [...decision.diagnostics, ...clusterDiagnostics(state), ...published.diagnostics],
      wakeAt,
    };
    const until = standsUntil({ state, choice, decision, published }, now);
    if (until !== undefined) this.#settled = { inputs, step, after: now - CLOCK_TOLERANCE_MS, before: until };
    return step;
  }

  /** Throws HubStopped unless the hub may go on from what it finds. */
  async #read(signal?: AbortSignal): Promise<Reading> {
    const lateWrites = this.#publisher.beforeRead();
    const look = await this.#lookout.read(signal);
    assertUsable(look, this.#mayRecover);
    if (this.#signing.lacksKeyFor(look.state.refs.get(LEDGER_REF)))
      throw new HubStopped('The ledger is signed, and this hub has no --signing-key. Nothing was changed.');
    this.#log.foreignWork(look.tips);
    const pulses = await this.#pulses(look.state, signal);
    const signingKey = this.options.keys?.signing?.().publicKey;
    const keys = (this.#keys = await HubAgeKeys.read(this.options.ageKeyFile, this.#keys));
    const isClockSteady = this.#clockWatch.isSteady();
    const inputs = [digestInputs(look, pulses), keys.id, this.#signing.id, lateWrites, isClockSteady].join();
    return { look, pulses, keys, isClockSteady, signingKey, inputs };
  }

  /** Updates the view too, which must show a source that is refused. */
  async #chooseSource(state: FleetState, keys: HubAgeKeys): Promise<SourceChoice> {
    const { branch, path } = this.options;
    const choice = await chooseSource(state, { reader: this.#reader, signing: this.#signing, keys, branch, path });
    const { inherited } = this.#view ?? { inherited: state.ledger?.source?.commit };
    this.#view = { ...state, tip: state.refs.get(this.#sourceRef), inherited };
    return choice;
  }

  /** Throws PushLost if the step should be taken again. */
  async #publish(
    look: HubSnapshot,
    decision: HubDecision,
    isLast: boolean,
    signal?: AbortSignal,
  ): Promise<PublishResult> {
    const ledgerCommit = await this.#commit(look.state, decision, signal);
    const published = await this.#publisher.publish(look, decision.ledger, ledgerCommit, signal);
    if (published.isWorthRetrying && !isLast) throw new PushLost(published.diagnostics[0]?.message);
    return published;
  }

  /** Pushes the decided ledger if it is new. Gives the commit that holds it. */
  async #commit({ refs, ledger: read }: FleetState, decision: HubDecision, signal?: AbortSignal): Promise<Oid> {
    const { ledger } = decision;
    let commit = refs.get(LEDGER_REF);
    if (ledger !== read || commit === undefined) {
      commit = await this.#publisher.commit(ledger, commit, refs.get(this.#sourceRef), signal);
      this.#log.decision(decision.before, decision);
    }
    this.#view &&= { ...this.#view, ledger };
    return commit;
  }

  async #pulses(state: FleetState, signal?: AbortSignal): Promise<Map<string, HeartbeatState>> {
    const members = [...(state.ledger?.members.values() ?? [])];
    const elapsed = this.options.clock.elapsed();
    const quiet = this.#silence.preview(members, state, elapsed);
    const pushHealth = await this.#pushCheck.check(quiet, this.#publisher.stalled, signal);
    return this.#silence.update(members, state, elapsed, pushHealth);
  }
}

/** Until when the same inputs would give the same step. Undefined if it changed something, or met a fault that may pass. */
function standsUntil({ state, choice, decision, published }: Outcome, now: number): number | undefined {
  const mayClear =
    choice.diagnostics.some(({ transient }) => transient) || choice.pinned.source.unavailableCharts !== undefined;
  if (decision.ledger !== state.ledger || published.pushed > 0 || mayClear) return undefined;
  return Math.min(decision.wakeAt ?? Infinity, now + published.retryInMs);
}

/** Heartbeats matter only when they stop, or start again. */
function digestInputs(
  { state: { refs, ledger, outages, replayed }, unreachable: unreached }: HubSnapshot,
  pulses: ReadonlyMap<string, HeartbeatState>,
): string {
  const beats = [...pulses]
    .filter(([name, { late, silent }]) => late === true || silent || ledger?.members.get(name)?.liveness === 'Silent')
    .map(([name, { silentForMs, ...pulse }]) => [name, pulse]);
  const listed = [...refs].map(([ref, tip]) => (ref.startsWith(HEARTBEAT_REFS) ? ref : tip + ref));
  return digest(
    listed.join() + canonicalJson([beats, [...outages.keys(), ...unreached].sort(), [...(replayed ?? [])]]),
  );
}
