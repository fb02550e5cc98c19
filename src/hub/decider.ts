import { type Diagnostic, errorAt } from '../api/diagnostics.js';
import type { Ledger } from '../api/ledger/ledger.js';
import { type Decision, decide, withNextSequence } from '../decide/decide.js';
import type { HeartbeatState } from '../decide/members/members.js';
import { DecisionCache } from '../decide/model/cache.js';
import type { DecisionInputs } from '../decide/model/inputs.js';
import type { FleetReader } from '../fleet/fleet-reader.js';
import type { FleetState } from '../fleet/fleet-state.js';
import { inputsFrom } from '../fleet/inputs-from.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import { findHelmRelease } from '../secrets/chart-values/helm-releases.js';
import { ValuesKeeper } from '../secrets/chart-values/keeper.js';
import type { HashKey } from '../secrets/hash-key.js';
import type { HubAgeKeys } from '../secrets/keys.js';
import { Sealing } from '../secrets/sealing.js';
import { writeLedgerTree } from '../state/ledger-branch.js';
import { findUnreadable } from '../state/ledger-check.js';
import { LEDGER_REF } from '../state/refs.js';
import { type Location, withLocations } from './move/locate.js';
import type { HubSnapshot } from './read/consistent-reader.js';
import { withDepartures } from './read/departures.js';
import { withDroppedRuns } from './read/dropped-runs.js';
import { findForkPoint } from './read/fork-point.js';
import { type UsableSourceChoice, refuseTip } from './read/source-choice.js';
import { startingLedger } from './read/starting-ledger.js';
import type { Signing } from './signing.js';

/** What one step of the hub has read. */
export interface DecisionRequest {
  readonly snapshot: HubSnapshot;
  readonly choice: UsableSourceChoice;
  readonly heartbeatStates: ReadonlyMap<string, HeartbeatState>;
  readonly moveEvidence: DecisionInputs['moveEvidence'];
  /** Where the clusters of a ledger that must be recovered have been found. */
  readonly locations: ReadonlyMap<string, Location>;
  readonly ageKeys: HubAgeKeys;
  readonly isClockSteady: boolean;
  /** The hub was started with --recover, and has not yet found or rebuilt a sound ledger. */
  readonly recovering: boolean;
}

/** A decision whose Secrets still have to be sealed. */
interface UnsealedDecision {
  readonly request: DecisionRequest;
  readonly inputs: DecisionInputs;
  readonly decision: Decision;
  /** The problems of the source that was decided from, and of a newer commit that was refused. */
  readonly sourceDiagnostics: readonly Diagnostic[];
}

export interface HubDecision extends Decision {
  readonly request: DecisionRequest;
  /** The ledger that the decision started from. */
  readonly before: Ledger;
}

interface DeciderOptions {
  readonly signing: Signing;
  readonly hashKey: HashKey;
  /** Makes the hub take another step soon, even if nothing changes in git. Absent if each step must finish its work. */
  readonly wake?: () => void;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly branch: string;
  /** Absent for `hub --once`, which must seal every Secret in its only step. */
  readonly intervalMs?: number;
  readonly recover?: boolean;
  readonly signal?: AbortSignal;
}

/**
 * Turns what the hub has read into the ledger that it should push, in three stages: `decide`, `seal` and
 * `verifyReadable`. Nothing here writes to a repository.
 */
export class Decider {
  readonly #cache = new DecisionCache();
  readonly #sealing: Sealing;
  readonly #values: ValuesKeeper;
  /**
   * The last source commit whose resulting ledger failed `verifyReadable`. It is remembered so that the hub does not
   * decide from it, and fail again, at every step.
   */
  #rejected?: { readonly commit: string; readonly error: Diagnostic };
  /**
   * The finished Job runs that were remembered before and after the last decision, so that `withDroppedRuns` can
   * restore any that an older hub erases. Both versions are kept, since the decision's push may have failed.
   */
  #lastLedgers: readonly Pick<Ledger, 'fleetId' | 'remembered'>[] = [];

  constructor(
    private readonly reader: FleetReader,
    private readonly options: DeciderOptions,
  ) {
    this.#sealing = new Sealing(options.intervalMs === undefined ? undefined : options.clock);
    this.#values = new ValuesKeeper({
      ...options,
      findRelease: findHelmRelease,
      dropsUnreadable: options.recover,
    });
  }

  decide(request: DecisionRequest): Promise<UnsealedDecision> {
    const { snapshot, choice, recovering, locations } = request;
    const { clock, logger } = this.options;
    const ledger = startingLedger(snapshot, choice.pinned, { store: this.reader.store, clock, logger, recovering });
    const located = locations.size > 0 ? withLocations(ledger, locations, clock.now()) : ledger;
    return this.#decideFrom(withDroppedRuns(located, this.#lastLedgers), request);
  }

  /** Seals the released Secrets, and gives the ledger its next sequence number if it has to be pushed. */
  async seal({ request, inputs, decision, sourceDiagnostics }: UnsealedDecision): Promise<HubDecision> {
    const { snapshot, ageKeys } = request;
    const { ledger: stored, refs } = snapshot.state;
    const before = inputs.ledger;
    const sealed = await this.#sealing.seal(decision, inputs, ageKeys, (again) => decide(again, this.#cache));
    const next = withDepartures(sealed.ledger, before, snapshot, inputs.now);
    this.#lastLedgers = [before, next].map(({ fleetId, remembered }) => ({ fleetId, remembered }));
    const isUnchanged = next === stored && !this.options.signing.needsResigning(refs.get(LEDGER_REF));
    return {
      ...sealed,
      request,
      before,
      ledger: isUnchanged ? next : withNextSequence(before, next),
      diagnostics: [...sourceDiagnostics, ...sealed.diagnostics],
    };
  }

  /**
   * Guarantees that the hub never pushes a ledger that it could not read back, which would stop the fleet. If a new source
   * commit leads to such a ledger, refuses that commit and decides again from the previous one. Otherwise throws.
   */
  async verifyReadable(decision: HubDecision): Promise<HubDecision> {
    const { request, before, ledger } = decision;
    const error = this.#readBack(ledger, request.snapshot.state);
    if (!error) return decision;
    const { commit } = request.choice.pinned.pin;
    const wasPreviousSource = commit === before.source?.commit || commit === this.#rejected?.commit;
    if (wasPreviousSource) throw nothingDecidedError(error);
    this.#rejected = { commit, error };
    return this.verifyReadable(await this.seal(await this.#decideFrom(before, request)));
  }

  async #decideFrom(before: Ledger, request: DecisionRequest): Promise<UnsealedDecision> {
    const { snapshot, heartbeatStates, moveEvidence, isClockSteady } = request;
    const { pinned, refused, diagnostics } = await this.#withoutRejectedCommit(request.choice, before);
    const forkPoint = await findForkPoint(pinned.pin.commit, before, this.reader, this.options.clock);
    const ledger = await this.options.hashKey.storedIn(before, pinned.source, request.ageKeys);
    const hubInputs = { ledger, heartbeatStates, moveEvidence, isClockSteady, forkPoint };
    const inputs = inputsFrom(snapshot.state, { ...pinned, refused }, this.options.clock.now(), hubInputs);
    const decided = await this.#values.decide(inputs, request.ageKeys, (each) => decide(each, this.#cache));
    return { request, ...decided, sourceDiagnostics: diagnostics };
  }

  /** Falls back to the ledger's source if the chosen commit is known to lead to an unreadable ledger. */
  async #withoutRejectedCommit(choice: UsableSourceChoice, ledger: Ledger): Promise<UsableSourceChoice> {
    if (this.#rejected?.commit !== choice.pinned.pin.commit) return choice;
    const { commit, error } = this.#rejected;
    const tip = { commit, diagnostics: [error] };
    const { pinned, ...refusal } = await refuseTip(tip, ledger, this.reader, this.options.branch);
    if (!pinned) throw nothingDecidedError(error);
    return { ...refusal, pinned };
  }

  #readBack(next: Ledger, { ledger: stored, refs }: FleetState): Diagnostic | undefined {
    if (next === stored) return undefined;
    const { store } = this.reader;
    const tip = stored && refs.get(LEDGER_REF);
    const why = findUnreadable(store, writeLedgerTree(store, next), tip && store.readCommit(tip).tree);
    const message = `The next ledger could not be read back: ${why}. Revert the change that led to this, or make the source smaller.`;
    return why === undefined ? undefined : errorAt(undefined, 'LedgerUnreadable', message);
  }
}

function nothingDecidedError({ message }: Diagnostic): Error {
  return new Error(`${message} Nothing was changed.`);
}
