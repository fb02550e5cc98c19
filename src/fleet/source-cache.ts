import { type Diagnostic, errorAt } from '../api/diagnostics.js';
import type { Ledger, SourcePin } from '../api/ledger/ledger.js';
import { BUILDS_INDEX, type Builds } from '../api/source/builds.js';
import type { Cluster } from '../api/source/cluster.js';
import type { Source } from '../api/source/source.js';
import { digest, digestCached, sameJson } from '../base/json.js';
import { stableTrees } from '../decide/features/rollouts/section.js';
import { cachedPerObject } from '../decide/model/derived.js';
import { GitError } from '../git/errors.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { findEntry } from '../git/trees.js';
import type { LoadContext } from '../source/build/context.js';
import type { SourceFile } from '../source/files/source-file.js';
import { type LoaderOptions, SourceLoader } from '../source/loader.js';
import type { PinnedSource } from './fleet-state.js';
import type { FleetContext } from './load-context.js';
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
  /** Each of the `LoadRequest.key`s that gave this result. */
  keys: readonly string[];
  /** `tree` reduced to the files that the load used. A ledger stores this tree, not the whole one. */
  pruned?: Oid;
}

interface LoadRequest {
  readonly context: LoadContext;
  /** A digest of `context`. It is asked for only if the source has Charts, since nothing else depends on the context. */
  readonly key: () => string;
}

const idOfBuilds = cachedPerObject(({ files }: Builds) => digest(files.get(BUILDS_INDEX)?.toString() ?? ''));

const storedKey = (builds: Builds | undefined, clusters: readonly Cluster[] | undefined): string =>
  `stored ${builds && idOfBuilds(builds)} ${clusters && digestCached(clusters)}`;

const pastTreesOf = (ledger: Ledger | undefined): Oid[] => (ledger ? stableTrees(ledger.rollouts.values()) : []);

/**
 * Loads sources from git trees, and keeps the recent ones. The methods that take a FleetContext render Charts for the
 * fleet as it is now. The others read what a ledger stores, and run neither Helm nor Kustomize.
 */
export class SourceCache {
  readonly #loader: SourceLoader;
  /** Most recently used first. */
  #sources: CachedSource[] = [];
  #pastSourceCount = 0;
  readonly #byResult = new WeakMap<Source, CachedSource>();

  constructor(
    private readonly store: ObjectStore,
    options: LoaderOptions,
  ) {
    this.#loader = new SourceLoader(options);
  }

  /** The source that a ledger was decided from, as it was then. */
  async stored(pin: SourcePin, ledger: Ledger | undefined): Promise<SourceReadResult> {
    return this.#resultOf(await this.#stored(pin.tree, ledger), pin);
  }

  /** By tree id: the source of each Rollout's last completed revision. A source that no longer loads is left out. */
  async storedPastSources(ledger: Ledger | undefined): Promise<Map<Oid, Source>> {
    const trees = pastTreesOf(ledger);
    this.#pastSourceCount = trees.length;
    if (!ledger?.source || trees.length === 0) return new Map();
    const current = sourceOf(await this.#stored(ledger.source.tree, ledger));
    return this.#pastSources(trees, ledger.source.tree, current, (tree) =>
      this.#stored(tree, ledger, current?.clusters),
    );
  }

  /** The source in the folder `path` of a fetched commit. */
  async atCommit(commit: Oid, path: string, fleet: FleetContext): Promise<SourceReadResult> {
    const folder = findEntry(this.store, this.store.readCommit(commit).tree, path);
    if (folder?.mode !== '040000') {
      const message = `The source commit has no folder "${path}". Check --path. To have no resources, keep the folder with a Fleet in it.`;
      return { diagnostics: [errorAt(undefined, 'MissingPath', message)] };
    }
    const { pinned, diagnostics } = await this.atPin({ commit, tree: folder.oid }, fleet);
    // A new commit is refused while one of its Charts cannot be downloaded. Only the source that the ledger already
    // pins may be used without some Charts.
    return { pinned: pinned?.source.unavailableCharts ? undefined : pinned, diagnostics };
  }

  async atPin(pin: SourcePin, fleet: FleetContext): Promise<SourceReadResult> {
    const request = await this.#nextRequest(fleet, pin);
    const { pinned, diagnostics } = this.#resultOf(await this.#get(pin.tree, request), pin);
    if (!pinned) return { diagnostics };
    const { pastSources, toRetry } = await this.#nextPastSources(fleet, pinned.source, pinned.pin.tree);
    return { pinned: { ...pinned, pastSources }, diagnostics: [...diagnostics, ...toRetry] };
  }

  /** The source in a working directory, as the hub would load it if it were committed. */
  async inFiles(files: readonly SourceFile[], fleet: FleetContext): Promise<LoadedSource> {
    const loaded = await loadSource(files, this.#loader, (await this.#nextRequest(fleet)).context);
    const { usable } = loaded;
    if (!usable) return loaded;
    const { pastSources } = await this.#nextPastSources(fleet, usable.source);
    return { ...loaded, usable: { ...usable, pastSources } };
  }

  /** Writes a source's pruned tree again, if the store's garbage collection has dropped it since the load. */
  restore({ source, pin }: PinnedSource): void {
    const cached = this.#byResult.get(source);
    if (cached) this.#resultOf(cached, pin);
  }

  #stored(tree: Oid, ledger: Ledger | undefined, clusters?: readonly Cluster[]): Promise<CachedSource> {
    const builds = ledger?.builds?.get(tree);
    return this.#get(tree, { context: { isStored: true, builds, clusters }, key: () => storedKey(builds, clusters) });
  }

  async #nextRequest(fleet: FleetContext, pin?: SourcePin): Promise<LoadRequest> {
    const { ledger } = fleet;
    const inForce = ledger?.source;
    const isStored = pin !== undefined && [inForce?.tree, ...pastTreesOf(ledger)].includes(pin.tree);
    let builds = inForce && ledger.builds?.get(inForce.tree);
    // A ledger of gitmada 0.1.0 has no builds. Work out those of its source, to tell which Charts this one changes.
    if (inForce && !builds && pin?.tree !== inForce.tree && fleet.hasChartWorks)
      builds = sourceOf(await this.#get(inForce.tree, await this.#nextRequest(fleet, inForce)))?.builds;
    const pastBuilds = pastTreesOf(ledger).flatMap((tree) =>
      tree === inForce?.tree ? [] : (ledger?.builds?.get(tree) ?? []),
    );
    const isNewCommit = pin?.commit !== inForce?.commit;
    const key = (): string =>
      [fleet.key, isNewCommit, builds && idOfBuilds(builds), ...pastBuilds.map(idOfBuilds)].join();
    return { context: { isStored, builds, pastBuilds, fleet: fleet.facts(isNewCommit) }, key };
  }

  /** An earlier source is rendered for today's clusters, because one that joins during a Rollout gets that revision. */
  async #nextPastSources(
    fleet: FleetContext,
    current: Source,
    currentTree?: Oid,
  ): Promise<{ pastSources: Map<Oid, Source>; toRetry: Diagnostic[] }> {
    const { ledger } = fleet;
    const { clusters } = current;
    const toRetry: Diagnostic[] = [];
    const pastSources = await this.#pastSources(pastTreesOf(ledger), currentTree, current, async (tree) => {
      const builds = ledger?.builds?.get(tree);
      const context = { isStored: true, builds, clusters, fleet: fleet.facts(false) };
      const next = await this.#get(tree, { context, key: () => `${fleet.key} ${storedKey(builds, clusters)}` });
      for (const each of next.loaded.diagnostics) if (each.transient) toRetry.push({ ...each, severity: 'warning' });
      return next.loaded.usable || !builds ? next : this.#stored(tree, ledger, clusters);
    });
    return { pastSources, toRetry };
  }

  async #pastSources(
    trees: readonly Oid[],
    currentTree: Oid | undefined,
    current: Source | undefined,
    load: (tree: Oid) => Promise<CachedSource>,
  ): Promise<Map<Oid, Source>> {
    const sources = new Map<Oid, Source>();
    for (const tree of trees) {
      const source = tree === currentTree ? current : sourceOf(await load(tree));
      if (source) sources.set(tree, source);
    }
    return sources;
  }

  async #get(tree: Oid, { context, key }: LoadRequest): Promise<CachedSource> {
    const ofTree = (): CachedSource[] => this.#sources.filter((each) => each.tree === tree || each.pruned === tree);
    const isReusable = ({ loaded, keys }: CachedSource): boolean =>
      !loaded.diagnostics.some(({ transient }) => transient) && (!loaded.hasCharts || keys.includes(key()));
    let cached = ofTree().find(isReusable);
    if (!cached) {
      const loaded = await this.#load(tree, context);
      const builds = loaded.usable?.source.builds;
      const asStored = builds ? [storedKey(builds, context.clusters)] : [];
      // Keep the earlier Source if nothing has changed, because later stages cache by its identity.
      const isSame = (each: CachedSource): boolean =>
        asStored.some((own) => each.keys.includes(own)) && sameJson(each.loaded.diagnostics, loaded.diagnostics);
      cached = ofTree().find(isSame) ?? { tree, loaded, keys: [] };
      cached.keys = loaded.hasCharts ? [key(), ...asStored] : [];
    }
    // While the source branch's tip is refused, the hub loads both that tip and the last good commit at every step.
    // With Charts, a source as the ledger stores it may differ from the same source rendered for today's clusters.
    const room = (2 + this.#pastSourceCount) * (cached.loaded.hasCharts ? 2 : 1);
    this.#sources = [cached, ...this.#sources.filter((each) => each !== cached)].slice(0, room);
    return cached;
  }

  #resultOf(cached: CachedSource, pin: SourcePin): SourceReadResult {
    const { usable, partial, used, diagnostics } = cached.loaded;
    // Build the pruned tree, or rebuild it: the store's garbage collection drops it if no pushed ledger refers to it.
    if (used && !(cached.pruned && this.store.hasWholeTree(cached.pruned)))
      cached.pruned = pruneTree(this.store, this.store.hasWholeTree(pin.tree) ? pin.tree : cached.tree, used);
    const source = usable ?? partial;
    if (source) this.#byResult.set(source.source, cached);
    return { pinned: source && { ...source, pin: { ...pin, tree: cached.pruned ?? pin.tree } }, diagnostics };
  }

  async #load(tree: Oid, context: LoadContext): Promise<LoadedSource> {
    let files: SourceFile[];
    try {
      files = sourceFilesOf(this.store, tree);
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      return { diagnostics: [errorAt(undefined, 'UnreadableTree', error.message)] };
    }
    return loadSource(files, this.#loader, context);
  }
}

const sourceOf = ({ loaded }: CachedSource): Source | undefined => (loaded.usable ?? loaded.partial)?.source;
