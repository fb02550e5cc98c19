import { type Manifest, describeResource, groupKindOf, refOf } from '../../api/kubernetes/identity.js';
import { type Json, numberAt, objectAt, objectsAt, stringAt, valueAt } from '../../base/json.js';
import type { KubeApi, LiveObject } from '../../kube/api.js';
import { KubeError, hasReason } from '../../kube/errors.js';
import { describeFailure } from '../apply/failures.js';
import { normalize } from '../apply/merge/nulls.js';
import { type ServedObject, desiredManifest } from '../desired/desired-state.js';
import { DRY_RUN_WRITE } from '../dry-run/change.js';
import { collect } from '../live/lookups.js';

/**
 * Why the new object could not be created once the old one is gone. Undefined if a dry run passes authorization,
 * admission and validation, and fails only because the name is taken.
 */
export async function problemWithCreating(
  desired: ServedObject,
  live: LiveObject,
  kube: KubeApi,
): Promise<string | undefined> {
  const manifest = withoutExclusiveValues(normalize(desiredManifest(desired)), live);
  try {
    await kube.create(desired.address, manifest, DRY_RUN_WRITE);
  } catch (error) {
    if (!(error instanceof KubeError) || error.status === 0) throw error;
    if (!hasReason(error, 'AlreadyExists')) return describeFailure(error, desired.key, desired.sealed !== undefined);
  }
  return groupKindOf(manifest) === 'Service' ? describeTakenAddress(desired, live, kube) : undefined;
}

/** Drops the values that only one object may have, where the old object has them now and would free them. */
function withoutExclusiveValues(manifest: Manifest, live: LiveObject): Manifest {
  const kind = groupKindOf(manifest);
  if (kind === 'PriorityClass.scheduling.k8s.io' && live.globalDefault === true)
    return { ...manifest, globalDefault: undefined };
  if (kind !== 'Service') return manifest;
  const own = [
    numberAt(live, 'spec', 'healthCheckNodePort'),
    ...objectsAt(live, 'spec', 'ports').map((port) => numberAt(port, 'nodePort')),
  ];
  const unlessOwn = (port: Json | undefined): Json | undefined => (own.includes(port as number) ? undefined : port);
  const spec = objectAt(manifest, 'spec') ?? {};
  const ports = objectsAt(spec, 'ports').map((port) => ({ ...port, nodePort: unlessOwn(port.nodePort) }));
  return { ...manifest, spec: { ...spec, ports, healthCheckNodePort: unlessOwn(spec.healthCheckNodePort) } };
}

function addressesOf(service: Manifest): string[] {
  const listed = valueAt(service, 'spec', 'clusterIPs');
  return [stringAt(service, 'spec', 'clusterIP'), ...(Array.isArray(listed) ? listed : [])].filter(
    (address): address is string => typeof address === 'string' && address !== '' && address !== 'None',
  );
}

/** A dry run checks that a cluster IP is in range, but not that it is free. */
async function describeTakenAddress(
  { work, address: { type } }: ServedObject,
  live: LiveObject,
  kube: KubeApi,
): Promise<string | undefined> {
  const wanted = addressesOf(work.manifest).filter((address) => !addressesOf(live).includes(address));
  if (wanted.length === 0) return undefined;
  const [taken] = await collect(kube, { type }, (service) =>
    addressesOf(service)
      .filter((address) => wanted.includes(address))
      .map((address) => `${describeResource(refOf(service))} has the cluster IP ${address}`),
  );
  return taken;
}
