import { setMaxListeners } from 'node:events';
import { messageOf } from '../../api/diagnostics.js';
import { repositoryOf } from '../../api/protocol/cluster-access.js';
import type { Report } from '../../api/protocol/report.js';
import { type WorkStamp, comparePositions } from '../../api/protocol/work.js';
import { ensure } from '../../base/collections.js';
import { sameJson } from '../../base/json.js';
import { withoutTrailingSlash } from '../../base/urls.js';
import { GitError } from '../../git/errors.js';
import { backoff } from '../../runtime/backoff.js';
import { poll } from '../../runtime/poll.js';
import { GATEWAY_POINTER_REF } from '../../state/gateway-pointer.js';
import { workRef } from '../../state/refs.js';
import type { WorkSnapshot } from '../../state/work-branch.js';
import type { WorkFeed } from '../desired/work-feed.js';
import type { AgentOptions } from '../options.js';
import { checkPushAccess } from '../standby/push-check.js';
import { KnownRepo } from './known-repo.js';
import { MissingBranch } from './missing-branch.js';
import type { RepoRecord, RepoTracking, StoredAcceptance } from './repo-record.js';

/** The longest pause between two looks at a gateway, or at an address that the hub has named. */
const NAMED_RETRY_MS = 30_000;
/** And at any other. Its token may have been revoked, and hosts lock an account after many failed logins. */
const OTHER_RETRY_MS = 600_000;
/** A repository that fails for less than this long has not moved: its hub or host is restarting. */
const PATIENCE_MS = 15_000;

type Decision = RepoRecord['at'];

const decisionOf = ({ fleetId, epoch, sequence }: Decision): Decision => ({ fleetId, epoch, sequence });

/**
 * Chooses the state repository: of those that the agent knows, the one with the newest work commit from the hub. It
 * sends no request while the current one works and the hub announces no move.
 */
export class RepoFinder implements RepoTracking {
  trial: Report['move'];
  /** By URL. */
  readonly #known = new Map<string, KnownRepo>();
  readonly #flag: KnownRepo;
  readonly #missingBranch: MissingBranch;
  #current: KnownRepo;
  /** The repository to use from the next `use` on. It is `#current` unless the agent is changing over. */
  #chosen: KnownRepo;
  #chosenAt: Decision | undefined;
  #record: RepoRecord | undefined;
  #accepted: WorkStamp | undefined;
  #inUse: AbortController | undefined;
  #failingSince = Infinity;

  constructor(
    private readonly options: AgentOptions,
    private readonly parts: { readonly feed: () => WorkFeed; readonly onTrial: () => void },
  ) {
    this.#flag = this.#current = this.#chosen = new KnownRepo(options.remote, options.cluster);
    this.#known.set(withoutTrailingSlash(options.remote.url), this.#flag);
    this.#missingBranch = new MissingBranch(options);
  }

  get remote(): AgentOptions['remote'] {
    return this.#current.remote;
  }

  get isChanging(): boolean {
    return this.#chosen !== this.#current;
  }

  /**
   * Runs `work` with one repository. If another is chosen, its signal aborts and the result is undefined, so that
   * nothing that was read from one repository leads to a push to the other.
   */
  async use<Result>(outer: AbortSignal, work: (signal: AbortSignal) => Promise<Result>): Promise<Result | undefined> {
    if (this.isChanging) this.options.logger.info({ repo: this.#chosen.remote.url }, 'Changed the state repository');
    this.#current = this.#chosen;
    const inUse = (this.#inUse = new AbortController());
    setMaxListeners(0, inUse.signal);
    const stop = (): void => inUse.abort(outer.reason);
    outer.addEventListener('abort', stop);
    if (outer.aborted) stop();
    try {
      return await work(inUse.signal);
    } catch (error) {
      if (this.isChanging) return undefined;
      throw error;
    } finally {
      outer.removeEventListener('abort', stop);
    }
  }

  follow({ stamp, repo: record }: StoredAcceptance): void {
    this.#accepted = stamp;
    if (record) this.#record = record;
    const [ours, open] = [this.#chosenAt, this.options.remote.open];
    const isLater = record && (!ours || (ours.fleetId === record.at.fleetId && comparePositions(record.at, ours) > 0));
    if (open && /* mutant: move-follows-record */ isLater) this.#choose(this.#open(record.url), record.at);
    this.#inUse?.signal.throwIfAborted();
  }

  recordFor({ stamp, settings: { gateway } }: WorkSnapshot): RepoRecord | undefined {
    if (!this.#chosenAt && gateway === undefined) return undefined;
    const [{ url }, flag] = [this.remote, this.#flag.remote.url];
    return {
      url,
      at: this.#chosenAt?.fleetId === stamp.fleetId ? this.#chosenAt : (this.#chosenAt = decisionOf(stamp)),
      flag: url === flag ? flag : (this.#record?.flag ?? flag),
      gateway:
        gateway === undefined || withoutTrailingSlash(gateway) === withoutTrailingSlash(url) ? undefined : gateway,
    };
  }

  async assertNewest(signal: AbortSignal): Promise<void> {
    await this.look(signal);
    this.#inUse?.signal.throwIfAborted();
  }

  run(signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.options;
    const onError = (err: unknown): void => logger.warn({ err }, 'Cannot look for another state repository');
    const intervalMs = Math.min(this.options.intervalMs, NAMED_RETRY_MS);
    return poll(() => this.look(signal), { intervalMs, clock, signal, onError });
  }

  /** Tries each address that is due. `isPatient` gives a failing repository time to come back first. */
  async look(signal: AbortSignal, { isPatient = true } = {}): Promise<void> {
    if (!this.options.remote.open) return;
    const { state } = this.#current;
    const now = this.options.clock.elapsed();
    this.#failingSince = state === 'Failing' ? Math.min(this.#failingSince, now) : Infinity;
    const moveTo = this.parts.feed().newest?.settings.moveTo;
    if (moveTo === undefined) this.trial = undefined;
    else await this.#tryMove(moveTo, signal);

    if (state === 'NoWork' || now - this.#failingSince >= (isPatient ? PATIENCE_MS : 0)) await this.#tryAll(signal);
    else if (this.#isFlagNew) await this.#tryOther(this.#flag, { isLost: false, retryMs: OTHER_RETRY_MS }, signal);
  }

  async #tryAll(signal: AbortSignal): Promise<void> {
    const { state, remote } = this.#current;
    const gateway = this.parts.feed().newest?.settings.gateway ?? this.#record?.gateway;
    const pointer = state === 'NoWork' ? await this.#missingBranch.ask(remote, signal) : undefined;
    for (const url of [gateway, pointer].filter((each) => each !== undefined))
      await this.#tryOther(this.#open(url), { isLost: true, retryMs: NAMED_RETRY_MS }, signal);
    for (const repo of this.#known.values())
      await this.#tryOther(repo, { isLost: true, retryMs: OTHER_RETRY_MS }, signal);
  }

  get #isFlagNew(): boolean {
    return this.#record !== undefined && this.#record.flag !== this.#flag.remote.url;
  }

  /** Proves that the agent can read and write at the address, and changes to it once the hub has switched. */
  async #tryMove(url: string, signal: AbortSignal): Promise<void> {
    let problem: string | undefined;
    try {
      const repo = this.#isFlagOf(url) ? this.#flag : this.#open(url);
      if (repo === this.#chosen || (this.trial?.url === url && this.options.clock.elapsed() < repo.dueAt)) return;
      this.#postpone(repo, NAMED_RETRY_MS);
      await this.#compare(repo, false, signal);
      if (!repo.canPush && !this.isChanging) await this.#checkPush(repo, signal);
      [repo.canPush, repo.misses, repo.dueAt] = [true, 0, -Infinity];
    } catch (error) {
      signal.throwIfAborted();
      problem = messageOf(error);
    }
    const trial = problem === undefined ? { url } : { url, problem };
    if (sameJson(trial, this.trial) || this.isChanging) return;
    this.trial = trial;
    if (problem === undefined) this.options.logger.info({ repo: url }, 'Ready to move to the new state repository');
    else this.options.logger.warn({ repo: url, problem }, 'Cannot use the new state repository, so the agent stays');
    this.parts.onTrial();
  }

  /** On the way back from the gateway, the hub may use ssh where the agent's credential is for https, or the reverse. */
  #isFlagOf(url: string): boolean {
    const isAway = this.remote.gateway !== undefined && this.#current !== this.#flag;
    return isAway && repositoryOf(url) === repositoryOf(this.#flag.remote.url);
  }

  /** The check names a commit as the ref's old value. A git host must have that commit, so an empty one is not checked. */
  async #checkPush({ remote }: KnownRepo, signal: AbortSignal): Promise<void> {
    const [commit] = remote.gateway
      ? [this.parts.feed().newest?.commit]
      : (await remote.listRefs(['HEAD', GATEWAY_POINTER_REF], signal)).values();
    if (commit !== undefined) await checkPushAccess({ ...this.options, remote }, commit, signal);
  }

  async #tryOther(repo: KnownRepo, how: { isLost: boolean; retryMs: number }, signal: AbortSignal): Promise<void> {
    if (this.isChanging || repo === this.#current || this.options.clock.elapsed() < repo.dueAt) return;
    this.#postpone(repo, repo.remote.gateway ? NAMED_RETRY_MS : how.retryMs);
    try {
      await this.#compare(repo, how.isLost, signal);
      // Ask for the move here, since the agent may have no token for the repository that its cluster has recorded.
      if (repo === this.#flag && repo.remote.gateway && repo.state === 'NoWork')
        await this.#missingBranch.ask(repo.remote, signal);
    } catch (err) {
      if (!(err instanceof GitError)) throw err;
      const [{ logger }, fields] = [this.options, { err, repo: repo.remote.url }];
      if (repo === this.#flag && this.#isFlagNew && repo.misses === 1)
        logger.warn(
          fields,
          "Cannot read the agent's new --repo, so it stays with the address that its cluster has recorded",
        );
      else logger.debug(fields, 'Cannot read another state repository');
    }
  }

  #postpone(repo: KnownRepo, longestMs: number): void {
    const { clock, intervalMs } = this.options;
    repo.dueAt = clock.elapsed() + backoff(++repo.misses, intervalMs / 2, longestMs);
  }

  async #compare(repo: KnownRepo, isLost: boolean, signal: AbortSignal): Promise<void> {
    const ref = workRef(this.options.cluster);
    const commit = (await repo.remote.listRefs([ref], signal)).get(ref);
    if (commit === undefined) return;
    if (repo.tip?.commit !== commit || !repo.tip.stamp)
      repo.tip = { commit, stamp: await this.parts.feed().stampAt(repo.remote, commit, signal) };
    const { stamp } = repo.tip;
    if (stamp && this.#prefers(stamp, isLost, repo === this.#flag && this.#isFlagNew)) this.#choose(repo, stamp);
  }

  /**
   * An older commit is in a repository that the cluster has left, where the hub would never see a Job's claim. The same
   * commit is in the same repository, under another address.
   */
  #prefers(stamp: WorkStamp, isLost: boolean, isNewFlag: boolean): boolean {
    const seen = [this.#chosenAt, this.#accepted, this.parts.feed().newest?.stamp].flatMap((each) => each ?? []);
    if (seen.some(({ fleetId }) => fleetId !== stamp.fleetId)) return isNewFlag;
    const order = Math.min(...seen.map((each) => comparePositions(stamp, each)));
    const isSame = order === 0;
    return order > 0 || (isSame && (isLost || isNewFlag));
  }

  #choose(repo: KnownRepo, at: Decision): void {
    [this.#chosen, this.#chosenAt] = [repo, decisionOf(at)];
    if (repo === this.#current) return;
    [this.trial, this.#failingSince] = [undefined, Infinity];
    for (const each of this.#known.values()) Object.assign(each, { misses: 0, dueAt: -Infinity, canPush: false });
    this.#inUse?.abort(new Error(`The cluster's work branch is now at ${repo.remote.url}`));
  }

  /** A credential goes only to the addresses that it was configured for. Throws a GitError for an invalid address. */
  #open(url: string): KnownRepo {
    const { remote, cluster } = this.options;
    return ensure(this.#known, withoutTrailingSlash(url), () => new KnownRepo(remote.open?.(url) ?? remote, cluster));
  }
}
