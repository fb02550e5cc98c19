// What a bundle deploys with one set of options: a chart, a kustomization, or plain files with overlays.
import { hash } from 'node:crypto';
import { posix } from 'node:path';
import { type Json, type JsonObject, canonicalJson, isObject, stringAt } from '../../../base/json.js';
import { stringifyYaml } from '../../../base/yaml/index.js';
import { BuildError } from '../../../source/build/failure.js';
import { ancestorsOf } from '../../../source/files/ignore-rules.js';
import { resolvePath } from '../../../source/files/tree.js';
import { unpacked } from '../../../source/helm/archive.js';
import type { ChartOrigin, Manifests, PostRenderer, Release } from '../model.js';
import { escapeRegExp } from '../names.js';
import { type Context, build, checkRemoteChart } from '../read/context.js';
import type { Fields } from '../read/fields.js';
import { chartFiles } from '../read/programs.js';
import { isManifest, nameOf } from '../read/repository.js';
import { exactVersion } from '../read/versions.js';
import type { Given, Options } from './options.js';

export interface Bundle {
  readonly context: Context;
  readonly folder: string;
  readonly name: string;
  /** The name rests on a GitRepo that is not in the repository. */
  readonly isNameGuessed: boolean;
  readonly fields: Fields;
}

const md5 = (text: string, length: number): string => hash('md5', text).slice(0, length);

/** The name that Fleet gives a bundle and its Helm release. */
export function bundleName(gitRepo: string, folder: string): string {
  const joined = posix.join(gitRepo, folder).replaceAll('/', '-');
  const marked = /[^a-z\d-]/.test(joined) ? `${joined}-${md5(joined, 8)}` : joined;
  const name = marked
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .replace(/^-|-$/g, '');
  return name.length <= 53 ? name : `${name.slice(0, 47).replace(/-?$/, '-')}${md5(name, 5)}`;
}

export const bundleFile = ({ repository }: Context, folder: string): string | undefined =>
  ['fleet.yaml', 'fleet.yml'].map((name) => posix.join(folder, name)).find((path) => repository.tree.get(path));

export const isBundle = (context: Context, folder: string): boolean => bundleFile(context, folder) !== undefined;

function archiveAt({ context: { repository } }: Bundle, url: string, field: Fields): ChartOrigin | undefined {
  const name = /\/([\w.+-]+\.(tgz|tar\.gz))(\?.*)?$/.exec(url)?.[1];
  if (name === undefined)
    return void field.hold(
      'is neither a chart in this repository nor in a Helm repository, so the bundle was left out. Copy the chart here, and import again.',
    );
  const path = repository.paths.find((each) => posix.basename(each) === name);
  if (path !== undefined) return { path };
  field.hold(
    `is the URL of an archive, and a Chart takes a repository or a path. Download it into the repository and import again, or to charts/${name} in the source.`,
  );
  return { missingArchive: name };
}

function remoteChartAt({ context, fields }: Bundle, url: Given, { chart, version }: Options): ChartOrigin | undefined {
  const name = url.text.startsWith('oci://') ? undefined : (chart?.text ?? '');
  if (!checkRemoteChart(url.field, url.text, name)) return undefined;
  const wanted = {
    chart: name ?? posix.basename(url.text),
    version: version?.text,
    field: version?.field ?? fields.at('helm', 'version'),
  };
  return { repository: url.text, chart: name, version: exactVersion(context.repository, wanted) };
}

/** Null if the bundle is no chart, and undefined if its chart cannot be converted. */
function originOf(bundle: Bundle, options: Options): ChartOrigin | null | undefined {
  const { chart, repo } = options;
  const { repository } = bundle.context;
  const remote = [chart, repo].find((each) => each?.text.startsWith('oci://')) ?? repo;
  if (remote) return remoteChartAt(bundle, remote, options);
  const path = resolvePath(bundle.folder, chart?.text ?? '');
  if (path !== undefined && (repository.isChart(path) || (chart && repository.tree.get(path)))) return { path };
  return chart ? archiveAt(bundle, chart.text, chart.field) : null;
}

/** A kustomization that Fleet runs over a chart's output, with its patch files written inline. */
function postRendererIn({ context: { repository }, fields }: Bundle, folder: string): PostRenderer[] {
  const file = posix.join(folder, 'kustomization.yaml');
  const written = repository.mapping(file);
  if (!written) return [];
  const { patches, patchesStrategicMerge, patchesJson6902, resources, ...rest } = written;
  const textOf = (path: string): string => repository.text(resolvePath(folder, path) ?? '') ?? path;
  const inline = (entry: Json): JsonObject => {
    if (!isObject(entry)) return { patch: textOf(typeof entry === 'string' ? entry : '') };
    const { path, ...others } = entry;
    return typeof path === 'string' ? { ...others, patch: textOf(path) } : others;
  };
  if (Array.isArray(resources) && resources.some((each) => each !== 'fleet-manifests.yaml'))
    fields
      .at('kustomize')
      .hold(`adds the resources of ${file} to a chart. Add them to the source as a kustomization of their own.`);
  const all = [patchesStrategicMerge, patches, patchesJson6902].flatMap((list) =>
    Array.isArray(list) ? list.map(inline) : [],
  );
  return [{ fields: { ...rest, apiVersion: undefined, kind: undefined, patches: all }, place: { file, line: 1 } }];
}

/** The text of each of a chart's files. Undefined if some are not at hand. */
function textsOf({ repository }: Context, origin: ChartOrigin): string[] | undefined {
  if (!('path' in origin)) return undefined;
  try {
    const files = [...chartFiles(repository.tree, origin.path)];
    if (files.some(([, file]) => !file)) return undefined;
    return [...unpacked(files.map(([path, file]) => [path, Buffer.from(file?.read() ?? [])]))]
      .filter(([path]) => path.includes('/templates/') || path.endsWith('/values.yaml'))
      .map(([, content]) => content.toString());
  } catch (error) {
    if (error instanceof BuildError) return undefined;
    throw error;
  }
}

function releaseOf(bundle: Bundle, options: Options, origin: ChartOrigin, kustomizeFolder: string): Release {
  const { context, fields } = bundle;
  const texts = textsOf(context, origin);
  const usesName = !texts || texts.some((text) => text.includes('.Release.Name'));
  if (options.releaseName === undefined && bundle.isNameGuessed && usesName)
    fields
      .at('helm', 'releaseName')
      .hold(
        `is not set, and Fleet makes it from the name of a GitRepo that is not in the repository. Write the name that "helm list -A" shows as the Chart's releaseName.`,
      );
  if (texts?.some((text) => text.includes('global.fleet')))
    fields
      .at('helm')
      .hold(
        'is a chart that reads global.fleet, which only Fleet fills in. Set those values in the Chart, with ${cluster.labels.KEY}.',
      );
  return {
    type: 'release',
    releaseName: options.releaseName ?? bundle.name,
    namespace: options.namespace ?? options.defaultNamespace ?? 'default',
    origin,
    values: options.values,
    substitute: options.substitute,
    isInstalled: true,
    forcesNamespace: options.namespace !== undefined,
    postRenderers: postRendererIn(bundle, kustomizeFolder),
  };
}

/** A bundle's own manifest files, by their path within it. Charts and other bundles inside it are not among them. */
function plainFilesOf({ context, folder }: Bundle): string[] {
  const { repository } = context;
  const rules = repository.ignoreRules('.fleetignore');
  const isApart = (inner: string): boolean =>
    inner.length > folder.length && (isBundle(context, inner) || repository.isChart(inner));
  return repository
    .filesIn(folder)
    .filter((path) => !rules.ignores(path) && !ancestorsOf(path).some(isApart))
    .map((path) => posix.relative(`/${folder}`, `/${path}`))
    .filter((entry) => !/(^|\/)\./.test(entry) && !/^fleet\.ya?ml$/.test(entry));
}

/** A file of an overlay replaces its namesake, or patches it if its name has `_patch.`. */
async function plainManifests(
  bundle: Bundle,
  { overlays }: Options,
  defaultNamespace: string,
): Promise<Manifests | undefined> {
  const { context, folder, fields } = bundle;
  const { repository } = context;
  const all = plainFilesOf(bundle);
  const holdsManifests = (entry: string): boolean => repository.holdsManifests(posix.join(folder, entry));
  const own = all.filter((entry) => !entry.startsWith('overlays/') && holdsManifests(entry));
  const template = all.find(
    (entry) => entry.startsWith('templates/') && repository.text(posix.join(folder, entry))?.includes('{{'),
  );
  if (template !== undefined)
    return void fields.hold(
      `has the Helm template ${template} but no Chart.yaml, so it was left out. Add one, and import again.`,
    );
  const current = new Map(own.map((entry) => [entry, { entry, patches: [] as JsonObject[] }]));
  for (const { text, field } of overlays) {
    for (const entry of all.filter((each) => each.startsWith(`overlays/${text}/`))) {
      const name = entry.slice(`overlays/${text}/`.length);
      const patched = current.get(name.replace(/_patch\.(?=[^/]*$)/, '.'));
      const patch = patched && patchOf(bundle, patched.entry, entry);
      if (!/_patch\.[^/]*$/.test(name)) current.set(name, { entry, patches: [] });
      else if (patch) patched.patches.push(patch);
      else field.hold(`has ${name}, which patches no file of one object. Correct it, and import again.`);
    }
  }
  const used = [...current.values()].filter(({ entry }) => holdsManifests(entry));
  const patches = used.flatMap((each) => each.patches);
  const built = await build(context, { folder, entries: used.map(({ entry }) => entry), fields: { patches } }, fields);
  return built && { ...built, base: { folder, entries: own, fields: { patches }, defaultNamespace } };
}

/** Fleet's patches name no object, since their file's name does. */
function patchOf({ context: { repository }, folder }: Bundle, patched: string, entry: string): JsonObject | undefined {
  const [object, another] = repository.documents(posix.join(folder, patched)).map(({ value }) => value);
  const change = repository.yaml(posix.join(folder, entry)).documents[0]?.value;
  if (!isManifest(object) || another || typeof change !== 'object' || change === null) return undefined;
  const { apiVersion, kind } = object;
  const target = { kind, name: escapeRegExp(nameOf(object)), namespace: stringAt(object, 'metadata', 'namespace') };
  if (Array.isArray(change)) return { target, patch: stringifyYaml(change) };
  return {
    target,
    patch: stringifyYaml({
      apiVersion,
      kind,
      ...change,
      metadata: { name: nameOf(object), ...(isObject(change.metadata) && change.metadata) },
    }),
  };
}

export async function contentOf(bundle: Bundle, options: Options): Promise<Manifests | Release | undefined> {
  const { context, folder, fields } = bundle;
  const { namespace, kustomizeDir } = options;
  const kustomizeFolder = resolvePath(folder, kustomizeDir?.text ?? '');
  if (kustomizeFolder === undefined)
    return void kustomizeDir?.field.hold('leads out of the repository, so the bundle was left out.');
  const origin = originOf(bundle, options);
  if (origin !== null) return origin && releaseOf(bundle, options, origin, kustomizeFolder);
  const defaultNamespace = namespace ?? options.defaultNamespace ?? 'default';
  if (canonicalJson(options.values.map(({ values }) => Object.keys(values))).includes('"'))
    fields
      .at('helm')
      .report(
        'has values, but the bundle has no chart to give them to. Check whether its templates/ folder uses them.',
      );
  const built = context.repository.tree.get(posix.join(kustomizeFolder, 'kustomization.yaml'))
    ? await build(context, { folder: kustomizeFolder, defaultNamespace }, kustomizeDir?.field ?? fields)
    : await plainManifests(bundle, options, defaultNamespace);
  if (!built || namespace === undefined) return built;
  return {
    ...built,
    objects: built.objects.map((object) => ({ ...object, metadata: { ...object.metadata, namespace } })),
  };
}
