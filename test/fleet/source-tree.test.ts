import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { loadSource } from '../../src/fleet/loading.js';
import { pruneTree, sourceFilesOf } from '../../src/fleet/source-tree.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { writeFiles } from '../../src/git/trees.js';
import { readDirectory } from '../../src/source/directory.js';
import { usePrograms } from '../source/programs.js';

usePrograms();

async function example(name) {
  const dir = fileURLToPath(new URL(`../../examples/${name}`, import.meta.url));
  return Object.fromEntries((await readDirectory(dir)).map(({ path }) => [path, readFileSync(`${dir}/${path}`)]));
}

describe('a pruned source tree', () => {
  it.each([
    ['helm', 'charts/', { 'charts/gateway/files/logo.png': 'Helm is given this' }],
    ['kustomize', 'base/', {}],
  ])(
    'of the %s example keeps what the build reads, ignored or not, and loads to the same',
    async (name, ignored, more) => {
      const needed = { ...(await example(name)), ...more, '.gitmadaignore': `${ignored}\nvideos/\n` };
      const store = new ObjectStore();
      const treeOf = (files) =>
        writeFiles(store, new Map(Object.entries<any>(files).map(([path, data]) => [path, store.writeBlob(data)])));
      const whole = treeOf({ ...needed, 'videos/demo.yaml': 'unread', 'notes.txt': 'unread' });

      const loaded = await loadSource(sourceFilesOf(store, whole));
      expect(loaded.usable.source.templates.size).toBeGreaterThan(0);
      const pruned = pruneTree(store, whole, loaded.used);
      expect(pruned).toBe(treeOf(needed));
      expect((await loadSource(sourceFilesOf(store, pruned))).usable.source).toEqual(loaded.usable.source);
    },
  );
});
