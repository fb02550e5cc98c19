import { warningAt } from '../../../api/diagnostics.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Ledger, ReleasedGroup } from '../../../api/ledger/ledger.js';
import { type Hook, chartOf } from '../../../api/source/chart.js';
import type { Source, Template, Variant } from '../../../api/source/source.js';
import { ensure, groupBy } from '../../../base/collections.js';
import { canonicalJson, digest, objectAt } from '../../../base/json.js';
import type { ObservedClusters } from '../../members/clusters.js';
import type { DecisionInputs } from '../../model/inputs.js';
import { primaryManifest } from '../../model/manifests.js';
import type { StageEffects } from '../../model/stage.js';
import { clustersWithVariant } from '../../place/template-filters.js';
import type { JobRuns } from '../jobs/runs.js';
import { hookGate } from './hook-gate.js';
import { addTemplate, dropTemporaryHooks, hookObjectsOf } from './hook-objects.js';
import type { HookPlan, HookSequence } from './hook-plan.js';
import { type Transition, hookJobsOf, revisionIn, sequenceOf, transitionId, transitionOf } from './hook-sequence.js';
import { withoutUnavailableCharts } from './outage.js';
import type { PlannedHooks } from './planned-hooks.js';
import { planRemovals } from './removal/plan.js';
import { planSyncs } from './sync/plan.js';
import { unitsOf } from './sync/units.js';
import { installedCharts } from './installed.js';

interface HookInputs
  extends Pick<DecisionInputs, 'ledger' | 'pastSources'>, Pick<ObservedClusters, 'fleet' | 'reports'> {
  readonly runs: JobRuns;
}

/**
 * Works out which Helm hooks are due on which clusters. It goes by each Chart's record: a ConfigMap that says which
 * install or upgrade a cluster is going through. See hook-plan.ts.
 */
export function planHooks(
  { source: committed, ledger, pastSources, offline }: DecisionInputs,
  { fleet, reports }: ObservedClusters,
  runs: JobRuns,
): PlannedHooks {
  const source = withoutUnavailableCharts(committed, ledger);
  const records = [...source.templates.values()].filter(({ variants }) => variants.every(({ hooks }) => hooks));
  const inputs = { ledger, pastSources, fleet, reports, runs };
  const { steps: removalSteps, templates: deleteHooks } = planRemovals(committed, inputs);
  const planned = { records, removalSteps, isOffline: offline };
  if (records.length + deleteHooks.length + unitsOf(committed).length === 0)
    return { ...planned, sourceWithHooks: source, plans: [], syncs: [] };

  const nextTransition = transitionChooser(source, inputs);
  const templates = new Map(source.templates);
  dropTemporaryHooks(templates);
  const plans = records.map((record) => {
    const { plan, due } = planChart(record, inputs);
    templates.set(record.key, filledRecord(record, nextTransition, inputs));
    for (const template of due) addTemplate(templates, template);
    return plan;
  });
  const syncs = planSyncs(committed, templates, inputs);
  for (const template of deleteHooks) addTemplate(templates, template);
  return { ...planned, sourceWithHooks: { ...source, templates }, plans: offline ? [] : plans, syncs };
}

/** Warns about failed hooks. Asks for another pass if this one has changed anything that `planHooks` reads. */
export function reviewHooks({ records, sourceWithHooks }: PlannedHooks, before: Ledger, after: Ledger): StageEffects {
  if (records.length === 0) return {};
  const diagnostics = records.flatMap(({ key, variants: [{ location }] }) =>
    (after.bindings.get(key)?.waits ?? [])
      .filter((wait) => hookGate.matches(wait, 'HookFailed'))
      .map(({ clusters, message }) =>
        warningAt(location, 'HookFailed', `Halted on ${clusters.toString()}. ${message}.`),
      ),
  );
  const stateIn = ({ bindings }: Ledger): string =>
    canonicalJson([
      records.map(({ key }) => bindings.get(key)?.released ?? []),
      [...installedCharts(bindings, sourceWithHooks)].sort(),
    ]);
  return { diagnostics, rerun: after.runs.size !== before.runs.size || stateIn(after) !== stateIn(before) };
}

/** Chooses the install or upgrade that takes a cluster to the Chart revision named in `variant`. */
type TransitionChooser = (variant: Variant, cluster: string) => Transition;

/**
 * Writes into the Chart's record ConfigMap, for each cluster, which install or upgrade (transition) it goes through. A
 * cluster that already has the revision keeps its transition, so its hooks do not run again. Every other cluster gets a
 * new one.
 */
function filledRecord(record: Template, nextTransition: TransitionChooser, { ledger, fleet }: HookInputs): Template {
  const released = ledger.bindings.get(record.key)?.released ?? [];
  const [first, ...others] = record.variants.flatMap((variant): Variant[] => {
    const current = released.filter((group) => transitionOf(group).revision === revisionIn(variant.manifest));
    const transitions = fleet.matching(variant.targetCluster).names.map((cluster) => {
      const group = current.find((each) => each.clusters.has(cluster));
      return { cluster, data: group ? transitionOf(group) : nextTransition(variant, cluster) };
    });
    return [...groupBy(transitions, ({ data }) => transitionId(data)).values()].map((alike) => {
      const manifest = { ...variant.manifest, data: { ...objectAt(variant.manifest, 'data'), ...alike[0]?.data } };
      const targetCluster = { clusterNames: alike.map(({ cluster }) => cluster) };
      return { ...variant, manifest, digest: digest(manifest), targetCluster };
    });
  });
  return first ? { ...record, variants: [first, ...others] } : record;
}

/**
 * As with Helm, a transition is an install until the Chart's ordinary resources have been released to the cluster,
 * however many attempts that takes. Its `visit` is the lowest number under which the cluster has not run these hooks
 * before.
 */
function transitionChooser(source: Source, { ledger, fleet, runs }: HookInputs): TransitionChooser {
  let installed: Map<string | undefined, ClusterSet> | undefined;
  const clustersByTransition = new Map<string, ClusterSet>();
  const clustersThatRan = (hooks: readonly Hook[], transition: Transition): ClusterSet =>
    ensure(clustersByTransition, transitionId(transition), () => {
      const found = hookJobsOf(hooks, transition).flatMap((job) => runs.find(job) ?? []);
      // A `sealed` run was rebuilt after the ledger was lost, so assume that every cluster has run these hooks.
      if (found.some(({ sealed }) => sealed)) return fleet.all;
      return ClusterSet.of(found.flatMap(({ shares }) => shares.map((share) => share.cluster)));
    });
  return ({ manifest, hooks = [] }, cluster) => {
    installed ??= installedCharts(ledger.bindings, source);
    const event = installed.get(chartOf(manifest))?.has(cluster) ? 'upgrade' : 'install';
    for (let visit = 1; ; visit++) {
      const transition = { revision: revisionIn(manifest), event, visit: String(visit) } as const;
      if (!clustersThatRan(hooks, transition).has(cluster)) return transition;
    }
  };
}

/**
 * Plans the steps of each install or upgrade of a Chart that some cluster is going through, as named by the record
 * ConfigMap that the cluster has been given. Also returns the templates of the hooks that are due in those steps.
 */
function planChart(
  record: Template,
  { ledger, pastSources, fleet, reports, runs }: HookInputs,
): { plan: HookPlan; due: Template[] } {
  const chart = chartOf(primaryManifest(record)) ?? '';
  const olderRecords = [...(pastSources?.values() ?? [])].flatMap(({ templates }) => templates.get(record.key) ?? []);
  // After a recovery, one variant of a revision may lack its Jobs. See `carriedRecord`.
  const hooksOf = (revision: string, from: readonly Template[]): readonly Hook[] | undefined =>
    from
      .flatMap(({ variants }) => variants.filter(({ manifest }) => revisionIn(manifest) === revision))
      .map(({ hooks = [] }) => hooks)
      .sort((a, b) => b.length - a.length)[0];
  const released = ledger.bindings.get(record.key)?.released ?? [];
  const sequences: HookSequence[] = [];
  const due: Template[] = [];
  const fix = `Fix the Chart, or to try again give the Chart's annotation ${ANNOTATIONS.run} a new value`;
  for (const alike of groupBy(released, (group) => transitionId(transitionOf(group))).values()) {
    const transition = transitionOf(alike[0] as ReleasedGroup);
    const clusters = clustersOf(alike).intersect(fleet.all);
    const current = hooksOf(transition.revision, [record]);
    const hooks = current ?? hooksOf(transition.revision, olderRecords);
    if (!hooks || clusters.size === 0) continue;
    const token = transitionId(transition);
    const { steps, jobs } = sequenceOf(hooks, transition, { chart, token, clusters, runs, reports, fix });
    sequences.push({ clusters, steps, isOlderRevision: !current });
    due.push(...jobs, ...hookObjectsOf(hooks, transition.event, { clusters, steps }, ledger.bindings));
  }
  return { plan: { chart, record: record.key, clusters: clustersWithVariant(record, fleet), sequences }, due };
}
