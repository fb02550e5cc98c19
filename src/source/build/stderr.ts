import type { Json } from '../../base/json.js';

const MAX_LENGTH = 700;
const WORD = /[^\s"'`,:;()[\]{}\\]+/g;
/**
 * A word in stderr of at least this length is redacted if it occurs anywhere inside a secret value. A shorter word
 * could occur there by chance, so it is redacted only if it equals a whole word of a secret value.
 */
const MIN_FRAGMENT = 5;

export function scalarsIn(value: Json | undefined): string[] {
  if (value === undefined || value === null || typeof value === 'boolean') return [];
  return typeof value === 'object' ? Object.values(value).flatMap(scalarsIn) : [String(value)];
}

/**
 * Turns the stderr of Helm or Kustomize into one line without secret values. These programs quote values in part, in
 * base64, or inside a dump of a whole object. So object dumps are cut off, and every word that is part of a secret
 * becomes `***`.
 */
export function redactStderr(stderr: string, secrets: readonly string[]): string {
  const oneLine = stderr
    .split('\n')
    .filter((line) => !/^(# )?(warning\b|level=(WARN|INFO)|Use --debug)/i.test(line))
    .join(' ')
    .replace(/^Error: /, '')
    .replace(/\s+/g, ' ')
    .trim()
    .slice(0, 10 * MAX_LENGTH);
  const redacted =
    secrets.length === 0 ? oneLine : redact(oneLine.replace(/(\{\s*\\*"|\w\{|map\[|\[(\d+ )+\d+).*/, '…'), secrets);
  return redacted.length > MAX_LENGTH
    ? `${redacted.slice(0, MAX_LENGTH / 2)}…${redacted.slice(-MAX_LENGTH / 2)}`
    : redacted;
}

function redact(text: string, secrets: readonly string[]): string {
  const known = secrets.flatMap((secret) => [secret, Buffer.from(secret).toString('base64')]);
  const all = known.join('\n');
  const words = new Set(all.match(WORD));
  const long = [...words].filter(({ length }) => length >= 2 * MIN_FRAGMENT);
  return text.replace(WORD, (word) => {
    const pieces = [word.replace(/\.+$/, ''), ...word.split('=')];
    const isSecret = (piece: string): boolean =>
      words.has(piece) || (piece.length >= MIN_FRAGMENT && all.includes(piece));
    return pieces.some(isSecret) || long.some((secret) => word.includes(secret)) ? '***' : word;
  });
}
