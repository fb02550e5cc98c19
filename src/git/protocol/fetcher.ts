// Git cannot resume a pack. But most servers let a client want any object by its id, so what arrived before a cut is
// kept and only the rest is asked for. Unlike a blob filter, that needs no setting on the server.
import { TruncatedResponse, GitError } from '../errors.js';
import { LIMITS } from '../limits.js';
import type { ObjectStore } from '../object-store.js';
import type { Oid } from '../objects/codec.js';
import { PartialFetch } from '../pack/partial-fetch.js';
import { readPack, readPackStart, storeCommits } from '../pack/reader.js';
import type { FetchRequest } from '../remote.js';
import type { GitTransport } from '../transport/types.js';
import { type FetchFormat, decodeFetch, decodeFetchStart } from './fetch-format.js';

/** An id takes about 25 bytes in a compressed request, and the request must get through the same link. */
const MOST_OBJECTS_PER_REQUEST = 512;

interface Progress {
  readonly salvage: PartialFetch;
  batch: number;
  /** Set if the first answer was cut off for its size: the message that said so. */
  readonly tooLarge?: string;
}

interface PieceContext {
  readonly store: ObjectStore;
  readonly progress: Progress;
  readonly maxBytes: number;
  /** Whether to continue even if this request is cut off before any new object arrives. */
  readonly mayRetry: boolean;
}

/** Fetches commits, in as many pieces as the link makes of them. */
export class Fetcher {
  readonly #transport: GitTransport;
  readonly #format: FetchFormat;
  readonly #interrupted = new WeakMap<ObjectStore, Progress>();

  constructor(transport: GitTransport, format: FetchFormat) {
    this.#transport = transport;
    this.#format = format;
  }

  /** Goes on while each attempt brings something new. After a failure, the next call for this store carries on. */
  async fetch(store: ObjectStore, given: FetchRequest, signal?: AbortSignal): Promise<void> {
    const request = { maxBytes: LIMITS.unpackedBytes, ...given };
    // Taken out while in use, so that two fetches at once do not prune each other's objects.
    const interrupted = this.#interrupted.get(store);
    this.#interrupted.delete(store);
    const progress = interrupted ?? (await this.#fetchWhole(store, request, signal));
    if (!progress) return;
    try {
      await this.#fetchRest(store, request, progress, signal);
    } catch (error) {
      const reason = error instanceof GitError ? error.reason : undefined;
      if (reason === 'Unreachable' || reason === 'Unauthorized') this.#interrupted.set(store, progress);
      // Asking again would end the same way.
      if (progress.tooLarge && (reason === 'MissingObject' || reason === 'Protocol'))
        throw new GitError('TooLarge', progress.tooLarge);
      // The commit may be sound, on a server that sends only whole ones. The next call starts afresh.
      if (reason !== 'MissingObject') throw error;
      throw new GitError('Unreachable', 'The answer was cut off, and the server did not send the rest.');
    }
  }

  /** Gives what there is to go on from if the answer was cut off, and nothing once the commits are whole. */
  async #fetchWhole(
    store: ObjectStore,
    { wants, haves, maxBytes }: Required<FetchRequest>,
    signal?: AbortSignal,
  ): Promise<Progress | undefined> {
    const fetchBeyond = async (known: readonly Oid[]): Promise<void> => {
      const pack = await this.#download(this.#format.encodeCommits(wants, known), signal);
      try {
        storeCommits(store, readPack(pack, store, { limit: maxBytes, used: 0 }), wants);
      } catch (error) {
        // The server counted on more than we hold, or the store dropped a have meanwhile.
        if (known.length === 0 || !(error instanceof GitError) || error.reason !== 'MissingObject') throw error;
        await fetchBeyond([]);
      }
    };
    try {
      await fetchBeyond(haves);
      return undefined;
    } catch (error) {
      const salvage = new PartialFetch();
      if (this.#rescue(error, salvage, store, maxBytes) === 0) throw error;
      const tooLarge = error instanceof GitError && error.reason === 'TooLarge' ? error.message : undefined;
      return { salvage, batch: MOST_OBJECTS_PER_REQUEST, tooLarge };
    }
  }

  async #fetchRest(
    store: ObjectStore,
    { wants, haves, maxBytes }: Required<FetchRequest>,
    progress: Progress,
    signal?: AbortSignal,
  ): Promise<void> {
    const { salvage } = progress;
    let mayRetry = true;
    for (;;) {
      const { commits, trees, blobs } = salvage.missing(wants, store);
      // A folder comes with all that is under it, so folders go first, and the files that came along are not asked for.
      const objects = (trees.length > 0 ? trees : blobs).slice(0, progress.batch);
      if (commits.length + objects.length === 0) return storeCommits(store, salvage.objects, wants);
      const request =
        commits.length > 0 ? this.#format.encodeCommits(commits, haves) : this.#format.encodeObjects(objects);
      mayRetry = await this.#fetchPiece(request, { store, progress, maxBytes, mayRetry }, signal);
    }
  }

  /** Throws unless it is worth going on. Gives whether it brought something new. No answer outlives this call. */
  async #fetchPiece(
    request: Buffer,
    { store, progress, maxBytes, mayRetry }: PieceContext,
    signal?: AbortSignal,
  ): Promise<boolean> {
    const { salvage } = progress;
    let pack;
    try {
      pack = await this.#download(request, signal);
    } catch (error) {
      const gained = this.#rescue(error, salvage, store, maxBytes) > 0;
      // A connection that has been used before may break at once. A new one gets its chance.
      if (gained || (mayRetry && error instanceof TruncatedResponse)) return gained;
      // Perhaps the request itself was more than the link carries.
      progress.batch = Math.ceil(progress.batch / 4);
      throw error;
    }
    if (salvage.add(readPack(pack, store, { limit: maxBytes, used: salvage.bytes }), store) === 0) {
      throw new GitError('MissingObject', 'The server did not send the objects that were asked for.');
    }
    progress.batch = Math.min(2 * progress.batch, MOST_OBJECTS_PER_REQUEST);
    return true;
  }

  async #download(request: Buffer, signal?: AbortSignal): Promise<Buffer> {
    signal?.throwIfAborted();
    return decodeFetch(await this.#transport.request('git-upload-pack', request, signal), this.#format);
  }

  /** Keeps what a failed download brought, and gives how much of it was new. */
  #rescue(error: unknown, salvage: PartialFetch, store: ObjectStore, limit: number): number {
    if (!(error instanceof TruncatedResponse)) return 0;
    const start = decodeFetchStart(error.received, this.#format);
    return salvage.add(readPackStart(start, store, { limit, used: salvage.bytes }), store);
  }
}
