import { ensure } from '../../base/collections.js';
import type { JsonObject } from '../../base/json.js';
import type { SourceLocation } from '../diagnostics.js';
import type { Manifest } from '../kubernetes/identity.js';
import { ANNOTATIONS, API_VERSIONS } from '../kubernetes/well-known.js';
import type { ClusterAffinity } from './policy.js';

/** A chart in an HTTP repository or an OCI registry. `repository` does not hold the chart's name. */
export interface RemoteChart {
  readonly repository: string;
  readonly name: string;
  readonly version: string;
  readonly plainHttp?: boolean;
}

/** One Helm release: its name and namespace are the Chart's. */
export interface Chart {
  readonly name: string;
  readonly namespace: string;
  readonly labels?: Record<string, string>;
  /** Its `gitmada.io/run` annotation. */
  readonly run?: string;
  readonly origin: { readonly path: string } | RemoteChart;
  readonly values: JsonObject;
  readonly valuesByCluster: readonly { readonly targetCluster: ClusterAffinity; readonly values: JsonObject }[];
  readonly kubeVersion?: string;
  readonly apiVersions: readonly string[];
  readonly disableHooks: boolean;
  readonly location: SourceLocation;
}

export const HOOK_EVENTS = ['pre-install', 'post-install', 'pre-upgrade', 'post-upgrade'] as const;

/** An object that has its own turn in an install or upgrade. */
export interface Hook {
  readonly events: readonly (typeof HOOK_EVENTS)[number][];
  /** The files in `crds/` come before every hook, with `-Infinity`. */
  readonly weight: number;
  readonly manifest: Manifest;
  readonly location: SourceLocation;
}

/** The ConfigMap that says which revision of a Chart with hooks a cluster is on. */
export const recordNameOf = (chart: string): string => `gitmada.chart.${chart}`;

/** `namespace/name` of the Chart that rendered an object. */
export const chartOf = ({ metadata }: Manifest): string | undefined => metadata.annotations?.[ANNOTATIONS.chart];

/** Whether this is one run of a hook. */
export const isHookRun = ({ metadata }: Manifest): boolean => metadata.annotations?.[ANNOTATIONS.hook] !== undefined;

/** They are on the Works too, so the Chart's policy still governs an object that has left the source. */
export function chartAnnotations({ namespace, name, labels = {} }: Chart): Record<string, string> {
  const pairs = Object.entries(labels).map((label) => label.join('='));
  return {
    [ANNOTATIONS.chart]: `${namespace}/${name}`,
    ...(pairs.length > 0 && { [ANNOTATIONS.chartLabels]: pairs.sort().join() }),
  };
}

const standIns = new WeakMap<Manifest, readonly Manifest[]>();

/** All that a selector may name an object by: itself, a hook's name as its chart writes it, and last its Chart. */
export function selectableAs(manifest: Manifest): readonly Manifest[] {
  const chart = chartOf(manifest);
  if (chart === undefined) return [manifest];
  return ensure(standIns, manifest, () => {
    const { [ANNOTATIONS.chartLabels]: pairs, [ANNOTATIONS.hook]: hook } = manifest.metadata.annotations ?? {};
    const [namespace, name = ''] = chart.split('/');
    const labels = Object.fromEntries((pairs?.split(',') ?? []).map((pair) => pair.split('=') as [string, string]));
    return [
      hook === undefined ? manifest : { ...manifest, metadata: { ...manifest.metadata, name: hook } },
      { apiVersion: API_VERSIONS.gitmada, kind: 'Chart', metadata: { namespace, name, labels } },
    ];
  });
}
