// What each tool's reader hands to the writer. The writer knows nothing of Flux, Argo CD or Fleet.
import type { SourceLocation } from '../../api/diagnostics.js';
import type { Manifest } from '../../api/kubernetes/identity.js';
import type { JsonObject } from '../../base/json.js';
import type { Target } from './targets.js';

/** A folder of the old repository, and how the old tool built it. */
export interface Base {
  readonly folder: string;
  /** Set if the folder has no kustomization: the files and kustomizations that the tool read, relative to it. */
  readonly entries?: readonly string[];
  /** Kustomize fields that the tool added. `components` are relative to the top of the repository. */
  readonly fields?: JsonObject;
  /** The namespace of the objects that name none. */
  readonly defaultNamespace?: string;
}

export interface Manifests {
  readonly type: 'manifests';
  /** Exactly what the old tool applied, without its own objects. */
  readonly objects: readonly Manifest[];
  /** Where the objects came from, so that the new source can reuse those files. */
  readonly base?: Base;
  /** The files that the build read. */
  readonly files: readonly string[];
}

/** A values file of the old repository, or values that were written elsewhere. */
export type ValuesLayer = { readonly file: string; readonly values: JsonObject } | { readonly values: JsonObject };

export type ChartOrigin =
  | { readonly path: string }
  /** The file name of an archive that the user has to download. */
  | { readonly missingArchive: string }
  | { readonly repository: string; readonly chart?: string; readonly version: string; readonly plainHttp?: true };

/** Kustomize fields that the old tool ran over a chart's output. */
export interface PostRenderer {
  readonly fields: JsonObject;
  readonly place: SourceLocation;
}

export interface Release {
  readonly type: 'release';
  readonly releaseName: string;
  readonly namespace: string;
  readonly origin: ChartOrigin;
  /** In rising precedence. */
  readonly values: readonly ValuesLayer[];
  /** The values use `${cluster.…}` variables. */
  readonly substitute?: boolean;
  /** Further fields of the Chart's spec. */
  readonly spec?: JsonObject;
  /** Helm itself installed the release, so its install hooks have run and must not run again. */
  readonly isInstalled: boolean;
  /** The old tool added a digest or a commit to the chart's version. */
  readonly hadVersionSuffix?: boolean;
  readonly postRenderers?: readonly PostRenderer[];
  /** The old tool moved every object into the release's namespace. */
  readonly forcesNamespace?: boolean;
}

/** Selects objects as a Kustomize patch's `target` does. Names and kinds are regular expressions. */
export interface ObjectFilter {
  readonly group?: string;
  readonly kind?: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly labelSelector?: string;
  readonly annotationSelector?: string;
}

export interface IgnoreRule {
  readonly filter: ObjectFilter;
  readonly pointers: readonly string[];
  readonly place: SourceLocation;
}

/** One set of manifests or one Helm release, as the old tool deployed it to some clusters. */
export interface App {
  /** Apps with the same id are the same thing on different clusters. */
  readonly id: string;
  readonly name: string;
  /** Tells this App from others with its id, in a folder's name. */
  readonly variant: string;
  readonly place: SourceLocation;
  readonly target: Target;
  readonly content: Manifests | Release;
  /** The Apps that must be healthy first. */
  readonly after: App[];
  /** Where the reasons are why this App would deploy something else than the old tool did. It is then held back. */
  readonly holds: SourceLocation[];
  readonly ignore?: readonly IgnoreRule[];
  readonly keep?: boolean;
  /** The old tool never deleted a CRD. */
  readonly keepsCrds?: boolean;
  readonly recreate?: boolean;
  readonly suspended?: boolean;
}

export interface ImportedCluster {
  readonly name: string;
  readonly labels?: Readonly<Record<string, string>>;
}

export interface Imported {
  readonly clusters: readonly ImportedCluster[];
  readonly apps: readonly App[];
}
