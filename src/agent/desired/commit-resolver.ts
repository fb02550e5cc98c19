import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { KubeApi, ResourceType } from '../../kube/api.js';
import type { Catalog } from '../../kube/catalog.js';
import type { WorkSnapshot } from '../../state/work-branch.js';
import type { Inventory } from '../inventory.js';
import { scaledByListed } from '../live/autoscalers.js';
import { type CacheListeners, ClusterCache } from '../live/cluster-cache.js';
import { type ClusterDiscovery, DiscoveryCache } from '../live/discovery.js';
import { KindRules } from '../live/kind-rules.js';
import { kindsToWatch } from '../live/watched-kinds.js';
import type { AgentOptions } from '../options.js';
import { markDropped } from '../prune/dropped-entries.js';
import { type DesiredState, buildDesiredState } from './desired-state.js';

/** How the desired state differs from the one before it. */
export interface Resolution {
  /** The listed objects that are new or changed. */
  readonly changed: readonly ResourceKey[];
  /** All the objects that are in the inventory but not in the commit. */
  readonly dropped: readonly ResourceKey[];
  readonly isNewCommit: boolean;
}

/** Resolves the accepted commit against the kinds that the cluster serves, and keeps the watches that it calls for. */
export class CommitResolver {
  readonly rules: KindRules;
  readonly cache: ClusterCache;
  readonly discovery: DiscoveryCache;
  desiredState: DesiredState | undefined;
  /** The workloads that autoscalers in the work commit scale. */
  scaled = new Set<ResourceKey>();
  /** The catalog that `desiredState` was resolved against. Undefined if it must be resolved again. */
  #catalog: Catalog | undefined;
  /** All kinds that need a watch. Set only while some of those watches are put off until the next pass. */
  #kindsToWatchNext: readonly ResourceType[] | undefined;

  constructor(
    kube: KubeApi,
    private readonly inventory: Inventory,
    options: AgentOptions,
    listeners: Required<CacheListeners>,
  ) {
    this.rules = new KindRules(options.clock);
    this.cache = new ClusterCache(kube, options, this.rules, listeners);
    this.discovery = new DiscoveryCache(kube, options, listeners.loaded);
  }

  get hasWatchesToStart(): boolean {
    return this.#kindsToWatchNext !== undefined;
  }

  /** Forgets all that was read from the cluster, so that every object is listed and checked again. */
  reset(): void {
    this.#clearCache();
    this.discovery.expire();
  }

  /** Makes the next `resolve` compare the inventory with the commit again. */
  invalidate(): void {
    this.#catalog = undefined;
  }

  /** Loads the commit's Lua rules, starts the watches that the last pass put off, and repeats discovery if that is due. */
  async refresh(
    snapshot: WorkSnapshot | undefined,
    { hasDropped, lacksKind }: { hasDropped: boolean; lacksKind: boolean },
    signal: AbortSignal,
  ): Promise<ClusterDiscovery> {
    const isNewCommit = snapshot !== this.desiredState?.snapshot;
    // If the commit changes the Lua rules, empty the cache, whose health and status values came from the old rules.
    if (isNewCommit && (await this.rules.load(snapshot?.settings.rules))) this.#clearCache();
    const kinds = this.desiredState && this.#kindsToWatchNext;
    this.#kindsToWatchNext = undefined;
    if (kinds) await this.cache.watchKinds(kinds, signal);
    const mayUseOtherKinds = snapshot !== this.desiredState?.snapshot && (hasDropped || !this.#onlyEdits(snapshot));
    return this.discovery.get({ refresh: lacksKind || mayUseOtherKinds });
  }

  /** Updates `desiredState` if the commit or the catalog has changed, calls `onChange`, and then starts watches. */
  async resolve(
    snapshot: WorkSnapshot,
    catalog: Catalog,
    onChange: (resolution: Resolution) => void,
    signal: AbortSignal,
  ): Promise<DesiredState> {
    const { inventory, desiredState: earlier, scaled: scaledBefore } = this;
    if (earlier?.snapshot === snapshot && catalog === this.#catalog) return earlier;
    this.#catalog = catalog;
    const desiredState = (this.desiredState = buildDesiredState(snapshot, catalog, earlier));
    const dropped = markDropped({ inventory, desiredState });
    this.scaled = scaledByListed(desiredState);
    const changed = [
      ...[...scaledBefore].filter((key) => !this.scaled.has(key)),
      ...[...desiredState.objects].flatMap(([key, desired]) => (desired === earlier?.objects.get(key) ? [] : [key])),
    ];
    onChange({ changed, dropped, isNewCommit: snapshot !== earlier?.snapshot });

    const { now, later } = kindsToWatch({ desiredState, inventory, catalog }, dropped);
    this.#kindsToWatchNext = later.length > 0 ? [...now, ...later] : undefined;
    await this.cache.watchKinds(now, signal);
    return desiredState;
  }

  #clearCache(): void {
    this.cache.stop();
    this.desiredState = undefined;
  }

  /** Whether a new commit only edits existing objects in served versions, and so need not wait for discovery. */
  #onlyEdits(snapshot: WorkSnapshot | undefined): boolean {
    const earlier = this.desiredState?.snapshot;
    if (!snapshot || snapshot.works.size !== earlier?.works.size) return false;
    for (const [key, { work }] of snapshot.works) {
      if (!earlier.works.has(key) || !this.discovery.last?.catalog.find(work.manifest)) return false;
    }
    return true;
  }
}
