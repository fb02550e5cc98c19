import assert from 'node:assert/strict';
import { GitError } from '../../../src/git/errors.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { decodeCommit, isOid } from '../../../src/git/objects/codec.js';
import { splitSignature, withSignature } from '../../../src/git/objects/signature.js';
import { formatMessage, parseTrailers } from '../../../src/git/objects/trailers.js';
import { findEntry, listFiles } from '../../../src/git/trees.js';
import { mutateBytes, mutateList, mutateText } from '../harness/mutate.js';
import type { Target } from '../harness/target.js';
import { gitSamples } from './git-samples.js';

const ofType = (wanted: string) => (dir: string) =>
  [...gitSamples(dir).objects.values()].filter(({ type }) => type === wanted).map(({ data }) => data);

const commit: Target = {
  corpus: (dir) => ofType('commit')(dir).flatMap((data) => [data, withSignature(data, 'one\ntwo\n')]),
  mutate: (random, seeds) =>
    Buffer.from(mutateText(random, `${random.pick(seeds)}`, ['tree ', 'parent ', '\ngpgsig ', ': '])),
  extremes: {
    '100,000 parents': ([seed]) => Buffer.from(`parent ${'a'.repeat(40)}\n`.repeat(100_000) + seed),
    '100,000 trailers': ([seed]) =>
      Buffer.from(seed + Array.from({ length: 100_000 }, (_, n) => `K${n}: v\n`).join('')),
    'an author of a million spaces': ([seed]) => Buffer.from(`author ${' '.repeat(1e6)}\n${seed}`),
  },
  giants: {
    'a message of 200 MiB of line breaks': ([seed]) => Buffer.concat([seed, Buffer.alloc(200 * 2 ** 20, 'a\n')]),
    '200 MiB of headers': ([seed]) => Buffer.concat([Buffer.alloc(200 * 2 ** 20, 'a\n'), seed]),
  },
  errors: [GitError],
  read: (data) => decodeCommit(data),
  use({ tree, parents, message, time }, data) {
    assert.ok([tree, ...parents].every(isOid));
    new Date(time).toISOString();
    assert.ok((splitSignature(data)?.payload.length ?? 0) <= data.length);
    const trailers = new Map([...parseTrailers(message)].filter(([, value]) => !/[\r\0]/.test(value)));
    assert.deepEqual(parseTrailers(formatMessage('Subject', Object.fromEntries(trailers))), trailers);
  },
};

/** A placeholder for the id of the previous tree in the input. */
const BELOW = '<the tree before it>';
const folders = (...names: string[]) => Buffer.from(names.map((name) => `40000 ${name}\0${BELOW}`).join(''));
const NAMES = ['..', '.', '.git', '.GIT ', 'git~1', 'a/b', '\\', '100644 ', '160000 ', '120000 ', '40000 '];

/** A list of trees, of which the last is the root. */
const tree: Target = {
  corpus: (dir) => ({ seeds: ofType('tree')(dir), samples: gitSamples(dir) }),
  cost: 2,
  mutate: (random, { seeds }) =>
    mutateList(random, [random.pick<Buffer>(seeds), folders('a', random.pick(['b', 'c', ...NAMES]))], (data) =>
      mutateBytes(random, data, NAMES),
    ),
  extremes: {
    '20,000 levels': () => [Buffer.alloc(0), ...Array(20_000).fill(folders('a'))],
    'a name of a million dots': () => [Buffer.alloc(0), folders(`.git${'.'.repeat(1e6)}x`)],
  },
  giants: {
    'forty trees that name a trillion': () => [Buffer.alloc(0), ...Array(40).fill(folders('a', 'b'))],
    '400,000 long paths': ({ seeds }) => [seeds[0], ...Array(17).fill(folders('a'.repeat(230), 'b'.repeat(230)))],
    'one tree of 200 MiB': () => [Buffer.alloc(29 * 7e6, `100644 a\0${'a'.repeat(20)}`)],
  },
  errors: [GitError],
  read(trees, { samples }) {
    const store = new ObjectStore();
    for (const { type, data } of samples.objects.values()) store.write(type, data);
    let root = store.writeTree([]);
    for (const data of trees) {
      const linked = () => data.toString('latin1').replaceAll(BELOW, () => Buffer.from(root, 'hex').toString('latin1'));
      root = store.write('tree', data.includes(BELOW) ? Buffer.from(linked(), 'latin1') : data);
    }
    store.hasWholeTree(root);
    findEntry(store, root, 'a/a/b');
    return listFiles(store, root);
  },
  use(files) {
    for (const { path } of files) assert.doesNotMatch(path, /(^|\/)(\.{0,2}|\.git)(\/|$)/i);
  },
};

export const objectTargets = { commit, tree };
