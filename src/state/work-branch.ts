import { z } from 'zod';
import { type ResourceKey, keyOfManifest } from '../api/kubernetes/identity.js';
import type { WorkFile, WorkSettings, WorkStamp } from '../api/protocol/work.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid, TreeEntry } from '../git/objects/codec.js';
import { parseTrailers } from '../git/objects/trailers.js';
import { listFiles } from '../git/trees.js';
import { writeStateCommit } from './commits.js';
import { FORMAT_VERSION, StateError, checked, readHeader, writeJson } from './format.js';
import { ORDER_FOLDER, type OrderFile, readOrderFiles } from './order-files.js';
import { resourcePath, writeFolders } from './paths.js';
import { rulesSchema } from './shared-schemas.js';
import { storedWork } from './work-file.js';

const SETTINGS_FILE = 'settings.json';
const WORKS_FOLDER = 'works';

const TRAILERS: Record<keyof WorkStamp, string> = {
  fleetId: 'Gitmada-Fleet',
  cluster: 'Gitmada-Cluster',
  membershipId: 'Gitmada-Membership',
  epoch: 'Gitmada-Epoch',
  sequence: 'Gitmada-Sequence',
  ledgerCommit: 'Gitmada-Ledger',
};

const word = z.string().regex(/^[\w.-]{1,63}$/);
/**
 * An epoch or sequence. A recovery continues from the highest value that it finds, so values are capped: counting on
 * from a forged one must not pass the largest safe integer.
 */
const count = z.coerce
  .number()
  .int()
  .min(0)
  .max(2 ** 48);

export const stampSchema: z.ZodType<WorkStamp> = z.object({
  fleetId: word,
  cluster: word,
  membershipId: word,
  epoch: count,
  sequence: count,
  ledgerCommit: word,
});

const settingsSchema: z.ZodType<WorkSettings> = z.object({
  heartbeatSeconds: z.number().positive(),
  takesTurns: z.boolean().optional(),
  keepWorkloads: z.boolean().optional(),
  rules: rulesSchema.optional(),
  recreate: z.array(z.object({ work: z.string(), uid: z.string().optional() })).optional(),
  gateway: z.string().optional(),
  agentKeys: z.array(z.string()).optional(),
  moveTo: z.string().optional(),
  movedAfter: z.object({ sequence: z.number(), lastAccepted: z.array(z.string()) }).optional(),
});

/** The parsed contents of one work commit: everything that the hub asks of one cluster. */
export interface WorkSnapshot {
  readonly commit: Oid;
  readonly stamp: WorkStamp;
  /** The commit's time, by the hub's clock. */
  readonly time?: number;
  readonly settings: WorkSettings;
  readonly works: ReadonlyMap<ResourceKey, WorkFile>;
  readonly order?: ReadonlyMap<ResourceKey, OrderFile>;
}

/** The parts of a Work's path below `works/`. */
export function workPath(key: ResourceKey): [string, string, string] {
  const [namespace, kind, name] = resourcePath(key);
  return [namespace, kind, `${name}.yaml`];
}

/**
 * Writes the root tree of a work branch. settings.json is always there, so an agent can tell a cluster with no Works
 * from an empty or incomplete read, and does not delete everything by mistake.
 */
export function writeWorkRoot(store: ObjectStore, settings: WorkSettings, works: Oid | undefined, order?: Oid): Oid {
  const entries: TreeEntry[] = [
    { name: SETTINGS_FILE, mode: '100644', oid: writeJson(store, { formatVersion: FORMAT_VERSION, ...settings }) },
  ];
  if (works) entries.push({ name: WORKS_FOLDER, mode: '040000', oid: works });
  if (order) entries.push({ name: ORDER_FOLDER, mode: '040000', oid: order });
  return store.writeTree(entries);
}

/** Writes one cluster's tree directly. The hub uses `projectLedger` instead, and tests check that the two agree. */
export function writeWorkTree(store: ObjectStore, settings: WorkSettings, works: readonly WorkFile[]): Oid {
  const files = works.map(({ work, text }) => ({
    path: workPath(keyOfManifest(work.manifest)),
    oid: store.writeBlob(text),
  }));
  return writeWorkRoot(store, settings, files.length > 0 ? writeFolders(store, files) : undefined);
}

export function writeWorkCommit(
  store: ObjectStore,
  { tree, stamp, previous, now }: { tree: Oid; stamp: WorkStamp; previous: Oid | undefined; now: number },
): Oid {
  const trailers = Object.fromEntries(
    Object.entries(TRAILERS).map(([field, trailer]) => [trailer, String(stamp[field as keyof WorkStamp])]),
  );
  const subject = `Release decision ${stamp.sequence} to ${stamp.cluster}`;
  return writeStateCommit(store, { role: 'hub', subject, tree, previous, trailers, now });
}

/** Reads the Gitmada-* trailers of a work commit. Throws a StateError if they are missing or malformed. */
export function readWorkStamp(store: ObjectStore, commit: Oid): WorkStamp {
  const trailers = parseTrailers(store.readCommit(commit).message);
  const fields = Object.entries(TRAILERS).map(([field, trailer]) => [field, trailers.get(trailer)]);
  return checked("The commit's Gitmada-* trailers", stampSchema, Object.fromEntries(fields));
}

/**
 * Reads a whole work commit, or throws a StateError. Works that are already in `earlier` are not parsed again.
 * `beforeParse` gets the size of each other one.
 */
export function readWorkCommit(
  store: ObjectStore,
  commit: Oid,
  earlier?: WorkSnapshot,
  beforeParse?: (bytes: number) => void,
): WorkSnapshot {
  const { tree, time } = store.readCommit(commit);
  const settings = readHeader(store, tree, SETTINGS_FILE, settingsSchema);
  const stamp = readWorkStamp(store, commit);
  const known = new Map([...(earlier?.works.values() ?? [])].map((file) => [file.id, file]));
  const works = new Map<ResourceKey, WorkFile>();
  const files = listFiles(store, tree);
  for (const { path, mode, oid } of files) {
    if (path !== WORKS_FOLDER && !path.startsWith(`${WORKS_FOLDER}/`)) continue;
    if (mode !== '100644') throw new StateError('Malformed', `${path} is not a plain file`);
    if (!known.has(oid)) beforeParse?.(store.readBlob(oid).length);
    const file = known.get(oid) ?? storedWork(oid, store.readBlob(oid));
    const key = keyOfManifest(file.work.manifest);
    if (works.has(key)) throw new StateError('Malformed', `${path} is a second Work for ${key}`);
    works.set(key, file);
  }
  const order = readOrderFiles(store, files, earlier?.order?.values());
  return { commit, stamp, time, settings, works, ...(order.size > 0 && { order }) };
}
