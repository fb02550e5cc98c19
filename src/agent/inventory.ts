import { z } from 'zod';
import type { ResourceKey } from '../api/kubernetes/identity.js';
import { SHARE_REPORT_STATES } from '../api/protocol/jobs.js';
import { sameJson } from '../base/json.js';
import { oneAtATime } from '../runtime/one-at-a-time.js';
import { shareCountsSchema } from '../state/shared-schemas.js';
import { StartedLog } from './handlers/jobs/started-log.js';
import { Superseded } from './leader/superseded.js';
import type { RecordStore } from './records.js';

const shareStatusSchema = shareCountsSchema.extend({ id: z.string(), state: z.enum(SHARE_REPORT_STATES) });

const entrySchema = z.object({
  apiVersion: z.string(),
  plural: z.string(),
  /** The value of the label `gitmada.io/fleet` on the object. */
  fleet: z.string(),
  membership: z.string(),
  /** The object's UID. The entry is stored before the object is first written, so this is absent until that write. */
  uid: z.string().optional(),
  /** The UIDs of earlier objects of this name, whose pods or other dependents may still exist. */
  formerUids: z.array(z.string()).optional(),
  /** From the last successful apply: the digest of the manifest sent, and the fingerprint of the object returned. */
  applied: z
    .object({
      digest: z.string(),
      fingerprint: z.string(),
      /** See `itemOrderDigest`. Absent if the order does not matter, or an agent of 0.1.0 made the apply. */
      order: z.string().optional(),
      generation: z.number().optional(),
      /** The live `spec.replicas`, if an admission webhook changed the count that we applied. */
      replicas: z.number().optional(),
      /** Which fields the manifest set, without their values. See `packFields`. */
      fields: z.string().optional(),
      /** A healthy status that may be about the previous spec, and when the spec changed. See `oldStatusAfter`. */
      oldStatus: z.object({ digest: z.string(), at: z.number() }).optional(),
    })
    .optional(),
  /** For a Job: the share's id, a copy of its status (`slot`), and the most pods that the Job is known to have had. */
  share: z.object({ id: z.string(), slot: shareStatusSchema.optional(), pods: z.number() }).optional(),
  /**
   * The UID of a live Job that has the name of a Job in the work commit, but may be a newer run that the hub forgot
   * when its ledger was restored from a backup. That live Job is orphaned instead of deleted.
   */
  spared: z.string().optional(),
  /** The last time that the object was deleted to change an immutable field. This is stored before the deletion. */
  recreation: z
    .object({
      /** The id of the Work that called for it, and how many objects that Work has replaced. */
      work: z.string(),
      count: z.number(),
      /** The UID of the deleted object. */
      uid: z.string(),
      /** What remains to be done, if anything. */
      step: z.enum(['Create', 'RestartPods']).optional(),
      /** The replica count that the new object takes over. */
      replicas: z.number().optional(),
      /** If the old workload's pods were left running: its selector, as JSON. */
      selector: z.string().optional(),
      /** The old workload's annotation gitmada.io/pod-config. */
      podConfig: z.string().optional(),
    })
    .optional(),
  /** The object is sealed though it is no Secret, so an error about it may quote a secret too. */
  sealed: z.boolean().optional(),
  preserve: z.boolean().optional(),
  cascade: z.string().optional(),
  /** The earliest decision that is known to list the object. For a Job, the earliest that lists this share. */
  listedAt: z.object({ epoch: z.number(), sequence: z.number() }).optional(),
  /** The decision that first left the object out, as `<epoch>.<sequence>`. Absent while the object is listed. */
  dropped: z.string().optional(),
});

/**
 * One object that the agent manages, or is about to create. The entry outlives the object's Work, so it holds all that
 * is needed to delete the object.
 */
export type InventoryEntry = Readonly<z.infer<typeof entrySchema>>;

export function uidsOf({ uid, formerUids = [] }: InventoryEntry): string[] {
  return [...new Set(uid === undefined ? formerUids : [...formerUids, uid])];
}

const shardSchema = z.record(z.string(), entrySchema);

/** Even with the longest possible names, this many entries fit in a ConfigMap's 1 MiB. */
const SHARD_ENTRIES = 500;
/** The room that a full shard has left for each entry's `applied.fields`. */
const FIELDS_LENGTH = 600;

/** A shard as it is stored. If the field sets of its entries would not fit, the long ones are left out. */
function storedForm(entries: ReadonlyMap<ResourceKey, InventoryEntry>): Record<ResourceKey, InventoryEntry> {
  const lengthOf = ({ applied }: InventoryEntry): number => applied?.fields?.length ?? 0;
  const total = [...entries.values()].reduce((sum, entry) => sum + lengthOf(entry), 0);
  if (total <= SHARD_ENTRIES * FIELDS_LENGTH) return Object.fromEntries(entries);
  const shortened = (entry: InventoryEntry): InventoryEntry =>
    entry.applied && lengthOf(entry) > FIELDS_LENGTH
      ? { ...entry, applied: { ...entry.applied, fields: undefined } }
      : entry;
  return Object.fromEntries([...entries].map(([key, entry]) => [key, shortened(entry)]));
}

interface Shard {
  readonly name: string;
  readonly entries: Map<ResourceKey, InventoryEntry>;
  version: string | undefined;
  changed: boolean;
}

/**
 * The objects that the agent manages, by the key of the live object. The agent deletes nothing that is not listed here.
 * Changes are made in memory, and `flush` stores them in ConfigMaps ("shards"). An entry joins the first shard with
 * room and never moves, so a batch touches few shards, and a crash between two writes loses no entry.
 */
export class Inventory {
  readonly #shards: Shard[] = [];
  readonly #shardOf = new Map<ResourceKey, Shard>();
  /** A read that overlapped one of our writes would take that write for another agent's. */
  readonly #inTurn = oneAtATime();
  #queuedConfirmation: Promise<void> | undefined;

  private constructor(
    private readonly records: RecordStore,
    /** The log of started Job shares. Each `flush` stores it too. */
    readonly started: StartedLog,
  ) {}

  static async load(records: RecordStore): Promise<Inventory> {
    const inventory = new Inventory(records, await StartedLog.load(records));
    for (const { name, version, value } of await records.read('inventory', shardSchema)) {
      const entries = new Map(Object.entries(value).filter(([key]) => !inventory.#shardOf.has(key)));
      const shard = { name, version, entries, changed: false };
      inventory.#shards.push(shard);
      for (const key of entries.keys()) inventory.#shardOf.set(key, shard);
    }
    return inventory;
  }

  keys(): ResourceKey[] {
    return [...this.#shardOf.keys()];
  }

  get(key: ResourceKey): InventoryEntry | undefined {
    return this.#shardOf.get(key)?.entries.get(key);
  }

  set(key: ResourceKey, entry: InventoryEntry): void {
    const shard = this.#shardOf.get(key) ?? this.#shardWithRoom();
    if (sameJson(shard.entries.get(key), entry)) return;
    shard.entries.set(key, entry);
    shard.changed = true;
    this.#shardOf.set(key, shard);
  }

  /** Changes some fields of an entry. Does nothing if there is no entry. */
  update(key: ResourceKey, changes: Partial<InventoryEntry>): void {
    const entry = this.get(key);
    const fields = Object.keys(changes) as (keyof InventoryEntry)[];
    if (entry && fields.some((field) => entry[field] !== changes[field])) this.set(key, { ...entry, ...changes });
  }

  delete(key: ResourceKey): void {
    const shard = this.#shardOf.get(key);
    if (shard?.entries.delete(key)) shard.changed = true;
    this.#shardOf.delete(key);
  }

  /** When this resolves, every change made before the call is stored in the cluster. */
  flush(): Promise<void> {
    return this.#inTurn(() => this.#writeChanged());
  }

  /**
   * Compares the stored shards with those in memory. Throws Superseded if another agent has written any. Shards that
   * someone has deleted are written again by the next flush.
   */
  verify(): Promise<void> {
    return this.#inTurn(() => this.#verify());
  }

  async #verify(): Promise<void> {
    // Check the Lease too. A new leader deletes an object before it removes the entry, so the inventory's ConfigMaps
    // can look unchanged after it has begun to act.
    const [stored] = await Promise.all([this.records.read('inventory', z.unknown()), this.records.confirmLeadership()]);
    const versions = new Map(stored.map(({ name, version }) => [name, version]));
    for (const shard of this.#shards) {
      const version = versions.get(shard.name);
      if (version === undefined) {
        shard.changed = true;
        if (shard.version !== undefined) this.started.markAllChanged();
      } else if (version !== shard.version)
        throw new Superseded(`ConfigMap ${shard.name} was changed by someone else after the agent read it`);
      versions.delete(shard.name);
    }
    // Wiping the cluster deletes the Lease too. A second agent can then take over and store shards before we notice.
    const [unknown] = versions.keys();
    if (/* mutant: unknown-inventory */ unknown !== undefined)
      throw new Superseded(`ConfigMap ${unknown} was created by another agent`);
  }

  /**
   * `verify` and then `flush`, so the entries are stored even if the cluster was wiped or restored since the last
   * flush. Concurrent callers share one read.
   */
  confirm(): Promise<void> {
    return (this.#queuedConfirmation ??= this.#inTurn(async () => {
      this.#queuedConfirmation = undefined;
      await this.#verify();
      await this.#writeChanged();
    }));
  }

  async #writeChanged(): Promise<void> {
    // Store the log of started Jobs first. If the agent crashes after a Job's entry is removed, the log must already
    // show that the Job ran.
    await this.started.writeChanged();
    for (const shard of this.#shards.filter(({ changed }) => changed)) {
      shard.changed = false;
      try {
        shard.version = await this.records.write('inventory', shard.name, shard.version, storedForm(shard.entries));
      } catch (error) {
        shard.changed = true;
        throw error;
      }
    }
  }

  #shardWithRoom(): Shard {
    const withRoom = this.#shards.find(({ entries }) => entries.size < SHARD_ENTRIES);
    if (withRoom) return withRoom;
    for (let index = 0; ; index++) {
      const name = `gitmada-inventory-${index}`;
      if (this.#shards.some((shard) => shard.name === name)) continue;
      const shard = { name, version: undefined, entries: new Map<ResourceKey, InventoryEntry>(), changed: true };
      this.#shards.push(shard);
      return shard;
    }
  }
}
