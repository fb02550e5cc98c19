import { GitError } from './errors.js';

/** The rules of `git check-ref-format`, for a full name. */
export function isRefName(name: string): boolean {
  return name.startsWith('refs/') && !/[\p{Cc} ~^:?*[\\]|\.\.|@\{|\/[/.]|\.lock(\/|$)|[/.]$/u.test(name);
}

export function checkRefName(name: string, valid = isRefName(name)): string {
  if (valid) return name;
  throw new GitError('InvalidInput', `${JSON.stringify(name)} is not a valid git ref, such as refs/heads/main.`);
}

/** Tells the refs that these names ask for. A name that ends in `/` is a prefix, and any other is exact. */
export function refFilter(names: readonly string[]): (ref: string) => boolean {
  for (const name of names) checkRefName(name, name === 'HEAD' || isRefName(name.endsWith('/') ? `${name}x` : name));
  const exact = new Set(names);
  const prefixes = names.filter((name) => name.endsWith('/'));
  return (ref) => exact.has(ref) || prefixes.some((prefix) => ref.startsWith(prefix));
}
