import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';

/** The most commits that a search goes back through. Each step back costs one small fetch. */
export const ANCESTRY_LIMIT = 500;

/**
 * Answers whether one source commit is an ancestor of another, by fetching commits one step back at a time. To save
 * memory, only the parent ids of each commit are kept.
 */
export class Ancestry {
  readonly #store = new ObjectStore();
  readonly #parents = new Map<Oid, readonly Oid[]>();
  #haves: readonly Oid[] = [];

  constructor(readonly remote: Remote) {}

  /** The newest commit at or before `head` whose id starts with `prefix`. */
  async find(head: Oid, prefix: string, signal?: AbortSignal): Promise<Oid | undefined> {
    for await (const generation of this.#generations(head, signal)) {
      const found = generation.find((commit) => commit.startsWith(prefix));
      if (found) return found;
    }
    return undefined;
  }

  /** Whether `commit` is `head` or one of its ancestors. */
  async contains(head: Oid, commit: Oid, signal?: AbortSignal): Promise<boolean> {
    // Usually `head` is only a commit or two older than `commit`. Walking back from `commit` as well finds that out at
    // once, without searching the whole history of `head`.
    const fromCommit = this.#generations(commit, signal);
    for await (const generation of this.#generations(head, signal)) {
      if (generation.includes(commit)) return true;
      const next = await fromCommit.next();
      if (!next.done && next.value.includes(head)) return false;
    }
    return false;
  }

  async *#generations(head: Oid, signal?: AbortSignal): AsyncGenerator<readonly Oid[], void> {
    const seen = new Set([head]);
    for (let generation = [head]; generation.length > 0 && seen.size <= ANCESTRY_LIMIT;) {
      yield generation;
      const wants = generation.filter((commit) => !this.#parents.has(commit));
      if (wants.length > 0) {
        await this.remote.fetch(this.#store, { wants, haves: this.#haves }, signal);
        for (const commit of wants) this.#parents.set(commit, this.#store.readCommit(commit).parents);
        this.#store.retain((this.#haves = wants));
      }
      generation = [...new Set(generation.flatMap((commit) => this.#parents.get(commit) ?? []))].filter(
        (parent) => !seen.has(parent),
      );
      for (const commit of generation) seen.add(commit);
    }
  }
}
