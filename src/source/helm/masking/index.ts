// Turns Helm's output into one that is the same on every run, and holds no generated or encrypted value.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { formatPointer } from '../../../api/kubernetes/ignored-fields.js';
import { isChartToken, mentionsChartToken, tokenFieldsOf } from '../../../api/protocol/chart-tokens.js';
import { canonicalJson, compareText, digest, isObject } from '../../../base/json.js';
import { leafAt } from '../../../base/leaves.js';
import { fail } from '../../build/failure.js';
import type { BuildOptions } from '../../build/workspace.js';
import { type HelmRequest, type RenderedObject, locateTemplate } from '../run.js';
import { traitsOf } from '../traits.js';
import { type Place, differencesOf, keyOfPlace } from './differences.js';
import { withPlaintexts } from './encrypted-values.js';
import { type Flows, flowsOf } from './flows.js';
import { generatedIn, unrepeatableIn } from './generated.js';
import type { MaskedOutput } from './masked-output.js';
import { describeObject, folded, isInstallHook, namedAs } from './objects.js';
import { type FieldFinder, fieldFinder, previousWithStandIns } from './previous.js';
import { INSTALL, Renderer, type Variation } from './renderer.js';
import { type Hidden, withTokens } from './tokens.js';

const NO_FLOWS: Flows = { places: [], readable: [], deciding: [] };

/** `request.previous` holds the objects of an earlier masked render. */
export async function renderMasked(request: HelmRequest, options: BuildOptions): Promise<MaskedOutput> {
  const renderer = await Renderer.open(request, options);
  const { mayGenerate, usesLookup } = traitsOf(request.inputs, withPlaintexts(request, renderer.plaintexts).values);
  const findsTokens =
    usesLookup && request.previous.some((object) => tokenFieldsOf(object).some(({ token }) => isChartToken(token)));
  const installs = findsTokens ? await installsOf(renderer) : undefined;
  const [one, other] = installs
    ? previousWithStandIns(request.previous, installs.draws)
    : [request.previous, request.previous];

  const firstDraw: Variation = { draw: 0, previous: one };
  const output = await renderer.render(firstDraw);
  const { objects } = output;
  refuseWrittenTokens(objects, request);
  // This comes first, since it refuses a secret in a name or a key, and later messages quote those.
  const flows = await encryptedIn(objects, renderer, firstDraw);
  const second =
    mayGenerate || installs ? await renderer.render({ draw: 1, previous: other, isLenient: !!installs }) : output;
  const generated = generatedIn(objects, second.objects, request);
  const notes = notesOn(objects, flows, renderer);
  if (generated.places.length + flows.places.length === 0 && !generated.keepsDraws) return { ...output, ...notes };

  const again = mayGenerate && !installs ? await renderer.render(firstDraw) : output;
  const unrepeatable = unrepeatableIn(objects, again.objects, request);
  const samples = installs ?? samplesOf([objects, second.objects, again.objects], NO_FLOWS);
  const places = [...generated.places, ...unrepeatable, ...flows.places];
  const encrypted = new Set(flows.places.map(keyOfPlace));
  const hidden = [...new Map(places.map((place) => [keyOfPlace(place), place]))]
    .sort(([a], [b]) => compareText(a, b))
    .map(([key, place]) => describe(objects, place, { samples, isEncrypted: encrypted.has(key) }, renderer));
  if (hidden.length === 0) return { ...output, ...notes };
  const fields = installs ? await withRenewals(hidden, objects, renderer, one) : hidden;
  return { ...output, ...notes, ...withTokens(objects, fields, request, renderer.valuesHash) };
}

/**
 * A field can differ from the install's without being drawn again, as a checksum does if the chart quotes a value that
 * it generates and not one that it looks up. Only what changes with the draw alone is generated anew.
 */
async function withRenewals(
  hidden: readonly Hidden[],
  objects: Objects,
  renderer: Renderer,
  previous: HelmRequest['previous'],
): Promise<readonly Hidden[]> {
  const redrawn = hidden.some(({ isRenewed }) => isRenewed)
    ? (await renderer.render({ draw: 1, previous, isLenient: true })).objects
    : objects;
  const changed = new Set(differencesOf(objects, namedAs(objects, redrawn).objects).changed.map(keyOfPlace));
  const confirmed = hidden.map((field) => ({ ...field, isRenewed: field.isRenewed && changed.has(keyOfPlace(field)) }));
  return renderer.request.followsInstall ? withFirstRestarts(confirmed, objects, renderer) : confirmed;
}

/**
 * A chart that takes a checksum of its Secret's template draws the password twice in an install. So the checksum
 * changes at the first upgrade, which looks the password up. Fixed draws hide that, so this tries it with random ones.
 */
async function withFirstRestarts(
  hidden: readonly Hidden[],
  objects: Objects,
  renderer: Renderer,
): Promise<readonly Hidden[]> {
  const mayRestart = ({ path, sort, isRenewed }: Hidden): boolean =>
    sort === 'generated' && !isRenewed && formatPointer(path).includes('/template/metadata/');
  if (!hidden.some(mayRestart)) return hidden;
  const install = await renderer.attempt({ isLenient: true, ...INSTALL });
  if ('severity' in install) return hidden;
  const previous = install.objects.map(({ value }) => value).filter(isObject) as Manifest[];
  const upgrade = await renderer.attempt({ isLenient: true, previous });
  if ('severity' in upgrade) return hidden;
  const [before, after] = [fieldFinder(install.objects), fieldFinder(upgrade.objects)];
  return hidden.map((field) => {
    const { value } = objects[field.object] as RenderedObject;
    const isChanged = mayRestart(field) && before(value, field.path) !== after(value, field.path);
    return isChanged ? { ...field, isRenewed: true } : field;
  });
}

/** Renders in which the chart finds no earlier token: one for each draw, and the first draw again. */
interface Samples {
  readonly draws: readonly [FieldFinder, FieldFinder];
  readonly again: FieldFinder;
  /** Gives true for a field that an encrypted value flows into. */
  readonly encrypted: FieldFinder;
}

type Objects = readonly RenderedObject[];

function samplesOf([first, second, again]: readonly [Objects, Objects, Objects], flows: Flows): Samples {
  const flagged = new Set(flows.places.map(keyOfPlace));
  const isEncrypted = (object: number, path: readonly string[]): boolean => flagged.has(keyOfPlace({ object, path }));
  return {
    draws: [fieldFinder(first), fieldFinder(namedAs(first, second).objects)],
    again: fieldFinder(again),
    encrypted: flagged.size === 0 ? () => false : fieldFinder(first, isEncrypted),
  };
}

async function installsOf(renderer: Renderer): Promise<Samples> {
  const variation = (draw: 0 | 1): Variation => ({ draw, isLenient: true, ...INSTALL });
  const install = async (draw: 0 | 1): Promise<Objects> => {
    const outcome = await renderer.attempt(variation(draw));
    return 'severity' in outcome ? [] : outcome.objects;
  };
  const renders = await Promise.all([install(0), install(1), install(0)]);
  return samplesOf(renders, await encryptedIn(renders[0], renderer, variation(0)));
}

function describe(
  objects: Objects,
  place: Place,
  found: { readonly samples: Samples; readonly isEncrypted: boolean },
  renderer: Renderer,
): Hidden {
  const { draws, again, encrypted } = found.samples;
  const object = folded(objects[place.object] as RenderedObject);
  const { value } = object;
  const [first, second, repeated] = [...draws, again].map((find) => find(value, place.path));
  const isEncrypted = found.isEncrypted || encrypted(value, place.path) === true;
  const isDrawn = first !== second || first !== repeated;
  // A field that is neither drawn nor encrypted was looked up, and keeps a value that an earlier version generated.
  const sort = isEncrypted && !isDrawn ? 'encrypted' : 'generated';
  const sample = first === repeated ? first : undefined;
  const content =
    isEncrypted && sample !== undefined ? renderer.hideContent([place.path.at(-1), sample]) : digest(sample);
  const isRenewed = isDrawn && leafAt(value, place.path) !== second && !isInstallHook(object);
  return { ...place, sort, content, isRenewed };
}

async function encryptedIn(objects: readonly RenderedObject[], renderer: Renderer, base: Variation): Promise<Flows> {
  if (renderer.inputs.length === 0 || objects.length === 0) return NO_FLOWS;
  return flowsOf(objects, renderer, renderer.request, async (changes) => {
    const outcome = await renderer.attempt({ ...base, isLenient: true, changes });
    return 'severity' in outcome ? undefined : outcome.objects;
  });
}

/** A token that was written into a chart or its values would copy another object's value. */
function refuseWrittenTokens(objects: readonly RenderedObject[], { chart, inputs }: HelmRequest): void {
  const found = objects.find((object) => mentionsChartToken(canonicalJson(object.value)));
  if (!found) return;
  const message = `${found.template} of Chart ${chart.namespace}/${chart.name} renders the placeholder of a generated or encrypted value. Remove it from the chart or its values, and refer to the Secret that holds the value.`;
  fail(locateTemplate(found.template, inputs.contents), 'StrayEncryptedValue', message);
}

const MAX_LISTED = 3;
const listed = (items: readonly string[]): string => {
  const distinct = [...new Set(items)];
  const more = distinct.length - MAX_LISTED;
  return distinct.slice(0, MAX_LISTED).join(', ') + (more > 0 ? ` and ${more} more` : '');
};

function notesOn(
  objects: readonly RenderedObject[],
  { readable, deciding }: Flows,
  { request: { chart }, hasStandIns, unchecked }: Renderer,
): Pick<MaskedOutput, 'warnings' | 'hasStandIns'> {
  const subject = `Chart ${chart.namespace}/${chart.name}`;
  const warnings: NonNullable<MaskedOutput['warnings']>[number][] = [];
  if (readable.length > 0) {
    const fields = readable.map(
      ({ object, path }) => `${formatPointer(path)} of ${describeObject(objects[object] as RenderedObject)}`,
    );
    const message = `An encrypted value of ${subject} sets ${listed(fields)}. The hub needs such fields to place the object, so they are readable in its Works. Move the value to a file that is not encrypted.`;
    warnings.push({ code: 'EncryptedValueReadable', message });
  }
  if (unchecked) {
    const message = `The schema and the checks of ${subject} are skipped here, because the chart refuses the stand-ins for its encrypted values. The hub checks the real values. ${unchecked.message}`;
    warnings.push({ code: 'RenderedWithStandIns', message });
  }
  // A boolean's stand-in is exact, since "true" and "false" differ in length.
  const guessed = deciding.filter(({ type }) => type !== 'bool');
  if (hasStandIns && guessed.length > 0) {
    const message = `The objects of ${subject} depend on the encrypted ${listed(guessed.map(({ path }) => path.join('.')))}. Only the hub can decrypt those, so its objects may differ from the ones shown here. To review them exactly, leave such values unencrypted.`;
    warnings.push({ code: 'RenderedWithStandIns', message });
  }
  return { ...(warnings.length > 0 && { warnings }), ...(hasStandIns && { hasStandIns }) };
}
