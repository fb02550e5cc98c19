import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../src/api/kubernetes/well-known.js';
import { deployment, divided, on, policy, yamlOf } from '../../support/manifests.js';
import { clusterName, fleetSource, resource, resourceFile, site } from '../fleet/source.js';

export const PUSHES_PER_MINUTE = 6;
export const RESOURCES = 100;
export const REPLICAS = 4;

/** The Deployment whose image each change replaces. */
const CHANGED = 10;
export const CHANGED_KEY = keyOfManifest(resource(CHANGED));
export const changeFile = (release: number) => Object.fromEntries([resourceFile(CHANGED, release)]);

export const imageOf = (object) => object?.spec?.template?.spec.containers[0].image;
export const imageIn = (release: number) => imageOf(resource(CHANGED, release));

/** Deployments whose replicas are divided between a cluster that will die and a spare one. */
export const FAILOVERS = [undefined, '2s'].map((heartbeat, index) => {
  const manifest = deployment(`moves-${index}`, REPLICAS, { metadata: { namespace: 'team-0' } });
  const [victim, spare] = [clusterName(2 * index), clusterName(2 * index + 1)];
  return { heartbeat, victim, spare, manifest, key: keyOfManifest(manifest) };
});

/** The `fleet` suite's source, where no two clusters share a work tree, with a gateway and the failovers. */
export function gatewaySource(clusters: number, gateway: string) {
  const fleet = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Fleet',
    metadata: { name: 'fleet' },
    spec: { gateway, pushesPerMinute: PUSHES_PER_MINUTE },
  };
  const { sites, files } = fleetSource({ clusters, resources: RESOURCES });
  files.set('fleet.yaml', yamlOf(fleet));
  for (const { heartbeat, victim, spare, manifest } of FAILOVERS) {
    const { name, namespace } = manifest.metadata;
    const placement = { ...on(victim, spare), ...divided() };
    const moves = policy(name, [manifest], placement, { namespace, failover: { cluster: {} } });
    files.set(`${name}.yaml`, yamlOf(manifest, moves));
    const at = sites.findIndex(({ name }) => name === victim);
    sites[at] = site(at, { [ANNOTATIONS.heartbeat]: heartbeat });
    files.set(...sites[at].file);
  }
  return { sites, files: Object.fromEntries(files) };
}
