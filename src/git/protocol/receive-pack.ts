import { TruncatedResponse } from '../errors.js';
import type { ObjectStore } from '../object-store.js';
import { type PackPlan, planPack } from '../pack/plan.js';
import { packObjects } from '../pack/writer.js';
import type { PushRequest, PushResult, RefUpdate } from '../remote.js';
import type { GitTransport } from '../transport/types.js';
import { FLUSH, PacketReader } from './pkt-line.js';
import { PUSH_CAPABILITIES, checkUpdates, decodePush, encodePush } from './push-format.js';
import { sanitize } from './sanitize.js';
import { type UploadPack, isUnexplained } from './upload-pack.js';
import { decodeAdvertisement } from './v0.js';

/** The client side of git-receive-pack: pushes, with a compare-and-swap on each ref. */
export class ReceivePack {
  readonly #transport: GitTransport;
  readonly #uploadPack: UploadPack;
  /** What receive-pack offers on a host without protocol version 2. */
  #offered: ReadonlySet<string> | undefined;
  #takesThinPacks = true;

  constructor(transport: GitTransport, uploadPack: UploadPack) {
    this.#transport = transport;
    this.#uploadPack = uploadPack;
  }

  async push(store: ObjectStore, request: PushRequest, signal?: AbortSignal): Promise<Map<string, PushResult>> {
    checkUpdates(request.updates);
    // Taken before anything is awaited, so that the caller may prune the store while the push is under way.
    const outgoing = planPack(store, request);
    try {
      return await this.#push(request, outgoing, signal);
    } catch (error) {
      // A host without protocol version 2 may have refused a capability. If so, the next push does without it.
      if (isUnexplained(error)) await this.#uploadPack.hasChangedVersion(signal);
      throw error;
    }
  }

  async #push(request: PushRequest, outgoing: PackPlan, signal?: AbortSignal): Promise<Map<string, PushResult>> {
    const { updates, isPolled } = request;
    const atomic = request.atomic === true && updates.length > 1;
    // A host without atomic pushes may ignore the request for one.
    if (atomic && this.#uploadPack.version === undefined) await this.#uploadPack.features(signal);
    const inTurn = atomic && !(await this.#capabilities(signal)).has('atomic');
    const atRisk = updates.filter(
      ({ from, to }) => to === undefined || (atomic && !isPolled && (inTurn || from !== undefined)),
    );
    const results = await this.#compareFirst(atRisk, signal);
    const open = updates.filter(({ ref }) => !results.has(ref));
    for (const batch of inTurn ? open.map((update) => [update]) : [open]) {
      if (atomic && [...results.values()].some(({ ok }) => !ok)) {
        for (const { ref } of batch)
          results.set(ref, { ok: false, reason: 'another ref of the atomic push was refused' });
      } else if (batch.length > 0) {
        for (const [ref, result] of await this.#deliver(batch, atomic, outgoing, signal))
          results.set(ref, result.ok ? result : { ok: false, reason: sanitize(this.#transport, result.reason) });
      }
    }
    return results;
  }

  async #capabilities(signal?: AbortSignal): Promise<ReadonlySet<string>> {
    if (this.#uploadPack.version !== 0) return PUSH_CAPABILITIES;
    this.#offered ??= decodeAdvertisement(await this.#transport.advertise('git-receive-pack', signal)).capabilities;
    return this.#offered;
  }

  /**
   * A pack is thin, as git's own are, until the server shows that it cannot take that. Only its advertisement would
   * tell beforehand, and that lists every ref.
   */
  async #deliver(
    updates: readonly RefUpdate[],
    atomic: boolean,
    { objects, bases, borrowed }: PackPlan,
    signal?: AbortSignal,
  ): Promise<Map<string, PushResult>> {
    const offered = await this.#capabilities(signal);
    const send = async (pack?: Buffer): Promise<Map<string, PushResult>> => {
      const body = Buffer.concat([encodePush(updates, atomic, offered), ...(pack ? [pack] : [])]);
      return decodePush(await this.#transport.request('git-receive-pack', body, signal).catch(wholeReport), updates);
    };
    if (updates.every(({ to }) => to === undefined)) return send();
    const triesThin = this.#takesThinPacks && borrowed.size > 0 && !offered.has('no-thin');
    if (triesThin) {
      try {
        const thin = await send(packObjects(objects, { bases, borrowed }));
        if ([...thin.values()].some((result) => result.ok || !result.reason.includes('unpacker error'))) return thin;
      } catch (error) {
        if (isUnexplained(error)) this.#takesThinPacks = false;
        throw error;
      }
    }
    const results = await send(packObjects(objects, { bases }));
    // If a ref had moved, the server may only have lacked the bases.
    if (triesThin && [...results.values()].every(({ ok }) => ok)) this.#takesThinPacks = false;
    return results;
  }

  /**
   * The results of the updates that must not be sent. When git 2.39 lacks a ref's old object, as after a restore from
   * backup, it deletes the ref without comparing it, and lets the rest of an atomic push through. Having just seen the
   * ref at that object, we know that it has it.
   */
  async #compareFirst(atRisk: readonly RefUpdate[], signal?: AbortSignal): Promise<Map<string, PushResult>> {
    const names = atRisk.map(({ ref }) => ref);
    const current = await this.#uploadPack.listRefs(names, signal);
    const results = new Map<string, PushResult>();
    for (const { ref, from, to } of atRisk) {
      const now = current.get(ref);
      if (now !== from) results.set(ref, { ok: false, reason: `stale: the ref is ${now ? `at ${now}` : 'gone'}` });
      else if (from === undefined && to === undefined) results.set(ref, { ok: true });
    }
    return results;
  }
}

/** Azure DevOps closes an ssh connection once it has answered. A report that has its closing flush is still good. */
function wholeReport(error: unknown): Buffer {
  if (!(error instanceof TruncatedResponse)) throw error;
  try {
    new PacketReader(error.received).skip(FLUSH);
    return error.received;
  } catch {
    throw error;
  }
}
