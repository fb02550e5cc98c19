import { type Json, isObject, valueAt } from '../base/json.js';

/**
 * Builds the headers that kubectl sends for a kubeconfig user's `as`, `as-uid`, `as-groups` and `as-user-extra`. The
 * client library supports only `as`. A malformed field throws, because ignoring it would run with unintended
 * permissions.
 */
export function impersonationHeaders(name: string, user: unknown): Record<string, string[]> {
  const invalid = (field: string, shape: string): Error =>
    new Error(`"${field}" of the user "${name}" must be ${shape}.`);
  const list = (value: Json, field: string, shape: string): string[] => {
    if (!Array.isArray(value) || !value.every((each) => typeof each === 'string')) throw invalid(field, shape);
    // The API server expects UTF-8, but Node writes headers as Latin-1. So pass the UTF-8 bytes as Latin-1 characters.
    return value.map((each) => Buffer.from(each).toString('latin1'));
  };
  const text = (field: string): string[] => list([valueAt(user, field) ?? ''], field, 'a string').filter(Boolean);
  const extra = valueAt(user, 'as-user-extra') ?? {};
  if (!isObject(extra)) throw invalid('as-user-extra', 'a map of lists of strings');

  const headers: [string, string[]][] = [
    ['Impersonate-User', text('as')],
    ['Impersonate-Uid', text('as-uid')],
    ['Impersonate-Group', list(valueAt(user, 'as-groups') ?? [], 'as-groups', 'a list of strings')],
    ...Object.entries(extra).map(([key, values]): [string, string[]] => [
      `Impersonate-Extra-${encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29')}`,
      list(values ?? [], 'as-user-extra', 'a map of lists of strings'),
    ]),
  ];
  const sent = Object.fromEntries(headers.filter(([, values]) => values.length > 0));
  if (Object.keys(sent).length > 0 && !sent['Impersonate-User'])
    throw new Error(
      `The user "${name}" impersonates a uid, groups or extras without "as". Set "as" to the name of the user to impersonate.`,
    );
  return sent;
}
