import { hasErrors } from '../../../api/diagnostics.js';
import type { ChartHold } from '../../../api/source/builds.js';
import type { Chart } from '../../../api/source/chart.js';
import type { ApiEnablement, Cluster } from '../../../api/source/cluster.js';
import type { ClusterAffinity } from '../../../api/source/policy.js';
import { ensure, groupBy } from '../../../base/collections.js';
import { digest, digestCached } from '../../../base/json.js';
import type { SourcePart } from '../../assemble/variants.js';
import type { FleetFacts } from '../../build/context.js';
import { idOf } from '../../build/stored-values.js';
import type { SourceTree } from '../../files/tree.js';
import { chartContentsOf } from '../contents.js';
import type { ChartTraits } from '../traits.js';
import { type ValueSet, valueSetsOf } from '../values.js';
import { definedKindsOf, servedKindsOf, withApis } from './capabilities.js';
import {
  type ReleaseGroup,
  type RenderedSet,
  holdsOf,
  nameOf,
  partsOfSet,
  refusalsOf,
  releaseOf,
  warningsOf,
} from './group.js';
import { firstJobVariants } from './job-variants.js';
import type { ChartMemory } from './memory.js';
import { type Release, type Render, type RenderContext, type StoredChart, isGood, isTransient } from './model.js';
import { nextRelease } from './next-release.js';
import { withCurrentCiphertext } from './reencrypted.js';
import { ChartFiles, type RenderCaches, Renderer } from './renderer.js';
import { isJobTemplate } from './templates.js';

export interface ChartDefinition {
  readonly chart: Chart;
  /** The clusters of the overlay that defines the Chart. */
  readonly scope: ClusterAffinity | undefined;
}

export interface RenderedChart {
  readonly parts: readonly SourcePart[];
  readonly holds: readonly ChartHold[];
  readonly sets: readonly RenderedSet[];
  readonly stored?: StoredChart;
}

/** One round of rendering for the fleet as it is now. */
export interface Round {
  readonly fleet: FleetFacts;
  readonly isStored: boolean;
  /** By cluster: the APIs of the CRDs that the source places there, as far as the last round tells. */
  readonly placed: ReadonlyMap<string, readonly ApiEnablement[]>;
  readonly last?: RenderedChart;
}

const NO_APIS: readonly ApiEnablement[] = [];

/** One Chart during one load. */
export class ChartLoad {
  readonly name: string;
  readonly #sets: readonly { readonly set: ValueSet; readonly renderer: Renderer }[];
  /** For the Chart's own `values`. */
  readonly #own: Renderer;

  /** Throws a BuildError if the chart's files are missing from the source. */
  constructor(
    readonly definition: ChartDefinition,
    private readonly clusters: readonly Cluster[],
    private readonly memory: ChartMemory,
    { tree, caches }: { tree: SourceTree; caches: RenderCaches },
  ) {
    const files = new Map<string, ChartFiles>();
    const rendererOf = ({ chart, values }: Pick<ValueSet, 'chart' | 'values'>): Renderer => {
      const own = ensure(files, digest(chart.origin), () => new ChartFiles(chartContentsOf(chart, tree), caches));
      return new Renderer(chart, values, own, memory, caches);
    };
    const { chart, scope } = definition;
    this.name = nameOf(chart);
    this.#sets = valueSetsOf(chart, scope, clusters).map((set) => ({ set, renderer: rendererOf(set) }));
    this.#own = rendererOf({ chart, values: chart.values });
  }

  /** A digest of what was written for the Chart, whichever clusters there are, and whatever their labels and APIs. */
  get basis(): string {
    const { chart, scope } = this.definition;
    const { labels, passed, valuesByCluster, substitute } = chart;
    const entries = valuesByCluster.map(({ targetCluster, values, version }) => [targetCluster, values, version]);
    return digest([this.#own.inputs, labels, passed, substitute, entries, scope]);
  }

  /** Throws a BuildError if the chart has to be downloaded, and cannot be. */
  async traits(): Promise<ChartTraits[]> {
    return Promise.all(this.#sets.map(({ renderer }) => renderer.traits()));
  }

  /** Gives each cluster the render that the ledger has for it. Helm does not run. */
  stored(): RenderedChart {
    const sets = this.#sets.map(({ set, renderer }): RenderedSet => {
      const pending = { inputs: renderer.inputs };
      const groups = groupsOf(this.#namesIn(set), (cluster) => this.memory.releaseOf(cluster) ?? pending);
      const spare = groups.some(({ release }) => release.render) ? undefined : this.memory.spareOf(renderer.inputs);
      return { set, renderer, groups, spare, isAccepted: true };
    });
    return this.#assemble(sets, this.memory.plainOf(this.#own.inputs));
  }

  /** Gives every cluster what plain `helm template` renders, as gitmada 0.1.0 did. */
  async plain(): Promise<RenderedChart> {
    const sets = this.#sets.map(async ({ set, renderer }): Promise<RenderedSet> => {
      const spare = await renderer.render({ usesHelmDefaults: true });
      const release = isGood(spare) ? { inputs: spare.inputs, render: spare } : { inputs: spare.inputs, failed: spare };
      return { set, renderer, groups: [{ clusters: this.#namesIn(set), release }], spare, isAccepted: false };
    });
    return this.#withJobs(await Promise.all(sets));
  }

  /** Renders for each cluster whose inputs or capabilities have changed. */
  async next(round: Round): Promise<RenderedChart> {
    const sets = this.#sets.map(async ({ set, renderer }, index): Promise<RenderedSet> => {
      const groups = await this.#nextGroups(set, renderer, round, round.last?.sets[index]);
      const needsSpare = !groups.some(({ release }) => release.render);
      const spare = needsSpare ? await renderer.render(SPARE) : undefined;
      return { set, renderer, groups, spare, isAccepted: this.memory.has(renderer.inputs), isStored: round.isStored };
    });
    const rendered = await this.#withJobs(await Promise.all(sets));
    return hasErrors(rendered.parts.flatMap(({ diagnostics }) => diagnostics))
      ? rendered
      : this.#forLedger(rendered, round);
  }

  #formerName(fleet: FleetFacts): string | undefined {
    const name = this.memory.formerNameOf(this.name);
    return name !== undefined && fleet.releasedOf(name).size > 0 ? name : undefined;
  }

  /** In the ledger's order, so that an object's first variant, which the scheduler reads, stays when a cluster joins. */
  #namesIn({ clusters }: ValueSet): string[] {
    return clusters.map(({ name }) => name).sort((a, b) => this.memory.rankOf(a) - this.memory.rankOf(b));
  }

  async #nextGroups(set: ValueSet, renderer: Renderer, round: Round, last?: RenderedSet): Promise<ReleaseGroup[]> {
    const { fleet, placed } = round;
    const { memory } = this;
    const { values } = renderer.caches;
    const { readsCapabilities } = await renderer.traits();
    const formerly = this.#formerName(fleet);
    const released = formerly
      ? new Map([...fleet.releasedOf(formerly), ...fleet.releasedOf(this.name)])
      : fleet.releasedOf(this.name);
    const lastRenders = new Map(
      last?.groups.flatMap(({ clusters, release }) => clusters.map((name) => [name, release.render] as const)),
    );
    const releaseFor = async (cluster: Cluster): Promise<Release> => {
      const { name } = cluster;
      const known = memory.releaseOf(name);
      if (set.problem !== undefined) return { inputs: renderer.inputs, before: known?.render ? known : known?.before };
      const reported = readsCapabilities ? fleet.capabilitiesOf(cluster) : undefined;
      const output = lastRenders.get(name)?.output;
      const served = servedKindsOf(reported);
      const planned = definedKindsOf(output ? renderer.read(output).templates.map(({ manifest }) => manifest) : []);
      const own = definedKindsOf(released.get(name)?.manifests ?? []);
      return nextRelease(renderer, {
        known: known && (await withCurrentCiphertext(known, renderer)),
        past: await Promise.all(memory.pastReleasesOf(name).map((each) => withCurrentCiphertext(each, renderer))),
        capabilities: reported && withApis(reported, placed.get(name) ?? NO_APIS),
        released: released.get(name),
        ownKinds: new Set([...own, ...planned.filter((kind) => !served.has(kind))]),
        isNewCommit: fleet.isNewCommit,
      });
    };
    // Most clusters of a large fleet are alike, so decide once for each kind of cluster.
    const kindOf = (cluster: Cluster): string => {
      const { name } = cluster;
      const reported = readsCapabilities ? fleet.capabilitiesOf(cluster) : undefined;
      const capabilities = reported && [reported.kubernetesVersion, reported.apis, placed.get(name) ?? NO_APIS];
      const releases = [memory.releaseOf(name), lastRenders.get(name), ...memory.pastReleasesOf(name)].map(idOf);
      const digests = capabilities?.map((each) => (typeof each === 'string' ? each : digestCached(each)));
      return [digests, releases, released.get(name)?.id].join(' ');
    };
    const releases = new Map<string, Release>();
    const decideFor = async (alike: readonly Cluster[]): Promise<void> => {
      const release = values.intern(await releaseFor(alike[0] as Cluster));
      for (const { name } of alike) releases.set(name, release);
    };
    await Promise.all([...groupBy(set.clusters, kindOf).values()].map(decideFor));
    return groupsOf(this.#namesIn(set), (cluster) => releases.get(cluster) as Release);
  }

  async #withJobs(sets: readonly RenderedSet[]): Promise<RenderedChart> {
    const hasJobs = sets.flatMap(partsOfSet).some(({ templates }) => templates.some(isJobTemplate));
    return this.#assemble(sets, hasJobs ? await this.#own.render({ usesHelmDefaults: true }) : undefined);
  }

  #assemble(sets: readonly RenderedSet[], plain: Render | undefined): RenderedChart {
    const { chart } = this.definition;
    const parts = sets.flatMap((each): SourcePart[] => {
      const refusals = refusalsOf(each, sets);
      const own = refusals.length > 0 ? [] : partsOfSet(each);
      const diagnostics = refusals.length > 0 ? refusals : warningsOf(each, own.length > 0);
      return [...own, { templates: [], declarations: [], diagnostics }];
    });
    const renders = sets.flatMap(({ groups, spare }) => [...groups.map(({ release }) => release.render), spare]);
    const jobs = firstJobVariants(
      {
        templates: parts.flatMap(({ templates }) => templates.filter(isJobTemplate)),
        plain: plain?.output,
        outputs: renders.flatMap((render) => render?.output ?? []),
        basis: this.basis,
        stored: this.memory.jobsOf(this.definition.scope),
        skipsEqual: sets[0]?.set.values === chart.values,
      },
      this.#own,
    );
    const forJobs = {
      templates: jobs.templates,
      declarations: [],
      diagnostics: isTransient(plain) ? (plain?.errors ?? []).map((error) => ({ ...error, ...chart.location })) : [],
      targetCluster: { exclude: this.clusters.map(({ name }) => name) },
    };
    const stored = {
      chart: this.name,
      release: releaseOf(chart),
      scope: digest(this.definition.scope ?? null),
      traits: {},
      releases: sets.flatMap(({ groups }) => groups),
      spares: sets.flatMap(({ spare }) => spare ?? []),
      plain,
      jobs: jobs.stored,
    };
    const labelled = [forJobs, ...parts].map((part) => ({ ...part, chart: this.name, builtBy: `Chart ${this.name}` }));
    return { parts: labelled, holds: sets.flatMap(holdsOf), sets, stored };
  }

  async #forLedger(rendered: RenderedChart, { fleet }: Round): Promise<RenderedChart> {
    const { stored } = rendered;
    const renderers = [...this.#sets.map(({ renderer }) => renderer), ...(stored?.plain ? [this.#own] : [])];
    const traits = await Promise.all(renderers.map(async (each) => [each.inputs, await each.traits()] as const));
    return {
      ...rendered,
      stored: stored && { ...stored, formerly: this.#formerName(fleet), traits: Object.fromEntries(traits) },
    };
  }
}

const SPARE: RenderContext = { capabilities: { kubernetesVersion: '', apis: [] } };

function groupsOf(names: readonly string[], releaseOn: (cluster: string) => Release): ReleaseGroup[] {
  return [...groupBy(names, (name) => idOf(releaseOn(name))).values()].map((clusters) => ({
    clusters,
    release: releaseOn(clusters[0] as string),
  }));
}
