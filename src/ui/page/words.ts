export function age(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

/** `5m ago` or `in 5m`. Clocks differ a little, so a time just ahead counts as now. */
export const relativeTime = (at: number, now: number): string =>
  at - now > 5000 ? `in ${age(at - now)}` : `${age(now - at)} ago`;

export const number = (count: number): string => count.toLocaleString('en');

export const plural = (count: number, noun: string): string => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

export interface ResourceName {
  readonly group: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  /** `namespace/name`, or just the name. */
  readonly path: string;
}

/** Takes apart a key of the form `group/kind/namespace/name`. Any other text is taken as a name. */
export function nameOf(key: string): ResourceName {
  const parts = key.split('/');
  const [group = '', kind = '', namespace = '', name = key] = parts.length === 4 ? parts : [];
  return { group, kind, namespace, name, path: namespace ? `${namespace}/${name}` : name };
}
