import { posix } from 'node:path';
import type { SourceLocation } from '../../../api/diagnostics.js';
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { SOPS_START } from '../../../api/protocol/secrets.js';
import { type JsonObject, objectAt } from '../../../base/json.js';
import { shortList } from '../../../base/words.js';
import { ancestorsOf } from '../../../source/files/ignore-rules.js';
import { isWithin, resolvePath } from '../../../source/files/tree.js';
import type { Base, Manifests } from '../model.js';
import { type Context, annotationOf, belongsToTool, build, labelOf, subjectOf } from '../read/context.js';
import { entriesOf } from '../read/entries.js';
import type { Fields } from '../read/fields.js';
import { type Applied, type ClusterObjects, idOf, referenceIn, reportPlainSecret } from './cluster-objects.js';
import type { Sources } from './sources.js';
import { type Lookup, substitute } from './variables.js';

export interface Cluster {
  readonly name: string;
  readonly context: Context;
  readonly objects: ClusterObjects;
  readonly sources: Sources;
}

/** What Flux leaves out of every source. */
const NEVER_READ = /(^|\/)(\.github\/|\.circleci\/|\.(sops|flux|travis|gitlab-ci|drone|goreleaser)\.ya?ml$)/;

/** What Flux lists in the kustomization that it makes for a folder without one. */
function entriesIn({ repository }: Context, folder: string, ignored: string): string[] {
  const rules = repository.ignoreRules('.sourceignore');
  rules.add('', ignored);
  const entries = repository
    .filesIn(folder)
    .filter((path) => !rules.ignores(path) && !NEVER_READ.test(path))
    .flatMap((path) => {
      const inner = ancestorsOf(path).findLast((each) => isWithin(each, folder) && repository.isKustomization(each));
      return inner ?? (!path.endsWith('.json') && repository.holdsManifests(path) ? path : []);
    });
  return [...new Set(entries)].map((path) => posix.relative(`/${folder}`, `/${path}`));
}

function baseOf({ context, sources }: Cluster, spec: Fields, owner: JsonObject): Base | undefined {
  const { repository } = context;
  const source = referenceIn(spec.at('sourceRef'), owner);
  const folder = sources.resolve(source, spec.string('path'), spec.at('sourceRef'));
  if (folder === undefined) return undefined;
  if (!repository.tree.hasFolder(folder))
    return void spec.at('path').hold('is not a folder of this repository, so nothing of it was imported.');
  const isOptional = spec.boolean('ignoreMissingComponents');
  const components = spec.strings('components').map((path) => resolvePath(folder, path));
  if (components.includes(undefined)) spec.at('components').hold('lead out of the repository. Copy them into it.');
  const fields = {
    namespace: spec.string('targetNamespace'),
    namePrefix: spec.string('namePrefix'),
    nameSuffix: spec.string('nameSuffix'),
    components: components.flatMap((path) =>
      path !== undefined && (!isOptional || repository.tree.hasFolder(path)) ? path : [],
    ),
    images: spec.array('images'),
    patches: spec.array('patches'),
  };
  for (const old of ['patchesStrategicMerge', 'patchesJson6902'])
    if (spec.has(old)) spec.at(old).hold('is from an old version of Flux. Move it to patches, and import again.');
  const entries = repository.isKustomization(folder)
    ? undefined
    : entriesIn(context, folder, sources.ignoredBy(source));
  return { folder, fields, entries };
}

/** Undefined if Flux substitutes nothing. `own` are the objects of the same build, which may hold the variables. */
function variablesOf(
  { objects }: Cluster,
  postBuild: Fields,
  owner: JsonObject,
  own: readonly Manifest[],
): Lookup | undefined {
  const known = new Map<string, string | null>();
  let isIncomplete = false;
  for (const reference of postBuild.items('substituteFrom')) {
    const id = referenceIn(reference, owner);
    const holder = objects.get(id)?.value ?? own.find((each) => idOf(each) === id);
    const isOptional = reference.boolean('optional');
    if (holder) {
      for (const [name, value] of entriesOf(holder)) known.set(name, value);
      reportPlainSecret(reference, holder, 'in the objects that use them');
    } else if (isOptional)
      reference.report('is not in the repository, and was taken to be absent. Check that the clusters lack it too.');
    else {
      // Any variable so far may be replaced by what is only in the cluster.
      isIncomplete = true;
      known.clear();
    }
  }
  for (const [name, value] of entriesOf({ data: postBuild.object('substitute') })) known.set(name, value);
  if (known.size === 0 && !isIncomplete) return undefined;
  return (name) => {
    const value = known.get(name);
    if (value === undefined) return isIncomplete ? null : undefined;
    return value === null || value.includes(SOPS_START) ? null : value.replaceAll('\n', '');
  };
}

function withMetadata(object: Manifest, common: JsonObject): Manifest {
  const metadata = { ...object.metadata };
  for (const key of ['labels', 'annotations'] as const)
    if (common[key]) metadata[key] = { ...metadata[key], ...(objectAt(common, key) as Record<string, string>) };
  return { ...object, metadata };
}

const isSubstituted = (object: Manifest): boolean =>
  [labelOf, annotationOf].every((read) => read(object, 'kustomize.toolkit.fluxcd.io/substitute') !== 'disabled');

/** Flux decrypts first, so a variable can be hidden in an encrypted value, unless that is in base64. */
function reportEncrypted(postBuild: Fields, objects: readonly Manifest[]): void {
  const encrypted = objects.filter((each) => each.sops !== undefined && each.stringData && isSubstituted(each));
  if (encrypted.length > 0)
    postBuild.warn(
      `also filled in the encrypted ${shortList(encrypted.map(subjectOf), 3)}, and gitmada does not. Use sops to replace any \${VARIABLE} there with its value, and any $$ with $.`,
    );
}

/** Builds a Kustomization as Flux would, and returns its manifests and every object that Flux applied. */
export async function buildKustomization(
  cluster: Cluster,
  spec: Fields,
  owner: JsonObject,
): Promise<{ content: Manifests; applied: Applied[] } | undefined> {
  const { context } = cluster;
  const base = baseOf(cluster, spec, owner);
  const built = base && (await build(context, base, spec.at('path')));
  if (!built) return undefined;
  const lookUp = variablesOf(cluster, spec.at('postBuild'), owner, built.objects);
  if (lookUp) reportEncrypted(spec.at('postBuild'), built.objects);
  const common = spec.at('commonMetadata');
  const metadata = { labels: common.object('labels'), annotations: common.object('annotations') };
  const applied = built.objects.map((object): Applied => {
    const { placeOf } = context.repository.locate(object, built.files, spec.place);
    const { value, unknown } =
      lookUp && isSubstituted(object) ? substitute(object, lookUp) : { value: object, unknown: [] };
    const holds: SourceLocation[] = [];
    if (unknown.length > 0) {
      const message = `${subjectOf(object)} uses ${shortList(
        unknown.map((name) => `\${${name}}`),
        5,
      )}, whose value is encrypted, only in the cluster, unset, or needs a bash function. Write the value in its place, in a SOPS file if it is secret.`;
      context.findings.hold(holds, placeOf([]), message);
    }
    return { value: withMetadata(value as Manifest, metadata), placeOf, files: built.files, holds };
  });
  const objects = applied.map(({ value }) => value as Manifest).filter((each) => !belongsToTool('flux', each));
  return { content: { ...built, objects }, applied };
}
