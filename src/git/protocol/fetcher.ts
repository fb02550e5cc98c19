// Git cannot resume a pack download. But most servers let a client request any object by id, so after a dropped
// connection we keep the objects that arrived and request only the rest. Unlike a partial clone filter, this needs no
// setting on the server.
import { TruncatedResponse, GitError } from '../errors.js';
import { LIMITS } from '../limits.js';
import type { ObjectStore } from '../object-store.js';
import type { Oid } from '../objects/codec.js';
import { PartialFetch } from '../pack/partial-fetch.js';
import { readPack, readPackStart, storeCommits } from '../pack/reader.js';
import type { FetchRequest } from '../remote.js';
import type { GitTransport } from '../transport/types.js';
import { type FetchFormat, decodeFetch, decodeFetchStart } from './fetch-format.js';

/**
 * Keeps each request small enough to get through the unreliable link that cut off the response. Each id takes about 25
 * bytes in a compressed request.
 */
const MAX_OBJECTS_PER_REQUEST = 512;

interface FetchProgress {
  readonly partial: PartialFetch;
  batchSize: number;
  /** The error message, if the first response was cut off because it exceeded the size limit. */
  readonly tooLarge?: string;
}

interface BatchContext {
  readonly store: ObjectStore;
  readonly progress: FetchProgress;
  readonly maxBytes: number;
  /** Whether to continue even if this request is cut off before any new object arrives. */
  readonly mayRetry: boolean;
}

/** Fetches commits, resuming as often as the connection drops. */
export class Fetcher {
  readonly #transport: GitTransport;
  readonly #format: FetchFormat;
  readonly #interrupted = new WeakMap<ObjectStore, FetchProgress>();

  constructor(transport: GitTransport, format: FetchFormat) {
    this.#transport = transport;
    this.#format = format;
  }

  /**
   * Keeps trying as long as each attempt brings new objects. After a failure, the next call with the same store
   * resumes.
   */
  async fetch(store: ObjectStore, given: FetchRequest, signal?: AbortSignal): Promise<void> {
    const request = { maxBytes: LIMITS.unpackedBytes, ...given };
    // Remove the saved progress while using it, so that two concurrent fetches cannot discard each other's objects.
    const interrupted = this.#interrupted.get(store);
    this.#interrupted.delete(store);
    const progress = interrupted ?? (await this.#fetchWhole(store, request, signal));
    if (!progress) return;
    try {
      await this.#fetchRest(store, request, progress, signal);
    } catch (error) {
      const reason = error instanceof GitError ? error.reason : undefined;
      if (reason === 'Unreachable' || reason === 'Unauthorized') this.#interrupted.set(store, progress);
      // The server will not send the oversized commit in parts, so report the size. A retry would fail in the same way.
      if (progress.tooLarge && (reason === 'MissingObject' || reason === 'Protocol'))
        throw new GitError('TooLarge', progress.tooLarge);
      // Some servers refuse requests for single objects, so the commit may be fine. Report a retryable error: the next
      // call starts over.
      if (reason !== 'MissingObject') throw error;
      throw new GitError(
        'Unreachable',
        'The response was cut off, and the server did not send the rest. If this repeats, check the network link to the git server.',
      );
    }
  }

  /**
   * Requests the commits in one pack. Returns undefined on success, or the progress so far if the response was cut off.
   */
  async #fetchWhole(
    store: ObjectStore,
    { wants, haves, maxBytes }: Required<FetchRequest>,
    signal?: AbortSignal,
  ): Promise<FetchProgress | undefined> {
    const fetchWithHaves = async (known: readonly Oid[]): Promise<void> => {
      const pack = await this.#download(this.#format.encodeCommits(wants, known), signal);
      try {
        storeCommits(store, readPack(pack, store, { limit: maxBytes, used: 0 }), wants);
      } catch (error) {
        // The server left out objects of the commits that we said we have, but the store lacks them, perhaps because it
        // was garbage-collected meanwhile. Fetch again, claiming to have nothing.
        if (known.length === 0 || !(error instanceof GitError) || error.reason !== 'MissingObject') throw error;
        await fetchWithHaves([]);
      }
    };
    try {
      await fetchWithHaves(haves);
      return undefined;
    } catch (error) {
      const partial = new PartialFetch();
      if (this.#keepReceived(error, partial, store, maxBytes) === 0) throw error;
      const tooLarge = error instanceof GitError && error.reason === 'TooLarge' ? error.message : undefined;
      return { partial, batchSize: MAX_OBJECTS_PER_REQUEST, tooLarge };
    }
  }

  async #fetchRest(
    store: ObjectStore,
    { wants, haves, maxBytes }: Required<FetchRequest>,
    progress: FetchProgress,
    signal?: AbortSignal,
  ): Promise<void> {
    const { partial } = progress;
    let mayRetry = true;
    for (;;) {
      const { commits, trees, blobs } = partial.missing(wants, store);
      // Request trees first. The server sends a tree with everything under it, so those files need no request of their
      // own.
      const objects = (trees.length > 0 ? trees : blobs).slice(0, progress.batchSize);
      if (commits.length + objects.length === 0) return storeCommits(store, partial.objects, wants);
      const request =
        commits.length > 0 ? this.#format.encodeCommits(commits, haves) : this.#format.encodeObjects(objects);
      mayRetry = await this.#fetchBatch(request, { store, progress, maxBytes, mayRetry }, signal);
    }
  }

  /**
   * Sends one request, and returns whether it brought new objects. Throws if continuing is pointless. This is a
   * separate method so that each response can be freed before the next request.
   */
  async #fetchBatch(
    request: Buffer,
    { store, progress, maxBytes, mayRetry }: BatchContext,
    signal?: AbortSignal,
  ): Promise<boolean> {
    const { partial } = progress;
    let pack;
    try {
      pack = await this.#download(request, signal);
    } catch (error) {
      const gained = this.#keepReceived(error, partial, store, maxBytes) > 0;
      // A reused connection may drop before any object arrives, so allow one more attempt on a new connection.
      if (gained || (mayRetry && error instanceof TruncatedResponse)) return gained;
      // The request itself may have been too large for the link, so send a smaller one next time.
      progress.batchSize = Math.ceil(progress.batchSize / 4);
      throw error;
    }
    if (partial.add(readPack(pack, store, { limit: maxBytes, used: partial.bytes }), store) === 0) {
      throw new GitError('MissingObject', 'The server did not send the objects that were asked for.');
    }
    progress.batchSize = Math.min(2 * progress.batchSize, MAX_OBJECTS_PER_REQUEST);
    return true;
  }

  async #download(request: Buffer, signal?: AbortSignal): Promise<Buffer> {
    signal?.throwIfAborted();
    return decodeFetch(await this.#transport.request('git-upload-pack', request, signal), this.#format);
  }

  /** Saves the complete objects from a truncated response, and returns how many of them were new. */
  #keepReceived(error: unknown, partial: PartialFetch, store: ObjectStore, limit: number): number {
    if (!(error instanceof TruncatedResponse)) return 0;
    const start = decodeFetchStart(error.received, this.#format);
    return partial.add(readPackStart(start, store, { limit, used: partial.bytes }), store);
  }
}
