import { type Json, isObject, valueAt } from '../base/json.js';

/**
 * The headers that kubectl sends for a kubeconfig user's `as`, `as-uid`, `as-groups` and `as-user-extra`. The client
 * library knows only `as`. A mistake is an error, since leaving a field out would give other rights than were meant.
 */
export function impersonationHeaders(name: string, user: unknown): Record<string, string[]> {
  const wrong = (field: string, shape: string): Error =>
    new Error(`"${field}" of the user "${name}" must be ${shape}.`);
  const list = (value: Json, field: string, shape: string): string[] => {
    if (!Array.isArray(value) || !value.every((each) => typeof each === 'string')) throw wrong(field, shape);
    // Go sends UTF-8, and Node writes one byte for each character of a header.
    return value.map((each) => Buffer.from(each).toString('latin1'));
  };
  const text = (field: string): string[] => list([valueAt(user, field) ?? ''], field, 'a string').filter(Boolean);
  const extra = valueAt(user, 'as-user-extra') ?? {};
  if (!isObject(extra)) throw wrong('as-user-extra', 'a map of lists of strings');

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
    throw new Error(`The user "${name}" impersonates a uid, groups or extras without "as". Add the user's name there.`);
  return sent;
}
