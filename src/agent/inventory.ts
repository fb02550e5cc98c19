import { z } from 'zod';
import type { ResourceKey } from '../api/kubernetes/identity.js';
import { SHARE_REPORT_STATES } from '../api/protocol/jobs.js';
import { sameJson } from '../base/json.js';
import { shareCountsSchema } from '../state/shared-schemas.js';
import { StartedLog } from './handlers/jobs/started-log.js';
import { Superseded } from './leader/lease.js';
import type { Records } from './records.js';

const slotSchema = shareCountsSchema.extend({ id: z.string(), state: z.enum(SHARE_REPORT_STATES) });

const entrySchema = z.object({
  apiVersion: z.string(),
  plural: z.string(),
  /** The value of our label on the object. */
  fleet: z.string(),
  membership: z.string(),
  /** Absent until we have seen the object as ours. */
  uid: z.string().optional(),
  /** Earlier objects of this name whose dependents may have outlived them. */
  formerUids: z.array(z.string()).optional(),
  /** What the last successful apply was given, and what it left. */
  applied: z
    .object({
      digest: z.string(),
      fingerprint: z.string(),
      generation: z.number().optional(),
      /** Set where admission changed the count that we asked for. */
      replicas: z.number().optional(),
    })
    .optional(),
  /** For a Job: the share, a second copy of its slot, and how many pods it was last seen to have had. */
  share: z.object({ id: z.string(), slot: slotSchema.optional(), pods: z.number() }).optional(),
  /** The UID of a Job that has the name of a listed share, and is to be let go instead of making way for it. */
  spared: z.string().optional(),
  preserve: z.boolean().optional(),
  cascade: z.string().optional(),
  /** The earliest decision that is known to list it, and for a Job to list this share. */
  listedAt: z.object({ epoch: z.number(), sequence: z.number() }).optional(),
  /** The revision that first left it out. */
  dropped: z.string().optional(),
});

/** One object that we made or took, or are about to. It outlives the Work, so it has all that a deletion needs. */
export type InventoryEntry = Readonly<z.infer<typeof entrySchema>>;

export function uidsOf({ uid, formerUids = [] }: InventoryEntry): string[] {
  return [...new Set(uid === undefined ? formerUids : [...formerUids, uid])];
}

const shardSchema = z.record(z.string(), entrySchema);

/** With the longest names this stays within a ConfigMap's 1 MiB. */
const SHARD_ENTRIES = 500;

interface Shard {
  readonly name: string;
  readonly entries: Map<ResourceKey, InventoryEntry>;
  version: string | undefined;
  changed: boolean;
}

/**
 * What we manage in the cluster, by the key of the live object. An entry joins the first shard with room and never moves,
 * so a batch touches few shards and a crash between two writes loses nothing.
 */
export class Inventory {
  readonly #shards: Shard[] = [];
  readonly #shardOf = new Map<ResourceKey, Shard>();
  #lastFlush: Promise<unknown> = Promise.resolve();
  #queuedConfirmation: Promise<void> | undefined;

  private constructor(
    private readonly records: Records,
    /** Every flush tries to store it. */
    readonly started: StartedLog,
  ) {}

  static async load(records: Records): Promise<Inventory> {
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

  /** Changes an entry, if there is one. */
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

  /** When this resolves, every change made before the call is in the cluster. */
  flush(): Promise<void> {
    const flush = this.#lastFlush.then(() => this.#writeChanged());
    this.#lastFlush = flush.catch(() => undefined);
    return flush;
  }

  /** Has the next flush restore shards that someone deleted. */
  async verify(): Promise<void> {
    // Another agent deletes an object before it removes the entry. Until then, only the Lease shows that it has taken over.
    const [stored] = await Promise.all([this.records.read('inventory', z.unknown()), this.records.confirmLeadership()]);
    const versions = new Map(stored.map(({ name, version }) => [name, version]));
    for (const shard of this.#shards) {
      const version = versions.get(shard.name);
      if (version === undefined) {
        shard.changed = true;
        if (shard.version !== undefined) this.started.markAllChanged();
      } else if (version !== shard.version) throw new Superseded(`ConfigMap ${shard.name} changed since it was read`);
      versions.delete(shard.name);
    }
    // A wipe takes the Lease too, and its last holder may write for a while beside the next.
    const [unknown] = versions.keys();
    if (/* mutant: unknown-inventory */ unknown !== undefined)
      throw new Superseded(`ConfigMap ${unknown} was made by another agent`);
  }

  /** Like `flush`, but also if the cluster has been wiped or restored since the last one. Callers at once share a read. */
  confirm(): Promise<void> {
    if (this.#queuedConfirmation) return this.#queuedConfirmation;
    const confirmation = this.#lastFlush.then(async () => {
      this.#queuedConfirmation = undefined;
      await this.verify();
      await this.#writeChanged();
    });
    this.#lastFlush = confirmation.catch(() => undefined);
    return (this.#queuedConfirmation = confirmation);
  }

  async #writeChanged(): Promise<void> {
    // First, so that a crash after a Job's entry is removed finds its run on record.
    await this.started.writeChanged();
    for (const shard of this.#shards.filter(({ changed }) => changed)) {
      shard.changed = false;
      try {
        shard.version = await this.records.write(
          'inventory',
          shard.name,
          shard.version,
          Object.fromEntries(shard.entries),
        );
      } catch (error) {
        shard.changed = true;
        throw error;
      }
    }
  }

  #shardWithRoom(): Shard {
    const roomy = this.#shards.find(({ entries }) => entries.size < SHARD_ENTRIES);
    if (roomy) return roomy;
    for (let index = 0; ; index++) {
      const name = `gitmada-inventory-${index}`;
      if (this.#shards.some((shard) => shard.name === name)) continue;
      const shard = { name, version: undefined, entries: new Map<ResourceKey, InventoryEntry>(), changed: true };
      this.#shards.push(shard);
      return shard;
    }
  }
}
