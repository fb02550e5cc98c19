// Values that differ from a given one in every character, and still suit most of what a chart does with them.
import type { Scalar } from '../../../base/leaves.js';

const CYCLES = ['0123456789', 'abcdef', 'ghijklmnopqrstuvwxyz', 'ABCDEF', 'GHIJKLMNOPQRSTUVWXYZ'];
/** A digit never becomes 0, which could make a number false or octal. */
const NEXT = new Map(
  CYCLES.flatMap((cycle) => [...cycle].map((each, at) => [each, each === '9' ? '1' : (cycle[at + 1] ?? cycle[0])])),
);

const shifted = (text: string, other?: string): string =>
  text.replace(/\S/gu, (each) => NEXT.get(each) ?? other ?? each);

const base64 = (text: string): string => Buffer.from(text).toString('base64');

/** The text behind base64, if it is text. */
function decoded(text: string): string | undefined {
  const inner = Buffer.from(text, 'base64').toString();
  return base64(inner) === text && /^[\s -~]+$/.test(inner) ? inner : undefined;
}

/** A chart may parse a certificate or a key, and PEM allows any text around one. Undefined for other values. */
export function paddedPem(value: Scalar): string | undefined {
  const [text, inner] = [String(value), decoded(String(value))];
  if (text.startsWith('-----BEGIN ')) return `x\n${text}\nx\n`;
  return inner?.startsWith('-----BEGIN ') ? base64(`x\n${inner}\nx\n`) : undefined;
}

/** Other values to try in place of this one, the most different first. */
export function perturbationsOf(value: Scalar): [Scalar, ...Scalar[]] {
  if (typeof value === 'boolean') return [!value];
  if (typeof value !== 'string') return [Number(shifted(String(value)).replace(/f/, 'e')) || 1, Number(value) + 1];
  const inner = decoded(value);
  const gentler = [paddedPem(value) ?? shifted(value), ...(inner === undefined ? [] : [base64(shifted(inner))])];
  return [value.replace(/^[^]*\S/, (text) => `${shifted(text, 'x')}x`), ...gentler.filter((each) => each !== value)];
}
