// Checks what an agent pushes. Its trees end up in `gitmada/state`, so anything that a git host might refuse, or that
// another cluster owns, must be kept out here.
import { sum } from '../../base/collections.js';
import { GitError } from '../../git/errors.js';
import { formatMib } from '../../git/limits.js';
import { ObjectStore } from '../../git/object-store.js';
import {
  type GitObject,
  type ObjectType,
  type Oid,
  TREE_MODE,
  decodeCommit,
  decodeTree,
  encodeTree,
} from '../../git/objects/codec.js';
import { HEADER_BYTES } from '../../git/pack/format.js';
import { planPack } from '../../git/pack/plan.js';
import { readPack } from '../../git/pack/reader.js';
import { packObjects } from '../../git/pack/writer.js';
import type { StatusPush } from '../service.js';

/** A report has at most 59 files and folders, and one about 1,000 Works takes about 0.3 MiB. */
export const REPORT_LIMITS = {
  bytes: 16 * 2 ** 20,
  /** Parsed, a value takes up to 50 times its bytes. A Work has about 20. */
  values: 1_000_000,
  entries: 128,
  depth: 2,
  commitBytes: 8192,
  treeBytes: 16_384,
} as const;

/** No name that means something to git, such as `.gitmodules`, or that a file system reads as another. */
const SAFE_NAME = /^[a-z\d][a-z\d.-]{0,63}$/;

/** Why a push is refused. */
export class BadReport extends Error {
  override readonly name = 'BadReport';
}

/**
 * Returns the commit `to` and everything under it. Each object must come from the pack, or from `previous`, the cluster's
 * current status commit. The same goes for delta bases. Otherwise an agent that knew the id of another cluster's file
 * could put that in its report, and fetch it. Throws BadReport.
 */
export function readReportPack(
  pack: Buffer,
  to: Oid,
  store: ObjectStore,
  previous: Oid | undefined,
): Map<Oid, GitObject> {
  // An entry costs far more to read than its few bytes suggest. Deltas, the commit and the root are on top of the files.
  if (pack.length >= HEADER_BYTES && pack.readUInt32BE(8) > 2 * REPORT_LIMITS.entries)
    throw new BadReport(`the push has more than ${2 * REPORT_LIMITS.entries} objects`);
  const own = storeWithOnly(previous, store);
  try {
    // A delta counts once as itself, and once as the object that it makes.
    const pushed = readPack(pack, own, { limit: 2 * REPORT_LIMITS.bytes, used: 0 });
    return collect(to, (oid) => pushed.get(oid) ?? (own.has(oid) ? own.read(oid) : undefined));
  } catch (error) {
    if (!(error instanceof GitError)) throw error;
    throw error.reason === 'TooLarge' ? tooLarge() : new BadReport('unpacker error: the pack is damaged or incomplete');
  }
}

/**
 * What a report adds to the hub's push: its changes, compressed. The agent's own pack may be far smaller, with deltas that
 * the hub would not find.
 */
export function packedSize(store: ObjectStore, { from, to, objects }: StatusPush): number {
  const own = storeWithOnly(from, store);
  for (const [oid, object] of objects) own.adopt(oid, object);
  const plan = planPack(own, { updates: [{ ref: '', from, to }] }, { withParents: false });
  return packObjects(plan.objects, plan).length;
}

function storeWithOnly(commit: Oid | undefined, store: ObjectStore): ObjectStore {
  const own = new ObjectStore();
  for (const oid of store.reachable(commit === undefined ? [] : [commit])) own.adopt(oid, store.read(oid));
  return own;
}

/** Whether the gateway would have taken this status commit from an agent. */
export function isStorableReport(store: ObjectStore, commit: Oid): boolean {
  try {
    collect(commit, (oid) => (store.has(oid) ? store.read(oid) : undefined));
    return true;
  } catch (error) {
    if (error instanceof BadReport || error instanceof GitError) return false;
    throw error;
  }
}

const tooLarge = (): BadReport =>
  new BadReport(`the report is larger than ${formatMib(REPORT_LIMITS.bytes)}. Place fewer resources on this cluster`);

function collect(commit: Oid, find: (oid: Oid) => GitObject | undefined): Map<Oid, GitObject> {
  const objects = new Map<Oid, GitObject>();
  let [bytes, entryCount] = [0, 0];
  const files: Buffer[] = [];
  const take = (oid: Oid, type: ObjectType, maxBytes = Infinity): Buffer => {
    const object = find(oid);
    if (object?.type !== type) throw new BadReport(`unpacker error: the push lacks the ${type} ${oid}`);
    if (object.data.length > maxBytes) throw new BadReport(`a ${type} of the report is over ${maxBytes} bytes`);
    // A file that is listed twice counts twice, since the hub parses it twice.
    if ((bytes += object.data.length) > REPORT_LIMITS.bytes) throw tooLarge();
    objects.set(oid, object);
    return object.data;
  };
  const takeTree = (oid: Oid, depth: number): void => {
    const data = take(oid, 'tree', REPORT_LIMITS.treeBytes);
    const entries = decodeTree(data);
    if (depth > REPORT_LIMITS.depth || (entryCount += entries.length) > REPORT_LIMITS.entries)
      throw new BadReport(`the report has over ${REPORT_LIMITS.entries} files, or over ${REPORT_LIMITS.depth} levels`);
    const isPlain = entries.every(
      ({ name, mode }) => SAFE_NAME.test(name) && (mode === '100644' || mode === TREE_MODE),
    );
    if (!isPlain || !encodeTree(entries).equals(data))
      throw new BadReport('the report may hold only folders and regular files, sorted, with plain lower-case names');
    for (const { mode, oid: child } of entries) {
      if (mode === TREE_MODE) takeTree(child, depth + 1);
      else files.push(take(child, 'blob'));
    }
  };
  takeTree(decodeCommit(take(commit, 'commit', REPORT_LIMITS.commitBytes)).tree, 1);
  if (bytes > REPORT_LIMITS.values && sum(files.map(countValues)) > REPORT_LIMITS.values)
    throw new BadReport(`the report has over ${REPORT_LIMITS.values} values. Place fewer resources on this cluster`);
  return objects;
}

const [COMMA, OPEN_LIST, OPEN_OBJECT] = Buffer.from(',[{');

/** At least as many as the JSON values in a file. */
function countValues(data: Buffer): number {
  let count = 0;
  for (let at = 0; at < data.length; at++) {
    const byte = data[at];
    if (byte === COMMA || byte === OPEN_LIST || byte === OPEN_OBJECT) count++;
  }
  return count;
}
