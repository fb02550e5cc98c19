import { hash } from 'node:crypto';

/** Any text as a DNS label, which is also safe as a file name. */
export function labelFrom(text: string, limit = 48): string {
  const label = text
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .replace(/^-|-$/g, '');
  if (label !== '' && label.length <= limit) return label;
  return `${label.slice(0, limit - 7).replace(/-$/, '') || 'x'}-${hash('sha256', text).slice(0, 6)}`;
}

/** Takes the first of some names that is free, or else numbers the last. */
export function takeName(taken: Set<string>, ...wanted: string[]): string {
  let name = wanted.find((each) => !taken.has(each));
  for (let count = 2; name === undefined || taken.has(name); count++) name = `${wanted.at(-1)}-${count}`;
  taken.add(name);
  return name;
}

export const escapeRegExp = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

/** A glob with `*`, `**`, `?`, `[a-z]` and `{a,b}`. With `crossesFolders`, `*` matches a slash too. */
export function globToRegExp(glob: string, crossesFolders = false): RegExp {
  const convert = (text: string): string =>
    text.replace(/\*\*+\/|\*+|\?|\[[!^]?[\w.-]+\]|\{[^{}]*\}|[^]/g, (token) => {
      if (/^\*\*+\/$/.test(token)) return '(?:.*/)?';
      if (token.startsWith('*')) return token.length > 1 || crossesFolders ? '.*' : '[^/]*';
      if (token === '?') return '[^/]';
      if (token.length === 1) return escapeRegExp(token);
      return token.startsWith('[')
        ? token.replace('[!', '[^')
        : `(?:${token.slice(1, -1).split(',').map(convert).join('|')})`;
    });
  return new RegExp(`^${convert(glob)}$`);
}
