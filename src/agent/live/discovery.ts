import type { ClusterStatus } from '../../api/source/cluster.js';
import { groupBy } from '../../base/collections.js';
import { compareText } from '../../base/json.js';
import type { KubeApi } from '../../kube/api.js';
import { Catalog } from '../../kube/catalog.js';

/** What we know of the cluster itself, as opposed to the objects in it. */
export interface ClusterDiscovery {
  readonly catalog: Catalog;
  readonly status: ClusterStatus;
}

export async function discoverCluster(kube: KubeApi, earlier?: ClusterDiscovery): Promise<ClusterDiscovery> {
  const [kubernetesVersion, discovery] = await Promise.all([kube.version(), kube.discover()]);
  const catalog = new Catalog(discovery, earlier?.catalog);
  const apiEnablements = [...groupBy(catalog.types, ({ apiVersion }) => apiVersion)]
    .sort(([a], [b]) => compareText(a, b))
    .map(([groupVersion, types]) => ({
      groupVersion,
      resources: types.map(({ plural, kind }) => ({ name: plural, kind })).sort((a, b) => compareText(a.name, b.name)),
    }));
  return { catalog, status: { kubernetesVersion, apiEnablements } };
}
