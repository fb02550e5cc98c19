// Prepares each App for writing: the objects that it puts on its clusters, and what to do where two put the same.
import { type Manifest, describeResource, keyOfManifest, refOf } from '../../../api/kubernetes/identity.js';
import { ensure } from '../../../base/collections.js';
import { sameJson } from '../../../base/json.js';
import { shortList } from '../../../base/words.js';
import type { Scopes } from '../../../kinds/scope.js';
import { BuildError } from '../../../source/build/failure.js';
import type { App, Release } from '../model.js';
import { labelFrom } from '../names.js';
import type { Context } from '../read/context.js';
import { entriesOf } from '../read/entries.js';
import { attempt, reasonOf } from '../read/programs.js';
import { type Target, intersect, overlaps, subtract } from '../targets.js';
import { mergeLayers } from '../values.js';
import { asApplied, hasCiphertext } from './objects.js';

/** An App on some or all of its clusters. */
export interface Placed {
  readonly app: App;
  readonly target: Target;
  /** Undefined for a chart that cannot be rendered offline. */
  readonly objects?: readonly Manifest[];
  /** The name of its Chart, if it is a release. */
  readonly chartName?: string;
}

export const isHook = ({ metadata }: Manifest): boolean => metadata.annotations?.['helm.sh/hook'] !== undefined;

async function render(
  { repository, programs, findings }: Context,
  app: App,
  release: Release,
): Promise<Manifest[] | undefined> {
  const { origin } = release;
  const values = mergeLayers(release.values);
  if (!('path' in origin) || hasCiphertext(values)) return undefined;
  const objects = await attempt(() => programs.helm(repository.tree, origin.path, { ...release, values }));
  // A cluster's variables are not filled in here, so only a render that they plainly do not affect counts.
  if (release.substitute)
    return Array.isArray(objects) && !objects.some((each) => keyOfManifest(each).includes('${')) ? objects : undefined;
  if (!(objects instanceof BuildError)) return objects;
  // What is held already may fail for that reason.
  if (app.holds.length === 0)
    findings.hold(app.holds, app.place, `The chart ${origin.path} cannot be rendered. ${reasonOf(objects)}`);
  return undefined;
}

/** The text of each encrypted values file that a Chart reads. */
export type EncryptedValues = ReadonlySet<string | null | undefined>;

export function encryptedValuesOf({ repository }: Context, apps: readonly App[]): EncryptedValues {
  const layers = apps.flatMap(({ content }) => (content.type === 'release' ? content.values : []));
  return new Set(
    layers.flatMap((layer) => ('file' in layer && hasCiphertext(layer.values) ? repository.text(layer.file) : [])),
  );
}

export async function objectsOf(
  context: Context,
  app: App,
  scopes: Scopes,
  valuesFiles: EncryptedValues,
): Promise<Manifest[] | undefined> {
  const { content } = app;
  if (content.type === 'release')
    return (await render(context, app, content))?.map((object) => asApplied(object, scopes, content.namespace));
  // A Secret that only carried an encrypted values file to Flux is of no use: its Chart reads the file itself.
  const carriesValues = (object: Manifest): boolean =>
    object.kind === 'Secret' && [...entriesOf(object).values()].some((text) => valuesFiles.has(text));
  const objects = content.objects
    .filter((object) => !carriesValues(object))
    .map((object) => asApplied(object, scopes, content.base?.defaultNamespace));
  return [...new Map(objects.map((object) => [keyOfManifest(object), object])).values()];
}

interface Claim {
  readonly placed: Placed;
  readonly object: Manifest;
}

/**
 * The old tools let two Apps apply one object, and gitmada does not. The first keeps it. A later kustomization loses it
 * on the clusters that they share, and a later chart is held back if its version of the object differs.
 */
export class Claims {
  readonly #objects = new Map<string, Claim[]>();
  readonly #charts = new Map<string, Target[]>();

  constructor(private readonly context: Context) {}

  add(placed: Placed): Placed[] {
    const { content } = placed.app;
    const parts = content.type === 'release' ? [this.#release(placed, content)] : this.#manifests(placed);
    for (const part of parts)
      for (const object of part.objects?.filter((each) => !isHook(each)) ?? [])
        ensure(this.#objects, keyOfManifest(object), (): Claim[] => []).push({ placed: part, object });
    return parts;
  }

  #rivals(object: Manifest, target: Target): Claim[] {
    return (this.#objects.get(keyOfManifest(object)) ?? []).filter(({ placed }) => overlaps(placed.target, target));
  }

  #describe({ app, objects = [], target }: Placed): string | undefined {
    const clashes = objects.flatMap(
      (object) => this.#rivals(object, target).find((rival) => !sameJson(rival.object, object)) ?? [],
    );
    const names = clashes.map(({ object }) => describeResource(refOf(object)));
    const other = clashes[0]?.placed.app;
    return (
      other &&
      `${app.name} and ${other.name} (${other.place.file}:${other.place.line}) both deploy ${shortList(names, 2)}, in different ways.`
    );
  }

  #release(placed: Placed, { namespace, releaseName }: Release): Placed {
    const { app, target } = placed;
    const clash = this.#describe(placed);
    if (clash)
      this.context.findings.hold(app.holds, app.place, `${clash} Give them different clusters, or remove one.`);
    const taken = (name: string): Target[] => ensure(this.#charts, `${namespace}/${name}`, (): Target[] => []);
    const wanted = labelFrom(releaseName.replace(/\$\{[^}]*\}/g, ''), 53);
    let chartName = wanted;
    for (let count = 2; taken(chartName).some((other) => overlaps(other, target)); count++)
      chartName = `${wanted.slice(0, 48)}-${count}`;
    taken(chartName).push(target);
    return { ...placed, chartName };
  }

  #manifests(placed: Placed): Placed[] {
    const { app, objects = [] } = placed;
    const clash = this.#describe(placed);
    if (clash)
      this.context.findings.add(
        app.place,
        `${clash} Only the version of the latter was kept. Check that it is the right one.`,
      );
    const without = (part: Placed, object: Manifest, taken: Target): Placed[] => [
      { ...part, target: intersect(part.target, taken), objects: part.objects?.filter((each) => each !== object) },
      { ...part, target: subtract(part.target, taken) },
    ];
    let parts = [placed];
    for (const object of objects)
      for (const rival of this.#rivals(object, placed.target))
        parts = parts
          .flatMap((part) => (part.objects?.includes(object) ? without(part, object, rival.placed.target) : part))
          .filter(({ target }) => target.length > 0);
    return parts;
  }
}
