import { messageOf } from '../../api/diagnostics.js';
import { isContentError } from '../../fleet/routed-remote.js';
import { GitError } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate, Remote } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import { asFastForward, writeStateCommit } from '../../state/commits.js';
import { StateError } from '../../state/format.js';
import { isStaleRefusal, withNextStep } from '../../state/push-refusals.js';
import { NOTIFICATIONS_REF as REF } from '../../state/refs.js';
import { type CommitKeys, distrust, signingStore } from '../../state/trust.js';
import { readRecord, writeRecordTree } from './format.js';
import { EMPTY_RECORD, type FleetRecord } from './record.js';

export interface RecordRefOptions {
  readonly remote: Remote;
  readonly keys?: CommitKeys;
  readonly clock: Clock;
  readonly logger: Logger;
}

/** The record in git. If the ref is lost, damaged, forged or rewound, the last good record stays in force. */
export class RecordRef {
  record: FleetRecord = EMPTY_RECORD;
  /** The ref does not hold `record`, or not under the current signing key. */
  needsRepair = false;
  readonly #store: ObjectStore;
  #tip?: Oid;
  #isNewerFormat = false;
  #signedWith?: string;

  constructor(private readonly options: RecordRefOptions) {
    this.#store = signingStore(options.keys);
  }

  async read(signal: AbortSignal): Promise<void> {
    const tip = (await this.options.remote.listRefs([REF], signal)).get(REF);
    if (tip !== this.#tip) {
      const found = tip === undefined ? 'The ref was deleted' : await this.#load(tip, signal);
      this.#tip = tip;
      this.needsRepair = typeof found === 'string';
      if (typeof found !== 'string') this.record = found;
      else
        this.options.logger.warn(
          { ref: REF, cause: found },
          'The record of notifications cannot be used, and is replaced. Check who can write to the repository',
        );
      this.#store.retain(tip !== undefined && this.#store.hasWholeCommit(tip) ? [tip] : []);
    }
    this.needsRepair ||= this.#needsResigning();
  }

  /** Returns false if another hub wrote first. Throws if the host refuses, or if the outcome is unknown. */
  async write(next: FleetRecord, signal: AbortSignal): Promise<boolean> {
    if (this.#isNewerFormat) throw new Error('A newer gitmada has written the ref. Upgrade this hub.');
    const [store, from] = [this.#store, this.#tip];
    const record = { ...next, serial: this.record.serial + 1 };
    // A tip with a parent shows that the host refuses force-pushes.
    const continues = from !== undefined && store.hasWholeCommit(from) && store.readCommit(from).parents.length > 0;
    const to = writeStateCommit(store, {
      role: 'hub',
      subject: 'Record notifications',
      tree: writeRecordTree(store, record),
      previous: continues ? from : undefined,
      now: this.options.clock.now(),
    });
    try {
      const landed = await this.#push({ ref: REF, from, to }, signal);
      if (landed === undefined) return false;
      [this.#tip, this.record, this.needsRepair] = [landed, record, false];
      this.#signedWith = this.options.keys?.signing?.().publicKey;
      return true;
    } finally {
      store.retain(this.#tip !== undefined && store.hasWholeCommit(this.#tip) ? [this.#tip] : []);
    }
  }

  /** Puts a record in force that could not be written. One that another hub writes later replaces it. */
  keepInMemory(record: FleetRecord): void {
    [this.record, this.needsRepair] = [record, true];
  }

  async #push(update: RefUpdate, signal: AbortSignal): Promise<Oid | undefined> {
    const { remote } = this.options;
    const result = (await remote.push(this.#store, { updates: [update] }, signal)).get(REF);
    if (result?.ok) return update.to;
    const reason = result?.reason ?? 'no answer';
    // Hosts word a lost race in many ways, so look at the ref too.
    if (isStaleRefusal(reason) || (await remote.listRefs([REF], signal)).get(REF) !== update.from) return undefined;
    const onTop = asFastForward(this.#store, update);
    if (onTop) return this.#push(onTop, signal);
    throw new Error(`The git host refused the push: ${withNextStep(reason)}`);
  }

  /** The record in a commit, or why it cannot be used. */
  async #load(tip: Oid, signal: AbortSignal): Promise<FleetRecord | string> {
    const [store, { remote, keys }] = [this.#store, this.options];
    this.#isNewerFormat = false;
    try {
      await remote.fetch(store, { wants: [tip], haves: this.#tip === undefined ? [] : [this.#tip] }, signal);
    } catch (error) {
      if (error instanceof GitError && isContentError(error)) return error.message;
      throw error;
    }
    try {
      const untrusted = distrust(store.read(tip).data, keys?.hub?.());
      if (untrusted) return untrusted.message;
      const record = readRecord(store, tip);
      return record.serial < this.record.serial ? 'The ref has gone back to an earlier commit' : record;
    } catch (error) {
      this.#isNewerFormat = error instanceof StateError && error.reason === 'NewerFormat';
      return messageOf(error);
    }
  }

  /** A hub signs again only once for each key, or two hubs in the middle of a key rotation would take turns for ever. */
  #needsResigning(): boolean {
    const [own, tip] = [this.options.keys?.signing?.().publicKey, this.#tip];
    if (own === undefined || own === this.#signedWith || tip === undefined || !this.#store.has(tip)) return false;
    if (distrust(this.#store.read(tip).data, [own])) return true;
    this.#signedWith = own;
    return false;
  }
}
