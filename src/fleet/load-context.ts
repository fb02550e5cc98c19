// Builds what a load knows about the fleet. The hub and the commands `plan`, `approve`, `validate` and `render` all use
// this, so that a preview renders what the hub would.
import type { Manifest } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Ledger, ReleasedGroup } from '../api/ledger/ledger.js';
import type { Report } from '../api/protocol/report.js';
import { chartOf } from '../api/source/chart.js';
import type { ApiEnablement, Cluster } from '../api/source/cluster.js';
import { ensure, groupBy } from '../base/collections.js';
import { digest, digestCached } from '../base/json.js';
import { isOrdinary } from '../decide/features/charts/installed.js';
import { sharedOn } from '../decide/features/charts/users.js';
import { workManifest } from '../decide/model/manifests.js';
import { cachedPerObject } from '../decide/model/derived.js';
import type { FleetFacts, ReleasedObjects } from '../source/build/context.js';
import type { Capabilities } from '../source/helm/capabilities.js';
import type { ObservedFleet } from './inputs-from.js';
import { placedApisOf } from './placed-apis.js';

export type ReleasedWork = Pick<ReleasedGroup, 'clusters' | 'work'> & { readonly isShared?: boolean };

/** CRDs, and objects that another Chart has too, go out before the pre-install hooks. */
function showsInstall(each: ReleasedWork): boolean {
  const manifest = workManifest(each);
  return !each.isShared && manifest.kind !== 'CustomResourceDefinition' && isOrdinary(manifest);
}

const NO_APIS: readonly ApiEnablement[] = [];

export class FleetContext {
  #key?: string;

  /** `recovered` are the Works on the work branches, if the ledger is lost or out of date and cannot tell them. */
  constructor(
    private readonly fleet: ObservedFleet | 'offline',
    private readonly now: number,
    private readonly recovered?: readonly ReleasedWork[],
  ) {}

  /** The ledger whose builds say which render each cluster has. */
  get ledger(): Ledger | undefined {
    return this.fleet === 'offline' || this.recovered ? undefined : this.fleet.ledger;
  }

  /** Whether any cluster has a Work of any Chart. */
  get hasChartWorks(): boolean {
    return this.#works.byChart.size > 0;
  }

  /** A digest of the Charts' Works. A load that began with other Works may take an upgrade for an install. */
  get worksKey(): string {
    return this.#works.key;
  }

  /** A digest of the Charts' Works and the clusters' capabilities. */
  get key(): string {
    const reports = this.fleet === 'offline' ? [] : [...this.fleet.reports];
    const idOf = ({ status: { kubernetesVersion, apiEnablements = NO_APIS } }: Report): string =>
      `${kubernetesVersion} ${digestCached(apiEnablements)}`;
    return (this.#key ??= digest([this.worksKey, reports.map(([name, report]) => `${name} ${idOf(report)}`)]));
  }

  facts(isNewCommit: boolean): FleetFacts {
    const { fleet, now } = this;
    return {
      isNewCommit,
      capabilitiesOf: (cluster) => capabilitiesOf(cluster, fleet),
      releasedOf: (chart) => this.#works.of(chart),
      placedApis: (source) => placedApisOf(source, fleet, now),
    };
  }

  get #works(): ChartWorks {
    const { ledger, recovered = NO_WORKS } = this;
    return ledger ? worksInLedger(ledger.bindings) : worksInList(recovered);
  }
}

/**
 * A report counts even if it is from the cluster's last membership, as every report is right after a recovery. An agent
 * that cannot reach its API server reports neither a version nor APIs.
 */
function capabilitiesOf(
  { name, status: written }: Cluster,
  fleet: ObservedFleet | 'offline',
): Capabilities | undefined {
  const status = fleet === 'offline' ? written : fleet.reports.get(name)?.status;
  const { kubernetesVersion = '', apiEnablements: apis = NO_APIS } = status ?? {};
  return fleet === 'offline' || (kubernetesVersion !== '' && apis.length > 0) ? { kubernetesVersion, apis } : undefined;
}

const NO_WORKS: readonly ReleasedWork[] = [];

const worksInList = cachedPerObject((works: readonly ReleasedWork[]) => new ChartWorks(works));

const worksInLedger = cachedPerObject(
  (bindings: Ledger['bindings']) =>
    new ChartWorks(
      [...bindings.values()].flatMap((binding): readonly ReleasedWork[] => {
        const { released } = binding;
        // Reading a Work parses it. One of them tells whether a resource comes from a Chart.
        if (!released[0] || chartOf(workManifest(released[0])) === undefined) return [];
        const shared = sharedOn(binding);
        if (shared.size === 0) return released;
        return released.flatMap(({ clusters, work }) => [
          { clusters: clusters.minus(shared), work },
          { clusters: clusters.intersect(shared), work, isShared: true },
        ]);
      }),
    ),
);

/** The Works that came from Charts. */
class ChartWorks {
  readonly byChart: ReadonlyMap<string | undefined, readonly ReleasedWork[]>;
  readonly key: string;
  readonly #byCluster = new Map<string, ReadonlyMap<string, ReleasedObjects>>();

  constructor(all: readonly ReleasedWork[]) {
    // A Namespace goes to every cluster, wherever the Chart is placed.
    const counts = (manifest: Manifest): boolean => chartOf(manifest) !== undefined && manifest.kind !== 'Namespace';
    const works = all.filter((each) => counts(workManifest(each)));
    this.byChart = groupBy(works, (each) => chartOf(workManifest(each)));
    // A Job's Work changes as the Job runs, which matters to no render.
    const idOf = ({ clusters, work }: ReleasedWork): string => `${work.work.share?.id ?? work.id} ${clusters.id}`;
    this.key = digest(works.map(idOf));
  }

  of(chart: string): ReadonlyMap<string, ReleasedObjects> {
    return ensure(this.#byCluster, chart, () => {
      const bySet = [...groupBy(this.byChart.get(chart) ?? [], ({ clusters }) => clusters)];
      const indexes = new Map<string, number[]>();
      for (const [index, [clusters]] of bySet.entries())
        for (const name of clusters.names) ensure(indexes, name, (): number[] => []).push(index);
      const objects = new Map<string, ReleasedObjects>();
      const objectsOf = (own: readonly number[]): ReleasedObjects =>
        ensure(objects, own.join(), () => {
          const works = own.flatMap((index) => bySet[index]?.[1] ?? []);
          return {
            id: `${chart} ${own.join()}`,
            manifests: works.map(workManifest),
            isInstalled: works.some(showsInstall),
          };
        });
      return new Map([...indexes].map(([name, own]) => [name, objectsOf(own)]));
    });
  }
}

/** The Works of some work branches, with the clusters that have each. */
export function worksOnBranches(
  branches: ReadonlyMap<string, { readonly works: ReadonlyMap<string, ReleasedWork['work']> }>,
): ReleasedWork[] {
  const all = [...branches].flatMap(([cluster, { works }]) => [...works.values()].map((work) => ({ cluster, work })));
  return [...groupBy(all, ({ work }) => work.id).values()].flatMap(([first, ...others]) =>
    first ? { work: first.work, clusters: ClusterSet.of([first, ...others].map(({ cluster }) => cluster)) } : [],
  );
}
