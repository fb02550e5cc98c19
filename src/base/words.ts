// Small pieces of English that many messages share.

/** A count with its noun: `1 cluster`, `3 clusters`. Pass `nouns` where the plural is irregular. */
export function plural(count: number, noun: string, nouns = `${noun}s`): string {
  return `${count} ${count === 1 ? noun : nouns}`;
}

let onShortened: ((text: string, names: readonly string[]) => void) | undefined;

/**
 * Joins names with commas, and shortens a long list: `a, b, c and 57 more`. A list of up to `wholeUpTo` names is given
 * whole, and a longer one is cut to its first `shown`.
 */
export function shortList(names: readonly string[], shown: number, wholeUpTo = shown): string {
  if (names.length <= wholeUpTo) return names.join(', ');
  const text = `${names.slice(0, shown).join(', ')} and ${names.length - shown} more`;
  onShortened?.(text, names);
  return text;
}

/**
 * Runs `write`, and returns the whole list behind each text that `shortList` made meanwhile. A message stores only the
 * text, so this is how a view learns the rest. A text that stood for different lists is left out.
 */
export function listsShortenedBy(write: () => void): Map<string, readonly string[]> {
  const lists = new Map<string, readonly string[]>();
  const unclear = new Set<string>();
  onShortened = (text, names) => {
    const known = lists.get(text) ?? names;
    if (known !== names && known.some((name, index) => name !== names[index])) unclear.add(text);
    lists.set(text, names);
  };
  try {
    write();
  } finally {
    onShortened = undefined;
  }
  return new Map([...lists].filter(([text]) => !unclear.has(text)));
}

/** A commit id as messages show it. */
export function shortCommit(commit: string | undefined): string {
  return commit?.slice(0, 10) ?? '(none)';
}
