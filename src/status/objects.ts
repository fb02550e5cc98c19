import { messageOf } from '../api/diagnostics.js';
import { type Manifest, type ResourceRef, groupOf, keyOf } from '../api/kubernetes/identity.js';
import { API_VERSIONS } from '../api/kubernetes/well-known.js';
import type { Assignment, Binding, Member, ReleasedGroup } from '../api/ledger/ledger.js';
import type { Run } from '../api/protocol/jobs.js';
import type { Cluster, Condition } from '../api/source/cluster.js';
import type { Template } from '../api/source/source.js';
import { compareText } from '../base/json.js';
import { isoTime } from '../base/time.js';
import { isFleetCronJob } from '../decide/features/cronjobs/spec.js';
import { automaticTaints, taintsOf } from '../decide/members/taints.js';
import type { ClusterItem, Interpreter } from '../kinds/interpreter.js';
import { workObject } from '../state/work-file.js';
import { cronStatus } from './features/cronjobs.js';
import { completionsOf, jobStatus } from './features/jobs.js';
import type { FleetStatus } from './fleet-status.js';
import { redactSecret } from './redaction.js';

/** An object in Karmada's shape, as `get` and `render` print it. These shapes are public. */
export interface ObjectView {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: Manifest['metadata'];
  readonly spec?: object;
  readonly status?: object;
}

const WORK_NAMESPACE_PREFIX = 'karmada-es-';

function bindingName({ name, kind }: ResourceRef): string {
  return `${name}-${kind}`.toLowerCase().replaceAll(':', '.');
}

function condition(type: string, holds: boolean | undefined, reason: string, message?: string): Condition {
  return { type, status: holds === undefined ? 'Unknown' : holds ? 'True' : 'False', reason, message };
}

export function listClusters(groups: readonly Assignment[]): { name: string; replicas?: number }[] {
  return groups
    .flatMap(({ clusters, replicas }) => clusters.names.map((name) => ({ name, replicas })))
    .sort((a, b) => compareText(a.name, b.name));
}

/** A fleet CronJob is in no cluster. Its Jobs have the bindings. */
function isOnlyFired({ resource, released }: Binding, { ledger }: FleetStatus): boolean {
  return released.length === 0 && ledger.crons.get(keyOf(resource))?.since !== undefined;
}

/** As in Karmada, a Namespace that goes everywhere has no binding, and nor has what no policy ever placed. */
export function visibleBindings(fleet: FleetStatus): Binding[] {
  return [...fleet.ledger.bindings.values()].filter(
    (binding) =>
      !binding.everywhere &&
      !isOnlyFired(binding, fleet) &&
      (binding.schedule ?? binding.requiredBy ?? fleet.released(binding)[0]) !== undefined,
  );
}

/** A Job is where its shares are, each cluster with the pods at a time of its latest. */
function jobClusters({ shares }: Run, items: readonly ClusterItem[]): { name: string; replicas?: number }[] {
  const latest = new Map(shares.map(({ cluster, parallelism }) => [cluster, parallelism]));
  return items.map(({ clusterName: name }) => ({ name, replicas: latest.get(name) }));
}

function listWaits({ waits }: Binding): object[] | undefined {
  return waits.length > 0 ? waits.map((wait) => ({ ...wait, clusters: wait.clusters.names })) : undefined;
}

export function bindingView(binding: Binding, fleet: FleetStatus, labels?: Record<string, string>): ObjectView {
  const { resource, claim, schedule, requiredBy } = binding;
  const items = fleet.items(binding);
  const run = fleet.runOf(binding);
  const applied = fleet.isFullyApplied(binding, items);
  const { resourceSelectors, priority, activationPreference, dependentOverrides, ...copied } = claim?.spec ?? {};
  const prefix = `${claim?.policy.namespace === undefined ? 'cluster' : ''}propagationpolicy.karmada.io`;
  const namespaced = claim?.policy.namespace !== undefined && { [`${prefix}/namespace`]: claim.policy.namespace };
  return {
    apiVersion: API_VERSIONS.binding,
    kind: resource.namespace === undefined ? 'ClusterResourceBinding' : 'ResourceBinding',
    metadata: {
      name: bindingName(resource),
      namespace: resource.namespace,
      labels,
      annotations: claim && { [`${prefix}/name`]: claim.policy.name, ...namespaced },
    },
    spec: {
      ...copied,
      resource,
      replicas: run ? (run.whole ? run.parallelism : Math.min(run.parallelism, run.completions)) : schedule?.replicas,
      replicaRequirements: schedule?.request && { resourceRequest: schedule.request },
      clusters: run?.shares.length ? jobClusters(run, items) : listClusters(schedule?.assignments ?? []),
      requiredBy: requiredBy?.map((parent) => ({
        namespace: parent.resource.namespace,
        name: bindingName(parent.resource),
        clusters: listClusters([parent]),
      })),
    },
    status: {
      schedulerObservingAffinityName: schedule?.affinityName,
      conditions: [
        ...(schedule ? [condition('Scheduled', schedule.reason === 'Success', schedule.reason, schedule.message)] : []),
        condition('FullyApplied', applied, applied ? 'FullyAppliedSuccess' : 'FullyAppliedFailed'),
      ],
      aggregatedStatus: items,
      waits: listWaits(binding),
    },
  };
}

/** A Work as one cluster has it. Without `fleet` it is as it would be written; with it, it has status and shows no Secret's values. */
export function workView(binding: Binding, group: ReleasedGroup, cluster: string, fleet?: FleetStatus): ObjectView {
  const { work } = group.work;
  const object = workObject(fleet ? { ...work, manifest: redactSecret(work.manifest) } : work);
  const view = { ...object, metadata: { ...object.metadata, namespace: WORK_NAMESPACE_PREFIX + cluster } };
  if (!fleet) return view;
  const { applied, appliedMessage, health, status } = fleet.itemOf(binding, group, cluster);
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
    condition('Applied', applied, applied ? 'AppliedSuccessful' : 'AppliedFailed', appliedMessage),
    condition('Dispatching', !work.suspended, work.suspended ? 'SuspendDispatching' : 'Dispatching'),
  ];
  return { ...view, status: { conditions, manifestStatuses: [{ identifier, health, status }] } };
}

export function readiness({ name, liveness }: Member, fleet: FleetStatus): Condition {
  const spot = fleet.readFailures.get(name);
  if (spot) return condition('Ready', undefined, spot.reason, spot.message);
  if (liveness === 'Silent')
    return condition('Ready', undefined, 'ClusterStatusUnknown', 'Its heartbeats have stopped');
  const report = fleet.reportOf(name);
  if (!report) return condition('Ready', undefined, 'ClusterStatusNeverUpdated', 'Its agent has not reported yet');
  return report.status.conditions?.find(({ type }) => type === 'Ready') ?? condition('Ready', true, 'ClusterReady');
}

export function clusterView(
  cluster: Cluster,
  member: Member,
  fleet: FleetStatus,
  lastHeartbeat: number | undefined,
): ObjectView {
  const { name, labels, annotations, spec } = cluster;
  const report = fleet.reportOf(name);
  const { refusal, agentVersion } = fleet.reports.get(name) ?? {};
  const conditions = [
    readiness(member, fleet),
    ...(report?.status.conditions ?? []).filter(({ type }) => type !== 'Ready'),
    ...(refusal ? [condition('WorkAccepted', false, refusal.reason, refusal.message)] : []),
  ];
  const taints = [...taintsOf(cluster, member), ...automaticTaints(member)];
  const agent = {
    version: agentVersion,
    acceptedSequence: report?.accepted?.sequence,
    lastHeartbeatTime: lastHeartbeat === undefined ? undefined : isoTime(lastHeartbeat),
    pendingDeletions: report?.deletions.length ? report.deletions : undefined,
  };
  return {
    apiVersion: API_VERSIONS.cluster,
    kind: 'Cluster',
    metadata: { name, labels, annotations },
    spec: { syncMode: 'Pull', ...spec, taints: taints.length > 0 ? taints : undefined },
    status: { ...report?.status, conditions, agent },
  };
}

/** A template with its status over all its clusters. A rule that fails shows as a condition, and hides nothing else. */
export function templateView(
  { key, variants: [{ manifest }] }: Template,
  fleet: FleetStatus,
  interpreter: Interpreter,
): ObjectView {
  const binding = fleet.ledger.bindings.get(key);
  if (isFleetCronJob(manifest))
    return { ...manifest, status: { ...cronStatus(key, fleet), waits: binding && listWaits(binding) } };
  const run = fleet.runOf(binding);
  if (binding && run) {
    const shares = fleet.shares(run);
    const about = {
      id: run.id,
      outcome: run.outcome,
      completions: completionsOf(run),
      shares,
      waits: listWaits(binding),
    };
    return { ...manifest, status: { ...jobStatus(shares, run.outcome), run: about } };
  }
  try {
    return {
      ...redactSecret(manifest),
      status: interpreter.aggregateStatus(manifest, binding ? fleet.items(binding) : []),
    };
  } catch (error) {
    return {
      ...redactSecret(manifest),
      status: { conditions: [condition('StatusAggregated', false, 'InterpreterFailed', messageOf(error))] },
    };
  }
}
