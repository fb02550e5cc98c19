import type { SourceLocation } from '../diagnostics.js';
import type { ClusterSet } from '../ledger/cluster-set.js';

/**
 * What Helm and Kustomize made of one source, as files that the ledger stores. Only the loader reads their content.
 * Never mutate them: caches are keyed by this object.
 */
export interface Builds {
  /** By name. The name of each file but `BUILDS_INDEX` is a digest of its content. */
  readonly files: ReadonlyMap<string, Buffer>;
}

/** The file that refers to all the others, so two Builds are equal if this file is. */
export const BUILDS_INDEX = 'index.json';

export function sameBuilds(a: Builds, b: Builds): boolean {
  return a === b || a.files.get(BUILDS_INDEX)?.equals(b.files.get(BUILDS_INDEX) ?? Buffer.of()) === true;
}

/**
 * Clusters for which a Chart has no render. Their variants of its templates were rendered for other clusters, and are
 * there only so that policies can place them. Those variants must not be released.
 */
export interface ChartHold {
  /** The Chart's `namespace/name`. */
  readonly chart: string;
  readonly clusters: ClusterSet;
  readonly reason: 'AwaitingCapabilities' | 'HelmFailed' | 'UnknownVariable';
  readonly message: string;
  readonly location: SourceLocation;
}
