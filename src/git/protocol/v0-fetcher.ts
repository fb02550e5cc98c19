// In protocol version 0 a server may give out only the commits that its refs point to, as stock git does over ssh. An
// older commit is then fetched as part of the history of a ref.
import { GitError } from '../errors.js';
import type { ObjectStore } from '../object-store.js';
import type { GitObject, Oid } from '../objects/codec.js';
import { PartialFetch } from '../pack/partial-fetch.js';
import { readPack, storeCommits } from '../pack/reader.js';
import type { FetchRequest } from '../remote.js';
import type { GitTransport } from '../transport/types.js';
import { decodeFetch } from './fetch-format.js';
import { Fetcher } from './fetcher.js';
import { type Advertisement, fetchFormatV0 } from './v0.js';

/** Where a commit was seen: under this ref, with the tip at depth 1. The ref may have moved on since. */
interface Sighting {
  readonly ref: string;
  readonly depth: number;
}

/** Enough for the refs of a large fleet, several polls over. */
const REMEMBERED_SIGHTINGS = 20_000;
/** The fleet's branches start again after 1,000 commits. */
const GREATEST_DEPTH = 1024;
const DEPTH_FACTOR = 4;
const ANY_COMMIT = ['allow-reachable-sha1-in-want', 'allow-any-sha1-in-want'];

const isMissing = (error: unknown): boolean => error instanceof GitError && error.reason === 'MissingObject';

export class V0Fetcher {
  readonly #sightings = new Map<Oid, Sighting>();
  /** The refs that were asked for by their whole name, such as the source branch. */
  readonly #named = new Set<string>();
  #capabilities: ReadonlySet<string> = new Set();
  #fetcher: Fetcher | undefined;

  constructor(
    private readonly transport: GitTransport,
    private readonly advertise: (signal?: AbortSignal) => Promise<Advertisement>,
  ) {}

  noteCapabilities({ capabilities }: Advertisement): void {
    // The fetcher is kept if it can be, since it holds what a fetch that was cut off has brought.
    if ([...capabilities].join() !== [...this.#capabilities].join()) this.#fetcher = undefined;
    this.#capabilities = capabilities;
  }

  noteListing(names: readonly string[], refs: ReadonlyMap<string, Oid>): void {
    for (const name of names) if (refs.has(name)) this.#named.add(name);
    for (const [ref, oid] of refs) this.#note(oid, { ref, depth: 1 });
  }

  async fetch(store: ObjectStore, request: FetchRequest, signal?: AbortSignal): Promise<void> {
    const { wants, haves } = request;
    // Stock git names no capabilities while a repository is empty.
    if (this.#capabilities.size === 0 && (await this.advertise(signal)).refs.size === 0)
      throw new GitError('MissingObject', 'The repository is empty.');
    const fetcher = (this.#fetcher ??= new Fetcher(this.transport, fetchFormatV0(this.#capabilities)));
    try {
      await fetcher.fetch(store, request, signal);
    } catch (error) {
      if (!isMissing(error) || ANY_COMMIT.some((name) => this.#capabilities.has(name))) throw error;
      const { refs } = await this.advertise(signal);
      const tips = new Set(refs.values());
      const older = wants.filter((oid) => !tips.has(oid));
      if (older.length === 0 || !(await this.#fetchFromHistory(store, older, haves, refs, signal))) throw error;
      const rest = wants.filter((oid) => tips.has(oid));
      if (rest.length > 0) await fetcher.fetch(store, { ...request, wants: rest }, signal);
    }
    for (const oid of wants) this.#noteParents(store, oid);
  }

  /** Asks for more and more history, until it holds the commits. False if it never does. */
  async #fetchFromHistory(
    store: ObjectStore,
    wants: readonly Oid[],
    haves: readonly Oid[],
    refs: Advertisement['refs'],
    signal?: AbortSignal,
  ): Promise<boolean> {
    const sightings = wants.map((oid) => this.#sightings.get(oid));
    const unseen = this.#named.size > 0 ? [...this.#named] : [...refs.keys()];
    const names = new Set(sightings.flatMap((sighting) => sighting?.ref ?? []));
    if (sightings.includes(undefined)) for (const name of unseen) names.add(name);
    const tips = [...new Set([...names].flatMap((ref) => refs.get(ref) ?? []))];
    if (tips.length === 0) return false;

    const known = sightings.reduce((deepest, sighting) => Math.max(deepest, sighting?.depth ?? 1), 1);
    for (let depth = known + 1; ; depth *= DEPTH_FACTOR) {
      const format = fetchFormatV0(this.#capabilities, Math.min(depth, GREATEST_DEPTH));
      const answer = await this.transport.request('git-upload-pack', format.encodeCommits(tips, haves), signal);
      const objects = readPack(decodeFetch(answer, format), store);
      if (wants.every((oid) => objects.has(oid))) {
        storeOnly(store, objects, wants);
        return true;
      }
      const commits = [...objects.values()].filter(({ type }) => type === 'commit').length;
      const isWholeHistory = commits + haves.length < depth;
      if (isWholeHistory || depth >= GREATEST_DEPTH) return false;
    }
  }

  #noteParents(store: ObjectStore, commit: Oid): void {
    const seen = this.#sightings.get(commit);
    if (!seen) return;
    for (const parent of store.readCommit(commit).parents) this.#note(parent, { ...seen, depth: seen.depth + 1 });
  }

  #note(oid: Oid, sighting: Sighting): void {
    // A sighting only saves requests, and the next poll brings back those of the tips.
    if (this.#sightings.size >= REMEMBERED_SIGHTINGS) this.#sightings.clear();
    this.#sightings.set(oid, sighting);
  }
}

/** Leaves out the files of the other commits that came along. */
function storeOnly(store: ObjectStore, objects: ReadonlyMap<Oid, GitObject>, wants: readonly Oid[]): void {
  const kept = new PartialFetch();
  kept.add(objects, store);
  kept.missing(wants, store);
  storeCommits(store, kept.objects, wants);
}
