// Finds, by server-side dry runs, a patch that takes an object to its manifest and that the API server accepts.
import type { JsonObject } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import type { KubeError } from '../../../kube/errors.js';
import { type Cause, causesOf, isRefusal } from './causes.js';
import { type Leftover, mergeOnClient, patchBetween } from './client-merge.js';
import { type FieldPath, FieldSet } from './field-set.js';
import type { Intent } from './ownership.js';
import { remediesFor } from './remedies.js';

/** A manifest that is simply invalid is retried for as long as it is in git, so its search must stay cheap. */
const MOST_FAILED_ATTEMPTS = 12;

/** A patch, and either what the object would be after it or why it is refused. */
type Attempt = {
  readonly reversed: readonly FieldPath[];
  readonly leftovers: readonly Leftover[];
  readonly patch: JsonObject;
} & ({ result: LiveObject; error?: undefined } | { result?: undefined; error: KubeError });

const idOf = ({ pointer, reason }: Cause): string => JSON.stringify([pointer, reason]);

/** If no patch is accepted, the result's `error` has only the causes that no change to the leftovers gets past. */
export async function searchPatch(
  live: LiveObject,
  intent: Intent,
  entries: readonly JsonObject[],
  dryRun: (patch: JsonObject) => Promise<LiveObject>,
): Promise<Attempt> {
  const attempt = async (reversed: readonly FieldPath[]): Promise<Attempt> => {
    const { object, leftovers } = mergeOnClient(live, intent.body, entries, new FieldSet(reversed));
    const tried = { reversed, leftovers, patch: patchBetween(live, object) };
    try {
      return { ...tried, result: await dryRun(tried.patch) };
    } catch (error) {
      if (isRefusal(error)) return { ...tried, error };
      throw error;
    }
  };

  let attemptsLeft = MOST_FAILED_ATTEMPTS;
  const getPast = async (from: Attempt, cause: Cause | undefined): Promise<Attempt | undefined> => {
    const done = new FieldSet(from.reversed);
    const leftovers = from.leftovers.filter(({ path }) => !done.has(path));
    for (const remedy of remediesFor(cause, { live, intent, entries, leftovers })) {
      if (attemptsLeft-- <= 0) return undefined;
      const next = await attempt([...from.reversed, ...remedy]);
      if (!next.error || (cause && !causesOf(next.error).some((each) => idOf(each) === idOf(cause)))) return next;
    }
    return undefined;
  };

  let best = await attempt([]);
  let leastWrong = best;
  const tried = new Set<string>();
  while (best.error) {
    const causes = causesOf(best.error);
    const cause = causes.find((each) => !tried.has(idOf(each)));
    // An admission webhook names no field, and gets one attempt without the fields that the manifest sets to null.
    const id = cause ? idOf(cause) : '';
    if (!cause && (causes.length > 0 || tried.has(id))) return leastWrong;
    tried.add(id);
    best = (await getPast(best, cause)) ?? best;
    if (best.error && leastWrong.error && causesOf(best.error).length < causesOf(leastWrong.error).length)
      leastWrong = best;
  }

  // A remedy takes in all the leftovers near a cause. Undo each one that the API server does not insist on.
  for (const path of best.reversed.length > 1 ? best.reversed : []) {
    const without = await attempt(best.reversed.filter((each) => each !== path));
    if (!without.error) best = without;
  }
  return best;
}
