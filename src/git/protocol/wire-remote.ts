import { GitError, causeOf } from '../errors.js';
import type { ObjectStore } from '../object-store.js';
import type { Oid } from '../objects/codec.js';
import type { FetchRequest, HostFeatures, PushRequest, PushResult, Remote } from '../remote.js';
import type { GitTransport } from '../transport/types.js';
import { ReceivePack } from './receive-pack.js';
import { sanitize } from './sanitize.js';
import { UploadPack } from './upload-pack.js';

/** A Remote that speaks git's wire protocol over any transport. */
export class WireRemote implements Remote {
  readonly #transport: GitTransport;
  readonly #uploadPack: UploadPack;
  readonly #receivePack: ReceivePack;

  constructor(
    readonly url: string,
    transport: GitTransport,
  ) {
    this.#transport = transport;
    this.#uploadPack = new UploadPack(transport);
    this.#receivePack = new ReceivePack(transport, this.#uploadPack);
  }

  features(signal?: AbortSignal): Promise<HostFeatures> {
    return this.#withContext('list the refs of', signal, () => this.#uploadPack.features(signal));
  }

  listRefs(names: readonly string[], signal?: AbortSignal): Promise<Map<string, Oid>> {
    return this.#withContext('list the refs of', signal, () => this.#uploadPack.listRefs(names, signal));
  }

  fetch(store: ObjectStore, request: FetchRequest, signal?: AbortSignal): Promise<void> {
    return this.#withContext('fetch from', signal, async () => {
      const wants = [...new Set(request.wants)].filter((oid) => !store.hasWholeCommit(oid));
      if (wants.length === 0) return;
      const haves = [...new Set(request.haves)].filter((oid) => store.hasWholeCommit(oid));
      await this.#uploadPack.fetch(store, { ...request, wants, haves }, signal);
    });
  }

  push(store: ObjectStore, request: PushRequest, signal?: AbortSignal): Promise<Map<string, PushResult>> {
    return this.#withContext('push to', signal, () => this.#receivePack.push(store, request, signal));
  }

  /** Runs `work`, and adds the action and the repository's URL to any GitError. */
  async #withContext<T>(action: string, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    try {
      return await work();
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof GitError)) throw error;
      const { reason, message } = error;
      throw new GitError(
        reason,
        `Could not ${action} ${this.url}. ${sanitize(this.#transport, message)}`,
        causeOf(error),
      );
    }
  }
}
