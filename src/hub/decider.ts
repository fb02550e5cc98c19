import { type Diagnostic, errorAt } from '../api/diagnostics.js';
import type { Ledger } from '../api/ledger/ledger.js';
import { type Decision, decide, withNextSequence } from '../decide/decide.js';
import type { HeartbeatState } from '../decide/members/members.js';
import { DecisionCache } from '../decide/model/cache.js';
import type { FleetReader } from '../fleet/fleet-reader.js';
import type { FleetState, PinnedSource } from '../fleet/fleet-state.js';
import { inputsFrom } from '../fleet/inputs-from.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import type { HubAgeKeys } from '../secrets/keys.js';
import { Sealing } from '../secrets/sealing.js';
import { writeLedgerTree } from '../state/ledger-branch.js';
import { findUnreadable } from '../state/ledger-check.js';
import { LEDGER_REF } from '../state/refs.js';
import type { HubSnapshot } from './read/consistent-reader.js';
import { withDepartures } from './read/departures.js';
import { withDroppedRuns } from './read/dropped-runs.js';
import { type SourceChoice, refuseTip } from './read/source-choice.js';
import { startingLedger } from './read/starting-ledger.js';
import type { Signing } from './signing.js';

/** What one step of the hub has read. */
export interface DecisionRequest {
  readonly look: HubSnapshot;
  readonly choice: SourceChoice & { readonly pinned: PinnedSource };
  readonly pulses: ReadonlyMap<string, HeartbeatState>;
  readonly keys: HubAgeKeys;
  readonly isClockSteady: boolean;
  readonly recovering: boolean;
}

export interface HubDecision extends Decision {
  /** The ledger that the decision started from. */
  readonly before: Ledger;
}

interface DeciderOptions {
  readonly signing: Signing;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly branch: string;
  /** Absent for a hub that runs once, which cannot leave work for its next step. */
  readonly intervalMs?: number;
}

/** Turns what the hub has read into the ledger that it should push. It writes nothing to the repository. */
export class Decider {
  readonly #memo = new DecisionCache();
  readonly #sealing: Sealing;
  /** The last commit whose ledger could not have been read back. It is not tried again at every step. */
  #rejected?: { readonly commit: string; readonly error: Diagnostic };
  /** What the last decision started from and what it gave, since its push may not have landed. */
  #lastLedgers: readonly Pick<Ledger, 'fleetId' | 'remembered'>[] = [];

  constructor(
    private readonly reader: FleetReader,
    private readonly options: DeciderOptions,
  ) {
    this.#sealing = new Sealing(options.intervalMs === undefined ? undefined : options.clock);
  }

  /** Never gives a ledger that could not be read back: it refuses the new commit, or else throws. */
  async decide(request: DecisionRequest): Promise<HubDecision> {
    const { look, choice, recovering } = request;
    const { clock, logger, branch } = this.options;
    const read = startingLedger(look, choice.pinned, { store: this.reader.store, clock, logger, recovering });
    const before = withDroppedRuns(read, this.#lastLedgers);
    const { commit } = choice.pinned.pin;
    if (this.#rejected?.commit !== commit) {
      const decision = await this.#decideFrom(before, request);
      const error = this.#readBack(decision.ledger, look.state);
      if (!error) return decision;
      if (commit === before.source?.commit) throw nothingDecided(error);
      this.#rejected = { commit, error };
    }
    const { error } = this.#rejected;
    const { pinned, ...refusal } = await refuseTip({ commit, diagnostics: [error] }, before, this.reader, branch);
    if (!pinned) throw nothingDecided(error);
    const decision = await this.#decideFrom(before, { ...request, choice: { ...refusal, pinned } });
    const lasting = this.#readBack(decision.ledger, look.state);
    if (lasting) throw nothingDecided(lasting);
    return decision;
  }

  async #decideFrom(
    before: Ledger,
    { look, choice, pulses, keys, isClockSteady }: DecisionRequest,
  ): Promise<HubDecision> {
    const { signing, clock } = this.options;
    const { state } = look;
    const now = clock.now();
    const source = { ...choice.pinned, refused: choice.refused };
    const inputs = inputsFrom(state, source, now, { ledger: before, heartbeatStates: pulses, isClockSteady });
    const decision = await this.#sealing.decide(inputs, keys, (each) => decide(each, this.#memo));
    const next = withDepartures(decision.ledger, before, look, now);
    this.#lastLedgers = [before, next].map(({ fleetId, remembered }) => ({ fleetId, remembered }));
    const isUnchanged = next === state.ledger && !signing.needsResigning(state.refs.get(LEDGER_REF));
    return {
      ...decision,
      before,
      ledger: isUnchanged ? next : withNextSequence(before, next),
      diagnostics: [...choice.diagnostics, ...decision.diagnostics],
    };
  }

  #readBack(next: Ledger, { ledger, refs }: FleetState): Diagnostic | undefined {
    if (next === ledger) return undefined;
    const { store } = this.reader;
    const tip = ledger && refs.get(LEDGER_REF);
    const why = findUnreadable(store, writeLedgerTree(store, next), tip && store.readCommit(tip).tree);
    const message = `The next ledger could not be read back: ${why}. Revert the change that led to this, or make the source smaller.`;
    return why === undefined ? undefined : errorAt(undefined, 'LedgerUnreadable', message);
  }
}

function nothingDecided({ message }: Diagnostic): Error {
  return new Error(`${message} Nothing was changed.`);
}
