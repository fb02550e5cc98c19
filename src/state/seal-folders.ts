import type { Seal, Seals } from '../api/protocol/secrets.js';
import type { WorkFile } from '../api/protocol/work.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid, TreeEntry } from '../git/objects/codec.js';
import { writeJson } from './format.js';
import { resourcePath, writeFolder } from './paths.js';

/**
 * A Secret with more sealed Works than this gets its own folder under the ledger's `sealed/`, which is reused while the
 * Secret is unchanged. In the ledger's `works/`, which is split into subfolders by hash, they would be spread over
 * every subfolder, and each decision would list them all again. Readers look Works up by id, so they find them in
 * either place.
 */
const MAX_SEALS_IN_WORKS = 8;

/** The files and folders that store a ledger's seals. */
export interface StoredSeals {
  /** One record for each sealed object, under `seals/`. */
  readonly files: { path: string[]; oid: Oid }[];
  /** The sealed Works that the caller must add to `works/`. */
  readonly works: WorkFile[];
  /** The tree entry for `sealed/`, or none if no Secret has its own folder. */
  readonly folders: TreeEntry[];
}

const written = new WeakMap<ReadonlyMap<string, Seal>, { record: Oid; folder?: Oid }>();

/**
 * Writes a ledger's seals to the store. A Secret whose seals are unchanged since the last call is not written again.
 */
export function writeSeals(store: ObjectStore, seals: Seals = new Map()): StoredSeals {
  const [files, works, folders]: [StoredSeals['files'], WorkFile[], TreeEntry[]] = [[], [], []];
  for (const [secret, sealed] of seals) {
    let stored = written.get(sealed);
    if (!stored || !store.has(stored.record) || (stored.folder && !store.hasWholeTree(stored.folder))) {
      const record = writeJson(store, { secret, clusters: Object.fromEntries(sealed) });
      written.set(
        sealed,
        (stored = { record, folder: sealed.size > MAX_SEALS_IN_WORKS ? writeWorks(store, sealed) : undefined }),
      );
    }
    const [namespace, kind, ownName] = resourcePath(secret);
    const name = kind === 'Secret' ? ownName : `${kind}_${ownName}`;
    files.push({ path: ['seals', namespace, `${name}.json`], oid: stored.record });
    if (stored.folder) folders.push({ name: `${namespace}_${name}`, mode: '040000', oid: stored.folder });
    else works.push(...[...sealed.values()].map(({ file }) => file));
  }
  const top = folders.length > 0 ? [{ name: 'sealed', mode: '040000' as const, oid: writeFolder(store, folders) }] : [];
  return { files, works, folders: top };
}

function writeWorks(store: ObjectStore, sealed: ReadonlyMap<string, Seal>): Oid {
  const works = new Map([...sealed.values()].map(({ file }) => [file.id, file]));
  return writeFolder(
    store,
    [...works].map(([id, file]) => ({
      name: `${id}.yaml`,
      mode: '100644',
      oid: store.has(id) ? id : store.writeBlob(file.text),
    })),
  );
}
