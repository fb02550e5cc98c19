import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import type { Source } from '../../api/source/source.js';
import { didYouMean } from '../../base/suggest.js';
import type { GroupKind } from '../../kinds/kind-names.js';
import { resolveKind } from '../../status/get/kind-names.js';
import type { LiveFleet } from '../../status/read/read-fleet.js';

type Candidate = ReturnType<typeof identityOf> & { readonly key: ResourceKey };

/**
 * Finds the resource that `gitmada explain KIND/NAME` means, in the source or the ledger. Without a namespace, that is
 * the one in `default`, or else the only one with that name.
 */
export function findResource(
  { source, fleet }: LiveFleet,
  word: string,
  name: string,
  namespace: string | undefined,
): ResourceKey {
  const keys = new Set([...source.templates.keys(), ...fleet.ledger.bindings.keys()]);
  const all = [...keys].map((key) => ({ key, ...identityOf(key) }));
  const { group, kind } = kindOf(word, source, all);
  const ofKind = all.filter((each) => each.kind === kind && each.group === group);
  const named = ofKind.filter((each) => each.name === name);
  const [first, another] = named;
  if (!first)
    throw new Error(
      `${kind} "${name}" not found.${didYouMean(
        name,
        ofKind.map((each) => each.name),
      )}`,
    );
  const found = named.find((each) => each.namespace === '' || each.namespace === (namespace ?? 'default'));
  if (found) return found.key;
  if (namespace === undefined && !another) return first.key;
  const choices = named.slice(0, 10).map((each) => `-n ${each.namespace}`);
  throw new Error(
    `${kind} "${name}" not found in the namespace ${namespace ?? 'default'}. Try ${choices.join(' or ')}.`,
  );
}

function kindOf(word: string, source: Source, all: readonly Candidate[]): GroupKind {
  try {
    return resolveKind(word, source);
  } catch (error) {
    // The source no longer knows a custom kind whose last resource has left it, but that resource may still be in the
    // ledger, waiting to be deleted.
    const match = all.find(({ kind }) => kind.toLowerCase() === word.toLowerCase());
    if (match && !source.templates.has(match.key)) return match;
    throw error;
  }
}
