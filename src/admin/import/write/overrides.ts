// The override policies that change a chart's objects as the old tool did.
import { type Manifest, keyOfManifest } from '../../../api/kubernetes/identity.js';
import { formatPointer } from '../../../api/kubernetes/ignored-fields.js';
import { type Json, type JsonObject, isObject, objectAt, objectsAt, stringAt } from '../../../base/json.js';
import { parseYamlDocuments } from '../../../base/yaml/index.js';
import { BuildError } from '../../../source/build/failure.js';
import { SourceTree } from '../../../source/files/tree.js';
import type { IgnoreRule, PostRenderer, Release } from '../model.js';
import type { Context } from '../read/context.js';
import { TreeWith, attempt, reasonOf } from '../read/programs.js';
import { nameOf } from '../read/repository.js';
import { ignoreFields, ignoredIn } from './annotations.js';
import { type Operation, differences, literalOf } from './objects.js';

import { type Placed, isHook } from './placed.js';
import { documents, kustomizationText } from './yaml.js';

export interface Override {
  /** Absent means every object of the Chart. */
  readonly selector?: JsonObject;
  readonly overriders: JsonObject;
}

const selectorOf = ({ apiVersion, kind, metadata: { name, namespace } }: Manifest): JsonObject => ({
  apiVersion,
  kind,
  namespace,
  name,
});

export const adding = (value: JsonObject): JsonObject[] => [{ operator: 'add', value }];

const plaintext = (operations: readonly Operation[]): JsonObject[] =>
  operations.map(({ op, path, value }) => ({ operator: op, path, value }));

/** Runs the post-renderers over the chart's objects, and turns what they changed into patches. */
async function fromRendered(
  { programs }: Context,
  rendered: readonly Manifest[],
  renderers: readonly PostRenderer[],
  release: Release,
): Promise<Override[] | string> {
  const before = rendered.filter((object) => !isHook(object));
  // Most charts write no namespace, and a patch that names none matches only an object without one.
  const bare = (object: Manifest): Manifest =>
    object.metadata.namespace === release.namespace
      ? { ...object, metadata: { ...object.metadata, namespace: undefined } }
      : object;
  const run = async (objects: readonly Manifest[], { fields }: PostRenderer): Promise<Manifest[] | BuildError> => {
    const texts = new Map([
      ['objects.yaml', documents(objects)],
      ['kustomization.yaml', kustomizationText({ ...fields, resources: ['objects.yaml'] })],
    ]);
    return attempt(async () => (await programs.kustomize(new TreeWith(new SourceTree([]), texts), '')).objects);
  };
  const namesNamespace = renderers.some(({ fields }) => documents([fields]).includes('namespace'));
  const given = namesNamespace ? before : before.map(bare);
  let objects: readonly Manifest[] = given;
  for (const renderer of renderers) {
    const result = await run(objects, renderer);
    if (result instanceof BuildError) return reasonOf(result);
    objects = result;
  }
  const after = new Map(objects.map((object) => [keyOfManifest(object), object]));
  if (after.size !== given.length || given.some((object) => !after.has(keyOfManifest(object))))
    return 'Kustomize adds, removes or renames objects, which an override cannot do.';
  return given.flatMap((object, index) => {
    const operations = differences(object, after.get(keyOfManifest(object)));
    return operations.length > 0
      ? [{ selector: selectorOf(before[index] ?? object), overriders: { plaintext: plaintext(operations) } }]
      : [];
  });
}

/** A strategic merge patch as JSON Patch operations. Undefined if it has a list, whose merge needs the object. */
function settingsIn(patch: Json | undefined, path: readonly string[]): Operation[] | undefined {
  if (Array.isArray(patch) || path.at(-1)?.startsWith('$')) return undefined;
  if (!isObject(patch))
    return [
      patch === null
        ? { op: 'remove', path: formatPointer(path) }
        : { op: 'add', path: formatPointer(path), value: patch },
    ];
  const parts = Object.entries(patch).map(([key, value]) => settingsIn(value, [...path, key]));
  return parts.includes(undefined) ? undefined : parts.flatMap((part) => part ?? []);
}

function overridersOf(patch: Json): JsonObject | undefined {
  if (Array.isArray(patch))
    return patch.every((each) => ['add', 'remove', 'replace'].includes(stringAt(each, 'op') ?? ''))
      ? { plaintext: plaintext(patch as unknown as Operation[]) }
      : undefined;
  const body = Object.entries(isObject(patch) ? patch : {}).filter(
    ([key]) => !['apiVersion', 'kind', 'metadata'].includes(key),
  );
  const operations = settingsIn(Object.fromEntries(body), []);
  const [labels, annotations] = ['labels', 'annotations'].map((key) => objectAt(patch, 'metadata', key));
  return (
    operations && {
      labelsOverrider: labels && adding(labels),
      annotationsOverrider: annotations && adding(annotations),
      plaintext: operations.length > 0 ? plaintext(operations) : undefined,
    }
  );
}

/** Null for every object of the Chart. Undefined if the target may match several, whose names only the chart knows. */
function selectorFor(target: JsonObject, { namespace }: Release): JsonObject | null | undefined {
  const [kind, name] = [literalOf(stringAt(target, 'kind')), literalOf(stringAt(target, 'name'))];
  if (target.name === '.*' && Object.keys(target).length === 1) return null;
  if (kind === undefined || name === undefined || target.labelSelector || target.annotationSelector) return undefined;
  const isClusterScoped =
    /^Cluster|^CustomResourceDefinition$|WebhookConfiguration$|^APIService$|Class$|^CSIDriver$/.test(kind);
  return {
    apiVersion: '*',
    kind,
    namespace: isClusterScoped ? undefined : (literalOf(stringAt(target, 'namespace')) ?? namespace),
    name,
  };
}

/** Converts the patches of a post-renderer without the chart's objects at hand. */
function fromPatches({ fields: { patches, ...others } }: PostRenderer, release: Release): Override[] | string {
  const [unknown] = Object.entries(others).filter(
    ([, value]) => value !== undefined && !(Array.isArray(value) && value.length === 0),
  );
  if (unknown) return `The field ${unknown[0]} can be converted only if the chart is in the repository.`;
  const overrides = objectsAt({ patches }, 'patches').flatMap((entry) =>
    parseYamlDocuments(stringAt(entry, 'patch') ?? '').documents.map(({ value }) => {
      const named = {
        kind: stringAt(value, 'kind'),
        name: nameOf(value),
        namespace: stringAt(value, 'metadata', 'namespace'),
      };
      const [selector, overriders] = [selectorFor(objectAt(entry, 'target') ?? named, release), overridersOf(value)];
      return selector === undefined || !overriders ? undefined : { selector: selector ?? undefined, overriders };
    }),
  );
  return overrides.includes(undefined)
    ? "A patch names no single object or merges a list, which needs the chart's objects."
    : overrides.flatMap((each) => each ?? []);
}

export async function postRenderOverrides(
  context: Context,
  { app, objects }: Placed,
  release: Release,
): Promise<Override[]> {
  const renderers = release.postRenderers ?? [];
  if (!renderers[0]) return [];
  const results = objects
    ? [await fromRendered(context, objects, renderers, release)]
    : renderers.map((renderer) => fromPatches(renderer, release));
  return results.flatMap((result, index) => {
    if (typeof result !== 'string') return result;
    context.findings.hold(
      app.holds,
      renderers[index]?.place ?? app.place,
      `The changes that Kustomize made to the chart of ${app.name} were not converted. ${result} Write them as an OverridePolicy, or set them in the values.`,
    );
    return [];
  });
}

/** Ignore rules for single objects become overrides. The pointers of the others go on the Chart, which passes them on. */
export function ignoreOverrides(
  { findings }: Context,
  { objects }: Placed,
  release: Release,
  rules: readonly IgnoreRule[],
): { overrides: Override[]; pointers: string[] } {
  const isForAll = ({ filter }: IgnoreRule): boolean =>
    Object.values(filter).every((value) => value === undefined || value === '.*');
  const pointers = rules.filter(isForAll).flatMap((rule) => rule.pointers);
  const narrow = rules.filter((rule) => !isForAll(rule));
  const override = (selector: JsonObject, own: readonly string[]): Override => ({
    selector,
    overriders: { annotationsOverrider: adding(ignoreFields([...pointers, ...own])) },
  });
  if (objects) {
    const selected = objects.filter((object) => !isHook(object) && ignoredIn(object, narrow).length > 0);
    return { overrides: selected.map((object) => override(selectorOf(object), ignoredIn(object, narrow))), pointers };
  }
  const bySelector = new Map<string, { selector: JsonObject; own: string[] }>();
  for (const rule of narrow) {
    const selector = selectorFor({ ...rule.filter }, release);
    if (selector)
      bySelector.set(documents([selector]), {
        selector,
        own: [...(bySelector.get(documents([selector]))?.own ?? []), ...rule.pointers],
      });
    else pointers.push(...rule.pointers);
    // Only webhook configurations have these fields, so nothing else is caught.
    if (!selector && !rule.pointers.every((pointer) => pointer.startsWith('/webhooks/')))
      findings.add(
        rule.place,
        "The ignore rule names no single object of a chart that is not at hand, so it now covers all of the chart's objects. Check gitmada.io/ignore-fields on the Chart.",
      );
  }
  return { overrides: [...bySelector.values()].map(({ selector, own }) => override(selector, own)), pointers };
}
