import type { Member } from '../../api/ledger/ledger.js';
import { type HeartbeatState, expectsHeartbeats } from '../../decide/members/members.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import {
  type HeartbeatTimer,
  advanceTimer,
  heartbeatStateOf,
  maxCountableMs,
  maxPushAgeMs,
} from './heartbeat-timer.js';

/** The state of a repository that has not been seen to accept pushes. `Unknown` means that a probe is still running. */
export type PushHealth = 'Failing' | 'Unknown';

/** What PushProbe needs to know of a cluster's heartbeats, to decide whether to probe the cluster's repository. */
export interface HeartbeatActivity {
  readonly name: string;
  readonly periodMs: number;
  /** The heartbeat ref has moved since the last poll, which proves that the repository accepts pushes. */
  readonly hasNewHeartbeat: boolean;
  /**
   * Set while the heartbeat is late. The delay counts against the cluster only if some push has landed in its
   * repository within this many milliseconds. Otherwise the git host, and not the cluster, may be at fault.
   */
  readonly maxPushAgeMs?: number;
}

type HeartbeatRefs = Pick<FleetState, 'heartbeats' | 'outages'>;

/**
 * Works out each cluster's heartbeat state. Heartbeats are timed by the hub's monotonic clock, from the poll at which the
 * ref is seen to move, so an agent's wrong clock has no effect.
 */
export class HeartbeatMonitor {
  /** By cluster. */
  readonly #timers = new Map<string, HeartbeatTimer>();
  #lastPollAt: number | undefined;
  #hasReadFailed = false;

  /**
   * `maxGapMs` is the most time that one poll may add to a cluster's timer, so that a hub that was itself paused does
   * not wake up and mark clusters Silent. It is 0 for `hub --once`.
   */
  constructor(private readonly maxGapMs: number) {}

  /**
   * Says which heartbeats are new or late at this poll, without changing any timer, so that PushProbe can test their
   * repositories before `update` counts the time. Leaves out clusters whose state repository is down.
   */
  preview(members: Iterable<Member>, { heartbeats, outages }: HeartbeatRefs, elapsed: number): HeartbeatActivity[] {
    const gapMs = Math.min(this.maxGapMs, elapsed - (this.#lastPollAt ?? elapsed));
    return [...members].flatMap((member) => {
      const { name, heartbeatSeconds } = member;
      if (outages.has(name)) return [];
      const timer = this.#hasReadFailed ? undefined : this.#timers.get(name);
      const periodMs = heartbeatSeconds * 1000;
      const commit = heartbeats.get(name)?.commit;
      const hasNewHeartbeat = timer !== undefined && commit !== undefined && timer.commit !== commit;
      const isAwaited = timer !== undefined && !hasNewHeartbeat && expectsHeartbeats(member, commit);
      const maxAgeMs = isAwaited ? maxPushAgeMs(timer, gapMs, periodMs) : undefined;
      return [{ name, periodMs, hasNewHeartbeat, maxPushAgeMs: maxAgeMs }];
    });
  }

  /** Advances every member's timer by one poll. No time is counted against a cluster that is listed in `pushHealth`. */
  update(
    members: Iterable<Member>,
    { heartbeats, outages }: HeartbeatRefs,
    elapsed: number,
    pushHealth: ReadonlyMap<string, PushHealth> = new Map(),
  ): Map<string, HeartbeatState> {
    const isFirstPoll = this.#lastPollAt === undefined;
    const gapMs = elapsed - (this.#lastPollAt ?? elapsed);
    const states = new Map<string, HeartbeatState>();
    for (const member of members) {
      const { name, liveness } = member;
      const wasRepoDown = this.#hasReadFailed || outages.has(name) || pushHealth.get(name) === 'Failing';
      const { commit, order } = heartbeats.get(name) ?? {};
      const before = this.#timers.get(name);
      const maxMs = pushHealth.has(name) ? 0 : Math.min(this.maxGapMs, maxCountableMs(before));
      const countedMs = wasRepoDown ? -gapMs : Math.min(maxMs, gapMs);
      const timer = advanceTimer(before, member, { commit, countedMs, wasRepoDown, isFirstPoll });
      this.#timers.set(name, timer);
      states.set(name, { ...heartbeatStateOf(timer, liveness, this.maxGapMs > 0), serial: order?.serial });
    }
    for (const name of this.#timers.keys()) if (!states.has(name)) this.#timers.delete(name);
    this.#hasReadFailed = false;
    this.#lastPollAt = elapsed;
    return states;
  }

  /**
   * Call when the source repository could not be read. The agents are probably in backoff too, so the next `update` grants
   * the lost time as a grace period. Resetting the timers instead would let a flaky link hide a dead cluster for ever.
   */
  noteReadFailure(): void {
    this.#hasReadFailed = true;
  }

  /**
   * Call when the hub's own pushes keep failing. The agents' heartbeat pushes have probably been failing too, through
   * no fault of their clusters, so all timers restart.
   */
  reset(): void {
    this.#timers.clear();
  }
}
