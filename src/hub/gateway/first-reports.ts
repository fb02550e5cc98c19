// Only the agents can tell a hub that its repository was restored from a backup. On a git host their reports arrive
// while no hub runs, but at a gateway they cannot. A hub that decided before it had heard them could repeat Jobs.
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import type { HeartbeatState } from '../../decide/members/members.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';

/** A sign of life that is older than this is from a backup, or from before an outage. After a restart it is younger. */
const OLD_SIGN_OF_LIFE_MS = 90_000;
/** Agents that are running reconnect within this time. */
const LONGEST_WAIT_MS = 60_000;

/** Makes a hub that starts from an old state branch hear from its agents before it decides, or stops. */
export class FirstReports {
  /** By the monotonic clock. Unset before the first read. */
  #until?: number;

  constructor(private readonly options: { readonly clock: Clock; readonly logger: Logger }) {}

  /** How much longer the hub waits at most, or 0. */
  get msLeft(): number {
    return Math.max(0, (this.#until ?? -Infinity) - this.options.clock.elapsed());
  }

  /** Call with each read of an active hub. */
  note({ ledger, gatewayStamp }: FleetState): void {
    if (this.#until !== undefined) return;
    const { clock, logger } = this.options;
    const isOld = clock.now() - (gatewayStamp?.watchedAt ?? Infinity) > OLD_SIGN_OF_LIFE_MS;
    const clusters = ClusterSet.of(awaitedIn(ledger));
    this.#until = isOld && clusters.size > 0 ? clock.elapsed() + LONGEST_WAIT_MS : -Infinity;
    if (this.msLeft > 0)
      logger.info(
        `The gateway has not run for a while, and only its agents can tell whether git was restored from a backup. Before it decides, the hub waits up to ${LONGEST_WAIT_MS / 1000} s for the reports of ${clusters.toString()}`,
      );
  }

  /** Ends the wait once every cluster that was not silent has a current report. */
  endIfHeard({ ledger, reports }: FleetState, heartbeatStates: ReadonlyMap<string, HeartbeatState>): void {
    if (this.msLeft === 0) return;
    if (awaitedIn(ledger).every((name) => reports.has(name) && !heartbeatStates.get(name)?.unconfirmed))
      this.#until = -Infinity;
  }
}

function awaitedIn(ledger: Ledger | undefined): string[] {
  return [...(ledger?.members.values() ?? [])]
    .filter(({ stateRepo, liveness }) => stateRepo === GATEWAY_REPO && liveness !== 'Silent')
    .map(({ name }) => name);
}
