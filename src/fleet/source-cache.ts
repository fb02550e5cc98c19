import { type Diagnostic, errorAt } from '../api/diagnostics.js';
import type { Ledger, SourcePin } from '../api/ledger/ledger.js';
import type { Source } from '../api/source/source.js';
import { stableTrees } from '../decide/features/rollouts/section.js';
import { GitError } from '../git/errors.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { findEntry } from '../git/trees.js';
import type { ChartAccess } from '../runtime/chart-access.js';
import type { SourceFile } from '../source/files/source-file.js';
import { SourceLoader } from '../source/loader.js';
import type { PinnedSource } from './fleet-state.js';
import { type LoadedSource, loadSource } from './loading.js';
import { pruneTree, sourceFilesOf } from './source-tree.js';

export interface SourceReadResult {
  /** Absent if the source has errors. */
  readonly pinned?: PinnedSource;
  readonly diagnostics: readonly Diagnostic[];
}

interface CachedSource {
  readonly tree: Oid;
  readonly loaded: LoadedSource;
  /** `tree` reduced to the files that the load used. A ledger stores this tree, not the whole one. */
  pruned?: Oid;
}

/** Loads sources from git trees, and keeps the recent ones, since a load may run Helm and Kustomize. */
export class SourceCache {
  readonly #loader: SourceLoader;
  /**
   * Most recently used first. Has room for the source of each Rollout's last completed revision, plus two: while the
   * source branch's tip is refused, the hub loads both that tip and the last good commit at every step.
   */
  #sources: CachedSource[] = [];
  #pastSourceCount = 0;

  /** `lastLedger` returns the last ledger that was read. */
  constructor(
    private readonly store: ObjectStore,
    private readonly lastLedger: () => Ledger | undefined,
    chartAccess?: ChartAccess,
  ) {
    this.#loader = new SourceLoader({ chartAccess });
  }

  /** The source in the folder `path` of a fetched commit. */
  async atCommit(commit: Oid, path: string): Promise<SourceReadResult> {
    const folder = findEntry(this.store, this.store.readCommit(commit).tree, path);
    if (folder?.mode !== '040000') {
      const message = `The source commit has no folder "${path}". Check --path. To have no resources, keep the folder with a Fleet in it.`;
      return { diagnostics: [errorAt(undefined, 'MissingPath', message)] };
    }
    const { pinned, diagnostics } = await this.atPin({ commit, tree: folder.oid });
    // A new commit is refused while one of its Charts cannot be downloaded. Only the source that the ledger already
    // pins may be used without some Charts.
    return { pinned: pinned?.source.unavailableCharts ? undefined : pinned, diagnostics };
  }

  async atPin(pin: SourcePin): Promise<SourceReadResult> {
    const known = this.#sources.find(({ tree, pruned }) => tree === pin.tree || pruned === pin.tree);
    const isReusable = known && !known.loaded.diagnostics.some(({ transient }) => transient);
    const cached: CachedSource = isReusable ? known : { tree: pin.tree, loaded: await this.#load(pin.tree) };
    this.#sources = [cached, ...this.#sources.filter((each) => each !== known).slice(0, 1 + this.#pastSourceCount)];
    const { usable, partial, used, diagnostics } = cached.loaded;
    // Build the pruned tree, or rebuild it: the store's garbage collection drops it if no pushed ledger refers to it.
    if (used && !(cached.pruned && this.store.hasWholeTree(cached.pruned)))
      cached.pruned = pruneTree(this.store, pin.tree, used);
    const source = usable ?? partial;
    return { pinned: source && { ...source, pin: { ...pin, tree: cached.pruned ?? pin.tree } }, diagnostics };
  }

  /** By tree id: the source of each Rollout's last completed revision. A source that no longer loads is left out. */
  async pastSources(ledger: Ledger | undefined): Promise<Map<Oid, Source>> {
    const sources = new Map<Oid, Source>();
    const trees = ledger ? stableTrees(ledger.rollouts.values()) : [];
    this.#pastSourceCount = trees.length;
    for (const tree of trees) {
      const { pinned } = await this.atPin({ commit: '', tree });
      if (pinned) sources.set(tree, pinned.source);
    }
    return sources;
  }

  async #load(tree: Oid): Promise<LoadedSource> {
    let files: SourceFile[];
    try {
      files = sourceFilesOf(this.store, tree);
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      return { diagnostics: [errorAt(undefined, 'UnreadableTree', error.message)] };
    }
    const ledger = this.lastLedger();
    const isStored =
      ledger !== undefined && (tree === ledger.source?.tree || stableTrees(ledger.rollouts.values()).includes(tree));
    return loadSource(files, this.#loader, { isStored });
  }
}
