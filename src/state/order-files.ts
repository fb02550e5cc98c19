// The folder `order` of a work branch: one small file for each resource that takes part in the cluster's order.
import { z } from 'zod';
import { SYNC_PHASES } from '../api/kubernetes/foreign-hooks.js';
import type { ResourceKey } from '../api/kubernetes/identity.js';
import { type OrderEntry } from '../api/protocol/order.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { checked, listOf, parseJson, writeJson } from './format.js';
import { resourcePath } from './paths.js';

export const ORDER_FOLDER = 'order';

const keys = listOf(z.string()).optional();
const flag = z.boolean().optional();

export const orderEntrySchema = z.object({
  needs: keys,
  cliUtilsNeeds: keys,
  uses: keys,
  partOf: z.string().optional(),
  wave: z.object({ unit: z.string(), phase: z.enum(SYNC_PHASES), number: z.number(), isPassive: flag }).optional(),
  heldBy: z.string().optional(),
  hasSucceeded: flag,
  isMissing: flag,
  leavingSince: z.number().optional(),
} satisfies Record<keyof OrderEntry, z.ZodType>);

export interface OrderFile extends OrderEntry {
  readonly key: ResourceKey;
  readonly oid: Oid;
}

/** The parts of an entry's path below the folder. */
export function orderPath(key: ResourceKey): [string, string, string] {
  const [namespace, kind, name] = resourcePath(key);
  return [namespace, kind, `${name}.json`];
}

export function writeOrderFile(store: ObjectStore, key: ResourceKey, entry: OrderEntry): Oid {
  return writeJson(store, { key, ...entry });
}

const fileSchema = orderEntrySchema.extend({ key: z.string() });

/** Reads the entries among a work commit's files. Those that are in `earlier` are not parsed again. */
export function readOrderFiles(
  store: ObjectStore,
  files: readonly { path: string; oid: Oid }[],
  earlier: Iterable<OrderFile> = [],
): Map<ResourceKey, OrderFile> {
  const known = new Map([...earlier].map((file) => [file.oid, file]));
  const entries = new Map<ResourceKey, OrderFile>();
  for (const { path, oid } of files.filter((file) => file.path.startsWith(`${ORDER_FOLDER}/`))) {
    const file = known.get(oid) ?? { ...checked(path, fileSchema, parseJson(store, oid, path)), oid };
    known.set(oid, file);
    entries.set(file.key, file);
  }
  return entries;
}
