import { type Diagnostic, type SourceLocation, errorAt } from '../../api/diagnostics.js';
import { syncPhasesOf } from '../../api/kubernetes/foreign-hooks.js';
import {
  type Manifest,
  type ResourceKey,
  describeResource,
  groupKindOf,
  identityOf,
  keyOf,
} from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { matchesAffinity } from '../../api/source/affinity.js';
import { chartOf } from '../../api/source/chart.js';
import type { Cluster } from '../../api/source/cluster.js';
import type { ClusterAffinity } from '../../api/source/policy.js';
import type { Template, Variant } from '../../api/source/source.js';
import { ensure, groupBy } from '../../base/collections.js';
import type { Scopes } from '../../kinds/scope.js';
import type { Declaration } from '../parse/object.js';
import type { ParsedFile } from '../parse/parse-file.js';

/** One parsed file or the output of one build, with the clusters that its templates and Charts are for. */
export interface SourcePart extends ParsedFile {
  readonly targetCluster?: ClusterAffinity;
  /** For messages: the kustomization, Chart or entry of the Fleet's `spec.sources` that produced this part. */
  readonly builtBy?: string;
  /** The Chart that produced this part, as `namespace/name`. */
  readonly chart?: string;
}

export interface Definition extends Pick<SourcePart, 'targetCluster' | 'builtBy'> {
  readonly location: SourceLocation;
}

export function placeOf({ location, builtBy }: Definition): string {
  return `${location.file}:${location.line}${builtBy === undefined ? '' : ` (built by ${builtBy})`}`;
}

export function definedTwice(key: ResourceKey, first: Definition, later: Definition, cluster?: string): Diagnostic {
  const fix =
    cluster !== undefined
      ? 'Remove one, or narrow a targetCluster so that only one of them matches this cluster.'
      : first.builtBy !== later.builtBy && first.builtBy !== undefined && later.builtBy !== undefined
        ? 'Remove or rename one, or give each its own clusters in the spec.sources of a Fleet.'
        : 'Remove or rename one.';
  const message = `${describeResource(identityOf(key))} is defined twice${cluster === undefined ? '' : ` for the cluster ${cluster}`}: at ${placeOf(first)} and at ${placeOf(later)}. ${fix}`;
  return errorAt(later.location, 'DuplicateResource', message);
}

/**
 * The Clusters, policies and other fleet-wide objects of all parts. An object that several overlays take unchanged from
 * a shared base is listed once.
 */
export function declarationsOf(parts: readonly SourcePart[]): (Declaration & Pick<SourcePart, 'builtBy'>)[] {
  const seen = new Set<string>();
  return parts.flatMap(({ declarations, builtBy }) =>
    declarations.flatMap((declaration) => {
      const { ref, digest, value } = declaration;
      const id = `${keyOf(ref)} ${digest} ${value.location.file}:${value.location.line}`;
      const isRepeat = seen.has(id) && builtBy !== undefined;
      seen.add(id);
      return isRepeat ? [] : [{ ...declaration, builtBy }];
    }),
  );
}

/** Reports an object that is defined more than once for the same cluster. */
export class Overlaps {
  readonly #matching = new Map<ClusterAffinity | undefined, readonly string[]>();

  constructor(private readonly clusters: readonly Cluster[]) {}

  among(key: ResourceKey, definitions: readonly Definition[]): Diagnostic[] {
    if (definitions.length < 2) return [];
    const owners = new Map<string, Definition>();
    const first = definitions.find(({ targetCluster }) => !targetCluster);
    return definitions.flatMap((later) => {
      if (first && first !== later && !later.targetCluster) return definedTwice(key, first, later);
      for (const cluster of this.#clustersOf(later.targetCluster)) {
        const owner = ensure(owners, cluster, () => later);
        if (owner !== later) return definedTwice(key, owner, later, cluster);
      }
      return [];
    });
  }

  #clustersOf(affinity: ClusterAffinity | undefined): readonly string[] {
    return ensure(this.#matching, affinity, () =>
      this.clusters.filter((cluster) => !affinity || matchesAffinity(affinity, cluster)).map(({ name }) => name),
    );
  }
}

const isSyncHook = (manifest: Manifest): boolean => syncPhasesOf(manifest).length > 0;

/**
 * A Job has one run for the whole fleet, and so has each tick of a fleet CronJob. Two Charts cannot both own that. A
 * sync hook gets a Job of its own for each run.
 */
const canBeShared = (manifests: readonly Manifest[]): boolean =>
  manifests.some(isSyncHook)
    ? manifests.every(isSyncHook)
    : manifests.every(
        (each) => groupKindOf(each) !== 'Job.batch' && each.metadata.annotations?.[ANNOTATIONS.cron] === undefined,
      );

/** Merges all definitions of each object into one template, whose variants are in the order of `parts`. */
export function joinVariants(
  parts: readonly SourcePart[],
  scopes: Scopes,
  clusters: readonly Cluster[],
): { templates: Template[]; diagnostics: Diagnostic[] } {
  const written = parts.flatMap(({ templates, targetCluster, builtBy }) =>
    templates.map((each) => ({ template: each.resolve(scopes), location: each.location, targetCluster, builtBy })),
  );
  const overlaps = new Overlaps(clusters);
  const diagnostics: Diagnostic[] = [];
  const templates = [...groupBy(written, ({ template }) => template.key)].map(([key, alike]): Template => {
    if (alike.length === 1 && alike[0] && !alike[0].targetCluster) return alike[0].template;
    const users = [...groupBy(alike, ({ template }) => chartOf(template.variants[0].manifest)).values()];
    const isShared = users.length > 1 && canBeShared(alike.map(({ template }) => template.variants[0].manifest));
    // Whether two users of a shared object meet on a cluster depends on their policies, so `decide` checks that.
    for (const own of isShared ? users : [alike]) diagnostics.push(...overlaps.among(key, own));
    const variants = alike.map(({ template, targetCluster }) => ({ ...template.variants[0], targetCluster }));
    return { key, variants: variants as Variant[] as [Variant, ...Variant[]], ...(isShared && { isShared }) };
  });
  return { templates, diagnostics };
}
