// Neither schema of the `yaml` library resolves scalars as kubectl does: 1.2 reads `0644` as 644 and `yes` as text,
// 1.1 reads `12:30` as 750 and `0o644` as text, and both round large integers.

export type ScalarValue = null | boolean | number | bigint | string;

const WORDS = new Map<string, ScalarValue>(
  (
    [
      [true, 'y Y yes Yes YES true True TRUE on On ON'],
      [false, 'n N no No NO false False FALSE off Off OFF'],
      [null, ' ~ null Null NULL'],
      [NaN, '.nan .NaN .NAN'],
      [Infinity, '.inf .Inf .INF +.inf +.Inf +.INF'],
      [-Infinity, '-.inf -.Inf -.INF'],
    ] as const
  ).flatMap(([value, words]) => words.split(' ').map((word) => [word, value] as const)),
);

const LONGEST_WORD = Math.max(...[...WORDS.keys()].map(({ length }) => length));

const INTEGER = /^([-+]?)(0x[\da-f]+|0o[0-7]+|0b[01]+|0[0-7]*|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const FRACTION = /^\.\d+(_\d+)*(e[-+]?\d+(_\d+)*)?$/i;

/**
 * The value of an unquoted scalar, as kubectl reads it. Integers are `bigint` and floats are `number`, because kubectl
 * formats the two differently when they are keys.
 */
export function resolvePlain(text: string): ScalarValue {
  const word = text.length <= LONGEST_WORD ? WORDS.get(text) : undefined;
  if (word !== undefined) return word;
  if (!/^[-+.\d]/.test(text)) return text;
  const digits = text.replaceAll('_', '');
  const integer = integerOf(digits);
  if (integer !== undefined) return integer;
  const isFloat = text.startsWith('.') ? FRACTION.test(text) : FLOAT.test(digits);
  return isFloat && Number.isFinite(Number(digits)) ? Number(digits) : text;
}

function integerOf(digits: string): bigint | undefined {
  // kubectl also accepts a sign after the binary prefix, as in `0b-1`.
  const [, sign, body] = INTEGER.exec(digits.replace(/^0b([-+])/, '$10b')) ?? [];
  if (body === undefined || body.length > 1000) return undefined;
  const size = BigInt(body.replace(/^0(?=\d)/, '0o'));
  const limit = sign === '-' ? 2n ** 63n + 1n : sign === '+' ? 2n ** 63n : 2n ** 64n;
  return size >= limit ? undefined : sign === '-' ? -size : size;
}

/** Turns a `bigint` into a `number`, unless it is an int64 that a `number` would round. Also turns -0 into 0. */
export function narrow(value: ScalarValue): ScalarValue {
  if (typeof value !== 'bigint') return value === 0 ? 0 : value;
  return Number.isSafeInteger(Number(value)) || value >= 2n ** 63n ? Number(value) : value;
}

/** The string that kubectl makes of a scalar that is used as a key. Undefined for a key that kubectl refuses. */
export function keyText(value: ScalarValue): string | undefined {
  if (value === null || (typeof value === 'bigint' && value >= 2n ** 63n)) return undefined;
  return typeof value === 'number' ? floatKey(Math.fround(value)) : String(value);
}

/** The shortest text that gives the same 32-bit float, in Go's `%g` form. */
function floatKey(value: number): string {
  if (Number.isNaN(value)) return '.nan';
  if (!Number.isFinite(value)) return value > 0 ? '.inf' : '-.inf';
  if (Object.is(value, -0)) return '-0';
  let precision = 1;
  while (Math.fround(Number(value.toPrecision(precision))) !== value) precision++;
  const text = value.toExponential(precision - 1);
  const exponent = Number(text.split('e')[1]);
  return exponent < -4 || exponent >= 6 ? text.replace(/(e[-+])(\d)$/, '$10$2') : String(Number(text));
}
