import { readFileSync, readdirSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { composeDocument } from '../../../src/base/yaml/compose.js';
import { stringifyYaml } from '../../../src/base/yaml/index.js';
import { tryFastPath } from '../../../src/base/yaml/fast-path.js';
import { splitDocuments } from '../../../src/base/yaml/split.js';
import { awkwardJson, scalarLike } from './arbitraries.js';

const numRuns = Number(process.env.YAML_RUNS ?? 4000);

/** Whether the fast path took the text. If it did, the `yaml` library must read just the same. */
function agrees(text) {
  const fast = tryFastPath(text);
  if (!fast) return false;
  const full = composeDocument({ text, line: 0 }, { aliases: Infinity, tokens: Infinity, depth: 200 });
  expect({ value: fast.value, line: fast.firstLine, duplicateKeys: [] }).toStrictEqual({
    value: full.value,
    line: full.lineOf([]),
    duplicateKeys: full.duplicateKeys,
  });
  return true;
}

function shareTaken(texts) {
  let [taken, all] = [0, 0];
  const check = (text) => {
    for (const piece of splitDocuments(text)) [taken, all] = [taken + Number(agrees(piece.text)), all + 1];
  };
  fc.assert(fc.property(texts, check), { seed: 1, numRuns });
  return taken / all;
}

const examples = readdirSync('examples', { recursive: true })
  .filter((path) => path.endsWith('.yaml') && !path.includes('templates'))
  .flatMap((path) => splitDocuments(readFileSync(`examples/${path}`, 'utf8')).map(({ text }) => text));

const SIGNS = [...' \n:#-,\'"\\|>&*!%@{}[]?é\u3000', ': ', ' #', '- ', '\n  ', '\n\n', '...', "''", '|-', '<<', '1'];

describe('the fast path', () => {
  it('reads most of the examples, as the library does', () => {
    expect(examples.filter(agrees).length / examples.length).toBeGreaterThan(0.8);
  });

  it.each([
    ['a flow list', `a: [${Array(20).fill('{}')}]\n`],
    ['lists opened on one line', `${'- '.repeat(20)}a\n`],
  ])('stops at the limit on values in %s', (_, text) => {
    expect(tryFastPath(text, 30)).toBeDefined();
    expect(tryFastPath(text, 10)).toBeUndefined();
  });

  it.each([
    ['an anchor', 'a: &x 1\n'],
    ['a tag', 'a: ! 1\n'],
    ['a verbatim tag', 'a: !<?> "1"\n'],
    ['a merge key', '<<: {a: 1}\n'],
    ['a repeated key', 'a: 1\na: 2\n'],
    ['a number as a key', '1e6: a\n'],
    ['a list as a key', '[a]: b\n'],
    ['an explicit key', '? 1e6\n'],
    ['a key without a colon', 'a: {{ b }}\n'],
    ['a key of over 1024 characters', `${'k'.repeat(1025)}: a\n`],
    ['infinity', 'a: .inf\n'],
    ['a dash that is indented too little, after an empty item', '  - - \n- a\n'],
    ['a line of spaces in a block scalar', 'a: |1\n  \n'],
    ['a blank line after an escaped line break', 'a: "\\\n\n  b"\n'],
    ['an escape past the last code point', 'a: "\\Uffffffff"\n'],
  ])('declines %s, which js-yaml reads in its own way', (_, text) => {
    expect(tryFastPath(text)).toBeUndefined();
  });

  it('counts each mapping value and list item once', () => {
    expect(tryFastPath('a:\n  - [1, 2]\n  - b: {c: d}\ne:\n').valueCount).toBe(8);
  });

  it('agrees with the library on what we write', () => {
    expect(shareTaken(awkwardJson.map((value) => stringifyYaml({ spec: [value, { value }] })))).toBeGreaterThan(0.2);
  });

  it('agrees with the library on examples with typos in them', () => {
    const slip = fc.tuple(fc.noBias(fc.nat(5000)), fc.nat(3), fc.constantFrom('', ...SIGNS));
    const mistyped = fc
      .tuple(fc.constantFrom(...examples), fc.array(slip, { minLength: 1, maxLength: 3 }))
      .map(([text, slips]) =>
        slips.reduce(
          (so, [at, cut, put]) => so.slice(0, at % so.length) + put + so.slice((at % so.length) + cut),
          text,
        ),
      );
    expect(shareTaken(mistyped)).toBeGreaterThan(0.2);
  });

  it('agrees with the library on lines put together at random', () => {
    const words = ['a', 'b c', 'x:y', '"q\\n"', "'it''s'", '[a, 1]', '{a: b}', '[ ]', '|', '|-', '# c', 'a # c', ''];
    words.push('>', '|+', '>2-', '"a', 'b"', '"a\\', "'a", "b'", '[', ']', '{', '}', 'a,', '{a}', '[a: b]', '{"a":1}');
    const value = fc.oneof(
      { weight: 6, arbitrary: fc.constantFrom(...words) },
      scalarLike,
      fc.array(fc.constantFrom(...words, ...SIGNS), { maxLength: 4 }).map((parts) => parts.join('')),
    );
    const line = fc.tuple(
      fc.constantFrom('', '', '', ' ', '  ', '  ', '    '),
      fc.constantFrom('', '', '', '- ', '- ', '-', '- - ', '-  '),
      fc.constantFrom('', 'a: ', 'b: ', 'c: ', 'd:', '"e": ', 'n: ', '1: ', '__proto__: '),
      value,
    );
    const texts = fc.array(line, { minLength: 1, maxLength: 4 }).map((all) => all.map((each) => each.join('')));
    expect(shareTaken(texts.map((lines) => lines.join('\n')))).toBeGreaterThan(0.05);
  });
});
