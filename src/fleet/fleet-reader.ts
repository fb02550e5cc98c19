import { errorAt } from '../api/diagnostics.js';
import type { Ledger, SourcePin } from '../api/ledger/ledger.js';
import { type ClusterAccess, GATEWAY_REPO } from '../api/protocol/cluster-access.js';
import type { Source } from '../api/source/source.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import type { Remote } from '../git/remote.js';
import type { Clock } from '../runtime/clock.js';
import {
  HEARTBEAT_REFS,
  LEDGER_REF,
  STATE_REF,
  STATUS_REFS,
  clusterOfRef,
  heartbeatRef,
  refsByCluster,
  statusRef,
  workRef,
  WORK_REFS,
} from '../state/refs.js';
import type { Decrypter } from '../source/build/workspace.js';
import type { ClusterCommits } from '../state/state-branch.js';
import { distrust, signingStore } from '../state/trust.js';
import { AccessTable } from './access-table.js';
import type { FleetState } from './fleet-state.js';
import { LedgerReader, type LedgerTrust } from './ledger-reader.js';
import type { FleetContext } from './load-context.js';
import { RefFetcher } from './ref-fetcher.js';
import { ReplayGuard } from './replays.js';
import { ReportVerifier } from './report-verifier.js';
import { RoutedRemote } from './routed-remote.js';
import { SourceCache, type SourceReadResult } from './source-cache.js';
import { type StateBranch, StateBranchReader } from './state-branch-reader.js';

interface FleetReaderOptions extends LedgerTrust {
  /** How long a read waits for a state repository before it counts that repository as down. Default: no limit. */
  readonly timeoutMs?: number;
  readonly clock?: Clock;
  /** Also read the state repositories of clusters that have left the fleet. Only the hub needs this. */
  readonly readsFormerMembers?: boolean;
  /** Decrypts the Charts' values files. Only the hub has one. */
  readonly decrypter?: Decrypter;
  /** Gives the gateway's tips in place of the branch's, and puts their commits in the store. Only the hub has one. */
  readonly gatewayTips?: (
    listed: StateBranch,
    ledgerCommit: Oid | undefined,
  ) => ReadonlyMap<string, Pick<ClusterCommits, 'work' | 'status'>>;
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
  readonly #states: StateBranchReader;
  /** The last listing, with this process's later pushes to the ledger and to `gitmada/state`. */
  #listing?: Map<string, Oid>;
  #unpinTips?: () => void;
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
    this.#states = new StateBranchReader(this.store, options.keys);
  }

  /** The commit of the last ledger that was read or cached. */
  get ledgerCommit(): Oid | undefined {
    return this.#ledgers.last?.commit;
  }

  /** The last ledger that was read or cached. */
  get ledger(): Ledger | undefined {
    return this.#ledgers.last?.ledger;
  }

  /** `gitmada/state`, as last read or cached. It has every stored cluster, whether or not that is on the gateway. */
  get stateBranch(): StateBranch {
    return this.#states.last;
  }

  /** Each cluster's state repository and keys. The map is a new object whenever they change. */
  get access(): ReadonlyMap<string, ClusterAccess> {
    return this.#access.byCluster;
  }

  /**
   * `extraRefs` names more refs, or prefixes of refs, to list and fetch. `reusesListing` skips the request, for a caller
   * that only wants the gateway's new reports.
   */
  async read(extraRefs: readonly string[] = [], signal?: AbortSignal, reusesListing = false): Promise<FleetState> {
    let refs, stored, isReused;
    let reusable = reusesListing ? this.#listing : undefined;
    if (reusable) this.#fetcher.reuse(reusable);
    // The ledger says which repository holds each cluster's refs, and which keys sign them. If the ledger just read
    // changes either, this listing is out of date, so list the refs again.
    do {
      this.#listing = reusable ?? (await this.#fetch(extraRefs, signal));
      [isReused, reusable] = [reusable !== undefined, undefined];
      refs = this.#lastRefs = this.#withGatewayRefs(this.#listing, extraRefs);
      stored = this.#ledgers.read(refs.get(LEDGER_REF), this.#fetcher.unfetchable);
    } while (this.#updateAccess());
    const { ledger } = stored;
    const access = this.#access.byCluster;
    const pushes = {
      ...this.#verifier.reports(this.#statusTips(refs, ledger), access, ledger, this.#fetcher.unfetchable),
      heartbeats: this.#verifier.heartbeats(refsByCluster(refs, HEARTBEAT_REFS), access),
    };
    const now = this.options.clock?.now() ?? Date.now();
    return {
      repo: this.remote.url,
      refs,
      ...(isReused && { isReused }),
      ...(this.stateBranch.stamp && { gatewayStamp: this.stateBranch.stamp }),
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

  /** Reads these clusters from these state repositories, whatever the ledger says. Returns as `followSource` does. */
  followLocations(locations: AccessTable['locations']): boolean {
    if (locations.size + this.#access.locations.size === 0) return false;
    this.#access.locations = locations;
    return this.#updateAccess();
  }

  /** Caches a ledger that this process has just pushed, so that the next `read` need not parse it. */
  cacheLedger(commit: Oid, ledger: Ledger): void {
    this.#ledgers.cache(commit, ledger);
    this.#listing?.set(LEDGER_REF, commit);
  }

  /** Like `cacheLedger`, for `gitmada/state`. */
  cacheState(branch: StateBranch & { readonly commit: Oid }): void {
    this.#states.cache(branch);
    this.#listing?.set(STATE_REF, branch.commit);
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
    const names = [...new Set([LEDGER_REF, STATE_REF, STATUS_REFS, HEARTBEAT_REFS, ...extraRefs])];
    return this.#fetcher.update(names, isWanted, signal);
  }

  /** Adds the refs of the clusters that are on the gateway. Like any others, work refs must be asked for. */
  #withGatewayRefs(listing: ReadonlyMap<string, Oid>, extraRefs: readonly string[]): Map<string, Oid> {
    const branch = this.#states.read(listing.get(STATE_REF), this.#fetcher.unfetchable);
    const added = new Map<string, Oid>();
    const tips = this.options.gatewayTips?.(branch, listing.get(LEDGER_REF)) ?? branch.clusters;
    for (const [cluster, { work, status }] of tips) {
      if (!this.remote.isOnGateway(cluster)) continue;
      if (work && (extraRefs.includes(WORK_REFS) || extraRefs.includes(workRef(cluster))))
        added.set(workRef(cluster), work);
      if (status) added.set(statusRef(cluster), status);
    }
    this.#unpinTips?.();
    this.#unpinTips = this.store.pin(added.values());
    return new Map([...listing, ...added]);
  }

  /**
   * A cluster that has just left the gateway keeps its report from there, until the hub has copied that. On a host that
   * refuses force-pushes, the copy may have the hub's signature, and so does not count either.
   */
  #statusTips(refs: ReadonlyMap<string, Oid>, ledger: Ledger | undefined): Map<string, Oid> {
    const tips = refsByCluster(refs, STATUS_REFS);
    for (const { name, movedFrom, agentKeys } of ledger?.members.values() ?? []) {
      if (movedFrom?.repo !== GATEWAY_REPO || movedFrom.isConfirmed) continue;
      const [tip, left] = [tips.get(name), this.stateBranch.clusters.get(name)?.status];
      const isSigned = tip !== undefined && this.store.has(tip) && !distrust(this.store.read(tip).data, agentKeys);
      if (left && !isSigned) tips.set(name, left);
    }
    return tips;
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
