import pMap from 'p-map';
import { type Diagnostic, warningAt } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import { SweptCache, ensure, groupBy, sum } from '../../base/collections.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import { REPOSITORIES_AT_ONCE } from '../../fleet/routed-remote.js';
import type { PushBudget } from '../../gateway/push-budget.js';
import type { GitError } from '../../git/errors.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import { TIMED_OUT, waitAtMost } from '../../runtime/timeout.js';
import { writeLedger } from '../../state/ledger-branch.js';
import type { ProjectionMemo } from '../../state/projection.js';
import { LEDGER_REF, clusterOfRef } from '../../state/refs.js';
import type { HubDiagnostic } from '../hub-log.js';
import type { MovePlan, Mover } from '../move/mover.js';
import type { HubSnapshot } from '../read/consistent-reader.js';
import type { Signing } from '../signing.js';
import { mustDropHistory, planPublication } from './plan.js';
import type { PushJob } from './pusher.js';
import { RepoWriter, type WriteResult, describeRefusedPush } from './repo-writer.js';

/** A push was refused, lost a race with another hub, or got no answer. The hub must read and decide again. */
export class PushLost extends Error {
  override readonly name = 'PushLost';
}

export interface PublishResult {
  readonly diagnostics: readonly Diagnostic[];
  /** How many refs were updated or deleted. */
  readonly pushed: number;
  /** Every work branch in a readable repository matches the ledger. */
  readonly isComplete: boolean;
  /** A push failed, and an immediate re-read may fix that, as when the ref had moved. */
  readonly isWorthRetrying: boolean;
  /** How long until refused pushes should be retried, if nothing else changes. Infinity if there are none. */
  readonly retryInMs: number;
}

interface PublisherOptions {
  readonly signing: Signing;
  readonly mover: Pick<Mover, 'plan'>;
  readonly clock: Clock;
  readonly logger: Logger;
  /** How long a step waits for a push to a state repository before leaving it in the background. Default: no limit. */
  readonly timeoutMs?: number;
  /** How long to wait before retrying a refused push. */
  readonly retryMs: number;
  readonly budget?: Pick<PushBudget, 'pushesPerMinute' | 'isDelayingOthers' | 'covers'>;
}

/** One repository, and the state of the hub's writes to it. */
interface RepoState {
  readonly writer: RepoWriter;
  isBusy?: boolean;
  /** A write was in flight when the refs were last listed. That listing may be stale, so no push is planned from it. */
  wasBusyAtRead?: boolean;
  lastWrite?: WriteResult;
  /** The last write timed out or was slow to fail, so the next one starts in the background at once. */
  isSlow?: boolean;
}

/** A write that takes this long to fail marks its repository as slow. */
const SLOW_FAILURE_MS = 1000;

/** Pushes the ledger and the work branches. Repositories are written independently, so a slow one delays no other. */
export class FleetPublisher {
  readonly #projections: ProjectionMemo = new SweptCache();
  /** By repository URL. */
  readonly #repos = new Map<string, RepoState>();
  #finishedBackgroundWrites = 0;
  #hasWritten = false;
  /** An unexpected error from a background write. The next `publish` throws it. */
  #backgroundError?: { readonly error: unknown };

  constructor(
    private readonly reader: FleetReader,
    private readonly options: PublisherOptions,
  ) {}

  /**
   * Call before each read of the fleet, to note which listings may miss a write that is still in flight. Returns a
   * counter that changes whenever a background write has ended, and the hub must therefore publish again.
   */
  beforeRead(): number {
    for (const repo of this.#repos.values()) repo.wasBusyAtRead = repo.isBusy;
    this.#hasWritten = false;
    return this.#finishedBackgroundWrites;
  }

  /** No work branch has been written since the last read began, so its listing can be used again. */
  get isQuiet(): boolean {
    return (
      !this.#hasWritten && [...this.#repos.values()].every(({ isBusy, wasBusyAtRead }) => !isBusy && !wasBusyAtRead)
    );
  }

  /** Whether a write to this repository was under way when the last read began, and so may land after its listing. */
  wasWriting(url: string): boolean {
    return this.#repos.get(url)?.wasBusyAtRead === true;
  }

  /** The URLs of the repositories that have left a push unanswered for too long. */
  get stalled(): string[] {
    const { budget } = this.options;
    const waitsForBudget = (url: string): boolean => budget?.isDelayingOthers === true && budget.covers(url);
    return [...this.#repos].filter(([url, { writer }]) => writer.isStalled && !waitsForBudget(url)).map(([url]) => url);
  }

  get warnings(): HubDiagnostic[] {
    return this.stalled.map((repo) => {
      const message = `${repo} is not answering a push, so its clusters get no changes for now. Check that git host.`;
      return { ...warningAt(undefined, 'PushStalled', message), repo };
    });
  }

  /**
   * Pushes a ledger with a compare-and-swap against the commit `from`, and returns the new commit. This is the commit
   * point of a decision. `source` is a commit that the host already has, so its files need not be sent.
   */
  async commit(ledger: Ledger, from: Oid | undefined, source: Oid | undefined, signal?: AbortSignal): Promise<Oid> {
    const { store, remote } = this.reader;
    const to = writeLedger(store, ledger, { previous: from, now: this.options.clock.now() });
    const job = {
      store,
      updates: [/* mutant: ledger-update */ { ref: LEDGER_REF, from, to }],
      known: source ? [source] : [],
      signal,
    };
    const { landed, refused, failure } = await this.#stateOf(remote.main).writer.pusher.push(job);
    if (failure) rethrow(failure.error);
    const commit = landed.get(LEDGER_REF);
    if (!commit) throw new PushLost(describeRefusedPush(remote.url, LEDGER_REF, refused.get(LEDGER_REF) ?? ''));
    this.reader.cacheLedger(commit, ledger);
    return commit;
  }

  /** Brings the work branches outside the gateway in line with a ledger that has been pushed. */
  async publish(
    snapshot: HubSnapshot,
    ledger: Ledger,
    ledgerCommit: Oid,
    signal?: AbortSignal,
  ): Promise<PublishResult> {
    const { store, remote } = this.reader;
    const { clock, retryMs } = this.options;
    this.#throwBackgroundError();
    const updatesByRepo = groupBy(this.plan(snapshot, ledger, ledgerCommit, false), (update) =>
      this.#stateOf(update.remote ?? remote.repositoryOf(clusterOfRef(update.ref) ?? '')),
    );
    const main = this.#stateOf(remote.main);
    const repos = [...this.#repos.values()];
    const results: WriteResult[] = [];
    const writeRepo = async (repo: RepoState): Promise<void> => {
      if (repo.wasBusyAtRead) return;
      const updates = repo.writer.due(updatesByRepo.get(repo) ?? []);
      if (updates.length === 0) return void (repo.lastWrite = undefined);
      const job = { store, updates, known: repo === main ? [ledgerCommit] : [], signal };
      const writing = this.#write(repo, job, (result) => this.#log(result, snapshot, ledger));
      // With a gateway, the write may have to wait for the budget, and claims must not wait behind it.
      const result = await (repo === main && this.options.budget?.pushesPerMinute === undefined
        ? writing
        : this.#waitFor(repo, writing));
      if (result) results.push(result);
    };
    await pMap(repos, writeRepo, REPOSITORIES_AT_ONCE);
    if (main.lastWrite?.failure && this.options.budget?.pushesPerMinute === undefined) rethrow(main.lastWrite.failure);

    const pushed = sum(results.map(({ landed }) => landed));
    // Check that the ledger has not moved. Another hub may have reverted this decision before our push landed. That hub
    // would have found the work branches already correct, pushed nothing and gone idle. So this hub must read again and
    // undo its own late push.
    if (pushed > 0 && (await remote.listRefs([LEDGER_REF], signal)).get(LEDGER_REF) !== ledgerCommit)
      throw new PushLost(
        'Another hub decided again while this one was publishing. This hub reads the new ledger and publishes again.',
      );
    const failed = repos.filter(({ lastWrite }) => lastWrite && hasFailed(lastWrite));
    const idle = repos.filter(({ isBusy, wasBusyAtRead }) => !isBusy && !wasBusyAtRead);
    return {
      diagnostics: repos.flatMap(({ lastWrite, writer }) => [...(lastWrite?.errors ?? []), ...writer.warnings]),
      pushed,
      isComplete: failed.length === 0 && idle.length === repos.length,
      isWorthRetrying: failed.some((repo) => idle.includes(repo) && !repo.isSlow),
      retryInMs: idle.reduce(
        (least, { writer }) => Math.min(least, writer.retryAt - clock.elapsed()),
        failed.length > 0 ? retryMs : Infinity,
      ),
    };
  }

  /** Writes the work commits of the clusters that are on the gateway, or of the others. */
  plan(snapshot: HubSnapshot, ledger: Ledger, ledgerCommit: Oid, isOnGateway: boolean): MovePlan['updates'] {
    const { signing, clock, mover } = this.options;
    const { state, tips } = snapshot;
    const { refs, reports, outages } = state;
    const { updates: ofMoves, held, opened } = mover.plan(snapshot, ledger);
    const forced = new Set([
      ...[...tips].filter(([, { commit }]) => signing.needsResigning(commit)).map(([cluster]) => cluster),
      ...[...this.#repos.values()].flatMap(({ writer }) =>
        writer.refsAtRisk(refs).map((ref) => clusterOfRef(ref) ?? ''),
      ),
    ]);
    const usesGateway = (cluster: string): boolean =>
      opened.has(cluster)
        ? ledger.members.get(cluster)?.stateRepo === GATEWAY_REPO
        : this.reader.remote.isOnGateway(cluster);
    const includes = (cluster: string): boolean => !held.has(cluster) && usesGateway(cluster) === isOnGateway;
    const publication = { ledger, ledgerCommit, tips, refs, reports, forced, opened, includes, now: clock.now() };
    return [
      ...ofMoves.filter(({ remote }) => (remote === undefined) === isOnGateway),
      ...planPublication(this.reader.store, publication, this.#projections).filter(
        ({ ref }) => isOnGateway || !outages.has(clusterOfRef(ref) ?? ''),
      ),
    ];
  }

  #stateOf(remote: Remote): RepoState {
    const { clock, retryMs } = this.options;
    const mayBeEmpty = remote.url !== this.reader.remote.url;
    return ensure(this.#repos, remote.url, () => ({
      writer: new RepoWriter(remote, { clock, retryMs, mayBeEmpty }),
    }));
  }

  async #write(repo: RepoState, job: PushJob, log: (result: WriteResult) => void): Promise<WriteResult> {
    const { clock, timeoutMs = Infinity } = this.options;
    const start = clock.elapsed();
    // Protect the commits from the store's garbage collection, which later steps run while a background write may still
    // have batches to send.
    const unpin = job.store.pin(job.updates.flatMap(({ from, to }) => [from ?? [], to ?? []].flat()));
    repo.isBusy = this.#hasWritten = true;
    try {
      const result = (repo.lastWrite = await repo.writer.write(job));
      repo.isSlow = clock.elapsed() - start >= (result.failure ? SLOW_FAILURE_MS : timeoutMs);
      log(result);
      return result;
    } finally {
      repo.isBusy = false;
      unpin();
    }
  }

  /** Returns undefined if the write timed out and continues in the background. */
  async #waitFor(repo: RepoState, writing: Promise<WriteResult>): Promise<WriteResult | undefined> {
    const { clock, timeoutMs } = this.options;
    if (timeoutMs === undefined) return writing;
    const result = repo.isSlow ? TIMED_OUT : await waitAtMost(timeoutMs, clock, writing);
    if (result !== TIMED_OUT) return result;
    void writing
      .catch((error: unknown) => (this.#backgroundError = { error }))
      .finally(() => this.#finishedBackgroundWrites++);
    return undefined;
  }

  #throwBackgroundError(): void {
    const failure = this.#backgroundError;
    this.#backgroundError = undefined;
    if (failure) throw failure.error;
  }

  #log({ landed, continued }: WriteResult, { tips }: HubSnapshot, ledger: Ledger): void {
    const { logger } = this.options;
    if (landed > 0) logger.info({ sequence: ledger.sequence, refs: landed }, 'Published');
    for (const cluster of continued.map((ref) => clusterOfRef(ref) ?? '')) {
      if (!mustDropHistory(ledger, cluster, tips.get(cluster))) continue;
      logger.warn(
        { cluster },
        'The git host refuses force-pushes, so earlier commits stay on the work branch of this cluster, and may hold Secrets in the clear. Rotate those Secrets',
      );
    }
  }
}

function hasFailed({ errors, failure, isOvertaken }: WriteResult): boolean {
  return errors.length > 0 || failure !== undefined || isOvertaken === true;
}

/** After a network or protocol error the push may or may not have landed, so the hub must read again. */
function rethrow(error: GitError): never {
  throw ['Unreachable', 'Protocol'].includes(error.reason) ? new PushLost(error.message, { cause: error }) : error;
}
