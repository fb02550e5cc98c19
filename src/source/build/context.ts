import type { Manifest } from '../../api/kubernetes/identity.js';
import type { Builds } from '../../api/source/builds.js';
import type { ApiEnablement, Cluster } from '../../api/source/cluster.js';
import type { Source } from '../../api/source/source.js';
import type { Capabilities } from '../helm/capabilities.js';

/** What a load knows besides the source's files. */
export interface LoadContext {
  /**
   * The files were read back from the ledger's copy of a source. The size limits are skipped then, because the fleet
   * already runs on that source and must keep running.
   */
  readonly isStored?: boolean;
  /** The builds of this source, or of the one before it. They say which render each cluster was last given. */
  readonly builds?: Builds;
  /** The builds of the Rollouts' last completed revisions, which some clusters may still run. */
  readonly pastBuilds?: readonly Builds[];
  /** For an earlier source: today's Clusters. Charts are rendered for these, and not for the source's own. */
  readonly clusters?: readonly Cluster[];
  /** Without this, each cluster gets the render that `builds` has for it, and Helm runs only if there are no `builds`. */
  readonly fleet?: FleetFacts;
}

/** What a render can depend on, outside the source. */
export interface FleetFacts {
  /** The source's commit is not the ledger's, so a new ledger will be written in any case. */
  readonly isNewCommit: boolean;
  /** Undefined if the cluster has not told its version and APIs. An empty version stands for Helm's default. */
  capabilitiesOf(cluster: Cluster): Capabilities | undefined;
  /** By cluster: the objects of a Chart (`namespace/name`) on its work branch. */
  releasedOf(chart: string): ReadonlyMap<string, ReleasedObjects>;
  /** By cluster: the APIs of the CustomResourceDefinitions that a source places there. */
  placedApis(source: Source): Promise<ReadonlyMap<string, readonly ApiEnablement[]>>;
}

/** Clusters that have the same Works of a Chart get the same `id`. */
export interface ReleasedObjects {
  readonly id: string;
  readonly manifests: readonly Manifest[];
  /** The install has got past its pre-install hooks, so the next change is an upgrade. */
  readonly isInstalled: boolean;
}
