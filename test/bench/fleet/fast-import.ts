import assert from 'node:assert/strict';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ObjectStore } from '../../../src/git/object-store.js';
import { openRemote } from '../../../src/git/open.js';
import { listFiles } from '../../../src/git/trees.js';
import { LEDGER_REF, WORK_REFS } from '../../../src/state/refs.js';
import { git, secondsOf } from './rig.js';

/** The ledger and the work branches, fetched whole. */
export async function published({ url }) {
  const [remote, store] = [openRemote(url), new ObjectStore()];
  const refs = await remote.listRefs([LEDGER_REF, WORK_REFS]);
  await remote.fetch(store, { wants: [...refs.values()], haves: [] });
  return { store, trees: new Map([...refs].map(([ref, tip]) => [ref, store.readCommit(tip).tree])) };
}

/**
 * The fastest `git fast-import` stream found for these trees: each blob once, similar blobs adjacent so that they
 * become deltas, and each cluster as a difference from the first. Its commits are unsigned.
 */
export function streamOf({ store, trees }) {
  const blobsByPath = new Map();
  const commits = [];
  let first;
  for (const [ref, tree] of [...trees].sort(([a], [b]) => Number(a === LEDGER_REF) - Number(b === LEDGER_REF))) {
    const base = ref === LEDGER_REF ? undefined : first;
    const files = listFiles(store, tree).filter(({ path, oid }) => base?.files.get(path) !== oid);
    for (const { path, oid } of files) blobsByPath.set(path, (blobsByPath.get(path) ?? new Set()).add(oid));
    first ??= { tree, files: new Map(files.map(({ path, oid }) => [path, oid])) };
    commits.push(
      `commit ${ref}\ncommitter bench <bench@gitmada.invalid> 0 +0000\ndata 0\n`,
      base ? `M 040000 ${base.tree} ""\n` : '',
      files.map(({ path, mode, oid }) => `M ${mode} ${oid} ${path}\n`).join(''),
    );
  }
  const blobs = [...new Set([...blobsByPath.values()].flatMap((oids) => [...oids]))].map((oid) => store.readBlob(oid));
  return [...blobs.map((data) => `blob\ndata ${data.length}\n${data}\n`), ...commits].join('');
}

/** Times `git fast-import` and `git push` into a repository that holds the source, as the hub's did. */
export async function timeFastImport(rig, stream, trees) {
  const [repository, local] = [await rig.repository(), join(rig.dir, 'imported')];
  await git(rig.dir, ['init', '--quiet', '--bare', local]);
  const seconds = await secondsOf(async () => {
    await git(local, ['fast-import', '--quiet'], stream);
    await git(local, ['push', '--quiet', repository.url, 'refs/heads/gitmada/*']);
  });
  const pushed = await git(repository.path, ['for-each-ref', '--format=%(refname) %(tree)', 'refs/heads/gitmada/']);
  assert.deepEqual(new Set(pushed.trim().split('\n')), new Set([...trees].map((entry) => entry.join(' '))));
  for (const path of [local, repository.path]) await rm(path, { recursive: true });
  return seconds;
}
