import { ensure } from '../../base/collections.js';
import type { JsonObject } from '../../base/json.js';
import type { SourceLocation } from '../diagnostics.js';
import { type Manifest, type ResourceRef, groupKindOf } from '../kubernetes/identity.js';
import { markKeysOf } from '../kubernetes/keep-marks.js';
import { DATA_KINDS } from '../kubernetes/recreation.js';
import { ANNOTATIONS, API_VERSIONS, LABELS } from '../kubernetes/well-known.js';
import type { EncryptedFile } from '../protocol/secrets.js';
import type { ClusterAffinity } from './policy.js';

/** A chart in an HTTP repository or an OCI registry. `repository` does not hold the chart's name. */
export interface RemoteChart {
  readonly repository: string;
  readonly name: string;
  readonly version: string;
  readonly plainHttp?: boolean;
}

/** An entry of a Chart's `valuesByCluster`. */
export interface ClusterValues {
  readonly targetCluster: ClusterAffinity;
  readonly version?: string;
  readonly valuesFiles: readonly string[];
  readonly values: JsonObject;
}

/** A Chart object, which stands for one Helm release in the Chart's namespace. */
export interface Chart {
  readonly name: string;
  readonly namespace: string;
  /** `.Release.Name`. It is the Chart's name unless the Chart sets another. */
  readonly releaseName: string;
  readonly labels?: Record<string, string>;
  /** The Chart's `gitmada.io/run` annotation. Changing it runs the hooks again. */
  readonly run?: string;
  /** The annotations that the Chart passes on to its objects. */
  readonly passed?: Record<string, string>;
  readonly origin: { readonly path: string } | RemoteChart;
  /** Paths from the top of the source. The files are merged in order, and `values` over them. */
  readonly valuesFiles: readonly string[];
  readonly values: JsonObject;
  readonly valuesByCluster: readonly ClusterValues[];
  /** The SOPS files among the values files, once those are read. Their tokens are in the values. */
  readonly encrypted?: readonly EncryptedFile[];
  /** Whether `${cluster.…}` in the values is filled in. Undefined if the Chart does not say. */
  readonly substitute?: boolean;
  readonly kubeVersion?: string;
  readonly apiVersions: readonly string[];
  readonly disableHooks: boolean;
  readonly skipCRDs: boolean;
  readonly location: SourceLocation;
}

export const HOOK_EVENTS = ['pre-install', 'post-install', 'pre-upgrade', 'post-upgrade'] as const;

export const DELETE_EVENTS = ['pre-delete', 'post-delete'] as const;

export type HookEvent = (typeof HOOK_EVENTS)[number] | (typeof DELETE_EVENTS)[number];

export const HELM_HOOK = 'helm.sh/hook';

/** An object that Helm applies in a step of its own: a hook, or a file in `crds/`. */
export interface Hook {
  readonly events: readonly HookEvent[];
  /**
   * Lower weights run first, as with `helm.sh/hook-weight`. The files in `crds/` get `-Infinity`, to precede every
   * hook.
   */
  readonly weight: number;
  readonly manifest: Manifest;
  readonly location: SourceLocation;
}

/** What a Chart renders for some clusters, apart from its templates. */
export interface ChartRelease {
  /** The Chart, as `namespace/name`. */
  readonly chart: string;
  /** The Helm release, as `namespace/releaseName`. */
  readonly release: string;
  readonly targetCluster?: ClusterAffinity;
  /** These are no part of the Chart's revision, so changing them runs no other hook. */
  readonly deleteHooks: readonly Hook[];
}

/**
 * The name of the ConfigMap that records which revision of a Chart a cluster has. The revision is a digest of the
 * rendered objects, and a new one runs the hooks. Only a Chart with hooks gets this ConfigMap.
 */
export const recordNameOf = (chart: string): string => `gitmada.chart.${chart}`;

/** The Chart `namespace/name` as a resource. */
export function chartRef(chart: string): ResourceRef {
  const [namespace, name = ''] = chart.split('/');
  return { apiVersion: API_VERSIONS.gitmada, kind: 'Chart', namespace, name };
}

/** `namespace/name` of the Chart that rendered an object. */
export const chartOf = ({ metadata }: Manifest): string | undefined => metadata.annotations?.[ANNOTATIONS.chart];

/** Whether gitmada created the object to run a hook: the Job of any hook, or any object of a delete hook. */
export const isHookRun = ({ metadata }: Manifest): boolean => metadata.annotations?.[ANNOTATIONS.hook] !== undefined;

export const isDeleteHook = ({ metadata }: Manifest): boolean =>
  metadata.annotations?.[ANNOTATIONS.deleteHook] !== undefined;

/** Whether a Chart renders the object as an install or upgrade hook. */
export const isHelmHook = (manifest: Manifest): boolean =>
  chartOf(manifest) !== undefined && Boolean(manifest.metadata.annotations?.[HELM_HOOK]);

/**
 * Whether the object only serves a Chart's hook Jobs, and is deleted once they have succeeded. An object that holds
 * data, or that is marked to be kept, stays whatever its `helm.sh/hook-delete-policy` says.
 */
export function isTemporaryHook(manifest: Manifest): boolean {
  const { annotations, labels } = manifest.metadata;
  if (!annotations?.['helm.sh/hook-delete-policy']?.toLowerCase().includes('hook-succeeded')) return false;
  const kind = groupKindOf(manifest);
  const isProtected = labels?.[LABELS.deletionProtected] !== undefined || markKeysOf(manifest).length > 0;
  return isHelmHook(manifest) && kind !== 'Job.batch' && !DATA_KINDS.has(kind) && !isProtected;
}

/**
 * The annotations that tie a rendered object to its Chart. They are stored in the Work, so a policy that selects the
 * Chart still matches an object that the Chart no longer renders.
 */
export function chartAnnotations({ namespace, name, labels = {} }: Chart): Record<string, string> {
  const pairs = Object.entries(labels).map((label) => label.join('='));
  return {
    [ANNOTATIONS.chart]: `${namespace}/${name}`,
    ...(pairs.length > 0 && { [ANNOTATIONS.chartLabels]: pairs.sort().join() }),
  };
}

const standIns = new WeakMap<Manifest, readonly Manifest[]>();

/**
 * The objects that a resource selector is matched against for this manifest: first the manifest itself, then the Chart
 * that rendered it, if any. A hook's Job gets a name suffix for each run, but is matched by the name that the chart
 * gives it.
 */
export function selectableAs(manifest: Manifest): readonly Manifest[] {
  const chart = chartOf(manifest);
  if (chart === undefined && !isHookRun(manifest)) return [manifest];
  return ensure(standIns, manifest, () => {
    const { [ANNOTATIONS.chartLabels]: pairs, [ANNOTATIONS.hook]: hook } = manifest.metadata.annotations ?? {};
    const itself = hook === undefined ? manifest : { ...manifest, metadata: { ...manifest.metadata, name: hook } };
    if (chart === undefined) return [itself];
    const [namespace, name = ''] = chart.split('/');
    const labels = Object.fromEntries((pairs?.split(',') ?? []).map((pair) => pair.split('=') as [string, string]));
    return [itself, { apiVersion: API_VERSIONS.gitmada, kind: 'Chart', metadata: { namespace, name, labels } }];
  });
}
