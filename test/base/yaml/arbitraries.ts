import fc from 'fast-check';

const joined = (pieces: string[], maxLength: number) =>
  fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength }).map((parts) => parts.join(''));

const word = fc
  .tuple(fc.constantFrom('y', 'n', 'yes', 'no', 'on', 'off', 'true', 'false', 'null', '~', 'inf', 'nan'), fc.nat(31))
  .map(([text, capitals]) => [...text].map((c, i) => ((capitals >> i) & 1 ? c.toUpperCase() : c)).join(''));

const nearLimit = fc
  .tuple(fc.constantFrom('', '-', '+'), fc.constantFrom(53n, 63n, 64n), fc.bigInt(-2n, 2n), fc.boolean())
  .map(([sign, bits, step, hex]) => sign + (hex ? '0x' : '') + (2n ** bits + step).toString(hex ? 16 : 10));

/** Texts that are, or nearly are, a number, a boolean, a null or a time. */
export const scalarLike = fc.oneof(
  { weight: 8, arbitrary: joined([...'0011789._-+eE:f', '0x', '0X', '0o', '0O', '0b', '0B', '2024-01-01'], 6) },
  word,
  nearLimit,
);

const text = fc.oneof(
  scalarLike,
  joined([...'ab/ \n\n\t\r:#-,=\'"\\|>&*!%@{[?\0\x7f\x85\xa0\u2028\ufeffé😀', '---', '...', '<<', '__proto__'], 8),
  joined(['a', 'b: c', '\n', '\n', ' ', '\t', '#', '---', '- '], 8),
);

/** JSON made of the values that YAML writers get wrong. */
export const awkwardJson = fc.letrec<{ value: any }>((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(
      { weight: 5, arbitrary: text },
      fc.constantFrom(null, true, false),
      fc.double({ noNaN: true, noDefaultInfinity: true }),
      fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    ),
    fc.array(tie('value'), { maxLength: 4 }),
    fc.array(fc.tuple(text, tie('value')), { maxLength: 4 }).map((entries) => Object.fromEntries(entries)),
  ),
})).value;
