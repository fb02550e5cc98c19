import { GitError } from '../errors.js';
import type { ObjectStore } from '../object-store.js';
import type { Oid } from '../objects/codec.js';
import { refFilter } from '../ref-names.js';
import type { FetchRequest, HostFeatures } from '../remote.js';
import type { GitTransport } from '../transport/types.js';
import { Fetcher } from './fetcher.js';
import { V0Fetcher } from './v0-fetcher.js';
import { type Advertisement, decodeAdvertisement } from './v0.js';
import { FETCH_V2, decodeListRefs, encodeListRefs } from './v2.js';

/**
 * Whether the error could mean that the server speaks another protocol version. Such a server hangs up, or sends a bare
 * HTTP error.
 */
export function isUnexplained(error: unknown): boolean {
  return error instanceof GitError && (error.reason === 'Protocol' || error.message.startsWith('HTTP 500'));
}

/**
 * The client side of git-upload-pack: lists refs and fetches, in whichever protocol version the host speaks. Version 2
 * is assumed, because asking first would add a request to every command. The host is asked only after an unexpected
 * response.
 */
export class UploadPack {
  readonly #transport: GitTransport;
  readonly #v2: Fetcher;
  readonly #v0: V0Fetcher;
  #version: 0 | 2 | undefined;

  constructor(transport: GitTransport) {
    this.#transport = transport;
    this.#v2 = new Fetcher(transport, FETCH_V2);
    this.#v0 = new V0Fetcher(transport, async (signal) => (await this.#advertise(signal)).advertisement);
  }

  /** Undefined until a response has shown which version the host speaks. */
  get version(): 0 | 2 | undefined {
    return this.#version;
  }

  async features(signal?: AbortSignal): Promise<HostFeatures> {
    const { advertisement, bytes } = await this.#advertise(signal);
    return advertisement.version === 2 ? { protocolVersion: 2 } : { protocolVersion: 0, listingBytes: bytes };
  }

  async listRefs(names: readonly string[], signal?: AbortSignal): Promise<Map<string, Oid>> {
    if (names.length === 0) return new Map();
    const isRequested = refFilter(names);
    return this.#inEitherVersion(signal, async () => {
      if (this.#version === 0) {
        const { advertisement } = await this.#advertise(signal);
        const refs = new Map([...advertisement.refs].filter(([ref]) => isRequested(ref)));
        this.#v0.noteListing(names, refs);
        if (advertisement.version === 0) return refs;
      }
      const response = await this.#transport.request('git-upload-pack', encodeListRefs(names), signal);
      const refs = decodeListRefs(response, names);
      if (refs.size > 0) this.#version = 2;
      // An empty list may mean no refs, or that the server did not understand the request. Check its version to find
      // out.
      if (this.#version === undefined) await this.hasChangedVersion(signal);
      return this.#version === 0 ? this.listRefs(names, signal) : refs;
    });
  }

  fetch(store: ObjectStore, request: FetchRequest, signal?: AbortSignal): Promise<void> {
    return this.#inEitherVersion(signal, () =>
      (this.#version === 0 ? this.#v0 : this.#v2).fetch(store, request, signal),
    );
  }

  /**
   * Asks the host for its version, and returns whether that differs from the one assumed. Throws if the host is
   * unsupported.
   */
  async hasChangedVersion(signal?: AbortSignal): Promise<boolean> {
    const assumed = this.#version ?? 2;
    try {
      return (await this.#advertise(signal)).advertisement.version !== assumed;
    } catch (error) {
      // If the version check fails with a vague error too, let the caller report its original error. A specific error,
      // such as a refused token, is more useful, so throw that.
      if (isUnexplained(error)) return false;
      throw error;
    }
  }

  async #inEitherVersion<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const assumed = this.#version ?? 2;
    try {
      return await work();
    } catch (error) {
      if (!isUnexplained(error)) throw error;
      // A concurrent request may already have discovered the right version.
      if ((this.#version ?? 2) === assumed && !(await this.hasChangedVersion(signal))) throw error;
      return work();
    }
  }

  async #advertise(signal?: AbortSignal): Promise<{ advertisement: Advertisement; bytes: number }> {
    const response = await this.#transport.advertise('git-upload-pack', signal);
    const advertisement = decodeAdvertisement(response);
    this.#version = advertisement.version;
    this.#v0.noteCapabilities(advertisement);
    return { advertisement, bytes: response.length };
  }
}
