import { randomUUID } from 'node:crypto';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { loadSnapshot, saveSnapshot } from '../../git/objects/snapshot-file.js';

/** What an agent keeps across its own restarts. Losing it is harmless. */
export interface LocalState {
  /** The same for each agent that starts from this state. */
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
