import { groupOf } from '../../api/kubernetes/identity.js';
import { type Binding, type Ledger, type ReleasedGroup, objectKeyOf } from '../../api/ledger/ledger.js';
import { workObject } from '../../state/work-file.js';
import type { FleetStatus } from '../fleet-status.js';
import { redact, withTokensNamed } from '../redaction.js';
import { type ObjectView, makeCondition, withoutHealthMessage } from './object-view.js';

const WORK_NAMESPACE_PREFIX = 'karmada-es-';

/**
 * A Work in one cluster's execution namespace. Without `fleet`, the view is what the hub would write, with its
 * tokens named, for `render`. With `fleet`, for `get`, it has a status, and a Secret's values are hidden.
 */
export function workView(binding: Binding, group: ReleasedGroup, cluster: string, fleet?: FleetStatus): ObjectView {
  const { work } = group.work;
  const object = workObject({ ...work, manifest: (fleet ? redact : withTokensNamed)(work.manifest) });
  const view = { ...object, metadata: { ...object.metadata, namespace: WORK_NAMESPACE_PREFIX + cluster } };
  if (!fleet) return view;
  const item = fleet.itemOf(binding, group, cluster);
  const { applied, appliedMessage, health, status } = withoutHealthMessage(item, objectKeyOf(binding, group), fleet);
  const { apiVersion, kind, metadata } = work.manifest;
  const version = apiVersion.split('/').at(-1);
  const identifier = {
    ordinal: 0,
    group: groupOf(apiVersion),
    version,
    kind,
    namespace: metadata.namespace,
    name: metadata.name,
  };
  const conditions = [
    makeCondition('Applied', applied, applied ? 'AppliedSuccessful' : 'AppliedFailed', appliedMessage),
    makeCondition('Dispatching', !work.suspended, work.suspended ? 'SuspendDispatching' : 'Dispatching'),
  ];
  return { ...view, status: { conditions, manifestStatuses: [{ identifier, health, status }] } };
}

/** Every cluster's Works as the hub would write them, by cluster name. */
export function worksByCluster({ members, bindings }: Ledger): Map<string, ObjectView[]> {
  const works = new Map([...members.keys()].map((cluster): [string, ObjectView[]] => [cluster, []]));
  for (const binding of bindings.values()) {
    for (const group of binding.released) {
      for (const cluster of group.clusters.names) works.get(cluster)?.push(workView(binding, group, cluster));
    }
  }
  return works;
}
