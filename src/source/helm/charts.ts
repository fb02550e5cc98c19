import type { Diagnostic } from '../../api/diagnostics.js';
import type { ApiEnablement, Cluster } from '../../api/source/cluster.js';
import { variablesIn } from '../../api/source/override-variables.js';
import type { Source } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import { digest, sameJson } from '../../base/json.js';
import type { SourcePart } from '../assemble/variants.js';
import type { BuildIndex } from '../build/build-index.js';
import type { FleetFacts } from '../build/context.js';
import { BuildError } from '../build/failure.js';
import type { StoredValues } from '../build/stored-values.js';
import type { BuildOptions } from '../build/workspace.js';
import type { SourceTree } from '../files/tree.js';
import { type ChartDefinition, ChartLoad, type RenderedChart } from './releases/chart.js';
import { nameOf, releaseOf } from './releases/group.js';
import { ChartMemory } from './releases/memory.js';
import type { StoredChart } from './releases/model.js';
import { RenderCaches } from './releases/renderer.js';
import { noteRenders } from './renders.js';

export interface ChartsRequest {
  readonly definitions: readonly ChartDefinition[];
  readonly clusters: readonly Cluster[];
  readonly tree: SourceTree;
  /** What the ledger has, for this source or the one before it, and for earlier ones. */
  readonly index: BuildIndex | undefined;
  readonly pastIndexes: readonly BuildIndex[];
  readonly fleet: FleetFacts | undefined;
  readonly isStored: boolean;
  /** By cluster: the APIs of the CRDs that the source places there, if its Charts give these parts. */
  readonly placedApis: (parts: readonly SourcePart[]) => Promise<Placed>;
}

type Placed = ReadonlyMap<string, readonly ApiEnablement[]>;

export interface RenderedCharts {
  readonly parts: readonly SourcePart[];
  readonly stored: readonly StoredChart[];
  readonly ofSource: Pick<Source, 'chartHolds' | 'chartBases' | 'chartVariables'>;
}

/**
 * A Chart may bring CRDs that make another render more, even further CRDs. Should a longer chain exist, the rest follows
 * when the clusters report those APIs.
 */
const MAX_ROUNDS = 4;

/** Renders Charts with Helm, unless the ledger or an earlier load has the result. */
export class ChartRenderer {
  readonly #caches: RenderCaches;

  constructor(options: BuildOptions, values: StoredValues) {
    this.#caches = new RenderCaches(options, values);
  }

  async render(request: ChartsRequest): Promise<RenderedCharts> {
    const { definitions, clusters, tree, index, pastIndexes, fleet, isStored } = request;
    const names = new Set(definitions.map(({ chart }) => nameOf(chart)));
    const storedFor = (
      { chart }: ChartDefinition,
      { charts }: Pick<BuildIndex, 'charts'> = { charts: [] },
    ): StoredChart[] => {
      const own = charts.filter((each) => each.chart === nameOf(chart));
      return own.length > 0
        ? own
        : charts.filter((each) => each.release === releaseOf(chart) && !names.has(each.chart));
    };
    const failures = new Map<ChartDefinition, SourcePart>();
    /** Runs one step for a Chart. If that fails, the Chart gives only the error. */
    const guarded = async <Value>(definition: ChartDefinition, step: () => Promise<Value>): Promise<Value[]> => {
      try {
        return [await step()];
      } catch (error) {
        if (!(error instanceof BuildError)) throw error;
        failures.set(definition, failedPart(definition, error.diagnostic));
        return [];
      }
    };
    const prepare = async (definition: ChartDefinition): Promise<{ load: ChartLoad; readsCapabilities: boolean }> => {
      const memory = new ChartMemory(
        storedFor(definition, index),
        pastIndexes.map((past) => storedFor(definition, past)),
      );
      const load = new ChartLoad(definition, clusters, memory, { tree, caches: this.#caches });
      return {
        load,
        readsCapabilities: fleet !== undefined && (await load.traits()).some((each) => each.readsCapabilities),
      };
    };
    const prepared = (await Promise.all(definitions.map((each) => guarded(each, () => prepare(each))))).flat();
    const loads = prepared.map(({ load }) => load);
    const forEach = async (
      step: (load: ChartLoad) => Promise<RenderedChart>,
    ): Promise<Map<ChartLoad, RenderedChart>> => {
      const entries = loads.map((load) => guarded(load.definition, async () => [load, await step(load)] as const));
      return new Map((await Promise.all(entries)).flat());
    };

    let rendered;
    if (!fleet) rendered = await forEach(async (load) => (index ? load.stored() : load.plain()));
    else if (prepared.some(({ readsCapabilities }) => readsCapabilities))
      rendered = await inRounds(forEach, fleet, request);
    else rendered = await forEach((load) => load.next({ fleet, isStored, placed: new Map() }));
    const all = [...rendered.values()];
    return {
      parts: [...all.flatMap(({ parts }) => parts), ...failures.values()],
      stored: all.flatMap(({ stored }) => stored ?? []),
      ofSource: fieldsOfSource(loads, all),
    };
  }

  endLoad(): void {
    this.#caches.endLoad();
  }
}

/** Starts from the CRDs in the ledger's renders, so that Helm does not run if those are still right. */
async function inRounds(
  forEach: (step: (load: ChartLoad) => Promise<RenderedChart>) => Promise<Map<ChartLoad, RenderedChart>>,
  fleet: FleetFacts,
  { placedApis, isStored }: ChartsRequest,
): Promise<Map<ChartLoad, RenderedChart>> {
  let last = await forEach((load) => Promise.resolve(load.stored()));
  let placed: Placed | undefined;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const next = await placedApis([...last.values()].flatMap(({ parts }) => parts));
    if (placed && sameJson([...placed], [...next])) break;
    const before = last;
    last = await forEach((load) => load.next({ fleet, isStored, placed: next, last: before.get(load) }));
    placed = next;
  }
  return last;
}

function failedPart({ chart }: ChartDefinition, error: Diagnostic): SourcePart {
  const diagnostics = [error.file ? error : { ...error, ...chart.location }];
  return { templates: [], declarations: [], diagnostics, chart: nameOf(chart) };
}

function fieldsOfSource(loads: readonly ChartLoad[], rendered: readonly RenderedChart[]): RenderedCharts['ofSource'] {
  const chartHolds = rendered.flatMap(({ holds }) => holds);
  const byName = [...groupBy(loads, ({ name }) => name)];
  const chartBases = new Map(byName.map(([name, alike]) => [name, digest(alike.map(({ basis }) => basis))]));
  noteRenders(
    chartBases,
    rendered.flatMap(({ sets }) => sets),
  );
  const filled = loads.map(({ definition }) => definition.chart).filter(({ substitute }) => substitute);
  const chartVariables = variablesIn(filled.map(({ values, valuesByCluster }) => [values, valuesByCluster]));
  return {
    chartBases,
    ...(chartHolds.length > 0 && { chartHolds }),
    ...(chartVariables.length > 0 && { chartVariables }),
  };
}
