// Starting git for every request was most of the cost of the hub's tests. A plain bare repository is only ref files and
// loose objects, so these helpers read and write those directly. Real git takes over as soon as a test has made the
// repository special: with hooks, configuration or packs, or by moving it away.
import { existsSync, mkdirSync, readFileSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { deflateSync, inflateSync } from 'node:zlib';
import { refFilter } from '../../src/git/ref-names.js';

const CONFIG = '[core]\n\tbare = true\n\tfsync = none\n[receive]\n\tautogc = false\n';

/** As `git init --bare --initial-branch=main`. */
export function initBare(path) {
  for (const folder of ['objects/pack', 'refs/heads']) mkdirSync(join(path, folder), { recursive: true });
  writeFileSync(join(path, 'HEAD'), 'ref: refs/heads/main\n');
  writeFileSync(join(path, 'config'), CONFIG);
}

function readIfThere(file) {
  try {
    return readFileSync(file);
  } catch (error) {
    if (error.code === 'ENOENT') return undefined;
    throw error;
  }
}

const objectFile = (path, oid) => join(path, 'objects', oid.slice(0, 2), oid.slice(2));

const isPlain = (path) =>
  String(readIfThere(join(path, 'config'))) === CONFIG &&
  !existsSync(join(path, 'packed-refs')) &&
  readdirSync(join(path, 'objects/pack')).length === 0;

/** A push may be deleting refs and their folders meanwhile. */
function looseRefs(path, folder = 'refs') {
  let entries = [];
  try {
    entries = readdirSync(join(path, folder), { withFileTypes: true });
  } catch (error) {
    if (error.code !== 'ENOENT') throw error;
  }
  return entries.flatMap((entry) => {
    const ref = `${folder}/${entry.name}`;
    if (entry.isDirectory()) return looseRefs(path, ref);
    const tip = ref.endsWith('.lock') ? undefined : readIfThere(join(path, ref));
    return tip ? [[ref, String(tip).trim()]] : [];
  });
}

/** Copies a commit with its files into the store. Returns false if the repository lacks any of them. */
function loadCommit(path, store, commit) {
  const wanted = new Set([commit]);
  for (const oid of wanted) {
    if (!store.has(oid)) {
      const file = readIfThere(objectFile(path, oid));
      if (!file) return false;
      const bytes = inflateSync(file);
      store.write(bytes.toString('latin1', 0, bytes.indexOf(' ')), bytes.subarray(bytes.indexOf(0) + 1));
    }
    const { type } = store.read(oid);
    if (type === 'commit') wanted.add(store.readCommit(oid).tree);
    if (type === 'tree' && !store.hasWholeTree(oid)) for (const entry of store.readTree(oid)) wanted.add(entry.oid);
  }
  return true;
}

/** The same remote, with listings and fetches read from disk where possible. Every push still goes to real git. */
export function withDirectReads(remote) {
  const path = remote.url;
  return {
    url: path,
    push: (...args) => remote.push(...args),
    async listRefs(names, signal) {
      await nextTurn(undefined, { signal });
      if (!isPlain(path)) return remote.listRefs(names, signal);
      const isAsked = refFilter(names);
      const refs = looseRefs(path).filter(([ref]) => isAsked(ref));
      return new Map(refs.sort(([a], [b]) => (a < b ? -1 : 1)));
    },
    async fetch(store, request, signal) {
      await nextTurn(undefined, { signal });
      if (isPlain(path) && request.wants.every((commit) => loadCommit(path, store, commit))) return;
      await remote.fetch(store, request, signal);
    },
  };
}

/** Like `withDirectReads`, and pushes are written to disk too unless the repository has hooks. */
export function withDirectPushes(remote) {
  const path = remote.url;
  return {
    ...withDirectReads(remote),
    async push(store, request, signal) {
      await nextTurn(undefined, { signal });
      const isCurrent = ({ ref, from }) => readIfThere(join(path, ref))?.toString().trim() === from;
      // Real git also words the refusal of a push that loses its compare-and-swap.
      if (!isPlain(path) || existsSync(join(path, 'hooks')) || !request.updates.every(isCurrent))
        return remote.push(store, request, signal);
      for (const { ref, to } of request.updates) setRef(path, store, ref, to);
      return new Map(request.updates.map(({ ref }) => [ref, { ok: true }]));
    },
  };
}

function setRef(path, store, ref, to) {
  const commits = new Set(to ? [to] : []);
  const isNew = (oid) => store.has(oid) && !existsSync(objectFile(path, oid));
  for (const commit of commits) if (isNew(commit)) store.readCommit(commit).parents.forEach((oid) => commits.add(oid));
  for (const oid of [...store.reachable(commits)].filter(isNew)) {
    const { type, data } = store.read(oid);
    write(objectFile(path, oid), deflateSync(Buffer.concat([Buffer.from(`${type} ${data.length}\0`), data])));
  }
  if (to) write(join(path, ref), `${to}\n`);
  else rmSync(join(path, ref), { force: true });
}

/** By a rename, as git does, so that a git process that is running never reads half a file. */
function write(file, data) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(`${file}.lock`, data);
  renameSync(`${file}.lock`, file);
}
