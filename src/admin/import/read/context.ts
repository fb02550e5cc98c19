import { posix } from 'node:path';
import { messageOf } from '../../../api/diagnostics.js';
import { type Manifest, describeResource, groupOf } from '../../../api/kubernetes/identity.js';
import { parseLabelQuery } from '../../../api/kubernetes/label-query.js';
import { TOOL_NAMES, type Tool, toolOf } from '../../../api/kubernetes/other-tools.js';
import { CHART_NAME, REPOSITORY } from '../../../api/source/schemas/chart.js';
import { type Json, type JsonObject, objectsAt, stringAt } from '../../../base/json.js';
import { stringifyYaml } from '../../../base/yaml/index.js';
import { BuildError } from '../../../source/build/failure.js';
import { kustomizationIn } from '../../../source/kustomize/inputs.js';
import type { Findings } from '../findings.js';
import type { Base, IgnoreRule, Manifests, ObjectFilter } from '../model.js';
import { Fields, type Located } from './fields.js';
import { type Programs, TreeWith, attempt, reasonOf } from './programs.js';
import { type Repository, nameOf } from './repository.js';

/** What every part of one import works with. */
export interface Context {
  readonly tool: Tool;
  readonly repository: Repository;
  readonly programs: Programs;
  readonly findings: Findings;
  /** The name for the cluster that the old tool runs in, where the repository gives it none. */
  readonly localCluster: string;
}

export const subjectOf = (object: JsonObject): string =>
  describeResource({ kind: stringAt(object, 'kind') ?? '', name: nameOf(object) });

export const fieldsOf = ({ findings }: Context, object: Located): Fields =>
  Fields.of(object, subjectOf(object.value), findings);

export const isKind = (object: Json | undefined, group: string, kind: string): boolean =>
  stringAt(object, 'kind') === kind && groupOf(stringAt(object, 'apiVersion') ?? '') === group;

export const labelOf = (object: Json | undefined, key: string): string | undefined =>
  stringAt(object, 'metadata', 'labels', key);

export const annotationOf = (object: Json | undefined, key: string): string | undefined =>
  stringAt(object, 'metadata', 'annotations', key);

export const ARGO_SECRET_TYPE = 'argocd.argoproj.io/secret-type';

/** Whether an object only configures or installs the old tool. Those do not go into the new source. */
export function belongsToTool(tool: Tool, object: Json | undefined): boolean {
  if (toolOf(object) === tool) return true;
  if (tool === 'flux') return labelOf(object, 'app.kubernetes.io/part-of') === 'flux';
  return tool === 'argocd' && labelOf(object, ARGO_SECRET_TYPE) !== undefined;
}

export function reportLeftOut({ findings, tool }: Context, { value, placeOf }: Located, advice: string): void {
  findings.add(placeOf([]), `${subjectOf(value)} configures ${TOOL_NAMES[tool]}, and was left out. ${advice}`);
}

/** Lists the files that cannot be read and mention the old tool, since any of its objects could be in them. */
export function reportUnreadable({ repository, findings }: Context, mention: RegExp): void {
  for (const entry of repository.tree.all.filter(({ kind, path }) => kind !== 'file' && !/(^|\/)\.|\.\w+$/.test(path)))
    if (typeof repository.tree.follow(entry) === 'string')
      findings.add(
        { file: entry.path, line: 1 },
        'A submodule or a link to a folder is not read. If manifests are in it, put a copy in its place and import again.',
      );
  for (const file of repository.plainFiles.filter((path) => !repository.reached.has(path))) {
    const [text, [error]] = [repository.text(file), repository.yaml(file).errors];
    if (text === undefined)
      findings.add(
        { file, line: 1 },
        'The file is not UTF-8 or UTF-16 text, is too large, or is a link that leads to no file of the repository. It was not read.',
      );
    else if (error && mention.test(text))
      findings.add({ file, line: error.line }, `The document was not read: ${error.reason}`);
  }
}

/** The Kustomize fields that add to a kustomization's own. The others replace. */
const APPENDED = ['components', 'patches', 'labels'];
const BY_NAME = ['images', 'replicas'];

/** A kustomization as Flux and Argo CD edit it before they build it. */
function edited(kustomization: JsonObject, { folder, fields = {} }: Base): JsonObject {
  const result = { ...kustomization };
  for (const [key, value] of Object.entries(relativeTo(folder, fields))) {
    const own = Array.isArray(result[key]) ? result[key] : [];
    if (!Array.isArray(value)) result[key] = value;
    else if (APPENDED.includes(key)) result[key] = [...own, ...value];
    else if (BY_NAME.includes(key)) {
      const names = objectsAt(fields, key).map(({ name }) => name);
      result[key] = [...own.filter((entry) => !names.includes(stringAt(entry, 'name'))), ...value];
    }
  }
  return result;
}

/** The fields that are set, with `components` relative to a folder. `prefix` is where the repository's top is. */
export function relativeTo(folder: string, fields: JsonObject, prefix = ''): JsonObject {
  const components = (fields.components as string[] | undefined)?.map((path) =>
    posix.relative(`/${folder}`, posix.join('/', prefix, path)),
  );
  return Object.fromEntries(
    Object.entries({ ...fields, components }).filter(([, value]) =>
      Array.isArray(value) ? value.length > 0 : value !== undefined,
    ),
  );
}

/** Builds a folder as the old tool did. If that fails, the reason is listed at `field`. */
export async function build(
  { repository, programs }: Context,
  base: Base,
  field: Fields,
): Promise<Manifests | undefined> {
  const { folder, entries } = base;
  if (entries?.length === 0) return { type: 'manifests', objects: [], files: [] };
  const [file = posix.join(folder, 'kustomization.yaml')] = kustomizationIn(folder, repository.tree);
  const written = entries ? { resources: entries.map((entry) => `./${entry}`) } : repository.mapping(file);
  const isAsWritten = !written || (!entries && Object.keys(relativeTo(folder, base.fields ?? {})).length === 0);
  const tree = new TreeWith(
    repository.tree,
    new Map(isAsWritten ? [] : [[file, stringifyYaml(edited(written, base))]]),
  );
  for (const path of programs.inputsOf(tree, folder).files.keys()) repository.reached.add(path);
  const built = await attempt(() => programs.kustomize(tree, folder));
  if (!(built instanceof BuildError))
    return { type: 'manifests', base, objects: built.objects, files: [...built.files.keys()] };
  field.hold(`cannot be built, so nothing of it was imported. ${reasonOf(built)}`);
  return undefined;
}

/** A chart in a Helm repository, if gitmada accepts its URL and name. The URL is not quoted: it may hold a password. */
export function checkRemoteChart(field: Fields, repository: string, chart: string | undefined): boolean {
  const isValid = REPOSITORY.test(repository) && (chart === undefined || CHART_NAME.test(chart));
  if (!isValid)
    field.hold(
      'names no chart at an https://, http:// or oci:// URL without credentials, so it was left out. Write its Chart by hand.',
    );
  return isValid;
}

/** A chart name such as `team/web` in an OCI registry is part of the URL. */
export function splitChartUrl(repository: string, chart: string): { repository: string; chart: string } {
  const url = `${repository.replace(/\/+$/, '')}/${chart}`;
  const slash = url.lastIndexOf('/');
  return url.startsWith('oci://')
    ? { repository: url.slice(0, slash), chart: url.slice(slash + 1) }
    : { repository, chart };
}

export const NEEDS_CREDENTIALS = "has credentials for a chart repository. Add them to the hub's --credentials-file.";
export const NO_IMPERSONATION =
  'was not converted: the agent applies everything with its own rights. Check that they are not too wide for these files.';

/** Reads a Kustomize `target`. */
export function filterOf(target: Fields): ObjectFilter {
  const keys = ['group', 'kind', 'namespace', 'name', 'labelSelector', 'annotationSelector'];
  const filter = Object.fromEntries(keys.map((key) => [key, target.skip('version').string(key)]));
  try {
    for (const selector of [filter.labelSelector, filter.annotationSelector]) parseLabelQuery(selector ?? '');
    return filter;
  } catch (error) {
    target.hold(`cannot be read. ${messageOf(error)}`);
    return { ...filter, labelSelector: undefined, annotationSelector: undefined };
  }
}

/** Reads Flux's ignore rules, which Kustomizations and HelmReleases share. */
export function pathRules(rules: readonly Fields[]): IgnoreRule[] {
  return rules.map((rule) => ({
    filter: filterOf(rule.at('target')),
    pointers: rule.strings('paths'),
    place: rule.place,
  }));
}

/** A Namespace that the old tool created with labels or annotations, and never deleted. */
export function keptNamespace(name: string, labels?: JsonObject, annotations?: JsonObject): Manifest {
  const metadata = { name, labels, annotations: { ...annotations, 'helm.sh/resource-policy': 'keep' } };
  return { apiVersion: 'v1', kind: 'Namespace', metadata } as Manifest;
}
