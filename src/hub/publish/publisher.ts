import { type Diagnostic, warningAt } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { SweptCache, ensure, groupBy, sum } from '../../base/collections.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import { forEachAtOnce } from '../../fleet/routed-remote.js';
import type { GitError } from '../../git/errors.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate, Remote } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import { writeLedger } from '../../state/ledger-branch.js';
import type { ProjectionMemo } from '../../state/projection.js';
import { LEDGER_REF, clusterOfRef } from '../../state/refs.js';
import type { HubSnapshot } from '../read/consistent-reader.js';
import type { Signing } from '../signing.js';
import { mustDropHistory, planPublication } from './plan.js';
import type { PushJob } from './pusher.js';
import { RepoWriter, type WriteResult, describeRefusedPush } from './repo-writer.js';

/** A push was refused, overtaken or left without an answer. Everything must be read and decided again. */
export class PushLost extends Error {
  override readonly name = 'PushLost';
}

export interface PublishResult {
  readonly diagnostics: readonly Diagnostic[];
  readonly pushed: number;
  /** Every work branch shows the ledger, unless its repository cannot be read. */
  readonly isComplete: boolean;
  /** Something was refused, and reading again at once may mend that. */
  readonly isWorthRetrying: boolean;
  /** How long until what was refused should be tried again, if nothing else changes. */
  readonly retryInMs: number;
}

interface PublisherOptions {
  readonly signing: Signing;
  readonly clock: Clock;
  readonly logger: Logger;
  /** How long a step waits for a state repository. Without it, for as long as that takes. */
  readonly patienceMs?: number;
  /** How long after a refusal the push is made again. */
  readonly retryMs: number;
}

/** A repository, and the hub's last or current write to it. */
interface Target {
  readonly writer: RepoWriter;
  isBusy?: boolean;
  /** When the refs were last listed. */
  wasBusy?: boolean;
  last?: WriteResult;
  /** The last write outlasted the hub's patience or was slow to fail, so the next one is not waited for. */
  isSlow?: boolean;
}

const SLOW_FAILURE_MS = 1000;

/** Pushes the ledger and the work branches. Each repository is written on its own, so a slow one delays no other. */
export class FleetPublisher {
  readonly #projections: ProjectionMemo = new SweptCache();
  /** By URL. */
  readonly #targets = new Map<string, Target>();
  #lateWrites = 0;
  /** What a write threw after its step had gone on without it. */
  #lateFault?: { readonly error: unknown };

  constructor(
    private readonly reader: FleetReader,
    private readonly options: PublisherOptions,
  ) {}

  /**
   * Call before each look at the fleet, since a listing may miss a write that is under way. Gives a number that differs
   * once such a write has ended.
   */
  beforeRead(): number {
    for (const target of this.#targets.values()) target.wasBusy = target.isBusy;
    return this.#lateWrites;
  }

  /** The URLs of the repositories that have left a push unanswered for too long. */
  get stalled(): string[] {
    return [...this.#targets].filter(([, { writer }]) => writer.isStalled).map(([url]) => url);
  }

  get warnings(): Diagnostic[] {
    return this.stalled.map((url) =>
      warningAt(
        undefined,
        'PushStalled',
        `${url} is not answering a push, so its clusters get no changes for now. Check that git host.`,
      ),
    );
  }

  /** Pushes a ledger in place of the one that was read, and gives its commit. `source` is one that the host has. */
  async commit(ledger: Ledger, from: Oid | undefined, source: Oid | undefined, signal?: AbortSignal): Promise<Oid> {
    const { store, remote } = this.reader;
    const to = writeLedger(store, ledger, { previous: from, now: this.options.clock.now() });
    const job = {
      store,
      updates: [/* mutant: ledger-update */ { ref: LEDGER_REF, from, to }],
      known: source ? [source] : [],
      signal,
    };
    const { landed, refused, failure } = await this.#target(remote.main).writer.pusher.push(job);
    if (failure) rethrow(failure.error);
    const commit = landed.get(LEDGER_REF);
    if (!commit) throw new PushLost(describeRefusedPush(remote.url, LEDGER_REF, refused.get(LEDGER_REF) ?? ''));
    this.reader.cacheLedger(commit, ledger);
    return commit;
  }

  /** Makes the work branches show a ledger that has been pushed. */
  async publish(look: HubSnapshot, ledger: Ledger, ledgerCommit: Oid, signal?: AbortSignal): Promise<PublishResult> {
    const { store, remote } = this.reader;
    const { clock, retryMs } = this.options;
    this.#throwLateFault();
    const byTarget = groupBy(this.#plan(look, ledger, ledgerCommit), ({ ref }) =>
      this.#target(remote.repositoryOf(clusterOfRef(ref) ?? '')),
    );
    const main = this.#target(remote.main);
    const targets = [...this.#targets.values()];
    const written: WriteResult[] = [];
    await forEachAtOnce(targets, async (target) => {
      if (target.wasBusy) return;
      const updates = target.writer.due(byTarget.get(target) ?? []);
      if (updates.length === 0) return void (target.last = undefined);
      const job = { store, updates, known: target === main ? [ledgerCommit] : [], signal };
      const writing = this.#write(target, job, (result) => this.#log(result, look, ledger));
      const result = await (target === main ? writing : this.#waitFor(target, writing));
      if (result) written.push(result);
    });
    if (main.last?.failure) rethrow(main.last.failure);

    const pushed = sum(written.map(({ landed }) => landed));
    // A hub that has since decided to undo this found the branches right as they were, and will not look again.
    if (pushed > 0 && (await remote.listRefs([LEDGER_REF], signal)).get(LEDGER_REF) !== ledgerCommit)
      throw new PushLost('Another hub decided again while this one was publishing.');
    const failed = targets.filter(({ last }) => last && hasFailed(last));
    const idle = targets.filter(({ isBusy, wasBusy }) => !isBusy && !wasBusy);
    return {
      diagnostics: targets.flatMap(({ last, writer }) => [...(last?.errors ?? []), ...writer.warnings]),
      pushed,
      isComplete: failed.length === 0 && idle.length === targets.length,
      isWorthRetrying: failed.some((target) => idle.includes(target) && !target.isSlow),
      retryInMs: idle.reduce(
        (least, { writer }) => Math.min(least, writer.retryAt - clock.elapsed()),
        failed.length > 0 ? retryMs : Infinity,
      ),
    };
  }

  #plan({ state: { refs, reports, outages }, tips }: HubSnapshot, ledger: Ledger, ledgerCommit: Oid): RefUpdate[] {
    const { signing, clock } = this.options;
    const renewed = new Set([
      ...[...tips].filter(([, { commit }]) => signing.needsResigning(commit)).map(([cluster]) => cluster),
      ...[...this.#targets.values()].flatMap(({ writer }) =>
        writer.refsAtRisk(refs).map((ref) => clusterOfRef(ref) ?? ''),
      ),
    ]);
    const publication = { ledger, ledgerCommit, tips, refs, reports, renewed, now: clock.now() };
    return planPublication(this.reader.store, publication, this.#projections).filter(
      ({ ref }) => !outages.has(clusterOfRef(ref) ?? ''),
    );
  }

  #target(remote: Remote): Target {
    const { clock, retryMs } = this.options;
    const mayBeEmpty = remote.url !== this.reader.remote.url;
    return ensure(this.#targets, remote.url, () => ({
      writer: new RepoWriter(remote, { clock, retryMs, mayBeEmpty }),
    }));
  }

  async #write(target: Target, job: PushJob, log: (result: WriteResult) => void): Promise<WriteResult> {
    const { clock, patienceMs = Infinity } = this.options;
    const start = clock.elapsed();
    // Later steps prune the store, perhaps while batches are still to be sent.
    const unpin = job.store.pin(job.updates.flatMap(({ from, to }) => [from ?? [], to ?? []].flat()));
    target.isBusy = true;
    try {
      const result = (target.last = await target.writer.write(job));
      target.isSlow = clock.elapsed() - start >= (result.failure ? SLOW_FAILURE_MS : patienceMs);
      log(result);
      return result;
    } finally {
      target.isBusy = false;
      unpin();
    }
  }

  /** Undefined if the write is left to end by itself. */
  async #waitFor(target: Target, writing: Promise<WriteResult>): Promise<WriteResult | undefined> {
    const { clock, patienceMs } = this.options;
    if (patienceMs === undefined) return writing;
    const ended = new AbortController();
    const expiry = target.isSlow ? Promise.resolve() : clock.sleep(patienceMs, ended.signal);
    const result = await Promise.race([writing, expiry]).finally(() => ended.abort());
    if (result) return result;
    void writing.catch((error: unknown) => (this.#lateFault = { error })).finally(() => this.#lateWrites++);
    return undefined;
  }

  #throwLateFault(): void {
    const fault = this.#lateFault;
    this.#lateFault = undefined;
    if (fault) throw fault.error;
  }

  #log({ landed, continued }: WriteResult, { tips }: HubSnapshot, ledger: Ledger): void {
    const { logger } = this.options;
    if (landed > 0) logger.info({ sequence: ledger.sequence, refs: landed }, 'Published');
    for (const cluster of continued.map((ref) => clusterOfRef(ref) ?? '')) {
      if (!mustDropHistory(ledger, cluster, tips.get(cluster))) continue;
      logger.warn(
        { cluster },
        'The host refuses force-pushes, so earlier commits of this work branch stay, and may hold Secrets in the clear. Rotate those Secrets',
      );
    }
  }
}

function hasFailed({ errors, failure, isOvertaken }: WriteResult): boolean {
  return errors.length > 0 || failure !== undefined || isOvertaken === true;
}

function rethrow(error: GitError): never {
  throw ['Unreachable', 'Protocol'].includes(error.reason) ? new PushLost(error.message, { cause: error }) : error;
}
