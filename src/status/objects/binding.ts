import { type ResourceRef, keyOf } from '../../api/kubernetes/identity.js';
import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import type { Assignment, Binding } from '../../api/ledger/ledger.js';
import type { Run } from '../../api/protocol/jobs.js';
import { compareText } from '../../base/json.js';
import type { ClusterItem } from '../../kinds/interpreter.js';
import type { FleetStatus } from '../fleet-status.js';
import { type ObjectView, makeCondition, withoutHealthMessage } from './object-view.js';

function bindingName({ name, kind }: ResourceRef): string {
  return `${name}-${kind}`.toLowerCase().replaceAll(':', '.');
}

export function listClusters(groups: readonly Assignment[]): { name: string; replicas?: number }[] {
  return groups
    .flatMap(({ clusters, replicas }) => clusters.names.map((name) => ({ name, replicas })))
    .sort((a, b) => compareText(a.name, b.name));
}

/**
 * Whether this is a CronJob that the hub fires itself. Such a CronJob goes to no cluster, and only its Jobs are listed
 * as bindings.
 */
function isFiredByHub({ resource, released }: Binding, { ledger }: FleetStatus): boolean {
  return released.length === 0 && ledger.crons.get(keyOf(resource))?.since !== undefined;
}

/**
 * The bindings that `get` and `render` show. As in Karmada, there is none for a Namespace that is copied to every
 * cluster, or for a resource that no policy has ever placed.
 */
export function visibleBindings(fleet: FleetStatus): Binding[] {
  return [...fleet.ledger.bindings.values()].filter(
    (binding) =>
      !binding.everywhere &&
      !isFiredByHub(binding, fleet) &&
      (binding.schedule ?? binding.requiredBy ?? fleet.released(binding)[0]) !== undefined,
  );
}

/** The clusters that have a share of a Job. `replicas` is the parallelism of the cluster's latest share. */
function jobClusters({ shares }: Run, items: readonly ClusterItem[]): { name: string; replicas?: number }[] {
  const latest = new Map(shares.map(({ cluster, parallelism }) => [cluster, parallelism]));
  return items.map(({ clusterName: name }) => ({ name, replicas: latest.get(name) }));
}

export function listWaits({ waits }: Binding): object[] | undefined {
  return waits.length > 0 ? waits.map((wait) => ({ ...wait, clusters: wait.clusters.names })) : undefined;
}

/** A binding as Karmada's ResourceBinding or ClusterResourceBinding. */
export function bindingView(binding: Binding, fleet: FleetStatus, labels?: Record<string, string>): ObjectView {
  const { resource, claim, schedule } = binding;
  const items = fleet.items(binding);
  const applied = fleet.isFullyApplied(binding, items);
  const scheduled =
    schedule && makeCondition('Scheduled', schedule.reason === 'Success', schedule.reason, schedule.message);
  return {
    apiVersion: API_VERSIONS.binding,
    kind: resource.namespace === undefined ? 'ClusterResourceBinding' : 'ResourceBinding',
    metadata: {
      name: bindingName(resource),
      namespace: resource.namespace,
      labels,
      annotations: claim && policyAnnotations(claim.policy),
    },
    spec: bindingSpec(binding, fleet.runOf(binding), items),
    status: {
      schedulerObservingAffinityName: schedule?.affinityName,
      conditions: [
        ...(scheduled ? [scheduled] : []),
        makeCondition('FullyApplied', applied, applied ? 'FullyAppliedSuccess' : 'FullyAppliedFailed'),
      ],
      aggregatedStatus: items.map((item) => withoutHealthMessage(item, keyOf(resource), fleet)),
      waits: listWaits(binding),
    },
  };
}

/** The annotations by which Karmada records which policy has claimed a resource. */
function policyAnnotations({ name, namespace }: { name: string; namespace?: string }): Record<string, string> {
  if (namespace === undefined) return { 'clusterpropagationpolicy.karmada.io/name': name };
  return { 'propagationpolicy.karmada.io/name': name, 'propagationpolicy.karmada.io/namespace': namespace };
}

function bindingSpec(binding: Binding, run: Run | undefined, items: readonly ClusterItem[]): object {
  const { resource, claim, schedule, requiredBy } = binding;
  const { resourceSelectors, priority, activationPreference, dependentOverrides, ...copied } = claim?.spec ?? {};
  return {
    ...copied,
    resource,
    replicas: run ? podsAtOnce(run) : schedule?.replicas,
    replicaRequirements: schedule?.request && { resourceRequest: schedule.request },
    clusters: run?.shares.length ? jobClusters(run, items) : listClusters(schedule?.assignments ?? []),
    requiredBy: requiredBy?.map((parent) => ({
      namespace: parent.resource.namespace,
      name: bindingName(parent.resource),
      clusters: listClusters([parent]),
    })),
  };
}

const podsAtOnce = ({ whole, parallelism, completions }: Run): number =>
  whole ? parallelism : Math.min(parallelism, completions);
