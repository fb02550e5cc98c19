import type { Diagnostic } from '../api/diagnostics.js';
import type { Ledger } from '../api/ledger.js';
import { type Decision, decide, withNextSequence } from '../engine/decide.js';
import type { FleetReader, PinnedSource } from '../engine/fleet-reader.js';
import { inputsFrom } from '../engine/inputs-from.js';
import { DecisionMemo } from '../engine/inputs.js';
import type { Pulse } from '../release/members.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import { LEDGER_REF } from '../state/refs.js';
import { withDepartures } from './departures.js';
import type { Look } from './lookout.js';
import type { HubKeys } from './seal-keys.js';
import { sealLedger } from './sealing.js';
import type { Signing } from './signing.js';
import { startingLedger } from './starting-ledger.js';

/** What one step of the hub has read. */
export interface DecisionRequest {
  readonly look: Look;
  readonly choice: {
    readonly pinned: PinnedSource;
    readonly refused?: Ledger['refused'];
    readonly diagnostics: readonly Diagnostic[];
  };
  readonly pulses: ReadonlyMap<string, Pulse>;
  readonly keys: HubKeys;
  readonly isClockSteady: boolean;
  readonly recovering: boolean;
}

export interface HubDecision extends Decision {
  /** The ledger that the decision started from. */
  readonly before: Ledger;
}

/** Turns what the hub has read into the ledger that it should push. It writes nothing to the repository. */
export class Decider {
  readonly #memo = new DecisionMemo();

  constructor(
    private readonly reader: FleetReader,
    private readonly options: { readonly signing: Signing; readonly clock: Clock; readonly logger: Logger },
  ) {}

  async decide({ look, choice, pulses, keys, isClockSteady, recovering }: DecisionRequest): Promise<HubDecision> {
    const { signing, clock, logger } = this.options;
    const { state } = look;
    const { pinned, refused } = choice;
    const now = clock.now();
    const before = startingLedger(look, pinned, { store: this.reader.store, clock, logger, recovering });
    const { pastSources } = state;
    const inputs = inputsFrom(state, { ...pinned, refused }, now, { ledger: before, pulses, isClockSteady });
    const decision = decide(inputs, this.#memo);
    const sealed = await sealLedger({ before, decided: decision.ledger, source: pinned.source, pastSources, keys });
    const next = withDepartures(sealed.ledger, before, look, now);
    const isUnchanged = next === state.ledger && !signing.isOutdated(state.refs.get(LEDGER_REF));
    return {
      ...decision,
      before,
      ledger: isUnchanged ? next : withNextSequence(before, next),
      diagnostics: [...choice.diagnostics, ...decision.diagnostics, ...sealed.diagnostics],
    };
  }
}
