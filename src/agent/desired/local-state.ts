import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { loadSnapshot, saveSnapshot } from '../../git/objects/snapshot-file.js';

/**
 * The last accepted work commit, saved on disk so that a restarted agent can enforce it without a network. During a
 * rolling update two agents share the directory, so only the leader may call `save`.
 */
export interface LocalState {
  load(store: ObjectStore): Promise<Oid | undefined>;
  save(store: ObjectStore, commit: Oid): Promise<void>;
}

export async function openStateDir(dir: string, cluster: string): Promise<LocalState> {
  const base = join(dir, encodeURIComponent(cluster));
  await mkdir(dir, { recursive: true, mode: 0o700 });
  return {
    load: (store) => loadSnapshot(`${base}.pack`, store),
    save: (store, commit) => saveSnapshot(`${base}.pack`, store, commit),
  };
}
