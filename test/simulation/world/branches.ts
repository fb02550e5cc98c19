import { comparePositions } from '../../../src/api/protocol/work.js';
import { ensure } from '../../../src/base/collections.js';
import type { ObjectStore } from '../../../src/git/object-store.js';
import { findEntry } from '../../../src/git/trees.js';
import { STATE_REF, WORK_REFS, clusterOfRef, statusRef, workRef } from '../../../src/state/refs.js';
import { readWorkStamp } from '../../../src/state/work-branch.js';
import type { MemoryRepository, RefChange } from '../model/repository.js';
import type { World } from './world.js';

type Refs = ReadonlyMap<string, string>;
type Listener = (change: RefChange) => void;

/**
 * The clusters' work, status and heartbeat refs as the git hosts have them: as refs of a repository, or as folders of
 * `gitmada/state`. While a cluster moves it has both, and the one that was written last counts.
 */
export class Branches {
  readonly store: ObjectStore;
  readonly #refs = new Map<string, string>();
  readonly #byStateCommit = new Map<string, Refs>();
  /** The pod that pushed each report to a gateway. */
  readonly #authors = new Map<string, string>();
  readonly #onHost: Listener[] = [];
  readonly #onServed: Listener[] = [];

  constructor(private readonly world: World) {
    this.store = world.repository.store;
    for (const repository of world.repositories)
      repository.onRef((change) => {
        if (change.ref === STATE_REF) this.#onState(change);
        else if (clusterOfRef(change.ref) !== undefined) this.#move(change, true);
      });
  }

  get refs(): Refs {
    return this.#refs;
  }

  /** Called when a ref has moved on a git host. For a report, `actor` is the agent, even if a hub took it there. */
  onRef(listener: Listener): void {
    this.#onHost.push(listener);
  }

  /** Like `onRef`, but a report to a gateway counts when it is acknowledged, whether or not it ever reaches the host. */
  onServed(listener: Listener): void {
    this.#onServed.push(listener);
  }

  /** The refs in a commit of `gitmada/state`. Default: those that the host has now. */
  inState(commit = this.world.repository.refs.get(STATE_REF)): Refs {
    return commit ? ensure(this.#byStateCommit, commit, () => refsIn(this.store, commit)) : new Map();
  }

  /** Whether the cluster's work branch is in `gitmada/state`. */
  isOnGateway(cluster: string): boolean {
    const work = this.#refs.get(workRef(cluster));
    return work !== undefined && work === this.inState().get(workRef(cluster));
  }

  noteAuthor(report: string, pod: string): void {
    this.#authors.set(report, pod);
  }

  noteAcknowledged(change: RefChange): void {
    for (const listener of this.#onServed) listener(change);
  }

  /** Call after a repository was restored, which calls no listener. */
  reread(): void {
    const known = this.#places().flatMap((refs) => [...refs.keys()].filter((ref) => clusterOfRef(ref) !== undefined));
    for (const ref of new Set([...this.#refs.keys(), ...known])) {
      const tips = this.#places().flatMap((refs) => refs.get(ref) ?? []);
      if (!tips.includes(this.#refs.get(ref))) this.#set(ref, tips[0]);
    }
  }

  #places(): Refs[] {
    return [this.inState(), ...this.world.repositories.map(({ refs }: MemoryRepository) => refs)];
  }

  #set(ref: string, tip: string | undefined): void {
    if (tip) this.#refs.set(ref, tip);
    else this.#refs.delete(ref);
  }

  #onState({ from, to, actor }: RefChange): void {
    const { world } = this;
    const [before, after] = [from, to].map((commit): Refs => (commit ? this.inState(commit) : new Map()));
    for (const ref of new Set([...before.keys(), ...after.keys()])) {
      const tip = after.get(ref);
      if (tip === before.get(ref)) continue;
      world.note(`  which has ${ref} at ${tip?.slice(0, 8) ?? 'nothing'}`);
      world.lastChangeAt = world.scheduler.now;
      const author = actor === 'nemesis' ? undefined : this.#authors.get(tip);
      this.#move({ ref, from: before.get(ref), to: tip, actor: author ?? actor }, author === undefined);
    }
  }

  /** A push to the place that a cluster has just left may land after a later one to its new place. */
  #isOvertaken({ ref, from, to }: RefChange): boolean {
    const current = this.#refs.get(ref);
    if (!ref.startsWith(WORK_REFS) || !to || !current || from === current) return false;
    const [pushed, shown] = [to, current].map((commit) => readWorkStamp(this.store, commit));
    return comparePositions(pushed, shown) < 0 && this.#places().some((refs) => refs.get(ref) === current);
  }

  #move(change: RefChange, isNewToAgents: boolean): void {
    const { ref, to, actor } = change;
    if (this.#isOvertaken(change)) {
      for (const listener of this.#onHost) listener(change);
      return;
    }
    const from = this.#refs.get(ref);
    const elsewhere = to ? undefined : this.#places().find((refs) => refs.has(ref));
    this.#set(ref, to ?? elsewhere?.get(ref));
    if (elsewhere || from === to) return;
    const listeners = isNewToAgents ? [...this.#onHost, ...this.#onServed] : this.#onHost;
    for (const listener of listeners) listener({ ref, from, to, actor });
  }
}

/** Reads the format that docs/internals/formats.md describes, without the product's reader. */
function refsIn(store: ObjectStore, commit: string): Refs {
  const refs = new Map<string, string>();
  const clusters = findEntry(store, store.readCommit(commit).tree, 'clusters');
  for (const { name: cluster, oid: folder } of clusters ? store.readTree(clusters.oid) : []) {
    const files = { 'work.commit': workRef(cluster), 'status.commit': statusRef(cluster) };
    for (const { name, oid } of store.readTree(folder))
      if (files[name]) refs.set(files[name], store.write('commit', store.readBlob(oid)));
  }
  return refs;
}
