import type { Ledger } from '../../api/ledger/ledger.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { StateBranch } from '../../fleet/state-branch-reader.js';
import type { PushClass } from '../../gateway/budget.js';
import { type NewStateBranch, NextState, type StateChanges } from '../../gateway/repository/next-state.js';
import type { PushBudget } from '../../gateway/push-budget.js';
import { type GatewayRepository, NO_REPORTS, type ReportBatch } from '../../gateway/repository/repository.js';
import { GitError } from '../../git/errors.js';
import type { Oid } from '../../git/objects/codec.js';
import { NO_ATOMIC_PUSHES, type PushResult, type RefUpdate, type Remote } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import { asFastForward } from '../../state/commits.js';
import { writeLedger } from '../../state/ledger-branch.js';
import { isStaleRefusal } from '../../state/push-refusals.js';
import { LEDGER_REF, STATE_REF } from '../../state/refs.js';
import { PushLost } from '../publish/publisher.js';
import { describeRefusedPush } from '../publish/repo-writer.js';

export interface StatePusherOptions {
  /** The source's repository, without the budget's wrapper. */
  readonly remote: Remote;
  readonly budget: PushBudget;
  /** Absent if this hub does not serve the gateway. */
  readonly repository?: GatewayRepository;
  /** Names this process in its commits, if it serves the gateway. */
  readonly id?: string;
  /** See `StateStamp.watchedAt`. Undefined keeps the last value. */
  readonly watchedAt?: () => number | undefined;
  readonly clock: Clock;
}

/** One commit of `gitmada/state`, and the decision that goes with it, if any. */
export interface StatePush extends Pick<StateChanges, 'members' | 'reports'> {
  readonly pushClass: PushClass;
  /** What the push replaces. */
  readonly base: StateBranch;
  readonly ledgerCommit: Oid | undefined;
  readonly batch: ReportBatch;
  /** Absent if the ledger stays as it is. `onLanded` is called once it is on the host. */
  readonly decision?: { readonly ledger: Ledger; readonly onLanded: () => void };
  /** Writes the work commits, whose trailers name the ledger's commit. */
  readonly plan?: (ledgerCommit: Oid) => readonly RefUpdate[];
  /** The source commit, whose files the host has. */
  readonly source?: Oid;
  /** The refs have just been listed. */
  readonly isPolled: boolean;
  readonly signal?: AbortSignal;
}

/** The host's rules forbid something in a push. */
export class PushRefused extends PushLost {
  constructor(
    message: string,
    readonly hadReports: boolean,
  ) {
    super(message);
  }
}

/** After a host has refused the two branches in one push, they are pushed one at a time for this long. */
const PUSH_APART_MS = 3_600_000;

interface Commits {
  readonly ledger?: RefUpdate & { readonly to: Oid };
  readonly state?: NewStateBranch;
}

/** Pushes the ledger and `gitmada/state`, and tells the reader and the gateway once they have landed. */
export class StatePusher {
  readonly #next: NextState;
  /** The state commits of this process that may yet turn up in a listing. */
  #own: readonly Oid[] = [];
  /** Until then, by the monotonic clock, the ledger and the state branch go in separate pushes. */
  #apartUntil = -Infinity;
  /** The last push was refused, perhaps for restarting a branch. */
  #avoidsForce = false;

  constructor(
    private readonly reader: FleetReader,
    private readonly options: StatePusherOptions,
  ) {
    this.#next = new NextState(reader.store);
  }

  isOwn(commit: Oid): boolean {
    return this.#own.includes(commit);
  }

  /** Returns the ledger's commit. Throws PushLost unless everything has landed. */
  async push(push: StatePush): Promise<Oid | undefined> {
    const { decision, ledgerCommit: from } = push;
    if (decision && this.options.clock.elapsed() < this.#apartUntil) return this.#pushInOrder(push, decision.ledger);
    const ledger = decision && this.#writeLedger(decision.ledger, from);
    const state = this.#writeState(push, ledger?.to ?? from);
    // mutant: serve-after-landing
    await this.#send(push, { ledger, state });
    return ledger?.to ?? from;
  }

  /** Reports land before the decision that rests on them, and work commits after their ledger. */
  async #pushInOrder(push: StatePush, next: Ledger): Promise<Oid> {
    let rest = push;
    if (/* mutant: reports-first */ push.batch.commits.size > 0) {
      const state = this.#writeState({ ...push, plan: undefined, members: undefined }, push.ledgerCommit);
      await this.#send(push, { state });
      rest = { ...push, base: state, batch: NO_REPORTS, pushClass: 'Urgent' };
    }
    const ledger = this.#writeLedger(next, push.ledgerCommit);
    await /* mutant: ledger-first */ this.#send(rest, { ledger });
    const last: StatePush = { ...rest, ledgerCommit: ledger.to, pushClass: 'Urgent' };
    // A restarted hub takes the time in the commit for that of its push, so the commit must not wait for the budget.
    await /* mutant: commit-after-wait */ this.options.budget.wait('Urgent', push.signal);
    await this.#send(last, { state: this.#writeState(last, ledger.to) });
    return ledger.to;
  }

  #writeLedger(ledger: Ledger, from: Oid | undefined): NonNullable<Commits['ledger']> {
    const to = writeLedger(this.reader.store, ledger, { previous: from, now: this.options.clock.now() });
    return { ref: LEDGER_REF, from, to: this.#unforced({ ref: LEDGER_REF, from, to }) };
  }

  #writeState({ base, batch, plan, members, reports }: StatePush, ledgerCommit: Oid | undefined): NewStateBranch {
    const { repository, budget, id, clock, watchedAt } = this.options;
    if (repository)
      for (const commit of batch.commits.values()) this.reader.store.adoptCommit(repository.store, commit);
    const updates = ledgerCommit === undefined ? [] : plan?.(ledgerCommit);
    const state = this.#next.write(
      base,
      { statuses: /* mutant: reports-with-decision */ batch.commits, updates, members, reports },
      {
        serial: this.#nextSerial(base),
        time: clock.now(),
        ledgerCommit,
        gateway: id,
        watchedAt: watchedAt?.() ?? base.stamp?.watchedAt,
        held: repository?.heldAfter(batch) ?? base.stamp?.held,
        recentPushes: budget.recentPushes(),
      },
    );
    const commit = this.#unforced({ ref: STATE_REF, from: base.commit, to: state.commit });
    this.#own = [...this.#own.slice(-15), commit];
    return { ...state, commit };
  }

  /** Serials follow the clock, so that they also rise when a new hub starts from a restored or deleted branch. */
  #nextSerial(base: StateBranch): number {
    const { repository, clock } = this.options;
    const known = [base, repository?.landed].map((branch) => (branch?.stamp?.serial ?? 0) + 1);
    return Math.max(Math.floor(clock.now()), ...known);
  }

  #unforced(update: RefUpdate & { readonly to: Oid }): Oid {
    return (this.#avoidsForce ? asFastForward(this.reader.store, update)?.to : undefined) ?? update.to;
  }

  async #send(push: StatePush, { ledger, state }: Commits): Promise<void> {
    const { repository } = this.options;
    const updates = [ledger ?? [], state ? { ref: STATE_REF, from: push.base.commit, to: state.commit } : []].flat();
    const sendAndLand = async (): Promise<void> => {
      const results = await this.#request(push, updates);
      if (ledger && push.decision && results.get(LEDGER_REF)?.ok) {
        this.reader.cacheLedger(ledger.to, push.decision.ledger);
        push.decision.onLanded();
      }
      const reasons = [...results].flatMap(([ref, result]) => (result.ok ? [] : [[ref, result.reason] as const]));
      if (reasons.length > 0) throw await this.#explain(push, updates, new Map(reasons));
      if (!state) return;
      this.#avoidsForce = false;
      this.options.budget.noteRecorded();
      this.reader.cacheState(state);
      repository?.noteAccepted(push.batch);
      repository?.land(state, this.reader.store);
    };
    await (repository ? repository.sending(push.batch, sendAndLand) : sendAndLand());
  }

  async #request(push: StatePush, updates: readonly RefUpdate[]): Promise<Map<string, PushResult>> {
    const { remote, budget } = this.options;
    const { pushClass, plan, source, ledgerCommit, base, isPolled, signal } = push;
    // Finding the files of these commits takes time, and is worth it only for new work commits.
    const known = plan ? [source, ledgerCommit, base.stamp && base.commit].filter((each) => each !== undefined) : [];
    const request = { updates, known, atomic: true, isAtomicOnly: true, isPolled };
    try {
      return await budget.spend(
        pushClass,
        (beforeNextPush) => remote.push(this.reader.store, { ...request, beforeNextPush }, signal),
        signal,
      );
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      // A host, or a proxy in front of it, may enforce a size limit with a bare HTTP error.
      if (error.reason === 'TooLarge' || (error.reason === 'Protocol' && push.batch.commits.size > 0))
        return new Map(updates.map(({ ref }) => [ref, { ok: false, reason: error.message }]));
      throw ['Unreachable', 'Protocol'].includes(error.reason) ? new PushLost(error.message, { cause: error }) : error;
    }
  }

  /** Works out why a push was refused, and what the next one must do differently. */
  async #explain(push: StatePush, updates: readonly RefUpdate[], reasons: Map<string, string>): Promise<PushLost> {
    const { remote, budget, repository } = this.options;
    // The other ref's reason is only that the push was atomic.
    const [ref, reason] = [...reasons].find(([, each]) => !/^atomic|the atomic push/.test(each)) ??
      [...reasons].at(-1) ?? ['', ''];
    const message = describeRefusedPush(remote.url, ref, reason);
    if (reason === NO_ATOMIC_PUSHES) {
      this.#apartUntil = Infinity;
      budget.refund(push.pushClass);
      return new PushDeferred(message);
    }
    if ([...reasons.values()].some(isStaleRefusal) || (await this.#haveMoved(updates, push.signal)))
      return new PushLost(message);
    if (updates.some((update) => this.#isForced(update))) {
      this.#avoidsForce = true;
      return new PushDeferred(message);
    }
    repository?.noteRefused(push.batch, reason);
    const hadReports = push.batch.commits.size > 0;
    if (!hadReports && updates.length > 1) {
      this.#apartUntil = this.options.clock.elapsed() + PUSH_APART_MS;
      return new PushDeferred(message);
    }
    // The ledger is refused on its own too, so the number of refs was not the cause.
    if (ref === LEDGER_REF && updates.length === 1 && this.#apartUntil < Infinity) this.#apartUntil = -Infinity;
    return new PushRefused(message, hadReports);
  }

  /** Hosts word a lost race in many ways, so look at the refs too. */
  async #haveMoved(updates: readonly RefUpdate[], signal?: AbortSignal): Promise<boolean> {
    const tips = await this.options.remote.listRefs([LEDGER_REF, STATE_REF], signal);
    return updates.some(({ ref, from }) => tips.get(ref) !== from);
  }

  #isForced({ from, to }: RefUpdate): boolean {
    return from !== undefined && to !== undefined && this.reader.store.readCommit(to).parents.length === 0;
  }
}

/** The push has shown what the host cannot do, and the next one will do without. */
export class PushDeferred extends PushLost {}
