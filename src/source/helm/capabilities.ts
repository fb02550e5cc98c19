import { groupKindOf, groupOf } from '../../api/kubernetes/identity.js';
import type { Chart } from '../../api/source/chart.js';
import type { ApiEnablement } from '../../api/source/cluster.js';
import { type Json, objectsAt, stringAt } from '../../base/json.js';
import { DEFAULT_KUBERNETES_VERSION, storedApisOf, unreportedApisOf } from './built-in-apis.js';

/** What a cluster tells a chart about itself. */
export interface Capabilities {
  /** '' if it is not known. */
  readonly kubernetesVersion: string;
  /** A list without `v1` is not a cluster's whole list, and the version's built-in APIs are added to it. */
  readonly apis: readonly ApiEnablement[];
}

/** What Helm is told. Each API is GROUP/VERSION or GROUP/VERSION/KIND, as in `.Capabilities.APIVersions`. */
export interface ServedApis {
  readonly version: string;
  readonly apis: readonly string[];
}

/** The APIs that a chart can ask about. */
export interface ApiQuestions {
  /** The literal arguments of `.Capabilities.APIVersions.Has`. */
  readonly exact: readonly string[];
  /** Set if some argument is computed: the last two labels of each name in the chart that could be an API group. */
  readonly domains?: readonly string[] | 'any';
}

export const domainOf = (group: string): string => group.split('.').slice(-2).join('.');

export function canAskAbout({ exact, domains }: ApiQuestions, api: string): boolean {
  const { groupVersion } = splitApi(api);
  if (domains === 'any' || exact.includes(api) || exact.includes(groupVersion)) return true;
  const group = groupOf(groupVersion);
  // Only built-in groups have no dot.
  return domains !== undefined && (!group.includes('.') || domains.includes(domainOf(group)));
}

export function splitApi(api: string): { groupVersion: string; kind?: string } {
  const [, groupVersion, kind] = /^([^/]+\/[^/]+)\/(.+)$/.exec(api) ?? /^([^/]+)\/([A-Z].*)$/.exec(api) ?? [];
  return { groupVersion: groupVersion ?? api, kind };
}

/**
 * The part of a cluster's capabilities that a chart can see. Clusters for which this is equal can share a render, and
 * a CRD that the chart cannot ask about causes no new one.
 */
export function relevantCapabilities(
  { readsVersion, asksFor }: { readonly readsVersion: boolean; readonly asksFor: ApiQuestions },
  capabilities: Capabilities | undefined,
): Capabilities | undefined {
  if (!capabilities) return undefined;
  const { kubernetesVersion, apis } = capabilities;
  if (asksFor.exact.length === 0 && !asksFor.domains) return readsVersion ? { kubernetesVersion, apis: [] } : undefined;
  const visible = apis.flatMap(({ groupVersion, resources }) => {
    const asked = resources.filter(({ kind }) => canAskAbout(asksFor, `${groupVersion}/${kind}`));
    return asked.length > 0 || groupVersion === 'v1' ? { groupVersion, resources: asked } : [];
  });
  return { kubernetesVersion: readsVersion || !isWhole(apis) ? kubernetesVersion : '', apis: visible };
}

const isWhole = (apis: readonly ApiEnablement[]): boolean => apis.some(({ groupVersion }) => groupVersion === 'v1');

/** Completes a cluster's capabilities with what its agent does not report, and with what the Chart sets. */
export function servedApisOf(
  { kubeVersion, apiVersions }: Pick<Chart, 'kubeVersion' | 'apiVersions'>,
  { kubernetesVersion, apis }: Capabilities = { kubernetesVersion: '', apis: [] },
): ServedApis {
  const known = [kubeVersion, kubernetesVersion].find((each) => /^v?\d+\.\d+/.test(each ?? ''));
  const version = (known ?? DEFAULT_KUBERNETES_VERSION).replace(/^v?/, 'v');
  return {
    version,
    apis: [
      ...(isWhole(apis) ? [] : storedApisOf(version)),
      ...unreportedApisOf(version),
      ...apis.flatMap(({ groupVersion, resources }) => resources.map(({ kind }) => `${groupVersion}/${kind}`)),
      ...apiVersions,
    ],
  };
}

/** The APIs that a CustomResourceDefinition adds to a cluster. Any other value adds none. */
export function apisDefinedBy(value: Json): string[] {
  const type = { apiVersion: stringAt(value, 'apiVersion') ?? '', kind: stringAt(value, 'kind') ?? '' };
  const [group, kind] = [stringAt(value, 'spec', 'group'), stringAt(value, 'spec', 'names', 'kind')];
  if (groupKindOf(type) !== 'CustomResourceDefinition.apiextensions.k8s.io' || !group || !kind) return [];
  return objectsAt(value, 'spec', 'versions')
    .filter(({ served }) => served !== false)
    .map((version) => `${group}/${stringAt(version, 'name')}/${kind}`);
}
