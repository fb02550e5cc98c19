import fc from 'fast-check';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { CST, Composer } from 'yaml';
import { tryFastPath } from '../../../src/base/yaml/fast-path.js';
import { parseStoredYaml, parseYamlDocuments, stringifyYaml } from '../../../src/base/yaml/index.js';
import { decodeQuoted } from '../../../src/base/yaml/long-strings.js';

afterEach(() => vi.restoreAllMocks());

/** About 900 KB, with both kinds of quote every few characters. */
const VALUE = JSON.stringify(Array.from({ length: 36_000 }, (_, id) => ({ id, say: "it's" })));
const QUOTED = {
  double: JSON.stringify(VALUE),
  single: `'${VALUE.replaceAll("'", "''")}'`,
  'folded double': JSON.stringify(VALUE).replaceAll('},', '},\\\n    '),
};

const FILLER = /^'x+'$/;

/** Gives the length of the longest quoted string that the library's composer has had to decode. */
function watchComposer() {
  let longest = 0;
  const { next } = Composer.prototype;
  vi.spyOn(Composer.prototype, 'next').mockImplementation(function (token) {
    if (token.type === 'document')
      CST.visit(token, ({ value }) => {
        if (CST.isScalar(value) && value.type !== 'scalar' && !FILLER.test(value.source))
          longest = Math.max(longest, value.source.length);
      });
    return next.call(this, token);
  });
  return () => longest;
}

describe.each(Object.entries(QUOTED))('a 900 KB %s-quoted string', (_, quoted) => {
  it('is not left to the composer, even beside anchors, and the lines after it stay right', () => {
    const longestComposed = watchComposer();
    const text = `data:\n  short: &a "x"\n  long: &b ${quoted}\n  last: *a\n`;
    const [document] = parseYamlDocuments(text).documents;
    expect(document.value.data.long === VALUE).toBe(true);
    expect(document.lineOf(['data', 'last'])).toBe(text.split('\n').length - 1);
    expect(longestComposed()).toBe('"x"'.length);
  });

  it('is kept from js-yaml, which would allocate for each escape', () => {
    expect(tryFastPath(`data:\n  long: ${quoted}\n`)).toBeUndefined();
  });
});

it('reads back a stored 900 KB string the cheap way', () => {
  const longestComposed = watchComposer();
  expect(parseStoredYaml(stringifyYaml({ long: VALUE, short: '1' })).long === VALUE).toBe(true);
  expect(longestComposed()).toBe('"1"'.length);
});

it('takes the fast path for a long string with few escapes, and finds a line the cheap way', () => {
  const longestComposed = watchComposer();
  const text = `a: "${'x'.repeat(900_000)}\\n"\nb: "y"\n`;
  expect(tryFastPath(text)).toBeDefined();
  expect(parseYamlDocuments(text).documents[0].lineOf(['b'])).toBe(2);
  expect(longestComposed()).toBe('"y"'.length);
});

it.each([
  ['is never closed', `"${'x'.repeat(200)}\\"`, /Something is missing/],
  ['has an unknown escape', `"${'x'.repeat(200)}\\q"`, /unknown escape/],
])('reports a long string that %s', (_, quoted, reason) => {
  expect(parseYamlDocuments(`a: 1\nb: ${quoted}\nc: 2\n`).errors).toMatchObject([
    { line: 2, reason: expect.stringMatching(reason) },
  ]);
});

it.each([
  ['double-quoted-scalar', '"', ['\\n', '\\\\', '\\"', '\\x41', '\\u00e9', '\\U0001F600', '\\ ', '\\\n']],
  ['single-quoted-scalar', "'", ["''", '\\']],
] as const)('decodes a %s as the library does, wherever a piece ends', (type, quote, escapes) => {
  const parts = fc.array(fc.constantFrom('a', '😀', ' ', '\t', '\n', '\n', ...escapes), { maxLength: 16, size: 'max' });
  fc.assert(
    fc.property(fc.integer({ min: 1992, max: 2000 }), parts, (padding, around) => {
      const source = quote + 'x'.repeat(padding) + around.join('') + quote;
      expect(decodeQuoted(type, source)).toBe(CST.resolveAsScalar({ type, offset: 0, indent: 0, source }).value);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
