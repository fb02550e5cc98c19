// Writes a kustomization that gives exactly the objects that the old tool applied, and checks it with Kustomize. It
// reuses the old files and adds what the old tool added. Any difference that is left becomes a patch.
import { posix } from 'node:path';
import { type Manifest, groupOf } from '../../../api/kubernetes/identity.js';
import { SOPS_START } from '../../../api/protocol/secrets.js';
import { groupBy } from '../../../base/collections.js';
import { type JsonObject, objectsAt, sameJson } from '../../../base/json.js';
import { stringifyYaml } from '../../../base/yaml/index.js';
import type { Scopes } from '../../../kinds/scope.js';
import { BuildError } from '../../../source/build/failure.js';
import type { SourceFile } from '../../../source/files/source-file.js';
import type { Base, Manifests } from '../model.js';
import { escapeRegExp, labelFrom, takeName } from '../names.js';
import { type Context, relativeTo } from '../read/context.js';
import { type Built, TreeWith, attempt } from '../read/programs.js';
import { isEmpty } from '../values.js';
import { COPIES, type Copies, copyOf } from './copies.js';
import { asLoaded, differences, hasCiphertext, holdsEncryptedFile, likenessOf } from './objects.js';
import { documents, kustomizationText } from './yaml.js';

export interface Overlay {
  /** The overlay's own files, by name. */
  readonly files: ReadonlyMap<string, string>;
  /** The copies that it reads, by their path in the source. */
  readonly copies: ReadonlyMap<string, SourceFile>;
  /** Set if the overlay adds nothing to this kustomization, which can then be used directly. */
  readonly only?: string;
}

/** One way of writing the overlay. */
interface Draft {
  readonly kustomization: JsonObject;
  readonly transformers: readonly JsonObject[];
  readonly objects: readonly Manifest[];
  /** Further files, by their path in the source. */
  readonly texts: ReadonlyMap<string, string>;
}

/** Where an overlay is tried out. Every overlay is this deep, so its relative paths hold under any name. */
const HERE = 'apps/overlay';

const transformer = (kind: string, name: string, fields: JsonObject): JsonObject => ({
  apiVersion: 'builtin',
  kind,
  metadata: { name },
  ...fields,
});

/** Kustomize's `commonAnnotations` would reach pod templates too, and so restart every pod. */
function annotationTransformers(
  objects: readonly Manifest[],
  annotations: (object: Manifest) => Record<string, string>,
): JsonObject[] {
  const pairs = objects.flatMap((object) =>
    Object.entries(annotations(object)).map(([key, value]) => ({ object, key, value })),
  );
  const wholeKinds = [...groupBy(pairs, ({ key, value }) => `${key}=${value}`).values()].flatMap((alike) => {
    const others = objects.filter((object) => !alike.some((pair) => pair.object === object));
    const kinds = [...new Set(alike.map(({ object }) => object.kind))].filter(
      (kind) => !others.some((other) => other.kind === kind),
    );
    return kinds.length > 0 ? [{ ...alike[0], kinds: others.length === 0 ? [undefined] : kinds }] : [];
  });
  return [...groupBy(wholeKinds, ({ kinds }) => kinds.join()).values()].map((alike, index) =>
    transformer('AnnotationsTransformer', `annotations-${index + 1}`, {
      annotations: Object.fromEntries(alike.map(({ key = '', value }) => [key, value])),
      fieldSpecs: alike[0]?.kinds.map((kind) => ({ kind, path: 'metadata/annotations', create: true })),
    }),
  );
}

function withDefaultNamespace(draft: Draft, defaultNamespace: string, objects: readonly Manifest[]): Draft {
  const { kustomization } = draft;
  if (defaultNamespace === 'default' || kustomization.namespace !== undefined) return draft;
  // `namespace` reads best, but it moves every object, renames Namespaces and changes the subjects of bindings.
  const isSimple = objects.every(({ metadata }) => metadata.namespace === defaultNamespace);
  if (isSimple) return { ...draft, kustomization: { ...kustomization, namespace: defaultNamespace } };
  const settings = {
    metadata: { name: 'default-namespace', namespace: defaultNamespace },
    unsetOnly: true,
    setRoleBindingSubjects: 'none',
  };
  return {
    ...draft,
    transformers: [
      transformer('NamespaceTransformer', '', {
        ...settings,
        fieldSpecs: [{ path: 'metadata/namespace', create: true }],
      }),
    ],
  };
}

export class Overlays {
  /** The kustomizations that were made for folders without one. */
  readonly #listings = new Map<string, string>();

  constructor(
    private readonly context: Context,
    private readonly copies: Copies,
    private readonly scopes: Scopes,
  ) {}

  /** Undefined if no kustomization that gitmada accepts gives these objects. */
  async write(
    content: Manifests,
    annotations: (object: Manifest) => Record<string, string>,
  ): Promise<Overlay | undefined> {
    const wanted = content.objects.map((object) => {
      const added = annotations(object);
      return isEmpty(added)
        ? object
        : { ...object, metadata: { ...object.metadata, annotations: { ...object.metadata.annotations, ...added } } };
    });
    const transformers = annotationTransformers(content.objects, annotations);
    for (const draft of [content.base && this.#reusing(content.base, content.objects), this.#spelledOut(content)]) {
      const overlay =
        draft && (await this.#settle({ ...draft, transformers: [...draft.transformers, ...transformers] }, wanted));
      if (overlay) return overlay;
    }
    return undefined;
  }

  #reusing(
    { folder, entries, fields = {}, defaultNamespace = 'default' }: Base,
    objects: readonly Manifest[],
  ): Draft | undefined {
    const { copies } = this;
    const left = entries?.filter((entry) => !copies.isGone(posix.join(folder, entry)));
    const texts = new Map<string, string>();
    if (left?.length) {
      const [file, text] = [copyOf(posix.join(folder, 'kustomization.yaml')), kustomizationText({ resources: left })];
      // Another App may have listed other files of this folder.
      if (copies.get(file) || text !== (this.#listings.get(file) ?? text)) return undefined;
      this.#listings.set(file, text);
      texts.set(file, text);
    }
    const hasBase = left ? left.length > 0 : !copies.isGone(folder);
    const components = (fields.components as string[] | undefined)?.filter((path) => !copies.isGone(path));
    const patches = objectsAt(fields, 'patches').filter((entry) => !copies.isPatchForTool(entry, folder));
    if (!hasBase && !components?.length) return undefined;
    const kustomization = {
      resources: hasBase ? [posix.relative(HERE, copyOf(folder))] : [],
      ...relativeTo(HERE, { ...fields, components, patches }, COPIES),
    };
    const draft = { kustomization, transformers: [], objects: [], texts };
    return withDefaultNamespace(draft, defaultNamespace, objects);
  }

  /** The objects themselves. An encrypted one can only be its own file. */
  #spelledOut({ objects, files }: Manifests): Draft {
    const { repository } = this.context;
    const encrypted = new Set(objects.filter((object) => object.sops !== undefined).map(likenessOf));
    const taken = new Set(['kustomization', 'transformers', 'objects']);
    const texts = new Map(
      files
        .filter(
          (file) =>
            repository.text(file)?.includes(SOPS_START) &&
            repository.documents(file).some(({ value }) => encrypted.has(likenessOf(value as Manifest))),
        )
        .map((file) => [
          `${HERE}/${takeName(taken, posix.parse(file).name)}${posix.extname(file)}`,
          repository.text(file) ?? '',
        ]),
    );
    const kustomization = { resources: [...texts.keys()].map((path) => posix.basename(path)) };
    return { kustomization, transformers: [], objects: objects.filter((object) => object.sops === undefined), texts };
  }

  async #settle(draft: Draft, wanted: readonly Manifest[]): Promise<Overlay | undefined> {
    let current = draft;
    // The first round finds the objects that are missing, and the second the fields that differ.
    for (let round = 0; round < 3; round++) {
      if (
        [current.objects, current.transformers].some((part) => hasCiphertext([...part])) ||
        current.objects.some(holdsEncryptedFile)
      )
        return undefined;
      const texts = textsOf(current);
      const built = await attempt(() =>
        this.context.programs.kustomize(new TreeWith(this.copies, texts), HERE, { isStrict: true }),
      );
      if (built instanceof BuildError) return undefined;
      const { missing, patches } = this.#compare(built.objects, wanted);
      if (missing.length + patches.length === 0) return overlayOf(current, texts, built);
      // If most objects are missing, as when variables are in their names, reusing the files helps nobody.
      if (missing.length > wanted.length / 2) return undefined;
      current = {
        ...current,
        objects: [...current.objects, ...missing],
        transformers: [...current.transformers, ...patches],
      };
    }
    return undefined;
  }

  #compare(built: readonly Manifest[], wanted: readonly Manifest[]): { missing: Manifest[]; patches: JsonObject[] } {
    const missing = new Map(wanted.map((object) => [likenessOf(object), object]));
    const patches = built.flatMap((object) => {
      const loaded = asLoaded(object, this.scopes);
      const goal =
        missing.get(likenessOf(loaded)) ??
        missing.get(likenessOf({ ...loaded, metadata: { name: loaded.metadata.name } }));
      if (goal) missing.delete(likenessOf(goal));
      if (goal && sameJson(loaded, goal)) return [];
      const {
        apiVersion,
        kind,
        metadata: { name, namespace },
      } = object;
      const from = loaded.metadata.namespace === goal?.metadata.namespace ? loaded : object;
      const patch = goal ? differences(from, goal) : { $patch: 'delete', apiVersion, kind, metadata: { name } };
      const target = {
        group: groupOf(apiVersion) || undefined,
        kind,
        name: escapeRegExp(name),
        namespace: namespace && escapeRegExp(namespace),
      };
      return [
        transformer('PatchTransformer', labelFrom([kind, namespace, name].join(' '), 120), {
          target,
          patch: stringifyYaml(patch),
        }),
      ];
    });
    return { missing: [...missing.values()], patches };
  }
}

function textsOf({ kustomization, transformers, objects, texts }: Draft): Map<string, string> {
  const all = new Map(texts);
  const resources = [...(kustomization.resources as string[]), ...(objects.length > 0 ? ['objects.yaml'] : [])];
  if (objects.length > 0) all.set(`${HERE}/objects.yaml`, documents(objects));
  // Kustomize wants each transformer's name to be its own.
  const taken = new Set<string>();
  const unique = transformers.map((each) => ({
    ...each,
    metadata: { ...(each.metadata as JsonObject), name: takeName(taken, (each as Manifest).metadata.name) },
  }));
  if (unique.length > 0) all.set(`${HERE}/transformers.yaml`, documents(unique));
  const fields = { ...kustomization, resources, ...(unique.length > 0 && { transformers: ['transformers.yaml'] }) };
  return all.set(`${HERE}/kustomization.yaml`, kustomizationText(fields));
}

function overlayOf(
  { kustomization, transformers, objects }: Draft,
  texts: ReadonlyMap<string, string>,
  { files }: Built,
): Overlay {
  const isOwn = (path: string): boolean => path.startsWith(`${HERE}/`);
  const [base = '', another] = kustomization.resources as string[];
  const addsNothing =
    Object.keys(kustomization).length === 1 &&
    transformers.length + objects.length === 0 &&
    base.startsWith('../') &&
    !another;
  return {
    files: new Map([...texts].filter(([path]) => isOwn(path)).map(([path, text]) => [posix.basename(path), text])),
    copies: new Map([...files].filter(([path]) => !isOwn(path))),
    only: addsNothing ? posix.join(HERE, base) : undefined,
  };
}
