import type { Ledger } from '../../api/ledger/ledger.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import type { Oid } from '../../git/objects/codec.js';
import { LEDGER_REF, WORK_REFS } from '../../state/refs.js';
import type { CommitKeys } from '../../state/trust.js';
import { HubStopped, findContradiction, readWorkTips, withoutUnprovenReports } from './consistency.js';
import { type ManagedFleet, withoutDeparted } from './departures.js';

export interface HubSnapshot extends ManagedFleet {
  readonly contradiction: string | undefined;
}

/** Reads the fleet for a hub, until what it has read can be acted on. */
export class ConsistentReader {
  /** `onBlind` is called whenever the source's repository cannot be read. */
  constructor(
    private readonly reader: FleetReader,
    private readonly options: { readonly sourceRef: string; readonly keys?: CommitKeys; readonly onBlind: () => void },
  ) {}

  /**
   * A listing of refs is no snapshot, and another hub may be at work. So a contradiction is believed only if it stays,
   * and a source commit is taken only from a listing made after the ledger was seen, lest an older one replace a newer.
   */
  async read(signal?: AbortSignal): Promise<HubSnapshot> {
    const known = this.reader.ledgerCommit;
    let look = await this.#lookOnce(signal);
    const hasNewSource = ({ state }: HubSnapshot): boolean =>
      state.refs.get(this.options.sourceRef) !== lastSourceTip(state.ledger);
    if (!look.contradiction && known !== undefined && look.state.refs.get(LEDGER_REF) === known) return look;
    for (let tries = 1; look.contradiction || hasNewSource(look); tries++) {
      const earlier = look.state.refs.get(LEDGER_REF);
      const doubted = look.contradiction;
      look = await this.#lookOnce(signal);
      if (look.state.refs.get(LEDGER_REF) === earlier && (doubted || !look.contradiction)) break;
      if (tries === 20) throw new Error('Another hub changes the ledger faster than this one can read it.');
    }
    return look;
  }

  async #lookOnce(signal?: AbortSignal): Promise<HubSnapshot> {
    const read = await this.reader.read([WORK_REFS, this.options.sourceRef], signal).catch((error: unknown) => {
      this.options.onBlind();
      throw error;
    });
    const keys = this.options.keys?.hub?.();
    const {
      state: reached,
      tips,
      unreachable: unreached,
    } = withoutDeparted(read, readWorkTips(this.reader.store, read, keys));
    const state = withoutUnprovenReports(reached, tips, keys);
    return {
      state,
      tips,
      contradiction: /* mutant: find-contradiction */ findContradiction(state, tips),
      unreachable: unreached,
    };
  }
}

function lastSourceTip(ledger: Ledger | undefined): Oid | undefined {
  return ledger?.refused ? ledger.refused.commit : ledger?.source?.commit;
}

export function untrustedLedgerError({ refs, ledgerError }: FleetState): HubStopped {
  const mend = `If a hub of yours wrote it, list that hub's key in --hub-keys, or run once with --trust-ledger ${refs.get(LEDGER_REF)}. If not, restore gitmada/ledger or run with --recover`;
  return new HubStopped(`The ledger is not trusted. ${ledgerError?.message}. Nothing was changed. ${mend}.`);
}

/** Throws unless the hub may go on from this ledger, or rebuild it. */
export function assertUsable({ state, contradiction }: HubSnapshot, mayRecover: boolean): void {
  const { ledgerError } = state;
  if (ledgerError?.reason === 'NewerFormat') throw new HubStopped(`The ledger cannot be read: ${ledgerError.message}`);
  if (!contradiction || mayRecover) return;
  if (ledgerError?.reason === 'Untrusted') throw untrustedLedgerError(state);
  throw new HubStopped(
    `${contradiction}. Nothing was changed. Restore gitmada/ledger, or run "gitmada hub --recover".`,
  );
}
