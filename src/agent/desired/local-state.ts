import { randomUUID } from 'node:crypto';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { loadSnapshot, saveSnapshot } from '../../git/objects/snapshot-file.js';

/** The last accepted work commit, saved on disk so that a restarted agent can enforce it without a network. */
export interface LocalState {
  /**
   * Identifies the state directory. It is part of the Lease's holder name, so an agent can recognise its own crashed
   * predecessor.
   */
  readonly id: string;
  load(store: ObjectStore): Promise<Oid | undefined>;
  save(store: ObjectStore, commit: Oid): Promise<void>;
}

export async function openStateDir(dir: string, cluster: string): Promise<LocalState> {
  const base = join(dir, encodeURIComponent(cluster));
  await mkdir(dir, { recursive: true, mode: 0o700 });
  let id = await readFile(`${base}.id`, 'utf8').catch(() => '');
  if (!/^[0-9a-f]{8}$/.test(id)) await writeFile(`${base}.id`, (id = randomUUID().slice(0, 8)));
  return {
    id,
    load: (store) => loadSnapshot(`${base}.pack`, store),
    save: (store, commit) => saveSnapshot(`${base}.pack`, store, commit),
  };
}
