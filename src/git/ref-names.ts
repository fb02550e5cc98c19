import { GitError } from './errors.js';

/** Whether `git check-ref-format` accepts this full ref name. */
export function isRefName(name: string): boolean {
  return name.startsWith('refs/') && !/[\p{Cc} ~^:?*[\\]|\.\.|@\{|\/[/.]|\.lock(\/|$)|[/.]$/u.test(name);
}

export function checkRefName(name: string, valid = isRefName(name)): string {
  if (valid) return name;
  throw new GitError('InvalidInput', `${JSON.stringify(name)} is not a valid git ref, such as refs/heads/main.`);
}

/**
 * Returns a predicate that matches refs against `names`. A name that ends in `/` matches as a prefix, and any other
 * exactly.
 */
export function refFilter(names: readonly string[]): (ref: string) => boolean {
  for (const name of names) checkRefName(name, name === 'HEAD' || isRefName(name.endsWith('/') ? `${name}x` : name));
  const exact = new Set(names);
  const prefixes = names.filter((name) => name.endsWith('/'));
  return (ref) => exact.has(ref) || prefixes.some((prefix) => ref.startsWith(prefix));
}
