import fc from 'fast-check';
import { expect, it } from 'vitest';
import { canonicalJson, sameJson, sameJsonCached } from '../../src/base/json.js';

const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    fc.constantFrom(undefined, null, 1, 1n, '1', { toJSON: () => '1' }),
    fc.array(tie('value'), { maxLength: 2 }),
    fc.dictionary(fc.constantFrom('a', '0', 'constructor'), tie('value'), { maxKeys: 2 }),
  ),
}));

it('sameJson tells just what comparing canonical JSON does', () => {
  const values = fc.sample(value, { seed: 1, numRuns: 400 });
  const texts = values.map((each) => canonicalJson(each));
  const wrong = values.flatMap((a, i) => values.filter((b, j) => sameJson(a, b) !== (texts[i] === texts[j])));
  expect(wrong).toEqual([]);
  expect(new Set(texts).size).toBeGreaterThan(100);
});

it.each(['', '  '])('canonicalJson writes what JSON.stringify does of sorted keys, with the indent "%s"', (indent) => {
  const text = fc.string({ unit: fc.constantFrom(...'ab"\\/ \n\x7f~é', '\ud800'), maxLength: 3 });
  const wide = fc.dictionary(text, fc.oneof(text, fc.array(text), fc.dictionary(text, text)), { size: 'medium' });
  const sorted = (_, each) =>
    each?.constructor === Array || typeof each !== 'object'
      ? each
      : Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1)));
  for (const each of fc.sample(wide, { seed: 1, numRuns: 100 }))
    expect(canonicalJson(each, indent)).toBe(JSON.stringify(each, sorted, indent));
});

it('sameOnce remembers an answer only for the pair that it was given', () => {
  const [one, again, two] = [[1], [1], [2]];
  expect([sameJsonCached(one, again), sameJsonCached(one, again), sameJsonCached(two, again)]).toEqual([
    true,
    true,
    false,
  ]);
});

it('refuses a Map or a Set, which would all pass for {}', () => {
  expect(() => sameJson(new Map([[1, 2]]), new Map())).toThrow('A Map has no JSON form');
  expect(() => canonicalJson({ spent: new Set(['a']) })).toThrow('A Set has no JSON form');
});
