import { type Diagnostic, messageOf } from '../api/diagnostics.js';
import type { HubView } from '../fleet/fleet-state.js';
import type { Oid } from '../git/objects/codec.js';
import { backoff } from '../runtime/backoff.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import { Trigger } from '../runtime/trigger.js';
import type { CommitStatus, Forge } from './api.js';
import { statusName, statusesOf, superseded } from './commit-status-text.js';
import { ForgeError } from './errors.js';
import { withRetries } from './retry.js';

export interface CommitStatusOptions {
  readonly forge: Pick<Forge, 'status' | 'setStatus'>;
  readonly branch: string;
  readonly path: string;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

interface Tracked {
  wanted: CommitStatus;
  /** Whether the commit is the tip, or the one that the fleet is on. Any other is forgotten once it is settled. */
  isCurrent: boolean;
  /** The hub was on it before this process started, perhaps with statuses turned off. */
  readonly isInherited?: boolean;
  /** What was wanted when the forge was last brought up to date, and when that was. */
  settled?: { readonly status: CommitStatus; readonly at: number };
  posts: number;
}

/**
 * GitHub keeps 1,000 statuses of one name on a commit, and no more. So each post makes the next one wait this much
 * longer, which spreads them over a month. Only a change of state skips the wait, and only among the first few.
 */
const PAUSE_PER_POST_MS = 5000;
const PROMPT_POSTS = 50;
const REST_MS = 1000;
const LONGEST_BACKOFF_MS = 300_000;
const FLUSH_PATIENCE_MS = 10_000;

/** Keeps the forge's commit statuses in step with the fleet, beside the hub's loop and never in its way. */
export class CommitStatusPoster {
  readonly #commits = new Map<Oid, Tracked>();
  readonly #alarm: Trigger;
  #view?: HubView;
  #complaint?: string;

  constructor(private readonly options: CommitStatusOptions) {
    this.#alarm = new Trigger(options.clock);
  }

  /** Takes note of a step's outcome. It sends nothing. */
  observe(view: HubView | undefined, diagnostics: readonly Diagnostic[]): void {
    if (!view || view === this.#view) return;
    const current = statusesOf(view, diagnostics);
    const successor = superseded(view.ledger?.source?.commit);
    if (!this.#view && view.inherited !== undefined)
      this.#commits.set(view.inherited, { wanted: successor, isCurrent: false, isInherited: true, posts: 0 });
    this.#view = view;
    for (const [commit, tracked] of this.#commits) {
      tracked.isCurrent = current.has(commit);
      if (!tracked.isCurrent && tracked.wanted.state === 'pending') tracked.wanted = successor;
    }
    for (const [commit, wanted] of current) {
      const tracked = this.#commits.get(commit);
      if (tracked) tracked.wanted = wanted;
      else this.#commits.set(commit, { wanted, isCurrent: true, posts: 0 });
    }
    this.#alarm.fire(REST_MS);
  }

  /** Posts until the signal aborts. It never rejects. */
  async run(): Promise<void> {
    const { clock, signal } = this.options;
    for (let failures = 0; !signal.aborted;) {
      try {
        const waitMs = await this.#postDue();
        failures = 0;
        await this.#alarm.wait(waitMs, signal);
      } catch (error) {
        this.#complain(error);
        const askedMs = error instanceof ForgeError ? (error.retryInMs ?? 0) : 0;
        await clock.sleep(Math.max(askedMs, backoff(++failures, 2000, LONGEST_BACKOFF_MS)), signal);
      }
    }
  }

  /** For a hub that runs once. A failure is logged, not thrown. */
  async flush(): Promise<void> {
    const { clock, signal } = this.options;
    await withRetries(() => this.#postDue(), { clock, signal, maxWaitMs: FLUSH_PATIENCE_MS }).catch((error: unknown) =>
      this.#complain(error),
    );
  }

  /** Newest first. Gives the time until the next is due. */
  async #postDue(): Promise<number> {
    const { clock } = this.options;
    for (const [commit, tracked] of [...this.#commits].reverse()) {
      if (dueAt(tracked) <= clock.elapsed()) await this.#settle(commit, tracked);
      if (!tracked.isCurrent && dueAt(tracked) === Infinity) this.#commits.delete(commit);
    }
    const next = [...this.#commits.values()].reduce((soonest, each) => Math.min(soonest, dueAt(each)), Infinity);
    return next - clock.elapsed();
  }

  /** It reads first, since an earlier run or a second hub may have said the same already. */
  async #settle(commit: Oid, tracked: Tracked): Promise<void> {
    const { forge, branch, path, clock, logger } = this.options;
    const slot = { commit, branch, name: statusName(path) };
    let { wanted } = tracked;
    try {
      const shown = await forge.status(slot);
      ({ wanted } = tracked);
      const isOpen = shown ? shown.state === 'pending' : !tracked.isInherited;
      if (wanted.state === 'superseded' ? isOpen : !isSame(shown, wanted)) {
        await forge.setStatus(slot, wanted);
        tracked.posts++;
        logger.info({ commit, ...wanted }, 'Posted a commit status');
      }
      this.#complaint = undefined;
    } catch (error) {
      // Asking again cannot help a commit that a force-push took away, or that holds all the statuses it can.
      const status = error instanceof ForgeError ? error.status : undefined;
      if (status !== 400 && status !== 422 && (status !== 404 || tracked.isCurrent)) throw error;
      this.#complain(error);
    }
    tracked.settled = { status: wanted, at: clock.elapsed() };
  }

  /** A problem is logged when it appears, not at every attempt. */
  #complain(error: unknown): void {
    const complaint = `A commit status was not posted. ${messageOf(error)}`;
    if (complaint !== this.#complaint && !this.options.signal.aborted) this.options.logger.warn(complaint);
    this.#complaint = complaint;
  }
}

function dueAt({ wanted, settled, posts, isCurrent }: Tracked): number {
  if (!settled) return -Infinity;
  if (isSame(settled.status, wanted)) return Infinity;
  const isPrompt = !isCurrent || (wanted.state !== settled.status.state && posts < PROMPT_POSTS);
  return settled.at + (isPrompt ? 0 : posts * PAUSE_PER_POST_MS);
}

function isSame(a: CommitStatus | undefined, b: CommitStatus): boolean {
  return a?.state === b.state && a.description === b.description;
}
