// Small pieces of English that many messages share.

/** A count with its noun: `1 cluster`, `3 clusters`. Pass `nouns` where the plural is irregular. */
export function plural(count: number, noun: string, nouns = `${noun}s`): string {
  return `${count} ${count === 1 ? noun : nouns}`;
}

/**
 * Joins names with commas, and shortens a long list: `a, b, c and 57 more`. A list of up to `wholeUpTo` names is given
 * whole, and a longer one is cut to its first `shown`.
 */
export function shortList(names: readonly string[], shown: number, wholeUpTo = shown): string {
  if (names.length <= wholeUpTo) return names.join(', ');
  return `${names.slice(0, shown).join(', ')} and ${names.length - shown} more`;
}

/** A commit id as messages show it. */
export function shortCommit(commit: string | undefined): string {
  return commit?.slice(0, 10) ?? '(none)';
}
