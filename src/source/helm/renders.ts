import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Chart } from '../../api/source/chart.js';
import type { Source } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import { idOf } from '../build/stored-values.js';
import type { BuildOptions } from '../build/workspace.js';
import type { MaskedOutput } from './masking/masked-output.js';
import type { RenderedSet } from './releases/group.js';
import { rendersInUse } from './releases/memory.js';
import type { HelmRequest } from './run.js';

/** A render that some clusters' templates come from. A cluster may have several of one Chart. */
export interface ChartRender {
  readonly chart: Chart;
  readonly clusters: ClusterSet;
  readonly output: MaskedOutput;
  readonly options: BuildOptions;
  /** The request that gave `output`. This reads or downloads the chart, and throws a BuildError if it cannot. */
  readonly request: () => Promise<HelmRequest>;
}

/** A Source is plain data, so these are kept beside it, under a field that every copy of the Source shares. */
const rendersByBases = new WeakMap<object, readonly ChartRender[]>();

export function rendersOf({ chartBases }: Source): readonly ChartRender[] {
  return (chartBases && rendersByBases.get(chartBases)) ?? [];
}

export function noteRenders(chartBases: NonNullable<Source['chartBases']>, sets: readonly RenderedSet[]): void {
  const renders = sets.flatMap(({ renderer, groups }) => {
    const uses = groups.flatMap(({ clusters, release }) =>
      rendersInUse(release).map((render) => ({ clusters, render })),
    );
    return [...groupBy(uses, ({ render }) => idOf(render)).values()].flatMap(([first, ...others]) =>
      first
        ? {
            chart: renderer.chart,
            clusters: ClusterSet.of([first, ...others].flatMap(({ clusters }) => clusters)),
            output: first.render.output,
            options: renderer.caches.options,
            request: () => renderer.request(first.render),
          }
        : [],
    );
  });
  rendersByBases.set(chartBases, renders);
}
