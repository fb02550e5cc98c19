import { posix } from 'node:path';
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { type JsonObject, objectsAt } from '../../../base/json.js';
import { resolvePath } from '../../../source/files/tree.js';
import type { Manifests } from '../model.js';
import { globToRegExp } from '../names.js';
import { build } from '../read/context.js';
import type { Fields } from '../read/fields.js';
import { isManifest, withName } from '../read/repository.js';
import { isEmpty } from '../values.js';
import type { Setting } from './helm.js';

/** Reads `old=new:tag`, `name:tag` or `name@digest`, as `kustomize edit set image` does. */
function imageOf(text: string): JsonObject {
  const [, name, image = '', newTag, digest] = /^(?:([^=]+)=)?([^@]*?)(?::([\w.*-]+))?(?:@(.+))?$/.exec(text) ?? [];
  const kept = (value?: string): string | undefined => (value === '*' ? undefined : value);
  return {
    name: name ?? image,
    newName: name === undefined ? undefined : kept(image),
    newTag: kept(newTag),
    digest: kept(digest),
  };
}

function labelsOf(kustomize: Fields): JsonObject[] | undefined {
  const pairs = kustomize.object('commonLabels');
  const [withoutSelector, includeTemplates] = [
    kustomize.boolean('labelWithoutSelector'),
    kustomize.boolean('labelIncludeTemplates'),
  ];
  if (!pairs || isEmpty(pairs)) return undefined;
  return [withoutSelector ? { pairs, includeTemplates } : { pairs, includeSelectors: true }];
}

export function kustomizationOf(
  { context, namespace }: Setting,
  source: Fields,
  folder: string,
): Promise<Manifests | undefined> {
  const { repository } = context;
  const kustomize = source
    .at('kustomize')
    .skip('version', 'forceCommonLabels', 'forceCommonAnnotations', 'kubeVersion', 'apiVersions');
  const isOptional = kustomize.boolean('ignoreMissingComponents');
  const components = kustomize.strings('components').map((path) => resolvePath(folder, path));
  if (components.includes(undefined)) kustomize.at('components').hold('lead out of the repository. Copy them into it.');
  if (kustomize.boolean('commonAnnotationsEnvsubst'))
    kustomize.at('commonAnnotationsEnvsubst').hold('was not converted. Write the values in commonAnnotations.');
  const annotations = kustomize.object('commonAnnotations');
  const fields = {
    namespace: kustomize.string('namespace'),
    namePrefix: kustomize.string('namePrefix'),
    nameSuffix: kustomize.string('nameSuffix'),
    components: components.flatMap((path) =>
      path !== undefined && (!isOptional || repository.tree.hasFolder(path)) ? path : [],
    ),
    images: kustomize.strings('images').map(imageOf),
    replicas: objectsAt({ all: kustomize.array('replicas') }, 'all').map(({ name, count }) => ({
      name,
      count: Number(count),
    })),
    patches: kustomize.array('patches'),
    labels: labelsOf(kustomize),
    commonAnnotations: annotations,
  };
  return build(context, { folder, fields, defaultNamespace: namespace }, source.at('path'));
}

/** A folder of plain files. */
export function directoryOf(
  { context: { repository, findings }, namespace }: Setting,
  source: Fields,
  folder: string,
): Manifests {
  const directory = source.at('directory');
  const recurses = directory.boolean('recurse');
  const [include, exclude] = [directory.string('include'), directory.string('exclude')].map(
    (glob) => glob && globToRegExp(glob, true),
  );
  const entries = repository
    .filesIn(folder)
    .map((path) => posix.relative(`/${folder}`, `/${path}`))
    .filter(
      (entry) =>
        (recurses || !entry.includes('/')) && (!include || include.test(entry)) && !(exclude && exclude.test(entry)),
    );
  const holdFile = (file: string, line: number, message: string): void =>
    findings.hold(source.holds, { file, line }, message);
  for (const entry of entries.filter((each) => each.endsWith('.jsonnet'))) {
    directory.skip('jsonnet');
    holdFile(
      posix.join(folder, entry),
      1,
      'Jsonnet is not run. Replace this file with its output as YAML, and import again.',
    );
  }
  const files = entries
    .map((entry) => posix.join(folder, entry))
    .filter(
      (file) => repository.holdsManifests(file) && !repository.text(file)?.includes('+argocd:skip-file-rendering'),
    );
  for (const file of files) {
    repository.reached.add(file);
    const [error] = repository.yaml(file).errors;
    if (error || repository.text(file) === undefined)
      holdFile(
        file,
        error?.line ?? 1,
        `The file cannot be read. ${error?.reason ?? 'Make it a text file in the repository.'}`,
      );
  }
  const objects = files
    .flatMap((file) => repository.documents(file))
    .flatMap(({ value }): Manifest[] => (isManifest(value) ? [withName(value)] : []));
  const base = {
    folder,
    entries: files.map((file) => posix.relative(`/${folder}`, `/${file}`)),
    defaultNamespace: namespace,
  };
  return { type: 'manifests', base, objects, files };
}
