// Finds the fields that encrypted values flow into, by rendering the chart again with other values in their place.
import { formatPointer } from '../../../api/kubernetes/ignored-fields.js';
import { isSecretData } from '../../../api/protocol/chart-tokens.js';
import { groupBy } from '../../../base/collections.js';
import { type Json, stringAt } from '../../../base/json.js';
import { type Scalar, leafAt, leavesOf } from '../../../base/leaves.js';
import { fail } from '../../build/failure.js';
import type { HelmRequest, RenderedObject } from '../run.js';
import { type Differences, type Place, differencesOf } from './differences.js';
import type { EncryptedInput, Plaintexts } from './encrypted-values.js';
import { folded, kindOf } from './objects.js';
import { perturbationsOf } from './perturb.js';
import { PublicText, hasWord, keysIn } from './public-text.js';
import { isAmount, isIdentity, isInstruction } from './readable-fields.js';

/** Past this many renders, the remaining values are treated as if the chart had refused every other value. */
const MAX_RENDERS = 200;
/** A shorter text occurs by chance, so it is searched for only as a whole word. */
const SHORTEST_SEARCHED = 4;

/** Renders with some values changed. Undefined if Helm fails. */
export type RenderWith = (changes: Plaintexts) => Promise<readonly RenderedObject[] | undefined>;

export interface Flows {
  readonly places: readonly Place[];
  /** Fields that an encrypted value flows into, and that stay readable because the hub needs them. */
  readonly readable: readonly Place[];
  /** The values that decide which objects or fields there are. */
  readonly deciding: readonly EncryptedInput[];
}

interface Probe extends EncryptedInput {
  readonly value: Scalar;
  /** Anything but a boolean, a number or one of the chart's own words. */
  readonly isSecret: boolean;
}

export async function flowsOf(
  objects: readonly RenderedObject[],
  { inputs, plaintexts }: { readonly inputs: readonly EncryptedInput[]; readonly plaintexts: Plaintexts },
  request: HelmRequest,
  render: RenderWith,
): Promise<Flows> {
  const known = new PublicText(request);
  const probes = inputs.flatMap((input): Probe[] => {
    const value = plaintexts.get(input.token);
    return value === undefined
      ? []
      : [{ ...input, value, isSecret: typeof value === 'string' && !known.isChoice(value) }];
  });
  const finder = new FlowFinder(objects.map(folded), request, known, render);
  const secrets = probes.filter(({ isSecret }) => isSecret);
  const others = groupBy(
    probes.filter(({ isSecret }) => !isSecret),
    ({ value }) => typeof value,
  );
  for (const group of [secrets, ...others.values()]) if (group.length > 0) await finder.trace(group);
  for (const probe of secrets) finder.search(probe);
  return finder;
}

class FlowFinder implements Flows {
  readonly places: Place[] = [];
  readonly readable: Place[] = [];
  readonly deciding: EncryptedInput[] = [];
  #renders = 0;

  constructor(
    private readonly objects: readonly RenderedObject[],
    private readonly request: HelmRequest,
    private readonly known: PublicText,
    private readonly render: RenderWith,
  ) {}

  /** One render serves a whole group, unless more than values change. Then each half is traced on its own. */
  async trace(group: readonly Probe[]): Promise<void> {
    const [only] = group;
    if (only && group.length === 1) return this.#traceOne(only);
    const found = await this.#compare(new Map(group.map(({ token, value }) => [token, perturbationsOf(value)[0]])));
    const isSafe = ({ path }: Place): boolean => !isInstruction(path);
    if (found && isAligned(found) && found.changed.every(isSafe))
      return found.changed.forEach((each) => this.#add(each));
    const half = Math.ceil(group.length / 2);
    await this.trace(group.slice(0, half));
    await this.trace(group.slice(half));
  }

  async #traceOne(probe: Probe): Promise<void> {
    let first: Differences | undefined;
    // Last, leave the value out. What that render has too cannot depend on the value.
    for (const other of [...perturbationsOf(probe.value), undefined]) {
      const found = await this.#compare(new Map([[probe.token, other]]));
      if (!found) continue;
      this.#refuseIfNamed(probe, other, found);
      if (isAligned(found)) return this.#addChanged(probe, found);
      first ??= found;
      if (!probe.isSecret) break;
    }
    this.deciding.push(probe);
    if (first) this.#addChanged(probe, first);
    const unmatched = first?.unmatched ?? this.objects.map((_, object) => ({ object, path: [] }));
    if (!first) this.#refuseIfNamed(probe, undefined, { changed: [], unmatched, added: [] });
    this.#addUnmatched(probe, unmatched);
  }

  /** Nothing shows what these depend on. So a secret hides all of them, and any other value the fields that show it. */
  #addUnmatched(probe: Probe, unmatched: readonly Place[]): void {
    for (const { place, leaf } of unmatched.flatMap((each) => this.#leavesBelow(each))) {
      if (leaf === null || leaf === '' || isIdentity(place.path) || isInstruction(place.path)) continue;
      if (probe.isSecret || this.#shows(place, probe.value)) this.#add(place);
    }
  }

  /** The last check: no field may hold a secret, or its base64, whatever the renders showed. */
  search(probe: Probe): void {
    // A chart may take a key apart, so its long lines count on their own.
    const forms = [String(probe.value), ...(String(probe.value).match(/^\S{32,}$/gm) ?? [])].flatMap(formsOf);
    const holds = (text: string): boolean => forms.some((form) => contains(text, form));
    this.objects.forEach(({ value }, object) => {
      if (keysIn(value).some(holds)) this.#refuse(probe, 'a map key', { object, path: [] });
      for (const { place, leaf } of this.#leavesBelow({ object, path: [] })) {
        if (!holds(String(leaf)) && !holds(this.#textAt(place))) continue;
        if (isIdentity(place.path) || isInstruction(place.path)) this.#refuse(probe, formatPointer(place.path), place);
        this.#add(place);
      }
    });
  }

  async #compare(changes: Plaintexts): Promise<Differences | undefined> {
    const objects = this.#renders++ < MAX_RENDERS ? await this.render(changes) : undefined;
    return objects && differencesOf(this.objects, objects);
  }

  /**
   * A value can choose between two names, as "standalone" or "replication" may, without being part of either. It is
   * part of one if the other value shows up in a new name or key, or if a secret changes a name that nothing public
   * explains.
   */
  #refuseIfNamed(probe: Probe, other: Scalar | undefined, { changed, unmatched, added }: Differences): void {
    if (typeof probe.value === 'boolean') return;
    const isPartOf = (name: string, value: Scalar | undefined): boolean =>
      value !== undefined && contains(name.toLowerCase(), String(value).toLowerCase());
    const movedTo = added.some(({ value }) =>
      [...keysIn(value), ...namesOf(value)].some((name) => isPartOf(name, other)),
    );
    const isSuspect = (name: string): boolean => probe.isSecret && !this.known.explains(name);
    for (const place of changed.filter(({ path }) => isIdentity(path))) {
      const name = this.#textAt(place);
      if (isSuspect(name) || isPartOf(name, probe.value)) this.#refuse(probe, formatPointer(place.path), place);
    }
    for (const place of unmatched) {
      const value = this.#valueAt(place) ?? null;
      const isItem = Array.isArray(this.#valueAt({ ...place, path: place.path.slice(0, -1) }));
      const own = place.path.length === 0 ? namesOf(value) : isItem ? [] : place.path.slice(-1);
      if ([...own, ...keysIn(value)].some((name) => isSuspect(name) || (movedTo && isPartOf(name, probe.value))))
        this.#refuse(probe, 'a name or a map key', place);
    }
  }

  #addChanged(probe: Probe, { changed }: Differences): void {
    for (const place of changed.filter(({ path }) => !isIdentity(path))) {
      const isRead = isInstruction(place.path);
      if (isRead && probe.isSecret) this.#refuse(probe, formatPointer(place.path), place);
      if (!isRead || this.#shows(place, probe.value)) this.#add(place);
    }
  }

  #add(place: Place): void {
    const staysReadable = isInstruction(place.path) || isAmount(place.path, this.#valueAt(place));
    (staysReadable ? this.readable : this.places).push(place);
  }

  #shows(place: Place, value: Scalar): boolean {
    return typeof value !== 'boolean' && hasWord(this.#textAt(place), String(value));
  }

  #valueAt({ object, path }: Place): Json | undefined {
    return leafAt(this.objects[object]?.value, path);
  }

  #textAt(place: Place): string {
    const leaf = this.#valueAt(place);
    const text = typeof leaf === 'object' ? '' : String(leaf);
    const isEncoded = isSecretData(this.objects[place.object]?.value ?? null, place.path);
    return isEncoded ? Buffer.from(text, 'base64').toString() : text;
  }

  #leavesBelow(top: Place): { place: Place; leaf: Scalar }[] {
    return leavesOf(this.#valueAt(top)).map(({ path, leaf }) => ({
      place: { object: top.object, path: [...top.path, ...path] },
      leaf,
    }));
  }

  /** The message leaves out the object's name, which may hold the value. */
  #refuse({ location, path }: Probe, where: string, place: Place): never {
    const { chart } = this.request;
    const { value = null, template = '' } = this.objects[place.object] ?? {};
    const object = `${place.path[0] === 'kind' ? 'an object' : `a ${kindOf(value)}`} (${template})`;
    const message = `The encrypted value ${path.join('.')} becomes part of ${where} of ${object} in Chart ${chart.namespace}/${chart.name}. Names, namespaces, keys and what the hub reads cannot be hidden. Move that value to the Chart's values, or to a file that is not encrypted.`;
    return fail(location, 'EncryptedField', message);
  }
}

const isAligned = ({ changed, unmatched, added }: Differences): boolean =>
  unmatched.length === 0 && added.length === 0 && !changed.some(({ path }) => isIdentity(path));

const namesOf = (object: Json): string[] =>
  ['name', 'namespace'].flatMap((field) => stringAt(object, 'metadata', field) ?? []);

const contains = (text: string, part: string): boolean =>
  part.length < SHORTEST_SEARCHED ? hasWord(text, part) : text.includes(part);

/** A text, and what its base64 looks like at each of the three offsets that it can have inside a longer text. */
function formsOf(text: string): string[] {
  const bytes = Buffer.from(text.trim());
  const inside = [0, 1, 2].map((skip) => bytes.subarray(skip, bytes.length - ((bytes.length - skip) % 3)));
  const encoded = inside.filter(({ length }) => length >= 6).map((part) => part.toString('base64'));
  return [text.trim(), bytes.toString('base64'), ...encoded];
}
