import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { readCommit } from 'isomorphic-git';
import { beforeAll, describe, expect, it } from 'vitest';
import { ObjectStore } from '../../../src/git/object-store.js';
import { type TreeEntry, hashObject, isEntryName } from '../../../src/git/objects/codec.js';
import { loadSnapshot, saveSnapshot } from '../../../src/git/objects/snapshot-file.js';
import { formatMessage, parseTrailers } from '../../../src/git/objects/trailers.js';
import { findEntry, listFiles, writeFiles } from '../../../src/git/trees.js';
import { author, commitFiles, git, gitBytes, temporaryFolder } from '../fixtures.js';

const dir = temporaryFolder();
const because = (reason: string) => expect.objectContaining({ reason });
const rawEntry = (head: string, oid: string) =>
  Buffer.concat([Buffer.from(`${head}\0`, 'latin1'), Buffer.from(oid, 'hex')]);
beforeAll(() => git(dir, 'init', '-q', '-b', 'main'));

describe('trees', () => {
  it('get the id that stock git gives them', async () => {
    const store = new ObjectStore();
    const [blob, tree] = [store.writeBlob('é'), store.writeTree([])];
    const entries: TreeEntry[] = [
      ...['a0', 'a.b', 'a-', '😀', '\uffee', 'é', 'with space'].map((name) => ({
        name,
        mode: '100644' as const,
        oid: blob,
      })),
      { name: 'a', mode: '040000', oid: tree },
      { name: 'run', mode: '100755', oid: blob },
      { name: 'link', mode: '120000', oid: blob },
      { name: 'with', mode: '160000', oid: '1'.repeat(40) },
    ];
    const types: Record<string, string> = { '040000': 'tree', '160000': 'commit' };
    const listing = entries.map(({ mode, oid, name }) => `${mode} ${types[mode] ?? 'blob'} ${oid}\t${name}\0`).join('');
    const oid = store.writeTree(entries);
    expect(oid).toBe((await gitBytes(dir, ['mktree', '-z', '--missing'], listing)).toString().trim());
    expect(new Set(store.readTree(oid))).toEqual(new Set(entries));
    expect(blob).toBe((await gitBytes(dir, ['hash-object', '--stdin'], 'é')).toString().trim());
  });

  it('list and find the files they were written from', () => {
    const name = fc.string({ unit: 'grapheme', minLength: 1, maxLength: 3 }).filter(isEntryName);
    const path = fc
      .tuple(fc.array(name, { maxLength: 3 }), name)
      .map(([folders, file]) => [...folders, `${file}.yaml`].join('/'));
    const property = fc.property(fc.uniqueArray(path), (paths) => {
      const store = new ObjectStore();
      const tree = writeFiles(store, new Map(paths.map((each) => [each, store.writeBlob(each)])));
      expect(listFiles(store, tree).map((file) => file.path)).toEqual(paths.toSorted());
      for (const each of paths) expect(findEntry(store, tree, `./${each}`)?.oid).toBe(hashObject('blob', each));
      for (const each of paths) expect(findEntry(store, tree, `${each}/x`)).toBeUndefined();
      for (const self of ['', '.']) expect(findEntry(store, tree, self)?.oid).toBe(tree);
    });
    fc.assert(property, { seed: 1 });
  });

  it.each(['', 'a//b', '/a', '../a', 'a/.', '.git/config', '.GIT', 'git~1', '.git. ', '.g\u200cit', 'a\0b', 'x/y'])(
    'refuse the path %j beside the file x',
    (path) => {
      expect(() => commitFiles(new ObjectStore(), { x: '', [path]: '' })).toThrow(because('InvalidInput'));
    },
  );

  it('read old modes and names that are not UTF-8', () => {
    const store = new ObjectStore();
    const oid = store.writeBlob('');
    const tree = store.write('tree', rawEntry('100664 caf\xe9', oid));
    expect(listFiles(store, tree)).toEqual([{ path: 'caf\ufffd', mode: '100644', oid }]);
  });

  it('refuse to list a malformed tree or one that leads outside', () => {
    const store = new ObjectStore();
    const oid = store.writeBlob('');
    const trees = ['100644 ..', '100644 a/b', '777 a', 'a'].map((head) => rawEntry(head, oid));
    for (const data of [...trees, rawEntry('100644 a', oid).subarray(0, -1)]) {
      expect(() => listFiles(store, store.write('tree', data))).toThrow(because('Corrupt'));
    }
  });

  it.each([
    [10, 10],
    [1, 20_000],
  ])('refuse to list %i folders repeated over %i levels', (width, depth) => {
    const store = new ObjectStore();
    let oid = store.writeTree([]);
    for (let level = 0; level < depth; level++) {
      oid = store.writeTree(Array.from({ length: width }, (_, index) => ({ name: `${index}`, mode: '040000', oid })));
    }
    expect(store.hasWholeTree(oid)).toBe(true);
    expect(() => listFiles(store, oid)).toThrow(because('TooLarge'));
  });

  it('refuse to list long paths that come to a gigabyte', () => {
    const store = new ObjectStore();
    let oid = store.writeTree([]);
    for (let level = 0; level < 17; level++)
      oid = store.writeTree(['a', 'b'].map((letter) => ({ name: letter.repeat(230), mode: '040000', oid })));
    expect(() => listFiles(store, oid)).toThrow(because('TooLarge'));
  });
});

describe('commits', () => {
  it('are refused if huge, as trees are, and read a date that overflows as 1970', () => {
    const store = new ObjectStore();
    const read = (rest) => store.readCommit(store.write('commit', `tree ${store.writeTree([])}\n${rest}`));
    expect(read(`committer A <a@b> ${'9'.repeat(20)} +0000\n\nm`).time).toBe(0);
    expect(() => read('\n'.repeat(2 ** 24))).toThrow(because('TooLarge'));
    const entry = rawEntry('100644 a', store.writeBlob(''));
    const tree = store.write('tree', Buffer.alloc(entry.length * 1_000_001, entry));
    expect(() => store.readTree(tree)).toThrow(because('TooLarge'));
  });

  it('read a signed merge as isomorphic-git does', async () => {
    const store = new ObjectStore();
    await git(dir, 'commit', '--allow-empty', '-m', 'one');
    await git(dir, 'commit', '--allow-empty', '-m', 'two');
    const merge = await git(dir, 'commit-tree', '-p', 'HEAD', '-p', 'HEAD~', '-m', 'Mérge', '-m', 'tree x', 'HEAD:');
    const signature = '\ngpgsig -----BEGIN SSH SIGNATURE-----\n \n parent abc\n -----END SSH SIGNATURE-----\n\n';
    const signed = (await gitBytes(dir, ['cat-file', 'commit', merge])).toString().replace('\n\n', signature);
    await gitBytes(dir, ['hash-object', '-w', '-t', 'commit', '--stdin'], signed);
    const oid = store.write('commit', signed);
    const { commit } = await readCommit({ fs, dir, oid });
    expect(commit.parent).toHaveLength(2);
    expect(store.readCommit(oid)).toEqual({
      tree: commit.tree,
      parents: commit.parent,
      message: 'Mérge\n\ntree x\n',
      author,
      time: commit.committer.timestamp * 1000,
    });
  });

  it('refuse text that would forge a header', () => {
    const store = new ObjectStore();
    const commit = store.readCommit(commitFiles(store, {}));
    for (const change of [{ author: { name: 'a\nparent b', email: '' } }, { tree: 'x' }, { time: NaN }]) {
      expect(() => store.writeCommit({ ...commit, ...change })).toThrow(because('InvalidInput'));
    }
  });

  it('carry trailers that stock git reads', async () => {
    const message = formatMessage('Subject: not a trailer', { Cluster: 'a: b', 'Gitmada-Sequence': '7' });
    expect(Object.fromEntries(parseTrailers(message))).toEqual({ Cluster: 'a: b', 'Gitmada-Sequence': '7' });
    const parsed = await gitBytes(dir, ['interpret-trailers', '--parse'], message);
    expect(parsed.toString()).toBe('Cluster: a: b\nGitmada-Sequence: 7\n');
    expect(parseTrailers(formatMessage('Subject: only', {})).size).toBe(0);
    expect(() => formatMessage('s', { Cluster: 'a\nSequence: 9' })).toThrow(because('InvalidInput'));
    expect(() => formatMessage('s\n\nSequence: 9', {})).toThrow(because('InvalidInput'));
  });
});

describe('the store', () => {
  it('retains only the given commits, and forgets that the others were whole', () => {
    const store = new ObjectStore();
    const old = commitFiles(store, { 'a/shared': 'shared', b: 'old' });
    const oldCommit = store.readCommit(old);
    const current = commitFiles(store, { 'a/shared': 'shared', b: 'new' }, [old]);
    expect(store.hasWholeCommit(old)).toBe(true);
    store.retain([current, '1'.repeat(40)]);
    expect(store.size).toBe(5);
    expect(store.hasWholeCommit(current)).toBe(true);
    expect(() => store.readTree(oldCommit.tree)).toThrow(because('MissingObject'));
    expect(store.hasWholeCommit(store.writeCommit(oldCommit))).toBe(false);
  });

  it('keeps its own copy, and checks types', () => {
    const store = new ObjectStore();
    const data = Buffer.from('abc');
    const oid = store.writeBlob(data);
    data.fill(0);
    expect(store.readBlob(oid).toString()).toBe('abc');
    expect(() => store.readCommit(oid)).toThrow(because('Corrupt'));
  });
});

describe('a snapshot', () => {
  it('brings back the last commit saved', async () => {
    const file = join(dir, 'saved', 'work.pack');
    const [store, restarted] = [new ObjectStore(), new ObjectStore()];
    expect(await loadSnapshot(file, restarted)).toBeUndefined();
    const first = commitFiles(store, { a: '1' });
    const second = commitFiles(store, { a: '1', 'b/c': '' }, [first]);
    for (const commit of [first, second]) await saveSnapshot(file, store, commit);
    expect(await loadSnapshot(file, restarted)).toBe(second);
    expect(restarted.hasWholeCommit(second)).toBe(true);
    expect(fs.readdirSync(join(dir, 'saved'))).toEqual(['work.pack']);
  });

  it('reads as nothing when cut or changed at any byte', async () => {
    const file = join(dir, 'damaged.pack');
    const [store, restarted] = [new ObjectStore(), new ObjectStore()];
    await saveSnapshot(file, store, commitFiles(store, { a: '1' }));
    const pack = fs.readFileSync(file);
    for (let offset = 0; offset < pack.length; offset++) {
      for (const damaged of [pack.subarray(0, offset), pack.with(offset, pack[offset] ^ 1)]) {
        fs.writeFileSync(file, damaged);
        expect(await loadSnapshot(file, restarted)).toBeUndefined();
      }
    }
    expect(restarted.size).toBe(0);
  });
});
