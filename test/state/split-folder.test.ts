import { expect, test, vi } from 'vitest';
import { ObjectStore } from '../../src/git/object-store.js';
import { writeFolder, writeFolders } from '../../src/state/paths.js';

/** Enough for two levels of subfolders. */
const NAMES = Array.from({ length: 5000 }, (_, n) => `file-${n}`);

/** Writes the files under works/, and gives that folder's tree beside the one that a writer without a memory makes. */
function write(store, contents) {
  const entries = [...contents].map(([name, text]) => ({ name, mode: '100644', oid: store.writeBlob(text) }));
  const root = writeFolders(
    store,
    entries.map(({ name, oid }) => ({ path: ['works', name], oid })),
  );
  return { tree: store.readTree(root)[0].oid, fresh: writeFolder(new ObjectStore(), entries) };
}

test('a large folder that is written again rewrites only the subfolder that changed', () => {
  const [store, contents] = [new ObjectStore(), new Map(NAMES.map((name) => [name, 'one']))];
  write(store, contents);
  const writeTree = vi.spyOn(store, 'writeTree');
  write(store, contents.set('file-7', 'two'));
  const withFiles = writeTree.mock.calls.filter(([entries]) => entries[0].mode === '100644');
  expect(withFiles).toHaveLength(1);
});

test.each([
  ['a file is edited', (contents) => contents.set('file-7', 'two')],
  ['a file is added', (contents) => contents.set('new', 'one')],
  ['a file is removed', (contents) => contents.delete('file-7')],
  ['it loses a level of subfolders', (contents) => NAMES.slice(1000).forEach((name) => contents.delete(name))],
  ['the store has dropped its trees', (_, store) => store.retain([])],
])('a large folder has the tree that it would have if written afresh, after %s', (_, change) => {
  const [store, contents] = [new ObjectStore(), new Map(NAMES.map((name) => [name, 'one']))];
  write(store, contents);
  change(contents, store);
  const { tree, fresh } = write(store, contents);
  expect(tree).toBe(fresh);
  expect(store.hasWholeTree(tree)).toBe(true);
});

test('a large folder is forgotten once a tree has been written without it', () => {
  const [store, contents] = [new ObjectStore(), new Map(NAMES.slice(0, 300).map((name) => [name, 'one']))];
  write(store, contents);
  write(store, new Map([['only', 'one']]));
  const writeTree = vi.spyOn(store, 'writeTree');
  write(store, contents);
  const withFiles = writeTree.mock.calls.filter(([entries]) => entries[0].mode === '100644');
  expect(withFiles.flatMap(([entries]) => entries)).toHaveLength(300);
});
