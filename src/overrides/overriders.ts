import type { Manifest } from '../api/kubernetes/identity.js';
import type { ArgumentsOverrider, ImageOverrider, MetadataOverrider, Overriders } from '../api/source/override.js';
import { type JsonObject, objectAt, stringAt, valueAt } from '../base/json.js';
import { overrideField } from './embedded.js';
import { overrideImage } from './image.js';
import { OverrideError, lookUp, patched } from './patch.js';

/** One entry of a rule's overriders. */
export interface OverrideEdit {
  /** Such as `plaintext[0]`. */
  readonly entry: string;
  /** The entry as the user wrote it. */
  readonly written: object;
  /** The JSON pointer that the entry writes to, if it has one. */
  readonly path?: string;
  /** Returns a changed copy of the manifest, or throws an OverrideError. */
  readonly apply: (manifest: Manifest) => Manifest;
}

/** The entries of a rule, in the order in which Karmada applies them. */
export function editsOf(overriders: Overriders, allImages = false): OverrideEdit[] {
  const each = <List extends keyof Overriders>(
    list: List,
    apply: (manifest: Manifest, entry: NonNullable<Overriders[List]>[number]) => Manifest,
  ): OverrideEdit[] =>
    (overriders[list] ?? []).map((entry, index) => ({
      entry: `${list}[${index}]`,
      written: entry,
      path: stringAt(entry, 'path') ?? stringAt(entry, 'fieldPath') ?? stringAt(entry, 'predicate', 'path'),
      apply: (manifest) => apply(manifest, entry),
    }));
  return [
    ...each('imageOverrider', (manifest, entry) => overrideImages(manifest, entry, allImages)),
    ...each('commandOverrider', (manifest, entry) => overrideArguments(manifest, 'command', entry)),
    ...each('argsOverrider', (manifest, entry) => overrideArguments(manifest, 'args', entry)),
    ...each('labelsOverrider', (manifest, entry) => overrideMetadata(manifest, 'labels', entry)),
    ...each('annotationsOverrider', (manifest, entry) => overrideMetadata(manifest, 'annotations', entry)),
    ...each('fieldOverrider', overrideField),
    ...each('plaintext', (manifest, { path, operator, value = null }) => patched(manifest, path, operator, value)),
  ];
}

const TEMPLATE = '/spec/template/spec';

/**
 * Where the pod's spec is, in the kinds that Karmada's overriders support. Like Karmada, this ignores the API group.
 */
const POD_SPECS = new Map([
  ['Pod', '/spec'],
  ...['Deployment', 'ReplicaSet', 'StatefulSet', 'DaemonSet', 'Job'].map((kind) => [kind, TEMPLATE] as const),
]);
const ALL_POD_SPECS = new Map([
  ...POD_SPECS,
  ['CronJob', `/spec/jobTemplate${TEMPLATE}`],
  ['ReplicationController', TEMPLATE],
]);

/**
 * The path of each container that Karmada's overriders change. `all` adds init containers and the kinds that Karmada
 * omits.
 */
export function containerPaths(manifest: Manifest, all: boolean): string[] {
  const pod = (all ? ALL_POD_SPECS : POD_SPECS).get(manifest.kind);
  if (pod === undefined) return [];
  return (all ? ['initContainers', 'containers'] : ['containers']).flatMap((list) => {
    const containers = lookUp(manifest, `${pod}/${list}`);
    return Array.isArray(containers) ? containers.map((_, index) => `${pod}/${list}/${index}`) : [];
  });
}

function overrideImages(manifest: Manifest, entry: ImageOverrider, all: boolean): Manifest {
  const paths = entry.predicate ? [entry.predicate.path] : containerPaths(manifest, all).map((path) => `${path}/image`);
  return paths.reduce((result, path) => {
    const image = lookUp(result, path);
    if (typeof image !== 'string')
      throw new OverrideError(`there is no image at ${path}. Correct the path, or set one there.`);
    const changed = overrideImage(image, entry);
    if (changed === undefined) {
      throw new OverrideError(
        `${path} is not an image reference. Write it as [REGISTRY/]REPOSITORY[:TAG][@DIGEST], with the repository in lower case.`,
      );
    }
    return patched(result, path, 'replace', changed);
  }, manifest);
}

function overrideArguments(
  manifest: Manifest,
  field: 'command' | 'args',
  { containerName, operator, value = [] }: ArgumentsOverrider,
): Manifest {
  return containerPaths(manifest, false).reduce((result, path) => {
    const container = lookUp(result, path);
    if (stringAt(container, 'name') !== containerName) return result;
    const words = valueAt(container, field) ?? [];
    if (!Array.isArray(words))
      throw new OverrideError(`${path}/${field} is not a list. Write it as a list of strings in the manifest.`);
    const changed =
      operator === 'add' ? [...words, ...value] : words.filter((word) => !value.some((each) => each === word));
    return patched(result, `${path}/${field}`, 'add', changed);
  }, manifest);
}

function overrideMetadata(
  manifest: Manifest,
  field: 'labels' | 'annotations',
  { operator, value }: MetadataOverrider,
): Manifest {
  const present = objectAt(manifest, 'metadata', field) ?? {};
  const entries = Object.entries(value).filter(([key]) => operator === 'add' || Object.hasOwn(present, key));
  if (entries.length === 0) return manifest;
  const changed: JsonObject =
    operator === 'remove'
      ? Object.fromEntries(Object.entries(present).filter(([key]) => !Object.hasOwn(value, key)))
      : { ...present, ...Object.fromEntries(entries) };
  return patched(manifest, `/metadata/${field}`, 'add', changed);
}
