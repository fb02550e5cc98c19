import { setImmediate as nextTurn } from 'node:timers/promises';
import { formatDiagnostic, hasErrors, sortDiagnostics, warningAt, type Diagnostic } from '../api/diagnostics.js';
import { describeResource, keyOf } from '../api/kubernetes/identity.js';
import type { Chart } from '../api/source/chart.js';
import type { DeclaredObjects } from '../api/source/schemas/own-kinds.js';
import type { Source, SourceRoot } from '../api/source/source.js';
import { groupBy } from '../base/collections.js';
import { compareText } from '../base/json.js';
import { definedKind } from '../kinds/scope.js';
import { assemble } from './assemble/assemble.js';
import { Overlaps, type SourcePart, declarationsOf } from './assemble/variants.js';
import { type BuildIndex, readIndex, writeIndex } from './build/build-index.js';
import type { FleetFacts, LoadContext } from './build/context.js';
import { StoredValues } from './build/stored-values.js';
import type { BuildOptions } from './build/workspace.js';
import { decodeFile } from './files/read.js';
import { type SelectedFiles, selectFiles } from './files/select.js';
import { checkAllFiles, checkUsedFiles } from './files/size-limits.js';
import type { SourceFile } from './files/source-file.js';
import { SourceTree, type UsedPaths } from './files/tree.js';
import { ChartRenderer, type RenderedCharts } from './helm/charts.js';
import { ignoredDependencyWarnings } from './helm/contents.js';
import { valuesFilesOf, withValuesFiles } from './helm/values-files.js';
import { withoutClashes } from './kustomize/clashes.js';
import type { KustomizationInputs } from './kustomize/inputs.js';
import { type KustomizeOutputs, Kustomizations, Kustomizer, sourcesOf } from './kustomize/roots.js';
import { LoadCache } from './load-cache.js';
import { otherToolWarnings } from './other-tools.js';
import { parseFile, type ParsedFile } from './parse/parse-file.js';
import { checkSecrets } from './sops/checks.js';
import { SopsFiles } from './sops/sops-files.js';

export interface LoadResult {
  /** Undefined if any diagnostic is an error: a source is accepted whole or not at all. */
  readonly source: Source | undefined;
  /**
   * The source without the objects of some Charts. Set only if every error is a transient failure to render one of
   * those Charts, such as a chart repository that is down.
   */
  readonly partial?: Source;
  /** Set with `source`: the paths that were read. A tree of only these paths loads to the same Source. */
  readonly used?: UsedPaths;
  /** Only then can the result depend on the LoadContext's clusters and builds. */
  readonly hasCharts?: boolean;
  readonly diagnostics: Diagnostic[];
}

export type LoaderOptions = Partial<Omit<BuildOptions, 'contentOf'>>;

const DEFAULT_LIMITS = { timeLimitMs: 60_000, outputLimitBytes: 64 * 2 ** 20 };

const onlyDiagnostics = (diagnostics: Diagnostic[]): SourcePart => ({ templates: [], declarations: [], diagnostics });
const found = (parts: readonly SourcePart[]): Diagnostic[] => parts.flatMap((part) => part.diagnostics);

type LoadedCharts = RenderedCharts & Pick<Chart, 'encrypted'>;

const NO_CHARTS: LoadedCharts = { parts: [], stored: [], ofSource: {} };

/**
 * Turns a tree of files into a Source. Files and builds that a recent load also had are served from caches, as the very
 * same objects, which lets later stages cache by identity.
 */
export class SourceLoader {
  /** Keyed by content id and path, because a parsed object records its own location. */
  readonly #parsed = new LoadCache<ParsedFile>();
  readonly #sops = new SopsFiles();
  readonly #values = new StoredValues();
  readonly #forBuilds: BuildOptions;
  readonly #kustomizer: Kustomizer;
  readonly #charts: ChartRenderer;

  constructor(options: LoaderOptions = {}) {
    this.#forBuilds = {
      env: process.env,
      ...DEFAULT_LIMITS,
      ...options,
      contentOf: (file: SourceFile) => this.#contentOf(file),
    };
    this.#kustomizer = new Kustomizer(this.#forBuilds, this.#values);
    this.#charts = new ChartRenderer(this.#forBuilds, this.#values);
  }

  /** Loads and validates a source. */
  async load(files: readonly SourceFile[], context: LoadContext = {}): Promise<LoadResult> {
    const { isStored } = context;
    const tooLargeToFetch = isStored ? undefined : checkAllFiles(files);
    if (tooLargeToFetch) return { source: undefined, diagnostics: [tooLargeToFetch] };
    const tree = new SourceTree(files);
    const selection = selectFiles(tree);
    const excess = isStored ? undefined : checkUsedFiles(tree);
    if (excess) return { source: undefined, diagnostics: [excess] };
    const index = readIndex(context.builds, this.#values);
    const outputs: KustomizeOutputs = { stored: index?.kustomizations ?? {}, used: new Map() };
    const read = await this.#readAndBuild(tree, selection, outputs);
    const written = [onlyDiagnostics(selection.diagnostics), ...read];
    const charts = await this.#renderCharts(written, tree, index, context);
    const { parts: rendered, ofSource, encrypted: valuesFiles } = charts ?? NO_CHARTS;
    for (const cache of [this.#parsed, this.#kustomizer, this.#charts, this.#values]) cache.endLoad();

    const assembled = assemble([...written, ...rendered]);
    const used = [...selection.files, ...read.flatMap(({ inputs }) => [...(inputs?.files.values() ?? [])])];
    const encrypted = [...this.#sops.of(assembled.source, used, files), ...new Set(valuesFiles)];
    const source = { ...assembled.source, ...ofSource, encrypted };
    for (const { file } of source.encrypted) tree.used.files.add(file);
    // Check the total size again, now that the files that kustomizations and charts refer to are known. The ledger
    // stores all of them, even those of a kustomization that is not built.
    const upTo = hasErrors(found([...written, ...rendered])) ? undefined : Infinity;
    const lateExcess = isStored ? undefined : checkUsedFiles(tree, upTo);
    const acrossFiles = [...assembled.diagnostics, ...(await checkSecrets(source)), lateExcess ?? []].flat();
    const result = judged(source, [...found(written), ...acrossFiles], rendered);
    const hasCharts = charts !== undefined;
    if (!result.source) return { ...result, hasCharts };
    const builds = buildsOf(outputs, charts, context, this.#values);
    return { ...result, source: { ...source, ...builds }, used: tree.used, hasCharts };
  }

  /**
   * Reads a file with its SOPS ciphertext replaced by tokens. Every file passes through here before it is parsed or
   * given to Kustomize or Helm. The result must depend only on the file, because the caches are keyed by its id.
   */
  async #contentOf(file: SourceFile): Promise<Uint8Array | Diagnostic> {
    // Yield to the event loop. A first load can take seconds, and signals and timers must still be handled.
    await nextTurn();
    return this.#sops.contentOf(file);
  }

  async #parse(file: SourceFile): Promise<ParsedFile> {
    const key = file.id === undefined ? undefined : `${file.id}\0${file.path}`;
    const known = key === undefined ? undefined : this.#parsed.get(key);
    if (known) return known;
    const content = await this.#contentOf(file);
    const text = content instanceof Uint8Array ? decodeFile(file.path, content) : content;
    if (typeof text !== 'string') return onlyDiagnostics([text]);
    const parsed = parseFile(file.path, text);
    if (key !== undefined) this.#parsed.set(key, parsed);
    return parsed;
  }

  /**
   * Parses the plain files and builds the kustomizations. Parts that belong to an entry of the Fleet's `spec.sources`
   * come last, in the order of those entries.
   */
  async #readAndBuild(
    tree: SourceTree,
    selection: SelectedFiles,
    outputs: KustomizeOutputs,
  ): Promise<(SourcePart & { inputs?: KustomizationInputs })[]> {
    const plain: { path: string; parsed: ParsedFile }[] = [];
    for (const file of selection.files) plain.push({ path: file.path, parsed: await this.#parse(file) });
    const kustomizations = new Kustomizations(tree, selection.kustomizations, this.#kustomizer);
    const build = async (
      inputs: KustomizationInputs,
      source?: SourceRoot,
    ): Promise<SourcePart & { inputs: KustomizationInputs; source?: SourceRoot }> => ({
      ...(await this.#kustomizer.build(inputs, outputs)),
      inputs,
      source,
      builtBy: inputs.file,
    });

    // The Fleet, whose `spec.sources` says what to build, may itself be inside a kustomization. If no plain file has
    // one, build every top-level kustomization to look for it.
    let sources = sourcesIn(plain.map(({ parsed }) => parsed));
    let built = sources ? [] : await Promise.all(kustomizations.topLevel().map((inputs) => build(inputs)));
    sources ??= sourcesIn(built);
    const diagnostics: Diagnostic[] = [];
    if (sources) {
      const named = kustomizations.named(sources);
      const holdsFleet = built.filter(
        (part) => sourcesIn([part]) && !named.roots.some(({ inputs }) => inputs === part.inputs),
      );
      built = [...holdsFleet, ...(await Promise.all(named.roots.map(({ inputs, source }) => build(inputs, source))))];
      diagnostics.push(...named.diagnostics, ...kustomizations.unused(built.map(({ inputs }) => inputs)));
    } else {
      const all = [...plain.map(({ parsed }) => parsed), ...built];
      built = withoutClashes(built, declared(all, 'clusters'), declared(all, 'fleets')[0]?.location);
    }

    const roots = sources ?? [];
    const files = withoutValuesFiles(plain, built).flatMap(
      ({ path, parsed }): (SourcePart & { source?: SourceRoot })[] => {
        const above = sourcesOf(path, roots);
        return above.length === 0
          ? [parsed]
          : above.map((source) => ({ ...parsed, source, builtBy: `the spec.sources entry ${source.path || '.'}` }));
      },
    );
    const rank = ({ source }: { source?: SourceRoot }): number => (source ? roots.indexOf(source) : -1);
    const parts = [...files, ...built]
      .sort((a, b) => rank(a) - rank(b))
      .map((part) => (part.source ? { ...part, targetCluster: part.source.targetCluster } : part));
    diagnostics.push(...otherToolWarnings(parts, selection));
    return [...parts, onlyDiagnostics([...diagnostics, ...(await this.#unlisted(selection, kustomizations))])];
  }

  /**
   * Warns of a Cluster, policy or approval in a file that nothing reads, because the file is in a chart's folder, or
   * beside a kustomization that does not list it.
   */
  async #unlisted(selection: SelectedFiles, kustomizations: Kustomizations): Promise<Diagnostic[]> {
    const listed = new Set(
      selection.kustomizations.flatMap((folder) => [...kustomizations.inputsOf(folder).files.keys()]),
    );
    const warnings: Diagnostic[] = [];
    for (const file of selection.unread.filter(({ path }) => !listed.has(path))) {
      for (const { ref, value } of (await this.#parse(file)).declarations) {
        const message = `${describeResource(ref)} is not read, because its file is in the folder of a Helm chart, or of a kustomization that does not list it. Move the file, or list it in the kustomization.`;
        warnings.push(warningAt(value.location, 'NotRead', message));
      }
    }
    return warnings;
  }

  async #renderCharts(
    parts: readonly SourcePart[],
    tree: SourceTree,
    index: BuildIndex | undefined,
    context: LoadContext,
  ): Promise<LoadedCharts | undefined> {
    const charts = parts.flatMap(({ declarations, targetCluster, builtBy }) =>
      declarations
        .filter(({ into }) => into === 'charts')
        .map(({ ref, value }) => ({
          key: keyOf(ref),
          chart: value as Chart,
          location: value.location,
          targetCluster,
          builtBy,
        })),
    );
    if (charts.length === 0) return undefined;
    const own = declared(parts, 'clusters');
    const overlaps = new Overlaps(own);
    const twice = [...groupBy(charts, ({ key }) => key)].flatMap(([key, alike]) => overlaps.among(key, alike));
    if (twice.length > 0) return { parts: [onlyDiagnostics(twice)], stored: [], ofSource: {} };
    const read = await Promise.all(
      charts.map(async ({ chart, targetCluster: scope }) => ({
        scope,
        ...(await withValuesFiles(chart, tree, this.#forBuilds, this.#sops)),
      })),
    );
    const { fleet, isStored = false, pastBuilds = [], clusters = own } = context;
    const rendered = await this.#charts.render({
      definitions: read.flatMap(({ chart, scope }) => (chart ? { chart, scope } : [])),
      clusters: clusters.toSorted((a, b) => compareText(a.name, b.name)),
      tree,
      index,
      pastIndexes: pastBuilds.flatMap((builds) => readIndex(builds, this.#values) ?? []),
      fleet,
      isStored,
      placedApis: (ofCharts) => placedApisIn([...parts, ...ofCharts], context),
    });
    const ignored = charts.flatMap(({ chart }) => ignoredDependencyWarnings(chart, tree));
    const found = onlyDiagnostics([...read.flatMap(({ diagnostics }) => diagnostics), ...ignored]);
    return {
      ...rendered,
      parts: [found, ...rendered.parts],
      encrypted: read.flatMap(({ chart }) => chart?.encrypted ?? []),
    };
  }
}

/** Accepts or refuses a source. `own` are its problems apart from those in the Charts' parts. */
function judged(source: Source, own: readonly Diagnostic[], rendered: readonly SourcePart[]): LoadResult {
  const ofCharts = found(rendered);
  // Overlays that share a base each report the base's problems, so remove duplicates.
  const diagnostics = sortDiagnostics([
    ...new Map([...own, ...ofCharts].map((each) => [formatDiagnostic(each), each])).values(),
  ]);
  if (!hasErrors(diagnostics)) return { source, diagnostics };
  const isPermanent = hasErrors([...own, ...ofCharts.filter(({ transient }) => !transient)]);
  if (isPermanent) return { source: undefined, diagnostics };
  const unavailableCharts = new Set(
    rendered.flatMap((part) => (hasErrors(part.diagnostics) ? (part.chart ?? []) : [])),
  );
  return { source: undefined, partial: { ...source, unavailableCharts }, diagnostics };
}

async function placedApisIn(
  parts: readonly SourcePart[],
  { fleet, clusters }: LoadContext,
): ReturnType<FleetFacts['placedApis']> {
  const hasDefinitions = parts.some(({ templates }) => templates.some(({ manifest }) => definedKind(manifest)));
  if (!fleet || !hasDefinitions) return new Map();
  const { source } = assemble(parts);
  return fleet.placedApis({ ...source, clusters: clusters ?? source.clusters });
}

/** A load that only reads the ledger's builds passes those on. If there are none, it has rendered for no real cluster. */
function buildsOf(
  { used }: KustomizeOutputs,
  charts: RenderedCharts | undefined,
  context: LoadContext,
  values: StoredValues,
): Pick<Source, 'builds'> {
  const kustomizations = Object.fromEntries([...used].sort(([a], [b]) => compareText(a, b)));
  const builds =
    charts && !context.fleet ? context.builds : writeIndex({ kustomizations, charts: charts?.stored ?? [] }, values);
  return builds ? { builds } : {};
}

function declared<List extends keyof DeclaredObjects>(
  parts: readonly SourcePart[],
  list: List,
): DeclaredObjects[List][] {
  return declarationsOf(parts).flatMap(({ into, value }) => (into === list ? [value as DeclaredObjects[List]] : []));
}

/**
 * Leaves out the Charts' values files, which can look like damaged manifests. One that does define an object stays, and
 * is refused when the Chart reads it.
 */
function withoutValuesFiles<File extends { path: string; parsed: ParsedFile }>(
  plain: readonly File[],
  built: readonly SourcePart[],
): File[] {
  const paths = new Set(declared([...plain.map(({ parsed }) => parsed), ...built], 'charts').flatMap(valuesFilesOf));
  return plain.filter(
    ({ path, parsed }) => !paths.has(path) || parsed.declarations.length + parsed.templates.length > 0,
  );
}

function sourcesIn(parts: readonly SourcePart[]): readonly SourceRoot[] | undefined {
  return declared(parts, 'fleets')[0]?.settings.sources;
}
