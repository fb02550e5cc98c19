import { compareText } from '../../base/json.js';
import type { ResourceList } from '../source/cluster.js';

/** A `ResourceList` parsed for arithmetic: each resource's name, and its quantity in milli-units. */
export type Amounts = Map<string, bigint>;

// These limits are far above any real quantity. They stop input such as `1e999999999` from building a huge BigInt.
const MAX_LENGTH = 100;
const MAX_EXPONENT = 100;

/** Each suffix is 1000 times the one before. */
const DECIMAL_SUFFIXES = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const MILLI = DECIMAL_SUFFIXES.indexOf('m');
/** Each suffix is 1024 times the one before. */
const BINARY_SUFFIXES = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

const QUANTITY = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|[eE]([+-]?\d+)|([numkMGTPE]))?$/;

/** A Kubernetes quantity in milli-units, rounded away from zero as Kubernetes does. Undefined if it is not one. */
export function parseQuantity(text: string | number | bigint): bigint | undefined {
  const written = String(text).trim();
  const match = written.length <= MAX_LENGTH ? QUANTITY.exec(written) : null;
  if (!match) return undefined;
  const [, sign, whole = '', fraction = '', binary = '', exponent = '0', decimal = ''] = match;
  if (whole + fraction === '' || Math.abs(Number(exponent)) > MAX_EXPONENT) return undefined;

  const digits = BigInt(whole + fraction) * 1024n ** BigInt(BINARY_SUFFIXES.indexOf(binary));
  const power = Number(exponent) + 3 * (DECIMAL_SUFFIXES.indexOf(decimal) - MILLI) - fraction.length;
  const scale = 10n ** BigInt(Math.abs(power));
  const milli = power >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  return sign === '-' ? -milli : milli;
}

/** The canonical form: a whole number with the largest suffix that loses nothing. */
export function formatQuantity(milli: bigint, style: 'decimal' | 'binary' = 'decimal'): string {
  if (milli === 0n) return '0';
  if (milli < 0n) return `-${formatQuantity(-milli, style)}`;
  return style === 'binary' && milli % 1000n === 0n && milli >= 1024_000n
    ? withLargestSuffix(milli / 1000n, 1024n, BINARY_SUFFIXES)
    : withLargestSuffix(milli, 1000n, DECIMAL_SUFFIXES.slice(MILLI));
}

function withLargestSuffix(amount: bigint, base: bigint, [suffix = '', ...larger]: readonly string[]): string {
  return larger.length > 0 && amount % base === 0n ? withLargestSuffix(amount / base, base, larger) : amount + suffix;
}

/**
 * Formats amounts as a `ResourceList`, sorted by name. Memory and storage use the binary or the decimal suffix,
 * whichever is shorter, so that `1Gi` and `1G` both come back as written.
 */
export function formatAmounts(amounts: ReadonlyMap<string, bigint>): ResourceList {
  const format = (name: string, milli: bigint): string => {
    const decimal = formatQuantity(milli);
    const binary = /memory$|storage$|^hugepages-/.test(name) ? formatQuantity(milli, 'binary') : decimal;
    return binary.length < decimal.length ? binary : decimal;
  };
  return Object.fromEntries(
    [...amounts].sort(([a], [b]) => compareText(a, b)).map(([name, milli]) => [name, format(name, milli)]),
  );
}

/** The sum, for each resource that either side names. */
export function addAmounts(a: ReadonlyMap<string, bigint>, b: ReadonlyMap<string, bigint>): Amounts {
  const sum = new Map(a);
  for (const [name, milli] of b) sum.set(name, (sum.get(name) ?? 0n) + milli);
  return sum;
}

/** The larger amount, for each resource that either side names. */
export function maxAmounts(a: ReadonlyMap<string, bigint>, b: ReadonlyMap<string, bigint>): Amounts {
  const larger = new Map(a);
  for (const [name, milli] of b) if (milli >= (larger.get(name) ?? milli)) larger.set(name, milli);
  return larger;
}
