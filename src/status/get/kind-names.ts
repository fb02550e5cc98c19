import { OWN_KINDS } from '../../api/source/schemas/own-kinds.js';
import type { Source } from '../../api/source/source.js';
import { didYouMean } from '../../base/suggest.js';
import { type GroupKind, kindsNamed, knownKinds, pluralName } from '../../kinds/kind-names.js';
import { BUILT_IN_KINDS } from '../../kinds/scope.js';

/**
 * The words after `gitmada get` that list gitmada's own objects instead of a kind of manifest in the source. Each maps
 * to its aliases.
 */
const LIST_ALIASES = {
  clusters: ['cluster'],
  bindings: ['binding'],
  resourcebindings: ['resourcebinding', 'rb'],
  clusterresourcebindings: ['clusterresourcebinding', 'crb'],
  works: ['work', 'wk'],
  deletions: ['deletion'],
  federatedresourcequotas: ['federatedresourcequota', 'frq'],
  charts: ['chart'],
  rollouts: ['rollout'],
  cronfederatedhpas: ['cronfederatedhpa', 'cronfhpa'],
};
export type ListName = keyof typeof LIST_ALIASES;

const LIST_NAMES = Object.keys(LIST_ALIASES) as ListName[];
export const LIST_WORDS = LIST_NAMES.flatMap((list) => [list, ...LIST_ALIASES[list]]);

export function resolveList(word: string): ListName | undefined {
  return LIST_NAMES.find((list) => [list, ...LIST_ALIASES[list]].includes(word.toLowerCase()));
}

/** The words that a shell offers after `gitmada get`: each list, and the plural of each built-in kind. */
export function completionWords(): string[] {
  return [...new Set([...LIST_NAMES, ...BUILT_IN_KINDS.map(({ kind }) => pluralName(kind))])];
}

/**
 * Finds the kind that a word on the command line names, as kubectl does: `deploy`, `Deployment` or `deployments.apps`.
 * `otherWords` are further candidates for the suggestion after a typo, and `otherKinds` are in use though the
 * source lacks them.
 */
export function resolveKind(
  word: string,
  source: Pick<Source, 'templates'>,
  otherWords: readonly string[] = [],
  otherKinds: readonly GroupKind[] = [],
): GroupKind {
  const known = knownKinds(source, otherKinds);
  const [name = ''] = word.toLowerCase().split('.');
  const named = kindsNamed(word, known);
  const [match, other] = named.some(({ used }) => used) ? named.filter(({ used }) => used) : named;
  if (!match) {
    const own = OWN_KINDS.find(({ kind }) => [kind.toLowerCase(), pluralName(kind)].includes(name));
    if (own && !resolveList(name))
      throw new Error(
        `The kind ${own.kind} goes to no cluster, and has no status. "gitmada explain KIND/NAME" shows what applies to a resource, and "gitmada validate" checks the source.`,
      );
    const words = [...otherWords, ...known.flatMap(({ names }) => names)];
    throw new Error(`The source has no kind called "${word}".${didYouMean(name, words)}`);
  }
  if (other?.used && match.group !== '')
    throw new Error(`"${word}" is in several API groups. Write ${name}.${match.group} or ${name}.${other.group}.`);
  return match;
}
