import { randomUUID } from 'node:crypto';
import { mkdir, open, readFile, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { deflateSync } from 'node:zlib';
import { GitError } from '../errors.js';
import type { ObjectStore } from '../object-store.js';
import { readPack, storeCommits } from '../pack/reader.js';
import { deflate, writePack } from '../pack/writer.js';
import type { Oid } from './codec.js';

/** Distinguishes this process's temporary files from those left behind by a crash. */
const RUN_ID = randomUUID();

/**
 * Caches each object's compressed form for as long as the store holds the object. Without this, compressing 1,000
 * unchanged Works again took a third of the agent's time for one change.
 */
const deflated = new WeakMap<Buffer, Buffer>();
const LARGE_BYTES = 64 * 1024;
/** Large objects that hardly compress, such as sealed Secrets. They are saved as they are, and need no cached copy. */
const incompressible = new WeakSet<Buffer>();

function deflateOnce(data: Buffer): Buffer {
  if (incompressible.has(data)) return deflateSync(data, { level: 0, chunkSize: data.length + LARGE_BYTES });
  const cached = deflated.get(data);
  if (cached) return cached;
  const result = deflate(data);
  if (data.length < LARGE_BYTES) deflated.set(data, result);
  else if (result.length > data.length / 2) incompressible.add(data);
  // The result is a view of a buffer as large as the object, so keep a copy instead.
  else deflated.set(data, Buffer.from(result));
  return result;
}

/**
 * Saves a commit and its files as one pack file, atomically: after a crash the file holds either the old commit or the
 * new one.
 */
export async function saveSnapshot(file: string, store: ObjectStore, commit: Oid): Promise<void> {
  if (!store.hasWholeCommit(commit))
    throw new GitError(
      'MissingObject',
      `Commit ${commit} cannot be saved to ${file}, because some of its files were not fetched.`,
    );
  const pack = writePack(store, store.reachable([commit]), deflateOnce);
  const temporary = `${file}.${RUN_ID}.${randomUUID()}.tmp`;
  await mkdir(dirname(file), { recursive: true });
  await removeLeftovers(file);
  try {
    await writeFile(temporary, pack, { mode: 0o600 });
    await sync(temporary, 'r+');
    await rename(temporary, file);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
  // Syncing the folder makes the rename survive a power cut. Windows and some network file systems cannot do this, so
  // errors are ignored.
  await sync(dirname(file), 'r').catch(() => undefined);
}

/**
 * Loads the saved commit into the store. Returns undefined if the file is missing or damaged, and throws on other I/O
 * errors.
 */
export async function loadSnapshot(file: string, store: ObjectStore): Promise<Oid | undefined> {
  try {
    const objects = readPack(await readFile(file), store);
    const commits = [...objects].filter(([, { type }]) => type === 'commit').map(([oid]) => oid);
    if (commits.length !== 1) return undefined;
    storeCommits(store, objects, commits);
    return commits[0];
  } catch (error) {
    if (error instanceof GitError || (error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

async function removeLeftovers(file: string): Promise<void> {
  for (const name of await readdir(dirname(file))) {
    const isLeftover = name.startsWith(`${basename(file)}.`) && name.endsWith('.tmp') && !name.includes(RUN_ID);
    if (isLeftover) await rm(join(dirname(file), name), { force: true });
  }
}

async function sync(path: string, flags: string): Promise<void> {
  const handle = await open(path, flags);
  try {
    await handle.sync();
  } finally {
    await handle.close();
  }
}
