import { gunzipSync } from 'node:zlib';
import { sum } from '../../base/collections.js';
import type { PushResult } from '../../git/remote.js';
import { serveReceivePack } from '../git/receive-pack.js';
import { packedSize } from '../git/report-pack.js';
import { BadGitRequest } from '../git/request.js';
import { ADVERTISEMENT, serveUploadPack } from '../git/upload-pack.js';
import { ENDPOINTS, type Endpoint } from '../protocol/endpoints.js';
import type { BodyClaim } from '../protocol/session.js';
import type { StatusPush } from '../service.js';
import { readBody, writeBody } from './bodies.js';
import type { Buffers, Holder } from './buffers.js';
import type { HubSession, RateName } from './cluster.js';
import type { ServerContext } from './context.js';
import type { Exchange } from './exchange.js';

/** One fetch or push of a cluster that has signed in, within that cluster's limits. */
export class GitRequest implements Holder {
  readonly cluster: string;

  constructor(
    private readonly context: ServerContext,
    private readonly buffers: Buffers,
    private readonly session: HubSession,
    private readonly exchange: Exchange,
  ) {
    this.cluster = session.cluster.name;
  }

  evict(): void {
    this.exchange.refuse('Busy');
  }

  async serve(endpoint: Endpoint, claim: BodyClaim): Promise<void> {
    const { session, exchange } = this;
    const rates: RateName[] = endpoint === ENDPOINTS.push ? ['bytesIn', 'bytesStored'] : ['bytesOut'];
    if (!session.cluster.admits(exchange, 'packMs', ...rates)) return;
    const displace = (): void => exchange.refuse('RateLimited', { message: 'The cluster has too many requests open.' });
    session.cluster.add('transfers', { session, exchange, displace });
    exchange.onEnd(() => this.buffers.release(this));
    try {
      if (endpoint === ENDPOINTS.push) await this.#push(claim);
      else if (endpoint === ENDPOINTS.fetch) await this.#fetch(claim);
      else this.#send(ADVERTISEMENT, 'application/x-git-upload-pack-advertisement');
    } catch (error) {
      if (!(error instanceof BadGitRequest)) throw error;
      exchange.refuse('BadRequest', { message: error.message });
    }
  }

  async #fetch(claim: BodyClaim): Promise<void> {
    const { service, limits } = this.context;
    const body = await this.#read(claim, limits.fetchBytes);
    if (!body) return;
    const isCompressed = /^(x-)?gzip$/i.test(this.exchange.request.headers['content-encoding'] ?? '');
    const answer = this.#timed(() =>
      serveUploadPack(service, this.cluster, isCompressed ? decompress(body, limits.fetchBytes) : body),
    );
    this.#send(answer, 'application/x-git-upload-pack-result');
  }

  async #push(claim: BodyClaim): Promise<void> {
    const { service, limits, log } = this.context;
    const { exchange, cluster } = this;
    const body = await this.#read(claim, limits.pushBytes);
    if (!body) return;
    const timer = setTimeout(() => exchange.refuse('Pending'), limits.pushWaitMs);
    exchange.onEnd(() => clearTimeout(timer));
    const pushStatus = (_: string, push: StatusPush, signal: AbortSignal): Promise<PushResult> => {
      // A few bytes of a pack can stand for large new files, which the hub then parses and stores.
      const stored = service.store.reachable(push.from === undefined ? [] : [push.from]);
      const unpacked = sum(Array.from(push.objects, ([oid, { data }]) => (stored.has(oid) ? 0 : data.length)));
      this.session.cluster.charge('bytesIn', Math.max(0, unpacked - body.length));
      if (!this.#hold(body.length + unpacked)) return Promise.resolve({ ok: false, reason: 'busy' });
      // Packing every report would slow a rollout down, so a cluster with plenty left is charged the larger, unpacked size.
      const isFarFromLimit = this.session.cluster.canSpare('bytesStored', unpacked);
      this.session.cluster.charge('bytesStored', isFarFromLimit ? unpacked : packedSize(service.store, push));
      return service.pushStatus(cluster, push, signal).catch((err: unknown): PushResult => {
        if (!signal.aborted) log.warn({ cluster, err }, 'Could not store a report yet. Its agent will send it again');
        exchange.refuse('Pending');
        return { ok: false, reason: 'pending' };
      });
    };
    const writer = { store: service.store, tipsOf: service.tipsOf.bind(service), pushStatus };
    const report = await this.#timed(() => serveReceivePack(writer, cluster, body, exchange.signal));
    clearTimeout(timer);
    this.#send(report, 'application/x-git-receive-pack-result');
  }

  /** Undefined if the request has been refused. */
  async #read(claim: BodyClaim, maxBytes: number): Promise<Buffer | undefined> {
    const { exchange, context } = this;
    if (claim.length > maxBytes) exchange.refuse('TooLarge');
    if (!this.#hold(claim.length)) return undefined;
    const body = await readBody(exchange, claim.length, context.limits, (bytes) => {
      this.session.cluster.charge('bytesIn', bytes);
    });
    if (body && !claim.matches(body))
      throw new BadGitRequest('The body is not the one that the agent sent. Check for a proxy that changes requests.');
    if (!context.service.isReady) exchange.refuse('NotReady');
    // Requests that were admitted together would otherwise all be unpacked, whatever the first of them cost.
    return exchange.isOpen && this.session.cluster.admits(exchange, 'packMs') ? body : undefined;
  }

  #send(body: Buffer, type: string): void {
    const { limits } = this.context;
    if (body.length > limits.bufferBytes) this.exchange.refuse('TooLarge');
    if (!this.#hold(body.length)) return;
    writeBody(this.exchange, { body, type }, limits, (bytes) => this.session.cluster.charge('bytesOut', bytes));
  }

  /** False if the request has been refused, here or before. */
  #hold(bytes: number): boolean {
    if (this.exchange.isOpen && !this.buffers.hold(this, bytes)) this.exchange.refuse('Busy');
    return this.exchange.isOpen;
  }

  /** Charges the cluster for the time until `task` returns. What it awaits after that is free. */
  #timed<Result>(task: () => Result): Result {
    const { clock } = this.context;
    const startedAt = clock.elapsed();
    try {
      return task();
    } finally {
      this.session.cluster.charge('packMs', clock.elapsed() - startedAt);
    }
  }
}

function decompress(body: Buffer, maxOutputLength: number): Buffer {
  try {
    return gunzipSync(body, { maxOutputLength });
  } catch {
    throw new BadGitRequest(`The compressed request is damaged, or holds more than ${maxOutputLength} bytes.`);
  }
}
