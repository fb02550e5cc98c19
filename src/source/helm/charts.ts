import { groupKindOf, keyOfManifest } from '../../api/kubernetes/identity.js';
import type { Chart } from '../../api/source/chart.js';
import type { Cluster } from '../../api/source/cluster.js';
import type { ClusterAffinity } from '../../api/source/policy.js';
import { ensure } from '../../base/collections.js';
import { type JsonObject, digest } from '../../base/json.js';
import type { SourcePart } from '../assemble/variants.js';
import { BuildCache, fail, tryBuild } from '../build/failure.js';
import { type BuildOptions, readInput } from '../build/workspace.js';
import type { SourceTree } from '../files/tree.js';
import { LoadCache } from '../load-cache.js';
import type { ParsedFile } from '../parse/parse-file.js';
import { type ChartContents, chartContentsOf } from './contents.js';
import { fetchChart, keyOfChart } from './download.js';
import { renderMasked } from './masking/index.js';
import { readHelmOutput } from './output.js';
import { type HelmOutput, settingsOf } from './run.js';
import { type ValueSet, valueSetsOf } from './values.js';

/** Renders Charts with Helm. Results are cached, so Helm runs again only when a chart's files or values change. */
export class ChartRenderer {
  readonly #archives = new BuildCache<Buffer>();
  readonly #renderings = new BuildCache<HelmOutput>();
  readonly #outputs = new LoadCache<ParsedFile>();

  constructor(private readonly options: BuildOptions) {}

  /** Renders a Chart once for each group of clusters that match the same entries of `valuesByCluster`. */
  async render(
    chart: Chart,
    scope: ClusterAffinity | undefined,
    clusters: readonly Cluster[],
    tree: SourceTree,
  ): Promise<SourcePart[]> {
    const name = `${chart.namespace}/${chart.name}`;
    const contents = new Map<string, ChartContents>();
    const partOf = async ({
      chart,
      values,
      targetCluster,
      problem,
    }: Omit<ValueSet, 'clusters'>): Promise<SourcePart> => ({
      ...(await tryBuild(chart.location, () =>
        problem === undefined
          ? this.#render(
              chart,
              values,
              ensure(contents, digest(chart.origin), () => chartContentsOf(chart, tree)),
            )
          : fail(undefined, 'UnknownVariable', `${problem}.`),
      )),
      targetCluster,
      chart: name,
      builtBy: `Chart ${name}`,
    });
    const sets = valueSetsOf(chart, scope, clusters);
    const parts = await Promise.all(sets.map(partOf));
    const jobs = new Set(
      parts
        .flatMap(({ templates }) => templates)
        .flatMap(({ manifest }) => (groupKindOf(manifest) === 'Job.batch' ? keyOfManifest(manifest) : [])),
    );
    if (jobs.size === 0 || sets[0]?.values === chart.values) return parts;

    // The hub tells whether a Job has changed, and so must run again, by the Job's first variant. So always put first
    // the variant that the Chart's own `values` give, even if no cluster uses it. Otherwise the first variant could
    // change when a cluster joins or leaves, and the Job would run again on every other cluster.
    const own = await partOf({
      chart,
      values: chart.values,
      targetCluster: { exclude: clusters.map((each) => each.name) },
    });
    const templates = own.templates.filter(({ manifest }) => jobs.has(keyOfManifest(manifest)));
    return [{ ...own, templates, diagnostics: own.diagnostics.filter(({ transient }) => transient) }, ...parts];
  }

  async #render(chart: Chart, values: JsonObject, contents: ChartContents): Promise<ParsedFile> {
    const { labels, run, passed, location } = chart;
    const inputs = [...contents].map(([path, each]) => [path, 'id' in each ? [each.path, each.id] : keyOfChart(each)]);
    const key = digest([inputs.sort(), settingsOf(chart), values]);
    const rendering = await this.#renderings.build(key, async () => {
      const files = new Map<string, Buffer>();
      for (const [path, each] of contents) {
        const fetch =
          'id' in each
            ? readInput(each, this.options)
            : this.#archives.build(keyOfChart(each), () => fetchChart(each, this.options));
        files.set(path, await fetch);
      }
      return renderMasked({ chart, values, inputs: { contents, files }, isUpgrade: false, previous: [] }, this.options);
    });
    return ensure(this.#outputs, digest([key, labels, run, passed, location]), () =>
      readHelmOutput(chart, rendering, contents),
    );
  }

  endLoad(): void {
    for (const cache of [this.#archives, this.#renderings, this.#outputs]) cache.endLoad();
  }
}
