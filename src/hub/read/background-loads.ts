import type { Oid } from '../../git/objects/codec.js';
import type { Clock } from '../../runtime/clock.js';
import { TIMED_OUT, waitAtMost } from '../../runtime/timeout.js';
import type { BackgroundWork } from '../background-work.js';

/** How long a step waits for a load that it has just begun. A load that ends in time costs no second step. */
const PATIENCE_MS = 1000;
/** A repeated load finds its builds cached. If it were left running, a busy fleet could outdate it again at every step. */
const PATIENCE_FOR_REPEAT_MS = 5000;
/** The oldest load always runs to its end, so that a stream of commits cannot starve the fleet. A newer one runs beside it. */
const MAX_RUNNING = 2;

export interface LoadOrder<Result> {
  /** The tip of the source branch. */
  readonly tip: Oid | undefined;
  /**
   * The source commits that the ledger names. A load that began under others is void: another hub may have moved on to a
   * later commit, and this one would roll the fleet back.
   */
  readonly lineage: string;
  /** Whatever else a result must agree with. A load that began with another basis is repeated. */
  readonly basis: string;
  readonly load: (tip: Oid | undefined) => Promise<Result>;
  /** Protects a commit's objects until the returned function is called. */
  readonly pin: (tip: Oid | undefined) => () => void;
  /** Called with a result that is about to be returned, while its commit is still protected. */
  readonly take: (result: Result) => void;
}

interface Load<Result> extends Pick<LoadOrder<Result>, 'tip' | 'lineage' | 'basis'> {
  /** Counts up with the order in which the hub saw the tips. */
  readonly rank: number;
  readonly result: Promise<Result>;
  readonly unpin: () => void;
  hasEnded?: boolean;
}

/** Runs the loads of the source, which may wait for Helm, Kustomize or a download, without holding up the hub's steps. */
export class BackgroundLoads<Result> {
  #loads: Load<Result>[] = [];
  #count = 0;
  /** The rank of the last load whose result was returned. Those before it are void. */
  #taken = 0;

  constructor(
    private readonly work: BackgroundWork,
    private readonly clock: Clock,
  ) {}

  /**
   * The result of the newest load that has ended, if any. It is for the tip, or for an earlier one. `isFresh` means that
   * this very call loaded the tip.
   */
  async next(order: LoadOrder<Result>): Promise<{ result: Result; isFresh: boolean } | undefined> {
    const isVoid = ({ rank, lineage }: Load<Result>): boolean => rank <= this.#taken || lineage !== order.lineage;
    const ended = this.#loads.filter(({ hasEnded }) => hasEnded);
    const newest = ended.findLast((load) => !isVoid(load));
    const repeated = newest && newest.basis !== order.basis ? this.#begin(order, newest.tip, newest.rank) : undefined;
    this.#drop(ended.filter((load) => load !== newest || repeated));
    const hasRoom = this.#loads.filter(({ hasEnded }) => !hasEnded).length < MAX_RUNNING;
    const isNewTip = !this.#loads.some(({ tip }) => tip === order.tip);
    const begun = hasRoom && isNewTip ? this.#begin(order, order.tip, ++this.#count) : undefined;
    await Promise.all([this.#waitFor(repeated, PATIENCE_FOR_REPEAT_MS), this.#waitFor(begun, PATIENCE_MS)]);

    const ready = this.#loads.findLast((load) => load.hasEnded && !isVoid(load) && load.basis === order.basis);
    if (!ready) return undefined;
    this.#taken = ready.rank;
    try {
      const result = await ready.result;
      order.take(result);
      return { result, isFresh: ready.tip === order.tip && (ready === begun || ready === repeated) };
    } finally {
      this.#drop(this.#loads.filter((load) => load.hasEnded && isVoid(load)));
    }
  }

  #begin({ lineage, basis, load, pin }: LoadOrder<Result>, tip: Oid | undefined, rank: number): Load<Result> {
    const unpin = pin(tip);
    const begun: Load<Result> = {
      tip,
      lineage,
      basis,
      rank,
      unpin,
      result: load(tip).finally(() => (begun.hasEnded = true)),
    };
    this.#loads = [...this.#loads, begun].sort((a, b) => a.rank - b.rank);
    return begun;
  }

  async #waitFor(load: Load<Result> | undefined, ms: number): Promise<void> {
    if (!load) return;
    const end = Promise.allSettled([load.result]);
    if ((await waitAtMost(ms, this.clock, end)) === TIMED_OUT) void end.then(this.work.noteEnd);
  }

  #drop(loads: readonly Load<Result>[]): void {
    for (const { unpin } of loads) unpin();
    this.#loads = this.#loads.filter((load) => !loads.includes(load));
  }
}
