import { type ResourceRef, describeResource, groupOf, keyOf, refOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS, API_VERSIONS } from '../../api/kubernetes/well-known.js';
import { clustersOf } from '../../api/ledger/cluster-set.js';
import type { Binding } from '../../api/ledger/ledger.js';
import type { Run } from '../../api/protocol/jobs.js';
import { chartOf } from '../../api/source/chart.js';
import type { Source } from '../../api/source/source.js';
import { groupBy, sum } from '../../base/collections.js';
import { formatAge } from '../../base/duration.js';
import { canonicalJson, numberAt } from '../../base/json.js';
import { withFiredJobs } from '../../decide/features/cronjobs/fired-jobs.js';
import { isCronJob, isFleetCronJob } from '../../decide/features/cronjobs/spec.js';
import { withScales } from '../../decide/features/scaling/scaling.js';
import type { ClusterItem, Interpreter } from '../../kinds/interpreter.js';
import { cronCells, cronMessage } from '../features/cronjobs.js';
import { completionsOf } from '../features/jobs.js';
import { quotaRows } from '../features/quotas.js';
import { rolloutRows } from '../features/rollouts.js';
import { scalerRows } from '../features/scaling.js';
import type { FleetStatus } from '../fleet-status.js';
import {
  type ObjectView,
  bindingView,
  clusterView,
  listClusters,
  readiness,
  templateView,
  visibleBindings,
  workView,
} from '../objects.js';
import { deletionRows } from './deletions.js';
import { resolveKind } from './kind-names.js';

export interface ListRow {
  readonly view: ObjectView;
  readonly cells: Readonly<Record<string, string>>;
  /** Shown with `-o wide`. */
  readonly wide: Readonly<Record<string, string>>;
  /** The resource that a binding or Work is for. It can be asked for by that name and namespace too. */
  readonly about?: ResourceRef;
}

export interface ListingContext {
  readonly fleet: FleetStatus;
  readonly source: Source;
  readonly interpreter: Interpreter;
  /** When each cluster's last heartbeat was made, by that cluster's clock. */
  readonly heartbeats: ReadonlyMap<string, number>;
  readonly now: number;
  /** Only what concerns this cluster. */
  readonly cluster?: string;
}

const LISTS: readonly { names: readonly string[]; rows: (context: ListingContext) => ListRow[] }[] = [
  { names: ['clusters', 'cluster'], rows: clusterRows },
  { names: ['bindings', 'binding'], rows: (context) => bindingRows(context, () => true) },
  {
    names: ['resourcebindings', 'resourcebinding', 'rb'],
    rows: (context) => bindingRows(context, ({ namespace }) => namespace !== undefined),
  },
  {
    names: ['clusterresourcebindings', 'clusterresourcebinding', 'crb'],
    rows: (context) => bindingRows(context, ({ namespace }) => !namespace),
  },
  { names: ['works', 'work', 'wk'], rows: workRows },
  { names: ['deletions', 'deletion'], rows: deletionRows },
  { names: ['federatedresourcequotas', 'federatedresourcequota', 'frq'], rows: quotaRows },
  { names: ['charts', 'chart'], rows: chartRows },
  { names: ['rollouts', 'rollout'], rows: rolloutRows },
  { names: ['cronfederatedhpas', 'cronfederatedhpa', 'cronfhpa'], rows: scalerRows },
];

/** The rows that `gitmada get WORD` chooses from. */
export function listRows(word: string, given: ListingContext): ListRow[] {
  const { crons, scales } = given.fleet.ledger;
  const context = { ...given, source: withFiredJobs(withScales(given.source, scales, given.interpreter), crons) };
  const list = LISTS.find(({ names }) => names.includes(word.toLowerCase()));
  return list ? list.rows(context) : templateRows(word, context);
}

function clusterRows({ fleet, source, heartbeats, now, cluster: only }: ListingContext): ListRow[] {
  return source.clusters.flatMap((cluster) => {
    const { name, spec, labels } = cluster;
    const member = fleet.ledger.members.get(name);
    if (!member || (only !== undefined && only !== name)) return [];
    const report = fleet.reportOf(name);
    const beat = heartbeats.get(name);
    const nodes = report?.status.nodeSummary;
    const ready = readiness(member, fleet);
    const stuck = report?.deletions.length ? `${report.deletions.length} deletions pending` : undefined;
    return {
      view: clusterView(cluster, member, fleet, beat),
      cells: {
        NAME: name,
        READY: ready.status,
        VERSION: report?.status.kubernetesVersion ?? '',
        HEARTBEAT:
          beat === undefined ? (fleet.readFailures.has(name) ? 'unknown' : 'never') : `${formatAge(now - beat)} ago`,
        MESSAGE: fleet.reports.get(name)?.refusal?.message ?? ready.message ?? stuck ?? '',
      },
      wide: {
        NODES: nodes ? `${nodes.readyNum ?? 0}/${nodes.totalNum ?? 0}` : '',
        REGION: spec.region ?? '',
        AGENT: report?.agentVersion ?? '',
        LABELS: Object.entries(labels)
          .map(([key, value]) => `${key}=${value}`)
          .join(),
      },
    };
  });
}

function abridge(parts: readonly string[], separator: string): string {
  return [...parts.slice(0, 4), ...(parts.length > 4 ? [`+${parts.length - 4}`] : [])].join(separator) || '<none>';
}

function describePlacement(binding: Binding | undefined, fleet: FleetStatus): string {
  const clusters = listClusters(binding ? fleet.released(binding) : []);
  return abridge(
    clusters.map(({ name, replicas }) => (replicas === undefined ? name : `${name}:${replicas}`)),
    ',',
  );
}

function tallies(items: readonly ClusterItem[]): ListRow['cells'] {
  return {
    APPLIED: `${items.filter(({ applied }) => applied).length}/${items.length}`,
    HEALTHY: `${items.filter(({ health }) => health === 'Healthy').length}/${items.length}`,
  };
}

/** The first reason, if any, why a resource is not where it should be. */
function trouble(binding: Binding | undefined, items: readonly ClusterItem[], fleet: FleetStatus): string {
  if (!binding) return '';
  const wait = binding.waits.find(({ clusters }) => clusters.size === 0 || clusters.intersect(fleet.clusters).size > 0);
  const item = items.find(({ appliedMessage }) => appliedMessage);
  if (!wait && binding.released.length === 0 && fleet.runOf(binding)?.outcome) {
    return `It has had its run. For another, give the annotation ${ANNOTATIONS.run} a new value`;
  }
  const unplaced =
    !binding.schedule && !binding.requiredBy && binding.released.length === 0 ? 'No policy selects it' : '';
  return (
    binding.schedule?.message ?? wait?.message ?? (item ? `${item.clusterName}: ${item.appliedMessage}` : unplaced)
  );
}

const isOn = (binding: Binding | undefined, { fleet, cluster }: ListingContext): boolean =>
  cluster === undefined ||
  (binding !== undefined && fleet.released(binding).some(({ clusters }) => clusters.has(cluster)));

function bindingRows(context: ListingContext, wanted: (resource: ResourceRef) => boolean): ListRow[] {
  const { fleet, source } = context;
  return visibleBindings(fleet)
    .filter((binding) => wanted(binding.resource) && isOn(binding, context))
    .map((binding) => {
      const { resource, schedule, claim } = binding;
      const view = bindingView(
        binding,
        fleet,
        source.templates.get(keyOf(resource))?.variants[0].manifest.metadata.labels,
      );
      const items = fleet.items(binding);
      return {
        view,
        about: resource,
        cells: {
          NAMESPACE: resource.namespace ?? '',
          NAME: view.metadata.name,
          SCHEDULED: schedule ? (schedule.reason === 'Success' ? 'True' : 'False') : '',
          CLUSTERS: describePlacement(binding, fleet),
          ...tallies(items),
          MESSAGE: trouble(binding, items, fleet),
        },
        wide: { POLICY: claim?.policy.name ?? '' },
      };
    });
}

function workRows({ fleet, cluster: only }: ListingContext): ListRow[] {
  return fleet.clusters.names
    .filter((cluster) => only === undefined || cluster === only)
    .flatMap((cluster) =>
      [...fleet.ledger.bindings.values()].flatMap((binding) =>
        binding.released
          .filter(({ clusters }) => clusters.has(cluster))
          .map((group): ListRow => {
            const view = workView(binding, group, cluster, fleet);
            const { applied, appliedMessage, health, status } = fleet.itemOf(binding, group, cluster);
            const about = refOf(group.work.work.manifest);
            return {
              view,
              about,
              cells: {
                CLUSTER: cluster,
                NAME: view.metadata.name,
                RESOURCE: describeResource(about),
                APPLIED: applied ? 'True' : 'False',
                HEALTH: health,
                MESSAGE: appliedMessage ?? '',
              },
              wide: { STATUS: status ? canonicalJson(status).slice(0, 200) : '' },
            };
          }),
      ),
    );
}

/** A Chart stands as the sum of what it renders. */
function chartRows(context: ListingContext): ListRow[] {
  const { fleet, source, cluster } = context;
  const byChart = groupBy(source.templates.values(), ({ variants }) => chartOf(variants[0].manifest));
  return [...byChart].flatMap(([chart, templates]) => {
    const [namespace = '', name] = chart?.split('/') ?? [];
    const bindings = templates.flatMap(({ key }) => fleet.ledger.bindings.get(key) ?? []);
    if (name === undefined || (cluster !== undefined && !bindings.some((each) => isOn(each, context)))) return [];
    const parts = bindings.map((binding) => ({ binding, items: fleet.items(binding) }));
    const message = parts.map(({ binding, items }) => trouble(binding, items, fleet)).find(Boolean);
    const clusters = clustersOf(bindings.flatMap((binding) => fleet.released(binding)));
    const status = { resources: templates.map(({ key }) => key), clusters: clusters.names, message };
    return {
      view: { apiVersion: API_VERSIONS.gitmada, kind: 'Chart', metadata: { name, namespace }, status },
      cells: {
        NAMESPACE: namespace,
        NAME: name,
        RESOURCES: String(templates.length),
        CLUSTERS: abridge(clusters.names, ','),
        ...tallies(parts.flatMap(({ items }) => items)),
        MESSAGE: message ?? '',
      },
      wide: {},
    };
  });
}

function runCells(run: Run, fleet: FleetStatus): ListRow['cells'] {
  const shares = fleet.shares(run);
  const described = shares.map(({ cluster, succeeded, completions, state, withdraw }) => {
    const note =
      state === 'Complete' ? '' : withdraw && ['Published', 'Started'].includes(state) ? ' Withdrawing' : ` ${state}`;
    return `${cluster || '?'} ${succeeded}/${completions}${note}`;
  });
  return {
    STATUS: run.outcome ?? (shares.some(({ state }) => state === 'Started') ? 'Running' : 'Waiting'),
    COMPLETIONS: `${sum(shares.map(({ succeeded }) => succeeded))}/${completionsOf(run)}`,
    SHARES: abridge(described, ', '),
  };
}

function templateRows(word: string, context: ListingContext): ListRow[] {
  const { fleet, source, interpreter } = context;
  const { group, kind } = resolveKind(
    word,
    source,
    LISTS.flatMap(({ names }) => names),
  );
  return [...source.templates.values()].flatMap((template) => {
    const { manifest, location } = template.variants[0];
    const binding = fleet.ledger.bindings.get(template.key);
    if (manifest.kind !== kind || groupOf(manifest.apiVersion) !== group || !isOn(binding, context)) return [];
    const view = templateView(template, fleet, interpreter);
    const items = binding ? fleet.items(binding) : [];
    const run = fleet.runOf(binding);
    const ready = numberAt(view.status, 'readyReplicas');
    const desired = listClusters(binding ? fleet.released(binding) : []).reduce(
      (total, { replicas = 0 }) => total + replicas,
      0,
    );
    return {
      view,
      cells: {
        ...(manifest.metadata.namespace !== undefined && { NAMESPACE: manifest.metadata.namespace }),
        NAME: manifest.metadata.name,
        ...(ready !== undefined && { READY: `${ready}/${desired}` }),
        ...(isCronJob(manifest) && cronCells(manifest, view.status, context.now)),
        ...(run ? runCells(run, fleet) : { CLUSTERS: describePlacement(binding, fleet), ...tallies(items) }),
        ...(isFleetCronJob(manifest) && { CLUSTERS: '<fleet>', APPLIED: '', HEALTHY: '' }),
        MESSAGE: trouble(binding, items, fleet) || cronMessage(template, fleet, context.now),
      },
      wide: { POLICY: binding?.claim?.policy.name ?? '', FILE: `${location.file}:${location.line}` },
    };
  });
}
