import { repositoryOf } from '../api/protocol/cluster-access.js';
import type { Remote } from '../git/remote.js';
import type { Clock } from '../runtime/clock.js';
import type { StateStamp } from '../state/state-branch.js';
import { type PushClass, msUntilPush, pushesInWindow, pushesLeft } from './budget.js';

/** A commit's time is from before its push. Unless the hub has seen better, the push is taken to have lasted this long. */
const USUAL_PUSH_MS = 2000;
const MINUTE_MS = 60_000;
/** How long the hub lets a push that has been waiting go first. */
const GIVE_WAY_MS = 100;
/** How long another push lets the hub go first. The hub has to list the refs and decide before it can push. */
const HUB_FIRST_MS = 3000;

/** Sends one push. It awaits its argument before each further one that this takes. */
type Push<Result> = (beforeNextPush: () => Promise<void>) => Promise<Result>;

/** Counts every push of a hub to the source's repository. Times are by the monotonic clock. */
export class PushBudget {
  /** By class: how many pushes this process has sent. `Other` is all that do not go to the ledger or the state branch. */
  readonly sent: Record<PushClass | 'Other', number> = { Urgent: 0, Decision: 0, Report: 0, Other: 0 };
  /** Undefined for a fleet without a gateway, whose hub pushes whenever it likes. */
  pushesPerMinute: number | undefined;
  /** When each push ended that the last state commit tells of. */
  #recorded: readonly number[] = [];
  /** This hub's pushes since. */
  #unrecorded: readonly number[] = [];
  #inFlight = 0;
  #othersWaiting = 0;
  #wasLastOther = false;

  constructor(
    private readonly url: string,
    private readonly clock: Clock,
  ) {}

  get left(): number | undefined {
    const { pushesPerMinute } = this;
    return pushesPerMinute && pushesLeft(this.#pushes(), pushesPerMinute, this.clock.elapsed());
  }

  /** Whether a push from `limited` is waiting for its turn. */
  get isDelayingOthers(): boolean {
    return this.#othersWaiting > 0;
  }

  /** Whether pushes to this URL count. It may name the repository in another way, as by ssh. */
  covers(url: string): boolean {
    return repositoryOf(url) === repositoryOf(this.url);
  }

  msUntil(pushClass: PushClass): number {
    // Take turns with the other pushes, or a busy fleet would starve its notifications.
    const givesWay = pushClass !== 'Urgent' && this.isDelayingOthers && !this.#wasLastOther;
    return this.#msUntil(pushClass) + (givesWay ? GIVE_WAY_MS : 0);
  }

  /** Waits for the budget, and then counts the push, even if it fails: the host may have counted it. */
  async spend<Result>(pushClass: PushClass | 'Other', push: Push<Result>, signal?: AbortSignal): Promise<Result> {
    let end: (() => void) | undefined;
    const beforeNextPush = async (): Promise<void> => {
      end?.();
      end = undefined;
      // The hub's step waits for its own push, so that takes any push that is left.
      end = await this.#begin(pushClass === 'Other' ? pushClass : 'Urgent', signal);
    };
    end = await this.#begin(pushClass, signal);
    try {
      return await push(beforeNextPush);
    } finally {
      end?.();
    }
  }

  /** Waits until the budget has a push of this class, and does not take it. */
  async wait(pushClass: PushClass, signal?: AbortSignal): Promise<void> {
    for (let ms; (ms = this.#msUntil(pushClass)) > 0;) await this.#sleep(ms, signal);
  }

  /** Takes back the last push, which turned out to need no request. */
  refund(pushClass: PushClass): void {
    this.#unrecorded = this.#unrecorded.slice(0, -1);
    this.sent[pushClass]--;
  }

  /** Wraps the source's repository, so that each push waits for the budget. Other repositories are not limited. */
  limited(remote: Remote): Remote {
    const { url, open, chartAccess } = remote;
    return {
      url,
      // A Cluster stays off the gateway by naming a state repository, which may be the source's.
      open: open && ((other) => (this.covers(other) ? this.limited(open(other)) : open(other))),
      chartAccess,
      listRefs: (names, signal) => remote.listRefs(names, signal),
      fetch: (store, request, signal) => remote.fetch(store, request, signal),
      push: (store, request, signal) =>
        this.pushesPerMinute === undefined
          ? remote.push(store, request, signal)
          : this.spend('Other', (beforeNextPush) => remote.push(store, { ...request, beforeNextPush }, signal), signal),
    };
  }

  /** For the trailer of a state commit: how long ago each push ended that still counts. */
  recentPushes(): number[] {
    const now = this.clock.elapsed();
    return pushesInWindow(this.#pushes(), this.pushesPerMinute ?? 1, now).map((at) => now - at);
  }

  /** Call when a state commit of this hub has landed. Its trailer tells other hubs of all pushes so far. */
  noteRecorded(): void {
    this.#recorded = pushesInWindow(
      [...this.#recorded, ...this.#unrecorded],
      this.pushesPerMinute ?? 1,
      this.clock.elapsed(),
    );
    this.#unrecorded = [];
  }

  /**
   * Takes over the pushes in another process's state commit, which was made `ageMs` ago. A ledger that is ahead of that
   * commit took one more push, at some time since.
   */
  adopt({ recentPushes }: StateStamp, ageMs: number, { isLedgerAhead }: { isLedgerAhead: boolean }): void {
    const now = this.clock.elapsed();
    const at = now - ageMs;
    const since = isLedgerAhead ? [now] : [];
    this.#recorded = [at + Math.min(ageMs, USUAL_PUSH_MS), ...recentPushes.map((ms) => at - ms), ...since];
  }

  /**
   * Call in a hub that has just started or taken over. Its predecessor may have made other pushes after its last state commit,
   * which tells nothing of them. So count as many as it could have made.
   */
  assumeOthers(): void {
    const { pushesPerMinute, clock } = this;
    const [since, now] = [Math.max(...this.#recorded, clock.elapsed() - MINUTE_MS), clock.elapsed()];
    if (pushesPerMinute === undefined || this.#recorded.length === 0) return;
    const count = Math.max(0, (this.left ?? 0) - 1);
    const assumed = Array.from({ length: count }, (_, index) => now - ((now - since) * index) / count);
    this.#unrecorded = [...this.#unrecorded, ...assumed];
  }

  /** Waits for the budget, and takes a push from it in the same turn. Call the result when that push has ended. */
  async #begin(pushClass: PushClass | 'Other', signal?: AbortSignal): Promise<() => void> {
    const isOther = pushClass === 'Other';
    this.#othersWaiting += Number(isOther);
    try {
      for (let ms; (ms = this.#msUntil(isOther ? 'Decision' : pushClass)) > 0;)
        await this.#sleep(ms + (isOther && this.#wasLastOther ? HUB_FIRST_MS : 0), signal);
    } finally {
      this.#othersWaiting -= Number(isOther);
    }
    this.sent[pushClass]++;
    // An urgent push does not use up the hub's turn, since Jobs' claims follow right after a new commit.
    if (pushClass !== 'Urgent') this.#wasLastOther = isOther;
    this.#inFlight++;
    return () => {
      this.#inFlight--;
      const now = this.clock.elapsed();
      this.#unrecorded = pushesInWindow([...this.#unrecorded, now], this.pushesPerMinute ?? 1, now);
    };
  }

  #pushes(): number[] {
    return [...this.#recorded, ...this.#unrecorded, ...Array<number>(this.#inFlight).fill(this.clock.elapsed())];
  }

  #msUntil(pushClass: PushClass): number {
    const { pushesPerMinute, clock } = this;
    return pushesPerMinute === undefined
      ? 0
      : Math.ceil(/* mutant: push-budget */ msUntilPush(pushClass, this.#pushes(), pushesPerMinute, clock.elapsed()));
  }

  async #sleep(ms: number, signal?: AbortSignal): Promise<void> {
    await this.clock.sleep(ms, signal);
    signal?.throwIfAborted();
  }
}
