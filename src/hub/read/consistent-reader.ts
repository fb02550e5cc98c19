import type { Ledger } from '../../api/ledger/ledger.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import type { Oid } from '../../git/objects/codec.js';
import { LEDGER_REF, WORK_REFS } from '../../state/refs.js';
import type { CommitKeys } from '../../state/trust.js';
import { HubStopped, findContradiction, readWorkTips, withoutUnprovenReports } from './consistency.js';
import { type ManagedFleet, withoutDeparted } from './departures.js';

export interface HubSnapshot extends ManagedFleet {
  /** Set if the ledger is unreadable, or older than a work branch or report. See `findContradiction`. */
  readonly contradiction: string | undefined;
}

const MAX_REREADS = 20;

/** Reads the fleet for the hub, and repeats the read if a concurrent push may have made the result inconsistent. */
export class ConsistentReader {
  /** `onReadFailure` is called whenever the source repository cannot be read. */
  constructor(
    private readonly reader: FleetReader,
    private readonly options: {
      readonly sourceRef: string;
      readonly keys?: CommitKeys;
      readonly onReadFailure: () => void;
    },
  ) {}

  /**
   * A listing of refs is not atomic, and another hub may be pushing. So a work branch or report that seems newer than
   * the ledger (a `contradiction`) counts only if a second read shows it too. And a new source commit is used only from
   * a listing made after the ledger was read: an earlier listing could show an older source commit than the one the
   * ledger was decided from, and the hub would roll the fleet back.
   */
  async read(signal?: AbortSignal, reusesListing = false): Promise<HubSnapshot> {
    const knownLedger = this.reader.ledgerCommit;
    const ledgerOf = ({ state }: HubSnapshot): Oid | undefined => state.refs.get(LEDGER_REF);
    const hasNewSource = ({ state }: HubSnapshot): boolean =>
      state.refs.get(this.options.sourceRef) !== lastSourceTip(state.ledger);

    let snapshot = await this.#readOnce(signal, reusesListing);
    if (!snapshot.contradiction && knownLedger !== undefined && ledgerOf(snapshot) === knownLedger) return snapshot;
    for (let rereads = 1; snapshot.contradiction || hasNewSource(snapshot); rereads++) {
      const previous = snapshot;
      snapshot = await this.#readOnce(signal);
      const isNewContradiction = snapshot.contradiction && !previous.contradiction;
      if (ledgerOf(snapshot) === ledgerOf(previous) && !isNewContradiction) break;
      if (rereads === MAX_REREADS)
        throw new Error('Another hub changes the ledger faster than this one can read it. The next step tries again.');
    }
    return snapshot;
  }

  async #readOnce(signal?: AbortSignal, reusesListing = false): Promise<HubSnapshot> {
    const read = await this.reader
      .read([WORK_REFS, this.options.sourceRef], signal, reusesListing)
      .catch((error: unknown) => {
        this.options.onReadFailure();
        throw error;
      });
    const keys = this.options.keys?.hub?.();
    const { state: managed, tips, unreachable } = withoutDeparted(read, readWorkTips(this.reader.store, read, keys));
    const state = withoutUnprovenReports(managed, tips, keys);
    return { state, tips, contradiction: /* mutant: find-contradiction */ findContradiction(state, tips), unreachable };
  }
}

/** The tip of the source branch that the ledger's last decision saw, whether it was accepted or refused. */
function lastSourceTip(ledger: Ledger | undefined): Oid | undefined {
  return ledger?.refused ? ledger.refused.commit : ledger?.source?.commit;
}

export function untrustedLedgerError({ refs, ledgerError }: FleetState): HubStopped {
  const nextStep = `If a hub of yours wrote it, list that hub's key in --hub-keys, or run once with --trust-ledger ${refs.get(LEDGER_REF)}. If not, force-push the last genuine commit of gitmada/ledger from a clone or backup, or run with --recover to rebuild the ledger from the work branches`;
  return new HubStopped(`The ledger is not trusted. ${ledgerError?.message}. Nothing was changed. ${nextStep}.`);
}

/** Throws HubStopped unless the ledger is sound, or `mayRecover` allows the hub to rebuild it. */
export function assertUsable({ state, contradiction }: HubSnapshot, mayRecover: boolean): void {
  const { ledgerError } = state;
  if (ledgerError?.reason === 'NewerFormat') throw new HubStopped(`The ledger cannot be read: ${ledgerError.message}`);
  if (!contradiction || mayRecover) return;
  if (ledgerError?.reason === 'Untrusted') throw untrustedLedgerError(state);
  throw new HubStopped(
    `${contradiction.replace(/\.$/, '')}. Nothing was changed. Restore gitmada/ledger by force-pushing it from a clone or backup that has the latest decision, or run "gitmada hub --recover" to rebuild it from the work branches.`,
  );
}
