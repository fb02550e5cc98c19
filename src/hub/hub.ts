import { Memo } from '../api/collections.js';
import { type Diagnostic, errorAt } from '../api/diagnostics.js';
import { canonicalJson, digest } from '../api/json.js';
import type { Ledger } from '../api/ledger.js';
import { FleetReader, type FleetState } from '../engine/fleet-reader.js';
import type { Oid } from '../git/objects.js';
import type { Remote } from '../git/remote.js';
import type { Pulse } from '../release/members.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import { writeLedger } from '../state/ledger-branch.js';
import type { ProjectionMemo } from '../state/projection.js';
import { HEARTBEAT_REFS, LEDGER_REF, clusterOfRef } from '../state/refs.js';
import type { Keys } from '../state/trust.js';
import { ClockWatch } from './clock-watch.js';
import { HubStopped } from './consistency.js';
import { Decider, type HubDecision } from './decider.js';
import { HubLog, aboutReports } from './hub-log.js';
import { type Look, Lookout, assertUsable } from './lookout.js';
import { PushLost, planPublication, pushUpdates } from './publish.js';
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

export class Hub {
  readonly #reader: FleetReader;
  readonly #decider: Decider;
  readonly #projections: ProjectionMemo = new Memo();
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
    this.#decider = new Decider(this.#reader, { signing: this.#signing, clock, logger: options.logger });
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
        const step = await this.#attempt(attempt === ATTEMPTS, timer, signal);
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

  async #attempt(isLast: boolean, timer: StepTimer, signal?: AbortSignal): Promise<HubStep> {
    const { clock, branch, path } = this.options;
    const look = await this.#lookout.look(signal);
    const { state } = look;
    assertUsable(look, this.#mayRecover);
    if (this.#signing.lacksKeyFor(state.refs.get(LEDGER_REF)))
      throw new HubStopped('The ledger is signed, and this hub has no --signing-key. Nothing was changed.');
    this.#log.foreignWork(look.tips);
    const pulses = this.#silence.look(state.ledger?.members.values() ?? [], state, clock.elapsed());
    const signingKey = this.options.keys?.signing?.().publicKey;
    const keys = (this.#keys = await HubKeys.read(this.options.ageKeyFile, this.#keys));
    const isClockSteady = this.#clockWatch.isSteady();
    const inputs = [digestInputs(look, pulses), keys.id, this.#signing.id, isClockSteady].join();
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
    const ledgerCommit = await this.#commit(state, decision, signal);
    this.#view = { ...this.#view, ledger };
    const { pushed, refusals } = await this.#publish(look, ledger, ledgerCommit, signal);
    timer.finished('publish');
    if (refusals.length > 0 && !isLast) throw new PushLost(refusals.join('; '));
    this.#mayRecover = false;
    if (refusals.length === 0 && state.outages.size === 0) this.#signing.settle(signingKey);

    const refusedPushes = refusals.map((refusal) => errorAt(undefined, 'PushRefused', refusal));
    const step = {
      diagnostics: [...decision.diagnostics, ...aboutReports(state), ...refusedPushes],
      wakeAt: decision.wakeAt,
    };
    const retryAt = refusals.length > 0 ? now + POLLS_AFTER_REFUSAL * (this.options.intervalMs ?? 0) : Infinity;
    const mayClear = diagnostics.some(({ transient }) => transient) || pinned.source.unavailableCharts !== undefined;
    if (ledger === state.ledger && pushed === 0 && !mayClear)
      this.#settled = { inputs, step, until: Math.min(wakeAt, retryAt) };
    return step;
  }

  /** Pushes the ledger if it is new, and gives the commit that holds it. */
  async #commit(state: FleetState, decision: HubDecision, signal?: AbortSignal): Promise<Oid> {
    const { clock, remote } = this.options;
    const { store } = this.#reader;
    const from = state.refs.get(LEDGER_REF);
    if (decision.ledger === state.ledger && from !== undefined) return from;
    const to = writeLedger(store, decision.ledger, { previous: from, now: clock.now() });
    const source = state.refs.get(this.#sourceRef);
    const request = { updates: [{ ref: LEDGER_REF, from, to }], known: source === undefined ? [] : [source], clock };
    const [refusal] = await pushUpdates(remote, store, request, signal);
    if (refusal) throw new PushLost(refusal);
    this.#reader.remember(to, decision.ledger);
    this.#log.decision(decision.before, decision);
    return to;
  }

  async #publish(
    { state: { refs, reports, outages }, tips }: Look,
    ledger: Ledger,
    ledgerCommit: Oid,
    signal?: AbortSignal,
  ): Promise<{ pushed: number; refusals: string[] }> {
    const { clock, logger } = this.options;
    const { store, remote } = this.#reader;
    const current = new Map(
      [...tips].map(([cluster, tip]) => [cluster, this.#signing.isOutdated(tip.commit) ? { commit: tip.commit } : tip]),
    );
    const updates = planPublication(
      store,
      {
        ledger,
        ledgerCommit,
        tips: current,
        refs,
        reports,
        now: clock.now(),
      },
      this.#projections,
    ).filter(({ ref }) => !outages.has(clusterOfRef(ref) ?? ''));
    const refusals = await pushUpdates(remote, store, { updates, known: [ledgerCommit], clock }, signal);
    const pushed = updates.length - refusals.length;
    if (pushed > 0) {
      logger.info({ sequence: ledger.sequence, refs: pushed }, 'Published');
      // A hub that has since decided to undo this found the branches right as they were, and will not look again.
      const latest = (await remote.listRefs([LEDGER_REF], signal)).get(LEDGER_REF);
      if (latest !== ledgerCommit) throw new PushLost('Another hub decided again while this one was publishing.');
    }
    return { pushed, refusals };
  }
}

/** Heartbeats matter only when they stop, or start again. */
function digestInputs(
  { state: { refs, ledger, outages }, unreached }: Look,
  pulses: ReadonlyMap<string, Pulse>,
): string {
  const beats = [...pulses]
    .filter(([name, { late, silent }]) => late === true || silent || ledger?.members.get(name)?.liveness === 'Silent')
    .map(([name, { silentForMs, ...pulse }]) => [name, pulse]);
  const listed = [...refs].map(([ref, tip]) => (ref.startsWith(HEARTBEAT_REFS) ? ref : tip + ref));
  return digest(listed.join() + canonicalJson([beats, [...outages.keys(), ...unreached].sort()]));
}
