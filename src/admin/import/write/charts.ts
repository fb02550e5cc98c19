// Writes Charts. One release on several clusters becomes one Chart, with what differs in `valuesByCluster`.
import { listedIn } from '../../../api/kubernetes/foreign-hooks.js';
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS, API_VERSIONS } from '../../../api/kubernetes/well-known.js';
import { groupBy } from '../../../base/collections.js';
import { type JsonObject, canonicalJson, stringAt } from '../../../base/json.js';
import { shortList } from '../../../base/words.js';
import { BuildError } from '../../../source/build/failure.js';
import type { SourceFile } from '../../../source/files/source-file.js';
import { mergeValues } from '../../../source/helm/values.js';
import type { ChartOrigin, Release, ValuesLayer } from '../model.js';
import { labelFrom, takeName } from '../names.js';
import type { Context } from '../read/context.js';
import { attempt, chartFiles, reasonOf } from '../read/programs.js';
import { EVERY_CLUSTER, type Target, affinitiesOf, subtract, union } from '../targets.js';
import { commonValues, isEmpty, withoutOverridden } from '../values.js';
import { KEEP, ignoreFields, usableRules } from './annotations.js';
import { copyOf } from './copies.js';
import { hasCiphertext } from './objects.js';
import { type Override, adding, ignoreOverrides, postRenderOverrides } from './overrides.js';
import type { Placed } from './placed.js';
import { documents } from './yaml.js';

/** A Chart for some clusters, before it is joined with those for others. */
export interface ChartPart {
  readonly placed: Placed;
  readonly metadata: { readonly name: string; readonly namespace: string; readonly annotations?: JsonObject };
  /** The fields that cannot differ by cluster. */
  readonly spec: JsonObject;
  readonly version?: string;
  readonly valuesFiles: readonly string[];
  readonly values: JsonObject;
  readonly overrides: readonly Override[];
  readonly copies: ReadonlyMap<string, SourceFile>;
}

/** A Chart's files all rank below its `values`. So a value that a later file overrides is left out. */
function flattenLayers(layers: readonly ValuesLayer[]): { files: string[]; values: JsonObject } {
  let values: JsonObject = {};
  for (const layer of layers)
    values = 'file' in layer ? withoutOverridden(values, layer.values) : mergeValues(values, layer.values);
  return { files: layers.flatMap((layer) => ('file' in layer ? layer.file : [])), values };
}

function originFields(origin: ChartOrigin): JsonObject {
  if ('path' in origin) return { path: copyOf(origin.path) };
  if ('missingArchive' in origin) return { path: `charts/${origin.missingArchive}` };
  return { repository: origin.repository.replace(/\/+$/, ''), chart: origin.chart, plainHttp: origin.plainHttp };
}

async function copiesFor(
  { repository: { tree, paths }, findings }: Context,
  { app }: Placed,
  origin: ChartOrigin,
  files: readonly string[],
): Promise<Map<string, SourceFile>> {
  const found = 'path' in origin ? await attempt(() => chartFiles(tree, origin.path)) : new Map<string, SourceFile>();
  if (found instanceof BuildError && app.holds.length === 0)
    findings.hold(app.holds, app.place, `The chart of ${app.name} cannot be read. ${reasonOf(found)}`);
  const inFolder = 'path' in origin ? paths.filter((path) => path.startsWith(`${origin.path}/`)) : [];
  const ofChart = found instanceof BuildError ? [] : [...found.values()].flatMap((file) => file?.path ?? []);
  // A Fleet bundle's settings lie in its chart's folder.
  const copies = [...inFolder, ...ofChart]
    .filter((path) => !/(^|\/)fleet\.ya?ml$/.test(path) || path.includes('/templates/'))
    .concat(files)
    .flatMap((path) => {
      const entry = tree.get(path);
      const file = entry && tree.follow(entry);
      return typeof file === 'object' ? [[copyOf(path), file] as const] : [];
    });
  return new Map(copies);
}

function checkNamespaces(
  { findings }: Context,
  { app, objects = [] }: Placed,
  { namespace, forcesNamespace }: Release,
): void {
  const stray = forcesNamespace && objects.find(({ metadata }) => ![undefined, namespace].includes(metadata.namespace));
  if (stray)
    findings.hold(
      app.holds,
      app.place,
      `Fleet moved the ${stray.kind} ${stray.metadata.name} of ${app.name} into ${namespace}, and a Chart does not. Set its namespace in the chart.`,
    );
}

/** To gitmada an adoption is an install, so only these hooks would run again. */
const isInstallHook = (object: Manifest): boolean =>
  listedIn(object, 'helm.sh/hook').some((event) => event.endsWith('-install'));

export async function chartPartOf(
  context: Context,
  placed: Placed,
  release: Release,
  order: Record<string, string>,
): Promise<ChartPart> {
  const { app, objects, chartName: name = '' } = placed;
  const { origin, releaseName, namespace } = release;
  const { files, values } = flattenLayers(release.values);
  const ignored = ignoreOverrides(context, placed, release, usableRules(app, context.findings));
  checkNamespaces(context, placed, release);
  if (hasCiphertext(values))
    context.findings.hold(
      app.holds,
      app.place,
      `Some values of ${app.name} are encrypted. Put them in a values file, encrypt it with SOPS, and list it in the Chart's valuesFiles.`,
    );
  const annotations = {
    ...order,
    ...ignoreFields(ignored.pointers),
    ...(app.recreate && { [ANNOTATIONS.recreate]: 'true' }),
    ...(release.substitute && { [ANNOTATIONS.substitute]: 'true' }),
  };
  const disableHooks =
    release.spec?.disableHooks ?? ((release.isInstalled && (objects?.some(isInstallHook) ?? true)) || undefined);
  return {
    placed,
    metadata: { name, namespace, annotations: isEmpty(annotations) ? undefined : annotations },
    spec: {
      ...originFields(origin),
      ...release.spec,
      releaseName: releaseName === name ? undefined : releaseName,
      disableHooks,
    },
    version: 'version' in origin ? origin.version : undefined,
    valuesFiles: files.map(copyOf),
    values,
    overrides: [
      ...(app.keep ? [{ overriders: { annotationsOverrider: adding(KEEP) } }] : []),
      ...ignored.overrides,
      ...(await postRenderOverrides(context, placed, release)),
    ],
    copies: await copiesFor(context, placed, origin, files),
  };
}

const listed = <Item>(items: readonly Item[]): Item[] | undefined => (items.length > 0 ? [...items] : undefined);
const given = (values: JsonObject): JsonObject | undefined => (isEmpty(values) ? undefined : values);

/** The parts that `keyOf` finds alike, with all their clusters. */
function joined<Item extends { placed: Placed }>(
  items: readonly Item[],
  keyOf: (item: Item) => unknown,
): { item: Item; target: Target }[] {
  return [...groupBy(items, (item) => canonicalJson(keyOf(item))).values()].map((alike) => ({
    item: alike[0] as Item,
    target: union(alike.map(({ placed }) => placed.target)),
  }));
}

function valuesOf(parts: readonly ChartPart[]): object {
  const variants = joined(parts, ({ version, valuesFiles, values }) => [version, valuesFiles, values]);
  const [first] = parts as [ChartPart];
  const { version, valuesFiles: firstFiles } = parts.find(({ placed }) => placed.app.variant === 'default') ?? first;
  const differing = firstFiles.findIndex((file, index) => parts.some((part) => part.valuesFiles[index] !== file));
  const files = differing < 0 ? firstFiles : firstFiles.slice(0, differing);
  // An entry's files rank above the Chart's `values`, so nothing can be shared there once the files differ.
  const shared = parts.every((part) => part.valuesFiles.length === files.length)
    ? commonValues(parts.map(({ values }) => values))
    : {};
  const entries = variants.flatMap(({ item, target }) => {
    const own = {
      version: item.version === version ? undefined : item.version,
      valuesFiles: listed(item.valuesFiles.slice(files.length)),
      values: given(withoutOverridden(item.values, shared)),
    };
    return Object.values(own).some(Boolean)
      ? affinitiesOf(target).map((targetCluster) => ({ targetCluster, ...own }))
      : [];
  });
  return { version, valuesFiles: listed(files), values: given(shared), valuesByCluster: listed(entries) };
}

function policiesOf(parts: readonly ChartPart[], taken: Set<string>): JsonObject[] {
  const [
    {
      metadata: { name, namespace },
    },
  ] = parts as [ChartPart];
  const rules = parts.flatMap(({ placed, overrides }) => overrides.map((override) => ({ placed, ...override })));
  return [...groupBy(rules, ({ selector }) => canonicalJson(selector)).values()].map((alike) => {
    const selector = alike[0]?.selector ?? { apiVersion: API_VERSIONS.gitmada, kind: 'Chart', namespace, name };
    // Patches can build on each other, so each cluster's stay in their order.
    const byPart = [...groupBy(alike, ({ placed }) => placed)].map(([placed, own]) => ({
      placed,
      list: own.map(({ overriders }) => overriders),
    }));
    const overrideRules = joined(byPart, ({ list }) => list).flatMap(({ item, target }) => {
      // A policy for one object would otherwise reach another Chart's object of that name, on other clusters.
      const isEverywhere = subtract(EVERY_CLUSTER, target).length === 0;
      return (isEverywhere ? [undefined] : affinitiesOf(target)).flatMap((targetCluster) =>
        item.list.map((overriders) => ({ targetCluster, overriders })),
      );
    });
    const policyName = takeName(
      taken,
      labelFrom([name, stringAt(alike[0]?.selector, 'kind'), stringAt(alike[0]?.selector, 'name')].join(' '), 120),
    );
    return {
      apiVersion: API_VERSIONS.policy,
      kind: 'ClusterOverridePolicy',
      metadata: { name: policyName },
      spec: { resourceSelectors: [selector], overrideRules },
    } as JsonObject;
  });
}

const HOOKS_NOTE = `# disableHooks keeps the adoption from running install hooks again. Remove it once every cluster has adopted
# this release: until then, an upgrade, a new cluster and a removal run no hooks either.
`;

const disablesHooksForNow = ({ spec, placed }: ChartPart): boolean =>
  spec.disableHooks === true && (placed.app.content as Release).spec?.disableHooks === undefined;

/** One item for all Charts, since nearly every remote chart is among them. */
export function reportDisabledHooks({ findings }: Context, all: readonly ChartPart[]): void {
  const parts = all.filter(disablesHooksForNow);
  const names = [...new Set(parts.map(({ metadata }) => metadata.name))];
  if (parts[0])
    findings.add(
      parts[0].placed.app.place,
      `disableHooks was set for ${shortList(names, 5)}, so that adoption runs no install hook again. Remove it once every cluster has adopted them, or an upgrade or a new cluster will lack its hooks.`,
    );
}

/** Which parts can be one Chart. */
export const chartKeyOf = ({ metadata, spec }: ChartPart): string => canonicalJson([metadata, spec]);

/** The file of a Chart and its override policies. `taken` are the names of all override policies so far. */
export function chartText(parts: readonly ChartPart[], taken: Set<string>): string {
  const [{ metadata, spec }] = parts as [ChartPart];
  const chart = { apiVersion: API_VERSIONS.gitmada, kind: 'Chart', metadata, spec: { ...spec, ...valuesOf(parts) } };
  return (parts.some(disablesHooksForNow) ? HOOKS_NOTE : '') + documents([chart, ...policiesOf(parts, taken)]);
}
