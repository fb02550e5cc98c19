import { GitError } from '../../../src/git/errors.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import type { GitObject, Oid } from '../../../src/git/objects/codec.js';
import { planPack } from '../../../src/git/pack/plan.js';
import { checkUpdates } from '../../../src/git/protocol/push-format.js';
import type { FetchRequest, PushRequest, PushResult, RefUpdate, Remote } from '../../../src/git/remote.js';
import { listFiles, writeFiles } from '../../../src/git/trees.js';

export interface RefChange extends RefUpdate {
  readonly actor: string;
}

export interface Received extends GitObject {
  readonly actor: string;
  readonly oid: Oid;
}

export interface RepositorySnapshot {
  readonly refs: ReadonlyMap<string, Oid>;
  readonly objects: ReadonlySet<Oid>;
}

export interface CommitOptions {
  /** Default: `user`. */
  readonly actor?: string;
  readonly message?: string;
  /** Milliseconds since 1970. Default: 0. */
  readonly time?: number;
  /** Default: the commit that the ref points to. Any other parent makes this a force-push. */
  readonly parents?: readonly Oid[];
}

const OK: PushResult = { ok: true };
const refused = (reason: string): PushResult => ({ ok: false, reason });

/** A git server in memory. It never collects garbage. test/contract compares it with real git. */
export class MemoryRepository {
  /**
   * The objects that clients can fetch. Everything that one of them refers to, including history, is also in the set.
   */
  #held = new Set<Oid>();
  /** The objects received in pushes. Git keeps those of a refused ref too, unless no ref of the push was complete. */
  readonly #arrived = new Set<Oid>();
  /** The refs at each version of the repository. The entries are never modified. */
  readonly #history: ReadonlyMap<string, Oid>[] = [new Map()];
  readonly #refListeners: ((change: RefChange) => void)[] = [];
  readonly #objectListeners: ((object: Received) => void)[] = [];

  /** As a pre-receive hook: if it returns false, the whole push is declined. */
  accepts: (updates: readonly RefUpdate[]) => boolean = () => true;

  /**
   * `store` has every object that the repository ever had, for checks to read, and may be shared with other repositories.
   * A restore only hides objects from clients.
   */
  constructor(
    readonly url = 'memory://repository',
    readonly store = new ObjectStore(),
  ) {}

  /** Each call does all its work before it returns its promise. */
  remote(actor: string): Remote {
    const call = async <T>(signal: AbortSignal | undefined, work: () => T) => (signal?.throwIfAborted(), work());
    return {
      url: this.url,
      listRefs: (names, signal) => call(signal, () => this.listRefs(names)),
      fetch: (store, request, signal) => call(signal, () => this.#fetch(store, request)),
      push: (store, request, signal) => call(signal, () => this.preparePush(actor, store, request)()),
    };
  }

  /** Called for each ref that moved, once the whole push has landed. */
  onRef(listener: (change: RefChange) => void): void {
    this.#refListeners.push(listener);
  }

  /** Calls the listener for each new object in a push, even if the push is refused. */
  onObject(listener: (object: Received) => void): void {
    this.#objectListeners.push(listener);
  }

  get refs(): ReadonlyMap<string, Oid> {
    return this.#history[this.version];
  }

  /** Rises by one with each push, commit or restore that moves a ref. */
  get version(): number {
    return this.#history.length - 1;
  }

  /** What `Remote.listRefs` gives, or gave at an earlier version. */
  listRefs(names: readonly string[], version = this.version): Map<string, Oid> {
    const asked = (ref: string) => names.some((name) => (name.endsWith('/') ? ref.startsWith(name) : ref === name));
    return new Map([...this.#history[version]].filter(([ref]) => asked(ref)).sort(([a], [b]) => (a < b ? -1 : 1)));
  }

  /**
   * Packs the objects now, as the real remote does, and returns a function that delivers the push. The caller may prune
   * its store in between.
   */
  preparePush(actor: string, store: ObjectStore, request: PushRequest): () => Map<string, PushResult> {
    checkUpdates(request.updates);
    const pack = Array.from(planPack(store, request).objects, ([oid, object]) => ({ ...object, oid, actor }));
    return () => this.#receive(actor, pack, request);
  }

  /** Commits exactly these files to a ref, such as `refs/heads/main`. */
  commit(ref: string, files: Readonly<Record<string, string>>, options: CommitOptions = {}): Oid {
    const { actor = 'user', message = 'Change the source\n', time = 0 } = options;
    const head = this.refs.get(ref);
    const blobs = new Map(Object.entries(files).map(([path, text]) => [path, this.store.writeBlob(text)]));
    const oid = this.store.writeCommit({
      tree: writeFiles(this.store, blobs),
      parents: options.parents ?? (head ? [head] : []),
      message,
      author: { name: actor, email: `${actor}@example.com` },
      time,
    });
    this.setRef(ref, oid, actor);
    return oid;
  }

  /** Forces a ref to any commit in `store`, or deletes it. */
  setRef(ref: string, to: Oid | undefined, actor = 'user'): void {
    const commits = new Set(to ? [to] : []);
    for (const commit of commits) {
      if (!this.#held.has(commit)) for (const parent of this.store.readCommit(commit).parents) commits.add(parent);
    }
    for (const oid of this.store.reachable(commits, this.#held)) {
      this.#held.add(oid);
      for (const listener of this.#objectListeners) listener({ ...this.store.read(oid), oid, actor });
    }
    this.#move(actor, [{ ref, from: this.refs.get(ref), to }]);
  }

  /** The files of a commit, or of the commit that a ref is at. None if there is no such ref. */
  files(refOrCommit: string): Record<string, string> {
    const commit = refOrCommit.startsWith('refs/') ? this.refs.get(refOrCommit) : refOrCommit;
    const entries = commit ? listFiles(this.store, this.store.readCommit(commit).tree) : [];
    return Object.fromEntries(entries.map(({ path, oid }) => [path, this.store.readBlob(oid).toString()]));
  }

  snapshot(): RepositorySnapshot {
    return { refs: this.refs, objects: new Set(this.#held) };
  }

  /** Restores a backup, which also removes later objects. Listeners are not called. */
  restore({ refs, objects }: RepositorySnapshot): void {
    this.#history.push(refs);
    this.#held = new Set(objects);
    this.#arrived.clear();
  }

  #fetch(store: ObjectStore, { wants }: FetchRequest): void {
    const missing = wants.filter((oid) => !store.hasWholeCommit(oid));
    const isHere = (oid: Oid) => this.#held.has(oid) || this.#arrived.has(oid);
    const unknown = missing.find((oid) => !isHere(oid));
    if (unknown) throw new GitError('MissingObject', `Could not fetch from ${this.url}. not our ref ${unknown}`);
    const objects = [...this.store.reachable(missing)].filter((oid) => !store.has(oid));
    if (!objects.every(isHere)) throw new GitError('Protocol', `Could not fetch from ${this.url}. It is corrupt.`);
    for (const oid of objects) {
      const { type, data } = this.store.read(oid);
      store.write(type, data);
    }
  }

  #receive(actor: string, pack: readonly Received[], { updates, atomic }: PushRequest): Map<string, PushResult> {
    // Where git would not compare old values itself, the real remote first reads the refs, and sends only the updates
    // that can still succeed.
    const isAllOrNone = atomic && updates.length > 1;
    const results = new Map<string, PushResult>();
    for (const update of updates) {
      if (update.to && !(isAllOrNone && update.from)) continue;
      const result = this.#compare(update);
      if (!result.ok || !update.from) results.set(update.ref, result);
    }
    const open = updates.filter(({ ref }) => !results.has(ref));
    const isDoomed = () => atomic && [...results.values()].some(({ ok }) => !ok);

    const fresh: Oid[] = [];
    for (const object of isDoomed() || !open.some(({ to }) => to) ? [] : pack) {
      if (this.#held.has(object.oid)) continue;
      if (!this.store.has(object.oid)) this.store.write(object.type, object.data);
      if (!this.#arrived.has(object.oid)) fresh.push(object.oid);
      this.#arrived.add(object.oid);
      for (const listener of this.#objectListeners) listener(object);
    }
    if (open.length > 0 && !isDoomed() && !this.accepts(open)) {
      for (const oid of fresh) this.#arrived.delete(oid);
      for (const { ref } of open) results.set(ref, refused('pre-receive hook declined'));
      return results;
    }
    let isAnyConnected = false;
    for (const update of open) {
      const needed = update.to ? this.#newObjectsOf(update.to) : [];
      isAnyConnected ||= needed !== undefined;
      for (const oid of needed ?? []) this.#held.add(oid);
      results.set(update.ref, needed ? this.#compare(update) : refused('missing necessary objects'));
    }
    if (!isAnyConnected) for (const oid of fresh) this.#arrived.delete(oid);
    if (isDoomed())
      for (const { ref } of open) if (results.get(ref)?.ok) results.set(ref, refused('atomic push failure'));
    const accepted = updates.filter(({ ref }) => results.get(ref)?.ok);
    this.#move(actor, accepted);
    return results;
  }

  #compare({ ref, from }: RefUpdate): PushResult {
    const now = this.refs.get(ref);
    return now === from ? OK : refused(`stale: the ref is ${now ? `at ${now}` : 'gone'}`);
  }

  /** What a commit and its history add to the repository. Undefined if some of that has not arrived. */
  #newObjectsOf(tip: Oid): Oid[] | undefined {
    const commits = new Set([tip]);
    for (const commit of commits) {
      if (this.#held.has(commit)) continue;
      if (!this.#arrived.has(commit)) return undefined;
      for (const parent of this.store.readCommit(commit).parents) commits.add(parent);
    }
    const objects = [...this.store.reachable(commits, this.#held)];
    return objects.every((oid) => this.#arrived.has(oid)) ? objects : undefined;
  }

  #move(actor: string, updates: readonly RefUpdate[]): void {
    const moves = updates.filter(({ from, to }) => from !== to);
    if (moves.length === 0) return;
    const refs = new Map(this.refs);
    for (const { ref, to } of moves) {
      if (to) refs.set(ref, to);
      else refs.delete(ref);
    }
    this.#history.push(refs);
    for (const move of moves) for (const listener of this.#refListeners) listener({ ...move, actor });
  }
}
