import type { z } from 'zod';
import { messageOf } from '../../api/diagnostics.js';
import { canonicalJson } from '../../base/json.js';
import { type Blocker, mayBeAdmission } from '../../kube/admission.js';
import type { KubeApi } from '../../kube/api.js';
import { LEASES } from '../../kube/builtin-types.js';
import { hasReason } from '../../kube/errors.js';
import { oneAtATime } from '../../runtime/one-at-a-time.js';
import { TIMED_OUT, waitAtMost } from '../../runtime/timeout.js';
import { Superseded } from '../leader/superseded.js';
import { type AgentOptions, DEFAULT_LEASE_TIMING } from '../options.js';
import { type RecordKind, type RecordStore, Records, type StoredRecord } from '../records.js';
import { Blocked } from './blockage.js';
import { BlockedRecord } from './blocked-record.js';
import { type Change, applyChange, decodeChanges, encodeChanges, textOf } from './changes.js';
import { type Fallback, FallbackObject, UNBLOCKABLE_TYPES, describeFallback, isRefusal } from './fallback-object.js';

/** A Lease is the last resort, for an agent that may write nothing cluster-scoped. */
const TYPES = [...UNBLOCKABLE_TYPES, LEASES];
/** Given as the version of a ConfigMap that someone else has written, so that it differs from the caller's. */
const WRITTEN_BY_ANOTHER = 'changed';

type Settings = Pick<AgentOptions, 'namespace' | 'clock' | 'lease'>;

class FallbackFull extends Error {}

function changesIn(fallback: Fallback): Change[] {
  try {
    return decodeChanges(fallback.text);
  } catch (cause) {
    const remedy = 'Upgrade the agent, or delete that object to have the agent rebuild its records';
    throw new Error(`${describeFallback(fallback)} is damaged, or comes from a newer gitmada. ${remedy}.`, { cause });
  }
}

/**
 * The agent's records, kept writable while admission control blocks their ConfigMaps. A write that is blocked, or that
 * hangs, goes to a fallback object instead. While that object exists, every write goes there, so it is never older than
 * a ConfigMap. `moveBack` brings the ConfigMaps up to date and deletes it.
 */
export class FallbackRecords implements RecordStore {
  readonly #records: Records;
  readonly #object: FallbackObject;
  readonly #blocked = new Map<string, BlockedRecord>();
  /** Orders the writes of the fallback object, and the choice of what each ConfigMap is to hold. */
  readonly #inTurn = oneAtATime();
  #fallback: Fallback | undefined;
  /** A fallback object that is no longer in use, and that the agent may not delete. */
  #leftEmpty: Fallback | undefined;
  /** Set once the agent no longer knows what the fallback object holds. */
  #superseded: Superseded | undefined;

  private constructor(
    kube: KubeApi,
    private readonly settings: Settings,
    confirmLease: (() => Promise<unknown>) | undefined,
  ) {
    this.#records = new Records(kube, settings.namespace, confirmLease);
    this.#object = new FallbackObject(kube, settings.namespace, 'records', TYPES);
  }

  /** Only reads, so an agent that does not lead may call this too. */
  static async open(
    kube: KubeApi,
    settings: Settings,
    confirmLease?: () => Promise<unknown>,
  ): Promise<FallbackRecords> {
    const records = new FallbackRecords(kube, settings, confirmLease);
    const fallback = (records.#fallback = await records.#object.read());
    for (const change of /* mutant: read-the-fallback */ fallback ? changesIn(fallback) : []) {
      const stored = await records.#records.readJson(change.kind, change.name);
      const record = new BlockedRecord(records.#records, change.kind, change.name, stored?.version);
      record.noteStored(stored);
      record.json = applyChange(change, stored?.json);
      records.#blocked.set(change.name, record);
    }
    return records;
  }

  /** What has stopped the writes of the ConfigMaps that are still out of date. */
  get blockers(): Blocker[] {
    return [...this.#blocked.values()].flatMap(({ blockage }) => blockage.blockers);
  }

  get usesFallback(): boolean {
    return this.#fallback !== undefined;
  }

  /** Also throws Superseded if the fallback object is not as this agent left it. */
  async confirmLeadership(): Promise<void> {
    await this.#records.confirmLeadership();
    await this.#inTurn(async () => {
      this.#assertCurrent();
      // Read it even if none is in use, because a restore of the cluster can bring an old one back.
      const [found, known] = [await this.#object.read(), this.#fallback];
      const fallback = known ?? /* mutant: unexpected-fallback */ found;
      if (fallback && found?.text !== (known ?? this.#leftEmpty)?.text)
        throw this.#giveUp(`${describeFallback(fallback)} was changed by someone else after the agent read it`);
    });
  }

  async read<Value>(kind: RecordKind, schema: z.ZodType<Value>, prefix = ''): Promise<StoredRecord<Value>[]> {
    const blocked = [...this.#blocked.values()].filter((each) => each.kind === kind && each.name.startsWith(prefix));
    const versionsBefore = new Map(blocked.map((record) => [record, record.version]));
    const found = new Map((await this.#records.read(kind, schema, prefix)).map((each) => [each.name, each]));
    for (const record of blocked) {
      const { name, json, ownersVersion: version } = record;
      const stored = found.get(name);
      // `moveBack` may have written the ConfigMap during the read.
      const isAsWeLeftIt = record.writing || [record.version, versionsBefore.get(record)].includes(stored?.version);
      if (!isAsWeLeftIt && !stored) record.noteStored(undefined);
      else if (isAsWeLeftIt && json !== undefined)
        found.set(name, { name, version, value: schema.parse(JSON.parse(json)) });
      else if (stored) found.set(name, { ...stored, version: isAsWeLeftIt ? version : WRITTEN_BY_ANOTHER });
    }
    return [...found.values()];
  }

  /** Throws Blocked if neither the ConfigMap nor the fallback can be written. Writes of a record must not overlap. */
  async write(kind: RecordKind, name: string, version: string | undefined, value: unknown): Promise<string> {
    this.#assertCurrent();
    const json = canonicalJson(value);
    const record = this.#blocked.get(name) ?? new BlockedRecord(this.#records, kind, name, version);
    const direct = /* mutant: stay-on-the-fallback */ this.usesFallback ? undefined : record.write(json);
    const stored = (newVersion: string): string => {
      if (record.json === undefined) this.#blocked.delete(name);
      return newVersion;
    };
    const written = direct && (await this.#unlessBlocked(direct));
    if (written !== undefined) return stored(written);

    this.#blocked.set(name, record);
    try {
      await this.#inTurn(() => this.#writeFallback(record, json));
      return record.ownersVersion;
    } catch (error) {
      if (!(error instanceof FallbackFull) && !isRefusal(error)) throw error;
      // The ConfigMap may only be slow, and then needs no fallback.
      const lateVersion = await direct?.catch((failure: unknown) => {
        if (!mayBeAdmission(failure)) throw failure;
        return undefined;
      });
      if (lateVersion !== undefined) return stored(lateVersion);
      const { blockers } = this;
      if (blockers.length === 0) throw error;
      throw new Blocked(blockers, this.settings.namespace, error instanceof FallbackFull ? 'Full' : 'Refused');
    }
  }

  /**
   * Writes each record of the fallback to its ConfigMap, and deletes the fallback object once none is left. Throws the
   * error of a write that fails.
   */
  async moveBack(): Promise<void> {
    this.#assertCurrent();
    if (!this.usesFallback) return;
    const writes = await this.#inTurn(() =>
      Array.from(this.#blocked.values(), (record) => {
        const pending = record.pending();
        return Promise.resolve(record.writing ?? (pending && record.write(pending.json))).then(
          () => undefined,
          (error: unknown) => ({ error }),
        );
      }),
    );
    const failures = (await Promise.all(writes)).flatMap((failure) => failure ?? []);
    const failure = failures.find(({ error }) => error instanceof Superseded) ?? failures[0];
    if (failure) throw failure.error;

    await this.#inTurn(async () => {
      const fallback = this.#fallback;
      const records = [...this.#blocked.values()];
      if (
        !fallback ||
        /* mutant: all-moved-back */ records.some((record) => record.writing !== undefined || record.pending())
      )
        return;
      this.#leftEmpty = await this.#changeFallback(() => this.#object.clear(fallback, textOf([])));
      this.#fallback = undefined;
      for (const record of records) record.leaveFallback();
    });
  }

  /** The result of a write to a ConfigMap. Undefined if admission control may have blocked it, or may be holding it. */
  async #unlessBlocked(write: Promise<string>): Promise<string | undefined> {
    const { clock, lease = DEFAULT_LEASE_TIMING } = this.settings;
    try {
      const version = await waitAtMost((lease.durationSeconds * 1000) / 3, clock, write);
      return version === TIMED_OUT ? undefined : version;
    } catch (error) {
      // The namespace is missing if a webhook has kept the agent from creating it.
      if (mayBeAdmission(error) || hasReason(error, 'NotFound')) return undefined;
      throw error;
    }
  }

  async #writeFallback(record: BlockedRecord, json: string): Promise<void> {
    this.#assertCurrent();
    // Another agent that writes to the ConfigMaps would not make this compare-and-swap fail, so check the Lease too.
    await Promise.all([record.learnStored(), this.#records.confirmLeadership()]);
    const pending = [...this.#blocked.values()].flatMap(
      (each) => (each === record ? each.pending(json) : each.pending()) ?? [],
    );
    const text = encodeChanges(pending, record.kind);
    if (text === undefined) throw new FallbackFull("The agent's fallback is full");
    this.#fallback = await this.#changeFallback(() => this.#object.write(this.#fallback ?? this.#leftEmpty, text));
    record.json = json;
  }

  /** After a conflict, or a request that may or may not have been carried out, the agent must read everything again. */
  async #changeFallback<Result>(change: () => Promise<Result>): Promise<Result> {
    try {
      return await change();
    } catch (error) {
      if (isRefusal(error)) throw error;
      throw this.#giveUp(`Cannot write the fallback for the agent's ConfigMaps: ${messageOf(error)}`);
    }
  }

  #giveUp(message: string): Superseded {
    return (this.#superseded = new Superseded(message));
  }

  #assertCurrent(): void {
    if (this.#superseded) throw this.#superseded;
  }
}
