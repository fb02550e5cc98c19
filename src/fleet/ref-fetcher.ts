import { GitError } from '../git/errors.js';
import { LIMITS, formatMib } from '../git/limits.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { treeBytes } from '../git/objects/tree-size.js';
import { LEDGER_REF, STATE_REF, clusterOfRef } from '../state/refs.js';
import { type RoutedRemote, isContentError } from './routed-remote.js';

/**
 * The size limit for a request that fetches only the ledger, or only `gitmada/state`. The ledger's storage format (version 1) sets no maximum
 * size, so this is generous: the hub that wrote a ledger held all of it in memory, and the next hub presumably can too.
 */
const STORED_LEDGER_BYTES = 8 * 2 ** 30;

const isHubRef = (ref: string): boolean => ref === LEDGER_REF || ref === STATE_REF;

type RefTip = readonly [ref: string, tip: Oid];

/**
 * Keeps an object store in step with the fleet's refs. Only refs that moved are fetched. Objects that no current tip
 * needs are dropped whenever the store has grown by half.
 */
export class RefFetcher {
  /** The last fetched tip of each wanted ref. */
  #tips = new Map<string, Oid>();
  #unfetchable = new Map<Oid, GitError>();

  constructor(
    private readonly remote: RoutedRemote,
    private readonly store: ObjectStore,
  ) {}

  /** Current tips that are too large or too malformed to fetch, with the reason. They are not requested again. */
  get unfetchable(): ReadonlyMap<Oid, GitError> {
    return this.#unfetchable;
  }

  /** In place of `update`: takes the last listing again, with the commits that this process has pushed since. */
  reuse(refs: ReadonlyMap<string, Oid>): void {
    for (const [ref, tip] of refs) if (isHubRef(ref)) this.#tips.set(ref, tip);
    this.#prune([]);
  }

  /** Lists the refs under `names`, and fetches the wanted ones that have moved. Returns every listed ref. */
  async update(
    names: readonly string[],
    isWanted: (ref: string) => boolean,
    signal?: AbortSignal,
  ): Promise<Map<string, Oid>> {
    const refs = await this.remote.listRefs(names, signal);
    const moved = [...refs].filter(([ref, tip]) => isWanted(ref) && this.#tips.get(ref) !== tip);
    if (moved.length === 0 && [...this.#tips.keys()].every((ref) => refs.has(ref))) return refs;

    // `haves` are the commits that we tell the server we already have, and the server walks the tree of each. So send
    // only the ledger and the old tips of the refs being fetched, not the thousand work branches that this hub may just
    // have pushed itself.
    const missing = moved.filter(([, tip]) => !this.store.hasWholeCommit(tip));
    const haves = [LEDGER_REF, ...missing.map(([ref]) => ref)].flatMap((ref) => this.#tips.get(ref) ?? []);
    await this.#fetch(missing, haves, signal);
    for (const [ref] of missing.filter(([, tip]) => !this.store.hasWholeCommit(tip) && !this.#unfetchable.has(tip))) {
      // This ref's state repository went down between the listing and the fetch, so fall back to the previous tip.
      const previous = this.#tips.get(ref);
      if (previous === undefined) refs.delete(ref);
      else refs.set(ref, previous);
    }
    this.#tips = new Map([...refs].filter(([ref]) => isWanted(ref)));
    this.#prune(missing.filter(([ref, tip]) => this.#isOversizedSource(ref, tip)));
    return refs;
  }

  /** Marks the oversized source commits as unfetchable, and frees the objects that no usable tip refers to. */
  #prune(oversized: readonly RefTip[]): void {
    const tips = new Set(this.#tips.values());
    this.#unfetchable = new Map([...this.#unfetchable].filter(([tip]) => tips.has(tip)));
    for (const [, tip] of oversized) {
      const message = `The source commit's files come to more than ${formatMib(LIMITS.unpackedBytes)}.`;
      this.#unfetchable.set(tip, new GitError('TooLarge', message));
    }
    if (oversized.length > 0 || this.store.needsPruning)
      this.store.retain([...tips].filter((tip) => !this.#unfetchable.has(tip)));
  }

  /**
   * Whether a source commit's files exceed the fetch limit in total. A running hub fetches only changed files, so a
   * source that grows bit by bit never hits that limit. Without this check the hub would accept a commit that it could
   * not fetch after a restart.
   */
  #isOversizedSource(ref: string, tip: Oid): boolean {
    const { store } = this;
    if (isHubRef(ref) || clusterOfRef(ref) !== undefined || !store.hasWholeCommit(tip)) return false;
    return treeBytes(store, store.readCommit(tip).tree, LIMITS.unpackedBytes) > LIMITS.unpackedBytes;
  }

  /** Tries one request first. If some commit is too large or corrupt, splits the request so that the rest still arrive. */
  async #fetch(refs: readonly RefTip[], haves: readonly Oid[], signal?: AbortSignal): Promise<void> {
    const wanted = refs.filter(([, tip]) => !this.#unfetchable.has(tip));
    const [first, second] = wanted;
    try {
      const wants = wanted.map(([, tip]) => tip);
      if (first && isHubRef(first[0]) && !second)
        await this.remote.main.fetch(this.store, { wants, haves, maxBytes: STORED_LEDGER_BYTES }, signal);
      else await this.remote.fetch(this.store, { wants, haves }, signal);
    } catch (error) {
      if (!(error instanceof GitError) || !isContentError(error) || !first) throw error;
      if (second) return this.#fetchInTwoParts(wanted, haves, signal);
      if (clusterOfRef(first[0]) === undefined && first[0] !== STATE_REF && error.reason !== 'TooLarge') throw error;
      this.#unfetchable.set(first[1], error);
    }
  }

  /**
   * Splits a failed fetch in two, to isolate the bad commit. The ledger is fetched alone first, because it contains
   * most of the objects that the other branches need. The next split separates the source branch, and later splits
   * halve the clusters' refs.
   */
  async #fetchInTwoParts(refs: readonly RefTip[], haves: readonly Oid[], signal?: AbortSignal): Promise<void> {
    const ledger = refs.find(([ref]) => ref === LEDGER_REF);
    const alone = ledger ?? refs.find(([ref]) => clusterOfRef(ref) === undefined);
    const half = Math.ceil(refs.length / 2);
    const [first, rest] = alone
      ? [[alone], refs.filter((each) => each !== alone)]
      : [refs.slice(0, half), refs.slice(half)];
    await this.#fetch(first, haves, signal);
    await this.#fetch(rest, ledger ? [...haves, ledger[1]] : haves, signal);
  }
}
