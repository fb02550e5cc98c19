import { formatPointer } from '../../../api/kubernetes/ignored-fields.js';
import { groupBy } from '../../../base/collections.js';
import { leafAt } from '../../../base/leaves.js';
import { fail } from '../../build/failure.js';
import { type HelmRequest, type RenderedObject, locateTemplate } from '../run.js';
import { type Place, differencesOf } from './differences.js';
import { describeObject, identityOfObject, namedAs } from './objects.js';
import { isAmount, isIdentity, isInstruction } from './readable-fields.js';

/** Charts draw a schedule or a count to spread load. Neither is a secret, so the first draw serves every cluster. */
function keepsFirstDraw(objects: readonly RenderedObject[], { object, path }: Place): boolean {
  const leaf = leafAt(objects[object]?.value, path);
  return isAmount(path, leaf) || isInstruction(path) || formatPointer(path) === '/spec/schedule';
}

export interface Generated {
  readonly places: readonly Place[];
  /** Some random names or amounts stay as the first draw has them. */
  readonly keepsDraws: boolean;
}

/** The fields of `first` that a render with the other draw has differently. Fails if more than values differ. */
export function generatedIn(
  first: readonly RenderedObject[],
  second: readonly RenderedObject[],
  request: HelmRequest,
): Generated {
  const { objects, renamed } = namedAs(first, second);
  const { changed, unmatched, added } = differencesOf(first, objects);
  const [place] = [...unmatched, ...added.flatMap((each) => each.place ?? [])];
  if (place) {
    const subject = place.path.length === 0 ? 'The presence' : `The structure of ${formatPointer(containerOf(place))}`;
    failUnstable(subject, first[place.object], request);
  }
  if (added[0]) failUnstable('The presence', added[0], request);
  const unnamed = changed.find(({ path }) => isIdentity(path) && path[1] !== 'generateName');
  if (unnamed) failUnstable(formatPointer(unnamed.path), first[unnamed.object], request);
  // One call in a loop draws the same name each time.
  const twins = [...groupBy(renamed, identityOfObject).values()].find(({ length }) => length > 1);
  if (twins) failUnstable('All that tells apart the names', twins[0], request);

  const places = changed.filter((each) => !isIdentity(each.path) && !keepsFirstDraw(first, each));
  return { places, keepsDraws: renamed.length > 0 || places.length < changed.length };

  function containerOf(each: Place): readonly string[] {
    return unmatched.includes(each) && each.path.length > 1 ? each.path.slice(0, -1) : each.path;
  }
}

/** The fields that differ even between two renders with the same draw, such as certificates and their checksums. */
export function unrepeatableIn(
  first: readonly RenderedObject[],
  again: readonly RenderedObject[],
  request: HelmRequest,
): Place[] {
  const { changed } = differencesOf(first, again);
  const kept = changed.find((place) => isIdentity(place.path) || keepsFirstDraw(first, place));
  if (kept) {
    // The object's name is left out, because it may be what changes, and each new message costs the hub a push.
    const object = first[kept.object];
    failUnstable(formatPointer(kept.path), object && { ...object, value: {} }, request);
  }
  return changed;
}

function failUnstable(subject: string, object: RenderedObject | undefined, { chart, inputs }: HelmRequest): never {
  const message = `${subject} of ${object && describeObject(object)} is random or depends on the clock, in Chart ${chart.namespace}/${chart.name}. Only the value of a field can differ from one render to the next. Set the chart's value that fixes it, or change the template.`;
  return fail(locateTemplate(object?.template ?? '', inputs.contents), 'UnstableOutput', message);
}
