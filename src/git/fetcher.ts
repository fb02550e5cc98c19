// Git cannot resume a pack. But most servers let a client want any object by its id, so what arrived before a cut is
// kept and only the rest is asked for. Unlike a blob filter, that needs no setting on the server.
import { CutOff, GitError } from './errors.js';
import type { ObjectStore } from './object-store.js';
import type { Oid } from './objects.js';
import { readPack, readPackStart, storeCommits } from './pack.js';
import { type FetchFormat, decodeFetch, decodeFetchStart } from './protocol.js';
import { Salvage } from './salvage.js';
import type { Transport } from './transport.js';

/** An id takes about 25 bytes in a compressed request, and the request must get through the same link. */
const MOST_OBJECTS_PER_REQUEST = 512;

interface Progress {
  readonly salvage: Salvage;
  batch: number;
}

/** Fetches commits, in as many pieces as the link makes of them. */
export class Fetcher {
  readonly #transport: Transport;
  readonly #format: FetchFormat;
  readonly #interrupted = new WeakMap<ObjectStore, Progress>();

  constructor(transport: Transport, format: FetchFormat) {
    this.#transport = transport;
    this.#format = format;
  }

  /** Goes on while each attempt brings something new. After a failure, the next call for this store carries on. */
  async fetch(store: ObjectStore, wants: readonly Oid[], haves: readonly Oid[], signal?: AbortSignal): Promise<void> {
    // Taken out while in use, so that two fetches at once do not prune each other's objects.
    let progress = this.#interrupted.get(store);
    this.#interrupted.delete(store);
    if (!progress) {
      try {
        return await this.#fetchWhole(store, wants, haves, signal);
      } catch (error) {
        progress = { salvage: new Salvage(), batch: MOST_OBJECTS_PER_REQUEST };
        if (this.#rescue(error, progress.salvage, store) === 0) throw error;
      }
    }
    try {
      await this.#fetchRest(store, { wants, haves }, progress, signal);
    } catch (error) {
      const reason = error instanceof GitError ? error.reason : undefined;
      if (reason === 'Unreachable' || reason === 'Unauthorized') this.#interrupted.set(store, progress);
      // The commit may be sound, on a server that sends only whole ones. The next call starts afresh.
      if (reason !== 'MissingObject') throw error;
      throw new GitError('Unreachable', 'The answer was cut off, and the server did not send the rest.');
    }
  }

  async #fetchWhole(
    store: ObjectStore,
    wants: readonly Oid[],
    haves: readonly Oid[],
    signal?: AbortSignal,
  ): Promise<void> {
    const pack = await this.#download(this.#format.encodeCommits(wants, haves), signal);
    try {
      storeCommits(store, readPack(pack, store), wants);
    } catch (error) {
      // The server counted on more than we hold, or the store dropped a have meanwhile.
      if (haves.length === 0 || !(error instanceof GitError) || error.reason !== 'MissingObject') throw error;
      storeCommits(store, readPack(await this.#download(this.#format.encodeCommits(wants, []), signal), store), wants);
    }
  }

  async #fetchRest(
    store: ObjectStore,
    { wants, haves }: Record<'wants' | 'haves', readonly Oid[]>,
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
      let pack;
      try {
        pack = await this.#download(request, signal);
      } catch (error) {
        const gained = this.#rescue(error, salvage, store) > 0;
        // A connection that has been used before may break at once. A new one gets its chance.
        const goesOn: boolean = gained || (mayRetry && error instanceof CutOff);
        mayRetry = gained;
        if (goesOn) continue;
        // Perhaps the request itself was more than the link carries.
        progress.batch = Math.ceil(progress.batch / 4);
        throw error;
      }
      if (salvage.add(readPack(pack, store), store) === 0) {
        throw new GitError('MissingObject', 'The server did not send the objects that were asked for.');
      }
      mayRetry = true;
      progress.batch = Math.min(2 * progress.batch, MOST_OBJECTS_PER_REQUEST);
    }
  }

  async #download(request: Buffer, signal?: AbortSignal): Promise<Buffer> {
    signal?.throwIfAborted();
    return decodeFetch(await this.#transport.request('git-upload-pack', request, signal), this.#format);
  }

  /** Keeps what a failed download brought, and gives how much of it was new. */
  #rescue(error: unknown, salvage: Salvage, store: ObjectStore): number {
    if (!(error instanceof CutOff)) return 0;
    return salvage.add(readPackStart(decodeFetchStart(error.received, this.#format), store), store);
  }
}
