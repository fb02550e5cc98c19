import { type Diagnostic, errorAt } from '../api/diagnostics.js';
import { type Ledger, type SourcePin, pastTrees } from '../api/ledger/ledger.js';
import { type ClusterAccess, accessOf } from '../api/protocol/cluster-access.js';
import type { Source } from '../api/source/source.js';
import { sameJson } from '../base/json.js';
import { GitError } from '../git/errors.js';
import { LIMITS, formatMib } from '../git/limits.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { treeBytes } from '../git/objects/tree-size.js';
import type { Remote } from '../git/remote.js';
import { findEntry } from '../git/trees.js';
import type { Clock } from '../runtime/clock.js';
import type { SourceFile } from '../source/files/source-file.js';
import { SourceLoader } from '../source/loader.js';
import { StateError } from '../state/format.js';
import { readLedger } from '../state/ledger-branch.js';
import {
  HEARTBEAT_REFS,
  LEDGER_REF,
  STATUS_REFS,
  clusterOfRef,
  heartbeatRef,
  refsByCluster,
  statusRef,
} from '../state/refs.js';
import { type CommitKeys, distrust, signingStore } from '../state/trust.js';
import type { FleetState, PinnedSource } from './fleet-state.js';
import { type LoadedSource, loadSource } from './loading.js';
import { ReplayGuard } from './replays.js';
import { ReportVerifier } from './report-verifier.js';
import { RoutedRemote, isContentError } from './routed-remote.js';
import { pruneTree, sourceFilesOf } from './source-tree.js';

/** Format 1 set no limit on a ledger's size. The hub that wrote one held all of it, so the next has the memory too. */
const STORED_LEDGER_BYTES = 8 * 2 ** 30;

interface CachedSource {
  readonly tree: Oid;
  readonly loaded: LoadedSource;
  /** `tree` with only the files that were used. This is what a ledger stores. */
  pruned?: Oid;
}

/**
 * Reads a fleet's repository again and again, fetching and parsing only what changed. It holds the tips' objects, and
 * drops the rest whenever the store has grown by half.
 */
export class FleetReader {
  readonly store: ObjectStore;
  /** Sends each cluster's refs to its state repository. */
  readonly remote: RoutedRemote;
  readonly #loader = new SourceLoader();
  readonly #vetting: ReportVerifier;
  readonly #replays: ReplayGuard;
  #expected: ReadonlyMap<string, ClusterAccess> = new Map();
  #access: ReadonlyMap<string, ClusterAccess> = new Map();
  #listed: ReadonlyMap<string, Oid> = new Map();
  /** Those of the listed refs that are fetched. */
  #tips = new Map<string, Oid>();
  /** Tips that are too large or too malformed to fetch, with the reason. */
  #unfetchable = new Map<Oid, GitError>();
  #ledger?: { readonly commit: Oid; readonly ledger: Ledger };
  #pastCount = 0;
  /** The last two trees loaded, besides the Rollouts': while a commit is refused, both it and the last good one are asked for each time. */
  #sources: CachedSource[] = [];

  /** With `keys`, a ledger counts only if the hub signed it, or if it is the commit `vouched`. See RoutedRemote for `patienceMs`. */
  constructor(
    remote: Remote,
    private readonly options: {
      readonly keys?: CommitKeys;
      readonly vouched?: Oid;
      readonly patienceMs?: number;
      readonly clock?: Clock;
      readonly followsDepartures?: boolean;
    } = {},
  ) {
    this.store = signingStore(options.keys);
    this.remote = new RoutedRemote(remote, options.patienceMs, options.clock);
    this.#vetting = new ReportVerifier(this.store);
    this.#replays = new ReplayGuard(this.store);
  }

  /** Goes by this source, not the ledger, for where its clusters' refs are and who signs them. True if that calls for another `read`. */
  followSource({ clusters, fleet }: Source): boolean {
    this.#expected = new Map(clusters.map((cluster) => [cluster.name, accessOf(cluster, fleet)]));
    return this.#follow(this.#ledger?.ledger);
  }

  /** `also` names more refs to list and fetch. Heartbeats are fetched only if named there, or if they must be verified. */
  async read(also: readonly string[] = [], signal?: AbortSignal): Promise<FleetState> {
    let refs, decided;
    do {
      refs = this.#listed = await this.#update(also, signal);
      decided = this.#readLedger(refs.get(LEDGER_REF));
      // Only the ledger tells where the rest is.
    } while (this.#follow(decided.ledger ?? this.#ledger?.ledger));
    const heard = {
      ...this.#vetting.reports(refsByCluster(refs, STATUS_REFS), this.#access, decided.ledger, this.#unfetchable),
      heartbeats: this.#vetting.heartbeats(refsByCluster(refs, HEARTBEAT_REFS), this.#access),
    };
    const now = this.options.clock?.now() ?? Date.now();
    const state = {
      repo: this.remote.url,
      refs,
      ...decided,
      ...this.#replays.filter(heard, { refs, ledger: decided.ledger, now }),
      outages: new Map(this.remote.outages),
    };
    const past = new Map<Oid, Source>();
    const trees = state.ledger ? pastTrees(state.ledger) : [];
    this.#pastCount = trees.length;
    for (const tree of trees) {
      const { pinned } = await this.source({ commit: '', tree });
      if (pinned) past.set(tree, pinned.source);
    }
    return { ...state, pastSources: past };
  }

  /** True if some cluster's repository has changed, or the keys of one that has refs. */
  #follow(ledger: Ledger | undefined): boolean {
    const before = this.#access;
    const access = new Map<string, ClusterAccess>();
    for (const { name, stateRepo } of (this.options.followsDepartures && ledger?.departures) || [])
      if (!this.#expected.has(name)) access.set(name, { stateRepo });
    for (const { name, stateRepo, agentKeys } of ledger?.members.values() ?? [])
      if (!this.#expected.has(name) && (stateRepo ?? agentKeys)) access.set(name, { stateRepo, agentKeys });
    for (const [name, each] of this.#expected) if (each.stateRepo ?? each.agentKeys) access.set(name, each);
    const changed = [...new Set([...before.keys(), ...access.keys()])].filter(
      (name) => !sameJson(before.get(name), access.get(name)),
    );
    if (changed.length === 0) return false;
    this.#access = access;
    this.remote.route(
      new Map([...access].flatMap(([name, { stateRepo }]) => (stateRepo ? [[name, stateRepo] as const] : []))),
    );
    return changed.some(
      (name) =>
        before.get(name)?.stateRepo !== access.get(name)?.stateRepo ||
        [statusRef(name), heartbeatRef(name)].some((ref) => this.#listed.has(ref)),
    );
  }

  /** Lists the refs and fetches those that have moved. */
  async #update(also: readonly string[], signal?: AbortSignal): Promise<Map<string, Oid>> {
    const refs = await this.remote.listRefs([...new Set([LEDGER_REF, STATUS_REFS, HEARTBEAT_REFS, ...also])], signal);
    const isWanted = (ref: string): boolean =>
      !ref.startsWith(HEARTBEAT_REFS) ||
      also.includes(HEARTBEAT_REFS) ||
      this.#access.get(clusterOfRef(ref) ?? '')?.agentKeys !== undefined;
    const moved = [...refs].filter(([ref, tip]) => isWanted(ref) && this.#tips.get(ref) !== tip);
    if (moved.length === 0 && [...this.#tips.keys()].every((ref) => refs.has(ref))) return refs;

    // The server walks the tree of each have, and a hub has itself just moved a thousand branches.
    const lacking = moved.filter(([, tip]) => !this.store.hasWholeCommit(tip));
    const haves = [LEDGER_REF, ...lacking.map(([ref]) => ref)].flatMap((ref) => this.#tips.get(ref) ?? []);
    await this.#fetch(lacking, haves, signal);
    for (const [ref] of lacking.filter(([, tip]) => !this.store.hasWholeCommit(tip) && !this.#unfetchable.has(tip))) {
      // Its state repository failed between the listing and the fetch.
      const last = this.#tips.get(ref);
      if (last === undefined) refs.delete(ref);
      else refs.set(ref, last);
    }
    this.#tips = new Map([...refs].filter(([ref]) => isWanted(ref)));
    const tips = new Set(this.#tips.values());
    this.#unfetchable = new Map([...this.#unfetchable].filter(([tip]) => tips.has(tip)));
    const oversized = lacking.filter(([ref, tip]) => this.#isOversizedSource(ref, tip));
    for (const [, tip] of oversized) {
      const message = `The commit's files come to more than ${formatMib(LIMITS.unpackedBytes)}.`;
      this.#unfetchable.set(tip, new GitError('TooLarge', message));
    }
    if (oversized.length > 0 || this.store.needsPruning)
      this.store.retain([...tips].filter((tip) => !this.#unfetchable.has(tip)));
    return refs;
  }

  /** A running hub fetches only what is new, and would otherwise take a commit that a restarted one cannot. */
  #isOversizedSource(ref: string, tip: Oid): boolean {
    const { store } = this;
    if (ref === LEDGER_REF || clusterOfRef(ref) !== undefined || !store.hasWholeCommit(tip)) return false;
    return treeBytes(store, store.readCommit(tip).tree, LIMITS.unpackedBytes) > LIMITS.unpackedBytes;
  }

  /** In one request if it can be. A branch that cannot be fetched even alone holds up no other. */
  async #fetch(moved: readonly [string, Oid][], haves: readonly Oid[], signal?: AbortSignal): Promise<void> {
    const open = moved.filter(([, tip]) => !this.#unfetchable.has(tip));
    const [only, another] = open;
    try {
      const wants = open.map(([, tip]) => tip);
      if (only?.[0] === LEDGER_REF && !another)
        await this.remote.main.fetch(this.store, { wants, haves, maxBytes: STORED_LEDGER_BYTES }, signal);
      else await this.remote.fetch(this.store, { wants, haves }, signal);
    } catch (error) {
      if (!(error instanceof GitError) || !isContentError(error) || !only) throw error;
      if (another) return this.#fetchApart(open, haves, signal);
      if (clusterOfRef(only[0]) === undefined && error.reason !== 'TooLarge') throw error;
      this.#unfetchable.set(only[1], error);
    }
  }

  /** The ledger goes first, since it holds most of what the other branches do. The clusters' refs are halved. */
  async #fetchApart(moved: readonly [string, Oid][], haves: readonly Oid[], signal?: AbortSignal): Promise<void> {
    const ledger = moved.find(([ref]) => ref === LEDGER_REF);
    const alone = ledger ?? moved.find(([ref]) => clusterOfRef(ref) === undefined);
    const half = Math.ceil(moved.length / 2);
    const [first, rest] = alone
      ? [[alone], moved.filter((each) => each !== alone)]
      : [moved.slice(0, half), moved.slice(half)];
    await this.#fetch(first, haves, signal);
    await this.#fetch(rest, ledger ? [...haves, ledger[1]] : haves, signal);
  }

  /** The last ledger commit that was read or remembered. */
  get ledgerCommit(): Oid | undefined {
    return this.#ledger?.commit;
  }

  /** Takes note of a ledger that this process pushed, so that it is not parsed again. */
  cacheLedger(commit: Oid, ledger: Ledger): void {
    this.#ledger = { commit, ledger };
  }

  /** The source at a path of a commit that `read` fetched. */
  async sourceAt(commit: Oid, path: string): Promise<{ pinned?: PinnedSource; diagnostics: readonly Diagnostic[] }> {
    const fault = this.#unfetchable.get(commit);
    if (fault) {
      const message = `${fault.message} Move large files to another repository or to Git LFS: the hub fetches the whole commit, ignored files too.`;
      return { diagnostics: [errorAt(undefined, 'UnreadableTree', message)] };
    }
    const folder = findEntry(this.store, this.store.readCommit(commit).tree, path);
    if (folder?.mode === '040000') {
      const { pinned, diagnostics } = await this.source({ commit, tree: folder.oid });
      // Only the source that the fleet is already on may be used without some of its Charts.
      return { pinned: pinned?.source.unavailableCharts ? undefined : pinned, diagnostics };
    }
    const message = `The commit has no folder "${path}". Check --path. To have no resources, keep the folder with a Fleet in it.`;
    return { diagnostics: [errorAt(undefined, 'MissingPath', message)] };
  }

  /** The source that a ledger names can always be had, since the ledger's own tree holds it. */
  async source(pin: SourcePin): Promise<{ pinned?: PinnedSource; diagnostics: readonly Diagnostic[] }> {
    const known = this.#sources.find(({ tree, pruned }) => tree === pin.tree || pruned === pin.tree);
    const stands = known && !known.loaded.diagnostics.some(({ transient }) => transient);
    const cached: CachedSource = stands ? known : { tree: pin.tree, loaded: await this.#load(pin.tree) };
    this.#sources = [cached, ...this.#sources.filter((each) => each !== known).slice(0, 1 + this.#pastCount)];
    const { usable, partial, used, diagnostics } = cached.loaded;
    // The store drops a tree that no ledger has come to hold.
    if (used && !(cached.pruned && this.store.hasWholeTree(cached.pruned)))
      cached.pruned = pruneTree(this.store, pin.tree, used);
    const source = usable ?? partial;
    return { pinned: source && { ...source, pin: { ...pin, tree: cached.pruned ?? pin.tree } }, diagnostics };
  }

  async #load(tree: Oid): Promise<LoadedSource> {
    let files: SourceFile[];
    try {
      files = sourceFilesOf(this.store, tree);
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      return { diagnostics: [errorAt(undefined, 'UnreadableTree', error.message)] };
    }
    const ledger = this.#ledger?.ledger;
    const isStored = ledger !== undefined && (tree === ledger.source?.tree || pastTrees(ledger).includes(tree));
    return loadSource(files, this.#loader, { isStored });
  }

  #readLedger(commit: Oid | undefined): Pick<FleetState, 'ledger' | 'ledgerError'> {
    if (commit === undefined) return {};
    const fault = this.#unfetchable.get(commit);
    if (fault) return { ledgerError: new StateError('Malformed', fault.message, { cause: fault }) };
    const doubt =
      commit === this.options.vouched ? undefined : distrust(this.store.read(commit).data, this.options.keys?.hub?.());
    if (doubt) return { ledgerError: new StateError('Untrusted', doubt.message) };
    try {
      if (this.#ledger?.commit !== commit) this.cacheLedger(commit, readLedger(this.store, commit));
      return { ledger: this.#ledger?.ledger };
    } catch (error) {
      if (error instanceof StateError) return { ledgerError: error };
      if (error instanceof GitError)
        return { ledgerError: new StateError('Malformed', error.message, { cause: error }) };
      throw error;
    }
  }
}
