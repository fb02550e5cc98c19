import { type Diagnostic, messageOf } from '../api/diagnostics.js';
import { commitHistory } from '../api/ledger/commit-changes.js';
import type { HubView } from '../fleet/fleet-state.js';
import type { Oid } from '../git/objects/codec.js';
import { backoff } from '../runtime/backoff.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import { Trigger } from '../runtime/trigger.js';
import type { CommitStatus, Forge } from './api.js';
import { statusName, statusOfEarlier, statusesOf } from './commit-status-text.js';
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
  /** Whether the commit is the source branch's tip, or the commit that the fleet runs. */
  isCurrent: boolean;
  /** An earlier commit whose status will not change again. It stops being tracked once that is posted. */
  isClosed?: boolean;
  /** See `EarlierStatus`. */
  isOverwritten?: boolean;
  /**
   * The fleet ran this commit before this hub process started. If the commit has no status, because statuses were
   * turned off then, it is not given one now.
   */
  readonly isInherited?: boolean;
  /** The last `wanted` status that `#sync` finished handling, and the `Clock.elapsed` time at which it finished. */
  synced?: { readonly status: CommitStatus; readonly at: number };
  posts: number;
}

/**
 * GitHub allows only 1,000 statuses with one name on a commit. So each post adds this much to the delay before the
 * next, which spreads 1,000 posts over a month. A change of state skips the delay, but only within the first
 * IMMEDIATE_POSTS posts.
 */
const PAUSE_PER_POST_MS = 5000;
const IMMEDIATE_POSTS = 50;
const MIN_DELAY_MS = 1000;
const LONGEST_BACKOFF_MS = 300_000;
const FLUSH_MAX_WAIT_MS = 10_000;
/** How many earlier commits a new process asks the forge about. `hub --once` does so at every run. */
const INHERITED_COMMITS = 20;

/** Posts the fleet's progress as commit statuses. Runs in its own loop, so that a slow forge never delays the hub. */
export class CommitStatusPoster {
  readonly #commits = new Map<Oid, Tracked>();
  readonly #trigger: Trigger;
  #view?: HubView;
  #lastError?: string;

  constructor(private readonly options: CommitStatusOptions) {
    this.#trigger = new Trigger(options.clock);
  }

  /** Records the statuses that a hub step calls for. `run` or `flush` posts them. */
  observe(view: HubView | undefined, diagnostics: readonly Diagnostic[]): void {
    if (!view || view === this.#view) return;
    const current = statusesOf(view, diagnostics, this.options.clock.now());
    for (const commit of this.#view ? [] : inheritedCommits(view)) {
      if (current.has(commit)) continue;
      const { status: wanted, isOverwritten } = statusOfEarlier(view, commit);
      this.#commits.set(commit, { wanted, isOverwritten, isCurrent: false, isInherited: true, posts: 0 });
    }
    this.#view = view;
    for (const [commit, wanted] of current) {
      const tracked = this.#commits.get(commit);
      if (tracked) Object.assign(tracked, { wanted, isClosed: false });
      else this.#commits.set(commit, { wanted, isCurrent: true, posts: 0 });
    }
    for (const [commit, tracked] of this.#commits) {
      tracked.isCurrent = current.has(commit);
      if (!tracked.isCurrent) updateEarlier(tracked, commit, view);
    }
    this.#trigger.fire(MIN_DELAY_MS);
  }

  /** Posts statuses until the signal aborts. Never rejects. */
  async run(): Promise<void> {
    const { clock, signal } = this.options;
    for (let failures = 0; !signal.aborted;) {
      try {
        const waitMs = await this.#postDue();
        failures = 0;
        await this.#trigger.wait(waitMs, signal);
      } catch (error) {
        this.#logError(error);
        const retryAfterMs = error instanceof ForgeError ? (error.retryInMs ?? 0) : 0;
        await clock.sleep(Math.max(retryAfterMs, backoff(++failures, 2000, LONGEST_BACKOFF_MS)), signal);
      }
    }
  }

  /** Posts the statuses that are due, for `hub --once`. A failure is logged, not thrown. */
  async flush(): Promise<void> {
    const { clock, signal } = this.options;
    await withRetries(() => this.#postDue(), { clock, signal, maxWaitMs: FLUSH_MAX_WAIT_MS }).catch((error: unknown) =>
      this.#logError(error),
    );
  }

  /** Posts the statuses that are due, newest commit first. Returns the milliseconds until the next one is due. */
  async #postDue(): Promise<number> {
    const { clock } = this.options;
    for (const [commit, tracked] of [...this.#commits].reverse()) {
      if (dueAt(tracked) <= clock.elapsed()) await this.#sync(commit, tracked);
      if (tracked.isClosed && dueAt(tracked) === Infinity) this.#commits.delete(commit);
    }
    const next = [...this.#commits.values()].reduce((soonest, each) => Math.min(soonest, dueAt(each)), Infinity);
    return next - clock.elapsed();
  }

  /** Reads the forge's status before posting, because an earlier run or a second hub may have posted the same one. */
  async #sync(commit: Oid, tracked: Tracked): Promise<void> {
    const { forge, branch, path, clock, logger } = this.options;
    const key = { commit, branch, name: statusName(path) };
    let { wanted } = tracked;
    try {
      const shown = await forge.status(key);
      ({ wanted } = tracked);
      const isOpen = tracked.isCurrent || mayReplace(shown, tracked);
      if (!isOpen) tracked.isClosed = true;
      if (isOpen && !isSame(shown, wanted)) {
        await forge.setStatus(key, wanted);
        tracked.posts++;
        logger.info({ commit, ...wanted }, 'Posted a commit status');
      }
      this.#lastError = undefined;
    } catch (error) {
      // Give up on errors that a retry cannot fix: the commit was removed by a force-push, or has reached its limit of
      // statuses.
      const status = error instanceof ForgeError ? error.status : undefined;
      if (status !== 400 && status !== 422 && (status !== 404 || tracked.isCurrent)) throw error;
      this.#logError(error);
    }
    tracked.synced = { status: wanted, at: clock.elapsed() };
  }

  /** Logs an error when it first appears, not at every retry. */
  #logError(error: unknown): void {
    const message = messageOf(error);
    if (message !== this.#lastError && !this.options.signal.aborted)
      this.options.logger.warn({ err: error }, 'Could not post a commit status');
    this.#lastError = message;
  }
}

/** The commits that an earlier process may have left pending, oldest first. */
function inheritedCommits({ ledger, inherited }: HubView): Set<Oid> {
  const withChanges = (ledger ? commitHistory(ledger) : []).filter(
    ({ everything, joined, changed }) => everything === true || joined !== undefined || changed.length > 0,
  );
  const commits = withChanges.slice(-INHERITED_COMMITS).map(({ commit }) => commit);
  return new Set(inherited === undefined ? commits : [...commits, inherited]);
}

/** A commit that was live stays a success once the fleet has moved on, whatever breaks later. */
function updateEarlier(tracked: Tracked, commit: Oid, view: HubView): void {
  if (tracked.isClosed) return;
  if (tracked.wanted.state !== 'success') {
    const { status, isOverwritten } = statusOfEarlier(view, commit);
    tracked.isOverwritten = isOverwritten;
    if (tracked.wanted.state !== 'failure' || !isOverwritten) tracked.wanted = status;
  }
  const { state } = tracked.wanted;
  tracked.isClosed = state === 'failure' ? tracked.isOverwritten : state !== 'pending';
}

/** Whether the status that the forge shows for an earlier commit may still change. */
function mayReplace(shown: CommitStatus | undefined, { isInherited, isOverwritten }: Tracked): boolean {
  if (!shown) return !isInherited;
  return shown.state === 'pending' || (shown.state === 'failure' && !isOverwritten);
}

function dueAt({ wanted, synced, posts, isClosed }: Tracked): number {
  if (!synced) return -Infinity;
  if (isSame(synced.status, wanted)) return Infinity;
  const isImmediate = isClosed === true || (wanted.state !== synced.status.state && posts < IMMEDIATE_POSTS);
  return synced.at + (isImmediate ? 0 : posts * PAUSE_PER_POST_MS);
}

function isSame(a: CommitStatus | undefined, b: CommitStatus): boolean {
  return a?.state === b.state && a.description === b.description;
}
