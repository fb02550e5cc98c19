import { type Manifest, groupKindOf, keyOf } from '../../../api/kubernetes/identity.js';
import { matchesQuery } from '../../../api/kubernetes/label-query.js';
import type { Binding } from '../../../api/ledger/ledger.js';
import type { Source } from '../../../api/source/source.js';
import { sum } from '../../../base/collections.js';
import { objectAt } from '../../../base/json.js';
import { isCronJob } from '../../../decide/features/cronjobs/spec.js';
import { isJob } from '../../../decide/features/jobs/identity.js';
import { primaryManifest } from '../../../decide/model/manifests.js';
import { LAST_RUN_FAILED, lastRunFailedOn } from '../../features/cronjobs.js';
import { type ClusterState, readyText, reasonText, stateText } from '../../objects/cluster-states.js';
import { NO_STATUS } from '../../progress/placement-status.js';
import { isOnChosenCluster } from '../bindings.js';
import type { Cells } from '../cells.js';
import type { ListingContext } from '../row.js';
import type { RowQuery } from '../select.js';

const POD_OWNERS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'ReplicaSet.apps', 'Job.batch'];
/**
 * What controllers add to their name for a pod or a ReplicaSet: up to three parts, of which the last is an ordinal, or
 * a hash. Kubernetes leaves vowels out of those, so `web-api` is not taken for a pod of `web`.
 */
const GENERATED_SUFFIX = /^(-[a-z\d]+){0,2}-[b-df-hj-np-tv-z\d]+$/;

/** For `get pods`: one row for each state of each workload and Job. */
export function workloadCells(query: RowQuery, context: ListingContext): Cells[] {
  const workloads = [...context.fleet.ledger.bindings.values()].filter(
    (binding) => runsPods(binding, context.source) && isSelected(binding, query, context),
  );
  return (query.name === undefined ? workloads : ownersOf(query.name, workloads)).flatMap((binding) =>
    context.states
      .of(binding)
      .flatMap((state) => (isCronJob(binding.resource) ? byLastRun(binding, state, context) : state))
      .map((state) => cellsOf(binding, state, context)),
  );
}

/** A CronJob is healthy once it is applied, which says nothing about its pods. */
function byLastRun({ resource }: Binding, state: ClusterState, { fleet }: ListingContext): ClusterState[] {
  if (state.state !== 'Healthy') return [state];
  const failed = lastRunFailedOn(keyOf(resource), fleet, state.clusters);
  const parts: ClusterState[] = [
    { clusters: failed, state: 'Failed', reason: 'JobFailed', message: LAST_RUN_FAILED },
    { ...NO_STATUS, clusters: state.clusters.minus(failed) },
  ];
  return parts.filter(({ clusters }) => clusters.size > 0);
}

const manifestOf = ({ resource }: Pick<Binding, 'resource'>, { templates }: Source): Manifest | undefined => {
  const template = templates.get(keyOf(resource));
  return template && primaryManifest(template);
};

/** A CronJob that the hub fires has no pods of its own, and its Jobs are listed. */
function runsPods(binding: Binding, source: Source): boolean {
  const { resource, released } = binding;
  if (isCronJob(resource)) return released.length > 0;
  const kind = groupKindOf(resource);
  const hasTemplate = objectAt(manifestOf(binding, source), 'spec', 'template', 'spec') !== undefined;
  const hasReplicas = released.some(({ replicas }) => replicas !== undefined);
  return POD_OWNERS.includes(kind) || (kind !== 'Pod' && (hasTemplate || hasReplicas));
}

function isSelected(binding: Binding, { namespace, selector }: RowQuery, context: ListingContext): boolean {
  if (namespace !== undefined && binding.resource.namespace !== namespace) return false;
  return (
    isOnChosenCluster(binding, context) && (!selector || matchesQuery(selector, podLabels(binding, context.source)))
  );
}

/** People select by the labels of a workload and by those of its pods, so both count. */
export function podLabels(binding: Pick<Binding, 'resource'>, source: Source): Record<string, string> {
  const { resource } = binding;
  const manifest = manifestOf(binding, source);
  const spec = objectAt(manifest, 'spec', 'jobTemplate', 'spec') ?? objectAt(manifest, 'spec');
  return {
    ...manifest?.metadata.labels,
    ...(objectAt(spec, 'template', 'metadata', 'labels') as Record<string, string> | undefined),
    ...(isJob(resource) && { 'job-name': resource.name, 'batch.kubernetes.io/job-name': resource.name }),
  };
}

/** The resources with this name, or else those that would give it to a pod or a ReplicaSet. */
export function ownersOf<Item extends Pick<Binding, 'resource'>>(name: string, items: readonly Item[]): Item[] {
  const fitting = items.filter(
    ({ resource }) =>
      name === resource.name ||
      (name.startsWith(resource.name) && GENERATED_SUFFIX.test(name.slice(resource.name.length))),
  );
  const longest = Math.max(...new Set(fitting.map(({ resource }) => resource.name.length)));
  return fitting.filter(({ resource }) => resource.name.length === longest);
}

/** The workloads that could own a pod with this name. */
export function podOwners(name: string, bindings: Iterable<Binding>, source: Source): Binding[] {
  return ownersOf(
    name,
    [...bindings].filter((binding) => runsPods(binding, source)),
  );
}

function cellsOf(binding: Binding, state: ClusterState, { fleet }: ListingContext): Cells {
  const { kind, namespace = '', name } = binding.resource;
  const run = fleet.runOf(binding);
  const shares = run ? fleet.shares(run).filter(({ cluster }) => state.clusters.has(cluster)) : [];
  const counts = (['active', 'succeeded', 'failed'] as const).flatMap((field) => {
    const total = sum(shares.map((share) => share[field]));
    return total > 0 ? `${total} ${field}` : [];
  });
  const isQuiet = state.state === 'Healthy' || state.reason === 'Running';
  return {
    NAMESPACE: namespace,
    WORKLOAD: `${kind.toLowerCase()}/${name}`,
    CLUSTERS: state.clusters.toString() || '<none>',
    PODS: state.wanted === undefined ? counts.join(', ') || '-' : `${readyText(state)} ready`,
    STATE: run && state.state === 'Healthy' ? 'Complete' : stateText(state),
    REASON: isQuiet ? '' : reasonText(state),
    MESSAGE: isQuiet ? '' : state.message,
  };
}
