import { errorAt } from '../api/diagnostics.js';
import type { Ledger, SourcePin } from '../api/ledger/ledger.js';
import type { Source } from '../api/source/source.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import type { Remote } from '../git/remote.js';
import type { Clock } from '../runtime/clock.js';
import {
  HEARTBEAT_REFS,
  LEDGER_REF,
  STATUS_REFS,
  clusterOfRef,
  heartbeatRef,
  refsByCluster,
  statusRef,
} from '../state/refs.js';
import type { Decrypter } from '../source/build/workspace.js';
import { signingStore } from '../state/trust.js';
import { AccessTable } from './access-table.js';
import type { FleetState } from './fleet-state.js';
import { LedgerReader, type LedgerTrust } from './ledger-reader.js';
import type { FleetContext } from './load-context.js';
import { RefFetcher } from './ref-fetcher.js';
import { ReplayGuard } from './replays.js';
import { ReportVerifier } from './report-verifier.js';
import { RoutedRemote } from './routed-remote.js';
import { SourceCache, type SourceReadResult } from './source-cache.js';

interface FleetReaderOptions extends LedgerTrust {
  /** How long a read waits for a state repository before it counts that repository as down. Default: no limit. */
  readonly timeoutMs?: number;
  readonly clock?: Clock;
  /** Also read the state repositories of clusters that have left the fleet. Only the hub needs this. */
  readonly readsFormerMembers?: boolean;
  /** Decrypts the Charts' values files. Only the hub has one. */
  readonly decrypter?: Decrypter;
}

/** Reads a fleet from git: ledger, reports, heartbeats and sources. Repeated reads fetch and parse only what changed. */
export class FleetReader {
  readonly store: ObjectStore;
  /** Routes requests for each cluster's refs to that cluster's state repository. */
  readonly remote: RoutedRemote;
  readonly sources: SourceCache;
  readonly #access: AccessTable;
  readonly #fetcher: RefFetcher;
  readonly #ledgers: LedgerReader;
  readonly #verifier: ReportVerifier;
  readonly #replays: ReplayGuard;
  #lastRefs: ReadonlyMap<string, Oid> = new Map();

  constructor(
    remote: Remote,
    private readonly options: FleetReaderOptions = {},
  ) {
    this.store = signingStore(options.keys);
    this.remote = new RoutedRemote(remote, options.timeoutMs, options.clock);
    this.#access = new AccessTable(options.readsFormerMembers ?? false);
    this.#fetcher = new RefFetcher(this.remote, this.store);
    this.#ledgers = new LedgerReader(this.store, options);
    this.sources = new SourceCache(this.store, { chartAccess: remote.chartAccess, decrypter: options.decrypter });
    this.#verifier = new ReportVerifier(this.store);
    this.#replays = new ReplayGuard(this.store);
  }

  /** The commit of the last ledger that was read or cached. */
  get ledgerCommit(): Oid | undefined {
    return this.#ledgers.last?.commit;
  }

  /** `extraRefs` names more refs, or prefixes of refs, to list and fetch. */
  async read(extraRefs: readonly string[] = [], signal?: AbortSignal): Promise<FleetState> {
    let refs, stored;
    // The ledger says which repository holds each cluster's refs, and which keys sign them. If the ledger just read
    // changes either, this listing is out of date, so list the refs again.
    do {
      refs = this.#lastRefs = await this.#fetch(extraRefs, signal);
      stored = this.#ledgers.read(refs.get(LEDGER_REF), this.#fetcher.unfetchable);
    } while (this.#updateAccess());
    const { ledger } = stored;
    const access = this.#access.byCluster;
    const pushes = {
      ...this.#verifier.reports(refsByCluster(refs, STATUS_REFS), access, ledger, this.#fetcher.unfetchable),
      heartbeats: this.#verifier.heartbeats(refsByCluster(refs, HEARTBEAT_REFS), access),
    };
    const now = this.options.clock?.now() ?? Date.now();
    return {
      repo: this.remote.url,
      refs,
      ...stored,
      ...this.#replays.filter(pushes, { refs, ledger, now }),
      outages: new Map(this.remote.outages),
      pastSources: await this.sources.storedPastSources(ledger),
    };
  }

  /**
   * From now on, takes the state repositories and agent keys of this source's clusters from the source instead of the
   * ledger. Returns true if that makes the last `read` out of date.
   */
  followSource(source: Source): boolean {
    this.#access.setSource(source);
    return this.#updateAccess();
  }

  /** Caches a ledger that this process has just pushed, so that the next `read` need not parse it. */
  cacheLedger(commit: Oid, ledger: Ledger): void {
    this.#ledgers.cache(commit, ledger);
  }

  /** The source in the folder `path` of a commit that `read` has fetched, with its Charts rendered for `fleet`. */
  async sourceAt(commit: Oid, path: string, fleet: FleetContext): Promise<SourceReadResult> {
    const fetchError = this.#fetcher.unfetchable.get(commit);
    if (!fetchError) return this.sources.atCommit(commit, path, fleet);
    const message = `${fetchError.message} Move large files to another repository or to Git LFS: the hub fetches the whole commit, ignored files too.`;
    return { diagnostics: [errorAt(undefined, 'UnreadableTree', message)] };
  }

  /**
   * Loads the source that a ledger was decided from (`pin` is its commit and tree). This works even after a force-push
   * to the source branch, because the ledger's tree contains a copy of the source's files. It runs neither Helm nor
   * Kustomize, because the ledger also has what they made.
   */
  source(pin: SourcePin): Promise<SourceReadResult> {
    return this.sources.stored(pin, this.#ledgers.last?.ledger);
  }

  /**
   * Lists the fleet's refs and fetches their commits. Heartbeat commits are skipped, since the id alone shows that the
   * ref moved, unless `extraRefs` asks for them or the cluster has agent keys and the signature must be verified.
   */
  #fetch(extraRefs: readonly string[], signal?: AbortSignal): Promise<Map<string, Oid>> {
    const isWanted = (ref: string): boolean =>
      !ref.startsWith(HEARTBEAT_REFS) ||
      extraRefs.includes(HEARTBEAT_REFS) ||
      this.#access.byCluster.get(clusterOfRef(ref) ?? '')?.agentKeys !== undefined;
    const names = [...new Set([LEDGER_REF, STATUS_REFS, HEARTBEAT_REFS, ...extraRefs])];
    return this.#fetcher.update(names, isWanted, signal);
  }

  /** Returns true if the refs must be read again: a cluster has moved repository, or its refs now have other signers. */
  #updateAccess(): boolean {
    const changes = this.#access.update(this.#ledgers.last?.ledger);
    if (changes.length > 0) this.remote.route(this.#access.routes);
    return changes.some(
      ({ cluster, hasMoved }) =>
        hasMoved || this.#lastRefs.has(statusRef(cluster)) || this.#lastRefs.has(heartbeatRef(cluster)),
    );
  }
}
