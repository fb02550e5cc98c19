import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import type { Manifest, ResourceKey } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Ledger, ReleasedGroup } from '../../../api/ledger/ledger.js';
import type { Report } from '../../../api/protocol/report.js';
import { type Hook, chartOf, isHookRun } from '../../../api/source/chart.js';
import type { Source, Template, Variant } from '../../../api/source/source.js';
import { ensure, groupBy } from '../../../base/collections.js';
import { canonicalJson, digest, stringAt } from '../../../base/json.js';
import type { FleetView } from '../../../scheduler/fleet-view.js';
import type { DecisionInputs } from '../../model/inputs.js';
import type { JobRuns } from '../jobs/runs.js';
import { type Transition, courseOf, hookJobsOf, tokenOf } from './hook-sequence.js';
import type { HookPlan, HookSequence } from './hooks.js';

const revisionOf = (record: Manifest): string => stringAt(record, 'data', 'revision') ?? '';

/** A Rollout gives a new cluster the record as the source has it, with the revision alone. */
function transitionOf({ work: { work } }: ReleasedGroup): Transition {
  return {
    revision: revisionOf(work.manifest),
    event: stringAt(work.manifest, 'data', 'event') === 'upgrade' ? 'upgrade' : 'install',
    visit: stringAt(work.manifest, 'data', 'visit') ?? '1',
  };
}

/**
 * Works out which hooks are due where. A chart with hooks has a record, a ConfigMap that is placed and released like
 * its other resources. The record that is out on a cluster says which hooks that cluster runs, so hooks follow the
 * policy, suspension and Rollouts, and their state outlives the ledger.
 */
export class HookPlanning {
  /** With each record written out for its clusters, and the Jobs that are due. */
  readonly source: Source;
  readonly plans: HookPlan[] = [];
  readonly #records: readonly Template[];
  #installed?: Map<string | undefined, ClusterSet>;

  constructor(
    source: Source,
    private readonly inputs: Pick<DecisionInputs, 'ledger' | 'pastSources' | 'offline'>,
    private readonly fleet: FleetView,
    private readonly book: JobRuns,
    private readonly reports: ReadonlyMap<string, Report>,
  ) {
    this.#records = [...source.templates.values()].filter(({ variants }) => variants.every(({ hooks }) => hooks));
    const made = this.#records.flatMap((record) => [this.#writeOut(record), ...this.#plan(record)]);
    const templates =
      made.length === 0 ? undefined : new Map([...source.templates, ...made.map((each) => [each.key, each] as const)]);
    this.source = templates ? { ...source, templates } : source;
  }

  /** Whether a release has changed what this went by. */
  isOvertakenBy({ bindings, runs }: Ledger): boolean {
    if (this.#records.length === 0) return false;
    const basis = (each: Ledger['bindings']): string =>
      canonicalJson([
        this.#records.map(({ key }) => each.get(key)?.released ?? []),
        [...this.#installedIn(each)].sort(),
      ]);
    return runs.size !== this.inputs.ledger.runs.size || basis(bindings) !== basis(this.inputs.ledger.bindings);
  }

  advise({ bindings }: Ledger): Diagnostic[] {
    return this.#records.flatMap(({ key, variants: [{ location }] }) =>
      (bindings.get(key)?.waits ?? [])
        .filter(({ gate }) => gate === 'Hook')
        .map(({ clusters, message }) =>
          warningAt(location, 'HookFailed', `Halted on ${clusters.toString()}. ${message}.`),
        ),
    );
  }

  #released(key: ResourceKey): readonly ReleasedGroup[] {
    return this.inputs.ledger.bindings.get(key)?.released ?? [];
  }

  /** A cluster that is on the revision keeps its record. Any other gets a new transition. */
  #writeOut(record: Template): Template {
    const [first, ...others] = record.variants.flatMap((variant): Variant[] => {
      const revision = revisionOf(variant.manifest);
      const clusters = this.fleet.matching(variant.targetCluster);
      const current = this.#released(record.key).filter((group) => transitionOf(group).revision === revision);
      const begin = (cluster: string): Transition => this.#begin(revision, variant, cluster);
      const transitions = clusters.names.map((cluster) => {
        const group = current.find((each) => each.clusters.has(cluster));
        return { cluster, data: group ? transitionOf(group) : begin(cluster) };
      });
      return [...groupBy(transitions, ({ data }) => tokenOf(data)).values()].map((alike) => {
        const manifest = { ...variant.manifest, data: alike[0]?.data };
        const targetCluster = { clusterNames: alike.map(({ cluster }) => cluster) };
        return { ...variant, manifest, digest: digest(manifest), targetCluster };
      });
    });
    return first ? { ...record, variants: [first, ...others] } : record;
  }

  readonly #visitors = new Map<string, ClusterSet>();

  /** As with Helm, it is an install until the chart's own resources have gone out, however many attempts that takes. */
  #begin(revision: string, { manifest, hooks = [] }: Variant, cluster: string): Transition {
    this.#installed ??= this.#installedIn(this.inputs.ledger.bindings);
    const event = this.#installed.get(chartOf(manifest))?.has(cluster) ? 'upgrade' : 'install';
    for (let visit = 1; ; visit++) {
      const transition = { revision, event, visit: String(visit) } as const;
      const token = tokenOf(transition);
      const visitors = ensure(this.#visitors, token, () => {
        const runs = hookJobsOf(hooks, transition).flatMap((job) => this.book.find(job) ?? []);
        if (runs.some(({ sealed }) => sealed)) return this.fleet.all;
        return ClusterSet.of(runs.flatMap(({ shares }) => shares.map((share) => share.cluster)));
      });
      if (!visitors.has(cluster)) return transition;
    }
  }

  /** By chart: the clusters that have a resource of it which cannot have gone out ahead of the hooks. */
  #installedIn(bindings: Ledger['bindings']): Map<string | undefined, ClusterSet> {
    const records = new Set(this.#records.map(({ key }) => key));
    const groups = [...bindings].flatMap(([key, { resource, everywhere, released }]) =>
      everywhere || records.has(key) || resource.kind === 'CustomResourceDefinition'
        ? []
        : released.filter(({ work: { work } }) => isOrdinary(work.manifest)),
    );
    const byChart = groupBy(groups, ({ work }) => chartOf(work.work.manifest));
    return new Map([...byChart].map(([chart, alike]) => [chart, clustersOf(alike)]));
  }

  #plan(record: Template): Template[] {
    const chart = chartOf(record.variants[0].manifest) ?? '';
    const older = [...(this.inputs.pastSources?.values() ?? [])].flatMap(
      ({ templates }) => templates.get(record.key) ?? [],
    );
    const hooksOf = (revision: string, from: readonly Template[]): readonly Hook[] | undefined =>
      from.flatMap(({ variants }) => variants).find(({ manifest }) => revisionOf(manifest) === revision)?.hooks;
    const courses: HookSequence[] = [];
    const jobs = [...groupBy(this.#released(record.key), (group) => tokenOf(transitionOf(group))).values()].flatMap(
      (alike) => {
        const transition = transitionOf(alike[0] as ReleasedGroup);
        const clusters = clustersOf(alike).intersect(this.fleet.all);
        const current = hooksOf(transition.revision, [record]);
        const hooks = current ?? hooksOf(transition.revision, older);
        if (!hooks || clusters.size === 0) return [];
        const { steps, jobs: due } = courseOf(hooks, {
          chart,
          transition,
          clusters,
          book: this.book,
          reports: this.reports,
        });
        courses.push({ clusters, steps, past: !current });
        return due;
      },
    );
    // With no cluster to report, everything is shown as it will be in the end.
    if (!this.inputs.offline) {
      const clusters = ClusterSet.union(record.variants.map(({ targetCluster }) => this.fleet.matching(targetCluster)));
      this.plans.push({ chart, record: record.key, clusters, courses });
    }
    return jobs;
  }
}

function isOrdinary(manifest: Manifest): boolean {
  return chartOf(manifest) !== undefined && !isHookRun(manifest) && !manifest.metadata.annotations?.['helm.sh/hook'];
}
