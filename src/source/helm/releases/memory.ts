import type { ClusterAffinity } from '../../../api/source/policy.js';
import { digest } from '../../../base/json.js';
import type { ChartTraits } from '../traits.js';
import { type GoodRender, type Release, type Render, type StoredChart, isTransient } from './model.js';
import { type StoredRenders, requestIdOf } from './renderer.js';

const releasesByCluster = (charts: readonly StoredChart[]): Map<string, Release> =>
  new Map(
    charts
      .flatMap(({ releases }) => releases)
      .flatMap(({ clusters, release }) => clusters.map((cluster) => [cluster, release] as const)),
  );

/** The renders that a cluster's Works and hooks come from. */
export const rendersInUse = ({ render, hooksFrom, kept = [] }: Release): GoodRender[] =>
  [render, hooksFrom, ...kept.map((each) => each.render)].flatMap((each) => each ?? []);

function rendersIn({ releases, spares, plain }: StoredChart): Render[] {
  const all = releases.flatMap(({ release }) => (release.before ? [release, release.before] : [release]));
  const others = [...all.map(({ failed }) => failed), ...spares, plain].flatMap((each) => each ?? []);
  return [...all.flatMap(rendersInUse), ...others];
}

/** What the ledger holds about one Chart. */
export class ChartMemory implements StoredRenders {
  readonly traits: ReadonlyMap<string, ChartTraits>;
  readonly renders: ReadonlyMap<string, Render>;
  readonly #releases: ReadonlyMap<string, Release>;
  readonly #past: readonly ReadonlyMap<string, Release>[];
  readonly #ranks: ReadonlyMap<string, number>;
  #inputs?: ReadonlySet<string>;

  /** `past` has a list for each earlier source that clusters may still run. */
  constructor(
    private readonly current: readonly StoredChart[],
    past: readonly (readonly StoredChart[])[],
  ) {
    const all = [...past.flat(), ...current];
    this.traits = new Map(all.flatMap(({ traits }) => Object.entries(traits)));
    const lasting = all.flatMap(rendersIn).filter((render) => !isTransient(render));
    this.renders = new Map(lasting.map((render) => [requestIdOf(render), render]));
    this.#releases = releasesByCluster(current);
    this.#past = past.map(releasesByCluster);
    this.#ranks = new Map([...this.#releases.keys()].map((cluster, rank) => [cluster, rank]));
  }

  /** Whether a source with these inputs was accepted. */
  has(inputs: string): boolean {
    this.#inputs ??= new Set(
      this.current
        .flatMap(({ releases, spares }) => [...releases.map(({ release }) => release), ...spares])
        .map((each) => each.inputs),
    );
    return this.#inputs.has(inputs);
  }

  /** The Chart's last name, if it was renamed to `name`. */
  formerNameOf(name: string): string | undefined {
    const [first] = this.current;
    return first?.chart === name ? first.formerly : first?.chart;
  }

  releaseOf(cluster: string): Release | undefined {
    return this.#releases.get(cluster);
  }

  pastReleasesOf(cluster: string): Release[] {
    return this.#past.flatMap((releases) => releases.get(cluster) ?? []);
  }

  /** The cluster's place in the ledger's list. New clusters come last. */
  rankOf(cluster: string): number {
    return this.#ranks.get(cluster) ?? this.#ranks.size;
  }

  spareOf(inputs: string): Render | undefined {
    return this.current.flatMap(({ spares }) => spares).find((spare) => spare.inputs === inputs);
  }

  plainOf(inputs: string): Render | undefined {
    return this.current.find(({ plain }) => plain?.inputs === inputs)?.plain;
  }

  jobsOf(scope: ClusterAffinity | undefined): StoredChart['jobs'] {
    const own = this.current.find((each) => each.scope === digest(scope ?? null));
    return (own ?? this.current[0])?.jobs;
  }
}
