// In protocol version 0, a server may allow fetching only the tips of refs, as stock git does over ssh. An older commit
// must then be fetched as part of a ref's history.
import { GitError } from '../errors.js';
import type { ObjectStore } from '../object-store.js';
import type { GitObject, Oid } from '../objects/codec.js';
import { PartialFetch } from '../pack/partial-fetch.js';
import { readPack, storeCommits } from '../pack/reader.js';
import type { FetchRequest } from '../remote.js';
import type { GitTransport } from '../transport/types.js';
import { decodeFetch } from './fetch-format.js';
import { Fetcher } from './fetcher.js';
import { type Advertisement, fetchFormatV0 } from './v0.js';

/** Where a commit was last seen in a ref's history. The tip has depth 1. The ref may have advanced since. */
interface CommitPosition {
  readonly ref: string;
  readonly depth: number;
}

/** Enough for several polls of a large fleet's refs. */
const MAX_POSITIONS = 20_000;
/** gitmada restarts the history of its branches after 1,000 commits, so none is deeper than this. */
const MAX_DEPTH = 1024;
const DEPTH_FACTOR = 4;
const ANY_COMMIT = ['allow-reachable-sha1-in-want', 'allow-any-sha1-in-want'];

const isMissing = (error: unknown): boolean => error instanceof GitError && error.reason === 'MissingObject';

export class V0Fetcher {
  readonly #positions = new Map<Oid, CommitPosition>();
  /**
   * Refs that callers listed by exact name, such as the source branch. Searched for commits whose position is unknown.
   */
  readonly #named = new Set<string>();
  #capabilities: ReadonlySet<string> = new Set();
  #fetcher: Fetcher | undefined;

  constructor(
    private readonly transport: GitTransport,
    private readonly advertise: (signal?: AbortSignal) => Promise<Advertisement>,
  ) {}

  noteCapabilities({ capabilities }: Advertisement): void {
    // Keep the fetcher unless the capabilities changed, because it holds the progress of any interrupted fetch.
    if ([...capabilities].join() !== [...this.#capabilities].join()) this.#fetcher = undefined;
    this.#capabilities = capabilities;
  }

  noteListing(names: readonly string[], refs: ReadonlyMap<string, Oid>): void {
    for (const name of names) if (refs.has(name)) this.#named.add(name);
    for (const [ref, oid] of refs) this.#remember(oid, { ref, depth: 1 });
  }

  async fetch(store: ObjectStore, request: FetchRequest, signal?: AbortSignal): Promise<void> {
    const { wants, haves } = request;
    // Stock git advertises no capabilities while a repository is empty, so ask again.
    if (this.#capabilities.size === 0 && (await this.advertise(signal)).refs.size === 0)
      throw new GitError('MissingObject', 'The repository is empty.');
    const fetcher = (this.#fetcher ??= new Fetcher(this.transport, fetchFormatV0(this.#capabilities)));
    try {
      await fetcher.fetch(store, request, signal);
    } catch (error) {
      if (!isMissing(error) || ANY_COMMIT.some((name) => this.#capabilities.has(name))) throw error;
      const { refs } = await this.advertise(signal);
      const tips = new Set(refs.values());
      const older = wants.filter((oid) => !tips.has(oid));
      if (older.length === 0 || !(await this.#fetchFromHistory(store, older, haves, refs, signal))) throw error;
      const rest = wants.filter((oid) => tips.has(oid));
      if (rest.length > 0) await fetcher.fetch(store, { ...request, wants: rest }, signal);
    }
    for (const oid of wants) this.#rememberParents(store, oid);
  }

  /** Fetches ever deeper history until it includes the wanted commits. Returns false if they are not found. */
  async #fetchFromHistory(
    store: ObjectStore,
    wants: readonly Oid[],
    haves: readonly Oid[],
    refs: Advertisement['refs'],
    signal?: AbortSignal,
  ): Promise<boolean> {
    const positions = wants.map((oid) => this.#positions.get(oid));
    const fallbackRefs = this.#named.size > 0 ? [...this.#named] : [...refs.keys()];
    const names = new Set(positions.flatMap((position) => position?.ref ?? []));
    if (positions.includes(undefined)) for (const name of fallbackRefs) names.add(name);
    const tips = [...new Set([...names].flatMap((ref) => refs.get(ref) ?? []))];
    if (tips.length === 0) return false;

    const known = positions.reduce((deepest, position) => Math.max(deepest, position?.depth ?? 1), 1);
    for (let depth = known + 1; ; depth *= DEPTH_FACTOR) {
      const format = fetchFormatV0(this.#capabilities, Math.min(depth, MAX_DEPTH));
      const response = await this.transport.request('git-upload-pack', format.encodeCommits(tips, haves), signal);
      const objects = readPack(decodeFetch(response, format), store);
      if (wants.every((oid) => objects.has(oid))) {
        storeOnly(store, objects, wants);
        return true;
      }
      const commits = [...objects.values()].filter(({ type }) => type === 'commit').length;
      const isWholeHistory = commits + haves.length < depth;
      if (isWholeHistory || depth >= MAX_DEPTH) return false;
    }
  }

  #rememberParents(store: ObjectStore, commit: Oid): void {
    const seen = this.#positions.get(commit);
    if (!seen) return;
    for (const parent of store.readCommit(commit).parents) this.#remember(parent, { ...seen, depth: seen.depth + 1 });
  }

  #remember(oid: Oid, position: CommitPosition): void {
    // Clearing is safe: positions only save requests, and the next poll records the tips again.
    if (this.#positions.size >= MAX_POSITIONS) this.#positions.clear();
    this.#positions.set(oid, position);
  }
}

/** Stores the wanted commits, without the files of the other commits in the fetched history. */
function storeOnly(store: ObjectStore, objects: ReadonlyMap<Oid, GitObject>, wants: readonly Oid[]): void {
  const kept = new PartialFetch();
  kept.add(objects, store);
  // Called for its side effect: it discards the objects that `wants` do not refer to.
  kept.missing(wants, store);
  storeCommits(store, kept.objects, wants);
}
