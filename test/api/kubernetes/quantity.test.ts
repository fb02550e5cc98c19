import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  addAmounts,
  formatAmounts,
  formatQuantity,
  maxAmounts,
  parseQuantity,
} from '../../../src/api/kubernetes/quantity.js';

test.each([
  ['1', 1000n],
  ['500m', 500n],
  ['.5', 500n],
  ['5.', 5000n],
  ['+2k', 2_000_000n],
  ['1.5Ki', 1_536_000n],
  ['1E', 10n ** 21n],
  ['1E3', 10n ** 6n],
  ['12e-1', 1200n],
  ['1Ei', 2n ** 60n * 1000n],
  ['1n', 1n],
  ['1001u', 2n],
  ['-1001u', -2n],
  ['0n', 0n],
  [0.1, 100n],
  [1e-7, 1n],
  [1e21, 10n ** 24n],
  [9007199254740993n, 9007199254740993000n],
])('parses %s', (text, milli) => expect(parseQuantity(text)).toBe(milli));

test.each([
  '',
  '.',
  'Mi',
  '1K',
  '1ki',
  '1GB',
  '1 Gi',
  '1e',
  '1e3m',
  '0x10',
  '1e999999999',
  '9'.repeat(101),
  NaN,
  Infinity,
])('refuses %s', (text) => expect(parseQuantity(text)).toBeUndefined());

test.each([
  ['0', 'binary', '0'],
  ['1.5', 'decimal', '1500m'],
  ['2000', 'decimal', '2k'],
  ['1000E', 'decimal', '1000E'],
  ['1.5Gi', 'binary', '1536Mi'],
  ['-1024Mi', 'binary', '-1Gi'],
  ['1000', 'binary', '1k'],
  ['2000', 'binary', '2000'],
  ['1024.5', 'binary', '1024500m'],
] as const)('writes %s in %s style as %s', (text, style, canonical) => {
  expect(formatQuantity(parseQuantity(text)!, style)).toBe(canonical);
});

test('what is written reads back exactly', () => {
  const milli = fc.tuple(fc.bigInt(-(2n ** 64n), 2n ** 64n), fc.constantFrom(1n, 1000n, 10n ** 9n, 1000n << 30n));
  fc.assert(
    fc.property(
      milli,
      fc.constantFrom('decimal', 'binary'),
      ([a, b], style) => parseQuantity(formatQuantity(a * b, style)) === a * b,
    ),
    { seed: 1 },
  );
});

test('adds and compares by resource', () => {
  const amounts = (list: object) => new Map(Object.entries(list).map(([name, text]) => [name, parseQuantity(text)!]));
  const a = amounts({ cpu: '1', memory: '128M' });
  const b = amounts({ cpu: '500m', storage: '1Gi' });
  expect(formatAmounts(addAmounts(a, b))).toEqual({ cpu: '1500m', memory: '128M', storage: '1Gi' });
  expect(formatAmounts(maxAmounts(a, b))).toEqual({ cpu: '1', memory: '128M', storage: '1Gi' });
});
