/**
 * Reads a `.helmignore`, and returns whether it leaves out a path in the chart. Helm applies the file again, so this
 * may miss a rule, but must never leave out a file that Helm would keep. It skips negations, which in Helm bring
 * nothing back, and patterns with brackets, escapes or many stars.
 */
export function helmIgnores(text: string): (path: string) => boolean {
  const patterns = text
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => line !== '' && line.length < 1000 && !/^[#!]|[[\\]|\*\*|(\*[^*]*){4}/.test(line))
    .map((line) => {
      const glob = line.replace(/\/$/, '');
      const body = glob
        .replace(/^\//, '')
        .replace(/[.+^${}()|\]]/g, '\\$&')
        .replaceAll('?', '[^/]')
        .replaceAll('*', '[^/]*');
      // A pattern without a slash matches a name at any depth. One that ends in a slash matches only folders.
      return new RegExp(`${glob.includes('/') ? '^' : '(^|/)'}${body}${line.endsWith('/') ? '/' : '(/|$)'}`, 'u');
    });
  return (path) => patterns.some((pattern) => pattern.test(path));
}
