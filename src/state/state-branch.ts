// `gitmada/state` holds the work and status commits of every cluster that uses the gateway. A tree cannot refer to a
// commit, so each is stored as a file with the commit's signed text, beside a folder that is the commit's tree. Hashing
// that text gives the commit back, with its id and signature.
import { z } from 'zod';
import { clusterNameSchema } from '../api/source/schemas/names.js';
import { SweptCache } from '../base/collections.js';
import { GitError } from '../git/errors.js';
import type { ObjectStore } from '../git/object-store.js';
import { type Oid, TREE_MODE, type TreeEntry, decodeCommit, isOid } from '../git/objects/codec.js';
import { parseTrailers } from '../git/objects/trailers.js';
import { findEntry } from '../git/trees.js';
import { writeStateCommit } from './commits.js';
import { FORMAT_VERSION, StateError, readHeader, writeJson } from './format.js';
import { SplitFolderWriter } from './split-folder.js';

const HEADER_FILE = 'state.json';
const CLUSTERS = 'clusters';
const EARLIER = 'earlier';
const COMMIT_SUFFIX = '.commit';
/** Enough subfolders for 16 million clusters. */
const MAX_SPLIT_DEPTH = 4;

/** One cluster's commits. */
export interface ClusterCommits {
  readonly work?: Oid;
  /** Work commits before `work` that the agent may still fetch, in no particular order. */
  readonly earlier: readonly Oid[];
  readonly status?: Oid;
}

/** What a commit of the branch says about its push. These are trailers, so that a sign of life costs one git object. */
export interface StateStamp {
  /** Rises with each commit, also when the branch restarts without a parent. */
  readonly serial: number;
  /** By the hub's clock. */
  readonly time: number;
  /** The ledger commit that was pushed with this one, or before it. */
  readonly ledgerCommit?: Oid;
  /** The id of the hub process, if it serves the gateway. Only such a commit is a sign of life. */
  readonly gateway?: string;
  /** The last time at which a hub could vouch for the liveness in the ledger, by that hub's clock. Others keep it. */
  readonly watchedAt?: number;
  /** Clusters with a newer report than the stored one, which the hub holds back because the host refused a push. */
  readonly held?: readonly string[];
  /** How many milliseconds before `time` each of the hub's other recent pushes ended. */
  readonly recentPushes: readonly number[];
  /** About how many bytes the branch has gained since it last restarted. */
  readonly bytes: number;
}

/** Writes the branch's trees. Use one instance throughout: it rewrites only the clusters whose entry is a new object. */
export class StateTreeWriter {
  readonly #folder = new SplitFolderWriter();
  readonly #written = new WeakMap<ClusterCommits, TreeEntry>();

  /** The store must hold every commit with its files. */
  write(store: ObjectStore, clusters: ReadonlyMap<string, ClusterCommits>): Oid {
    const entries = [...clusters].flatMap(([cluster, commits]) =>
      commits.work === undefined && commits.status === undefined ? [] : this.#entryOf(store, cluster, commits),
    );
    return store.writeTree([
      { name: HEADER_FILE, mode: '100644', oid: writeJson(store, { formatVersion: FORMAT_VERSION }) },
      ...(entries.length > 0 ? [folder(CLUSTERS, this.#folder.write(store, entries))] : []),
    ]);
  }

  #entryOf(store: ObjectStore, cluster: string, commits: ClusterCommits): TreeEntry {
    const known = this.#written.get(commits);
    // The store drops trees that were never pushed, so the last tree may be gone.
    if (known && store.hasWholeTree(known.oid)) return known;
    const stored = (name: string, commit: Oid | undefined): TreeEntry[] =>
      commit === undefined
        ? []
        : [
            { name: name + COMMIT_SUFFIX, mode: '100644', oid: store.writeBlob(store.read(commit).data) },
            folder(name, store.readCommit(commit).tree),
          ];
    const earlier = [...new Set(commits.earlier)].flatMap((commit) => stored(commit, commit));
    const tree = store.writeTree([
      ...stored('work', commits.work),
      ...stored('status', commits.status),
      ...(earlier.length > 0 ? [folder(EARLIER, store.writeTree(earlier))] : []),
    ]);
    const entry = folder(cluster, tree);
    this.#written.set(commits, entry);
    return entry;
  }
}

const folder = (name: string, oid: Oid): TreeEntry => ({ name, mode: TREE_MODE, oid });

/** Reads the branch's trees. Use one instance throughout: a cluster that has not changed keeps its entry, by `===`. */
export class StateTreeReader {
  readonly #known = new SweptCache<{ commits?: ClusterCommits }>();

  /**
   * Puts every cluster's commits into the store, and returns them by cluster. The caller must keep them from the store's
   * garbage collection, and check their signatures. Throws a StateError.
   */
  read(store: ObjectStore, commit: Oid): Map<string, ClusterCommits> {
    try {
      const { tree } = store.readCommit(commit);
      readHeader(store, tree, HEADER_FILE, z.object({}));
      const top = findEntry(store, tree, CLUSTERS);
      const clusters = new Map<string, ClusterCommits>();
      for (const { name, oid } of top ? clusterFolders(store, top, new Set()) : []) {
        if (!clusterNameSchema.safeParse(name).success || clusters.has(name))
          throw malformed(name, 'is not the folder of one cluster');
        const known = this.#known.get(`${name} ${oid}`, () => ({}));
        if (!known.commits || !allCommits(known.commits).every((each) => store.has(each)))
          known.commits = readCluster(store, name, oid);
        clusters.set(name, known.commits);
      }
      this.#known.sweep();
      return clusters;
    } catch (error) {
      throw error instanceof GitError ? new StateError('Malformed', error.message, { cause: error }) : error;
    }
  }
}

export function allCommits({ work, earlier, status }: ClusterCommits): Oid[] {
  return [work ?? [], earlier, status ?? []].flat();
}

/** `seen` stops a few trees that list each other many times from expanding to billions of folders. */
function clusterFolders(store: ObjectStore, { name, oid }: TreeEntry, seen: Set<Oid>, depth = 0): TreeEntry[] {
  if (depth > MAX_SPLIT_DEPTH || seen.has(oid)) throw malformed(name, 'is nested too deeply, or occurs twice');
  seen.add(oid);
  return store
    .readTree(oid)
    .flatMap((entry) => (entry.name.startsWith('_') ? clusterFolders(store, entry, seen, depth + 1) : entry));
}

function readCluster(store: ObjectStore, path: string, tree: Oid): ClusterCommits {
  const commits = readCommits(store, path, tree);
  const earlier = findEntry(store, tree, EARLIER);
  return {
    work: commits.get('work'),
    earlier: earlier ? [...readCommits(store, `${path}/${EARLIER}`, earlier.oid).values()] : [],
    status: commits.get('status'),
  };
}

/** By name, the commits that one folder stores. */
function readCommits(store: ObjectStore, path: string, tree: Oid): Map<string, Oid> {
  const entries = new Map(store.readTree(tree).map((entry) => [entry.name, entry]));
  const commits = new Map<string, Oid>();
  for (const [file, { oid }] of entries) {
    if (!file.endsWith(COMMIT_SUFFIX)) continue;
    const name = file.slice(0, -COMMIT_SUFFIX.length);
    const [text, files] = [store.readBlob(oid), entries.get(name)];
    if (files?.mode !== TREE_MODE || files.oid !== decodeCommit(text).tree)
      throw malformed(`${path}/${name}`, `does not hold the files that ${file} names`);
    commits.set(name, store.write('commit', text));
  }
  return commits;
}

function malformed(path: string, problem: string): StateError {
  return new StateError('Malformed', `${JSON.stringify(path)} in ${CLUSTERS}/ ${problem}`);
}

/** Without `previous`, the branch restarts. It also does so after HISTORY_LIMIT commits. */
export function writeStateBranchCommit(
  store: ObjectStore,
  { tree, previous, stamp }: { tree: Oid; previous: Oid | undefined; stamp: StateStamp },
): Oid {
  const { serial, time, ledgerCommit, gateway, watchedAt, held = [], recentPushes, bytes } = stamp;
  const isUnchanged = previous !== undefined && store.has(previous) && store.readCommit(previous).tree === tree;
  const trailers = {
    'Gitmada-Serial': String(serial),
    'Gitmada-Time': new Date(time).toISOString(),
    ...(ledgerCommit !== undefined && { 'Gitmada-Ledger': ledgerCommit }),
    ...(gateway !== undefined && { 'Gitmada-Gateway': gateway }),
    ...(watchedAt !== undefined && { 'Gitmada-Watched': new Date(watchedAt).toISOString() }),
    ...(held.length > 0 && { 'Gitmada-Held': held.join(' ') }),
    ...(recentPushes.length > 0 && { 'Gitmada-Pushes': recentPushes.map((ms) => Math.floor(ms)).join(' ') }),
    'Gitmada-Bytes': String(Math.round(bytes)),
  };
  const subject = isUnchanged ? 'The hub is running' : 'Store the work and status of the gateway';
  return writeStateCommit(store, { role: 'hub', subject, tree, previous, trailers, now: time });
}

/** A trailer that is missing or malformed reads as nothing, or as zero. */
export function readStateStamp(store: ObjectStore, commit: Oid): StateStamp {
  const { message, time } = store.readCommit(commit);
  const trailers = parseTrailers(message);
  const counts = (name: string): number[] =>
    (trailers.get(name) ?? '').split(' ').flatMap((text) => (/^\d{1,15}$/.test(text) ? Number(text) : []));
  const timeOf = (name: string): number | undefined => {
    const parsed = Date.parse(trailers.get(name) ?? '');
    return parsed > 0 ? parsed : undefined;
  };
  const ledgerCommit = trailers.get('Gitmada-Ledger') ?? '';
  return {
    serial: counts('Gitmada-Serial')[0] ?? 0,
    time: timeOf('Gitmada-Time') ?? time,
    ledgerCommit: isOid(ledgerCommit) ? ledgerCommit : undefined,
    gateway: /^[\w-]{1,64}$/.exec(trailers.get('Gitmada-Gateway') ?? '')?.[0],
    watchedAt: timeOf('Gitmada-Watched'),
    held: trailers.get('Gitmada-Held')?.split(' '),
    recentPushes: counts('Gitmada-Pushes'),
    bytes: counts('Gitmada-Bytes')[0] ?? 0,
  };
}
