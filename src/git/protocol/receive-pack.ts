import { TruncatedResponse } from '../errors.js';
import type { ObjectStore } from '../object-store.js';
import { type PackPlan, planPack } from '../pack/plan.js';
import { packObjects } from '../pack/writer.js';
import { NO_ATOMIC_PUSHES, type PushRequest, type PushResult, type RefUpdate, stale } from '../remote.js';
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
  /** The capabilities that receive-pack advertises. Read only from a host without protocol version 2. */
  #offered: ReadonlySet<string> | undefined;
  #acceptsThinPacks = true;

  constructor(transport: GitTransport, uploadPack: UploadPack) {
    this.#transport = transport;
    this.#uploadPack = uploadPack;
  }

  async push(store: ObjectStore, request: PushRequest, signal?: AbortSignal): Promise<Map<string, PushResult>> {
    checkUpdates(request.updates);
    // Collect the objects before the first await, so that the caller may prune the store during the push.
    const plan = planPack(store, request);
    try {
      return await this.#push(request, plan, signal);
    } catch (error) {
      // A host without version 2 may have rejected one of our capabilities. Detect the version, so that the next push
      // asks only for those on offer.
      if (isUnexplained(error)) await this.#uploadPack.hasChangedVersion(signal);
      throw error;
    }
  }

  async #push(request: PushRequest, plan: PackPlan, signal?: AbortSignal): Promise<Map<string, PushResult>> {
    const { updates, isPolled } = request;
    const atomic = request.atomic === true && updates.length > 1;
    // Detect the version first. A host that lacks atomic pushes may silently ignore the request for one.
    if (atomic && this.#uploadPack.version === undefined) await this.#uploadPack.features(signal);
    const oneByOne = atomic && !(await this.#capabilities(signal)).has('atomic');
    if (oneByOne && request.isAtomicOnly)
      return new Map(updates.map(({ ref }) => [ref, { ok: false, reason: NO_ATOMIC_PUSHES }]));
    // Find the updates whose compare-and-swap the server may skip (see `#compareFirst`): deletions, and the refs of an
    // atomic push. We check their old values ourselves.
    const atRisk = updates.filter(
      ({ from, to }) => to === undefined || (atomic && !isPolled && (oneByOne || from !== undefined)),
    );
    const results = await this.#compareFirst(atRisk, signal);
    const remaining = updates.filter(({ ref }) => !results.has(ref));
    for (const batch of oneByOne ? remaining.map((update) => [update]) : [remaining]) {
      if (atomic && [...results.values()].some(({ ok }) => !ok)) {
        for (const { ref } of batch)
          results.set(ref, { ok: false, reason: 'another ref of the atomic push was refused' });
      } else if (batch.length > 0) {
        for (const [ref, result] of await this.#send({ ...request, updates: batch, atomic }, plan, signal))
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
   * Sends a thin pack (one with deltas against objects that the server already has), as git does. Falls back to a
   * self-contained pack if the server cannot unpack that. Asking beforehand would mean downloading the server's
   * advertisement, which lists every ref.
   */
  async #send(
    { updates, atomic = false, beforeNextPush }: PushRequest,
    { objects, bases, borrowed }: PackPlan,
    signal?: AbortSignal,
  ): Promise<Map<string, PushResult>> {
    const offered = await this.#capabilities(signal);
    const send = async (pack?: Buffer): Promise<Map<string, PushResult>> => {
      const body = Buffer.concat([encodePush(updates, atomic, offered), ...(pack ? [pack] : [])]);
      return decodePush(
        await this.#transport.request('git-receive-pack', body, signal).catch(reportIfComplete),
        updates,
      );
    };
    if (updates.every(({ to }) => to === undefined)) return send();
    const triesThin = this.#acceptsThinPacks && borrowed.size > 0 && !offered.has('no-thin');
    if (triesThin) {
      try {
        const thin = await send(packObjects(objects, { bases, borrowed }));
        if ([...thin.values()].some((result) => result.ok || !result.reason.includes('unpacker error'))) return thin;
      } catch (error) {
        if (isUnexplained(error)) this.#acceptsThinPacks = false;
        throw error;
      }
      await beforeNextPush?.();
    }
    const results = await send(packObjects(objects, { bases }));
    // Stop using thin packs only if the self-contained pack succeeded. If that was refused too, a ref may have moved,
    // and the server may support thin packs but have lacked our delta bases.
    if (triesThin && [...results.values()].every(({ ok }) => ok)) this.#acceptsThinPacks = false;
    return results;
  }

  /**
   * Checks each update's expected old commit against the current ref, and returns results for the updates that must not
   * be sent. This works around git 2.39: if the server lacks the expected commit, as after a restore from backup, it
   * deletes the ref without comparing, and lets the rest of an atomic push through. Seeing the ref at that commit
   * proves that the server has it.
   */
  async #compareFirst(atRisk: readonly RefUpdate[], signal?: AbortSignal): Promise<Map<string, PushResult>> {
    const names = atRisk.map(({ ref }) => ref);
    const current = await this.#uploadPack.listRefs(names, signal);
    const results = new Map<string, PushResult>();
    for (const { ref, from, to } of atRisk) {
      const now = current.get(ref);
      if (now !== from) results.set(ref, stale(now));
      else if (from === undefined && to === undefined) results.set(ref, { ok: true });
    }
    return results;
  }
}

/**
 * Azure DevOps drops the ssh connection right after responding. Accept the report anyway if its final flush arrived.
 */
function reportIfComplete(error: unknown): Buffer {
  if (!(error instanceof TruncatedResponse)) throw error;
  try {
    new PacketReader(error.received).skip(FLUSH);
    return error.received;
  } catch {
    throw error;
  }
}
