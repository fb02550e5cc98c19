import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { canonicalJson } from '../../../src/base/json.js';
import { parseYaml, parseYamlDocuments, stringifyYaml } from '../../../src/base/yaml/index.js';
import { awkwardJson } from './arbitraries.js';

const valuesOf = (text: string) => parseYamlDocuments(text).documents.map(({ value }) => value);

describe('reading', () => {
  it.each([
    ['yes', true],
    ['Off', false],
    ['nO', 'nO'],
    ['0644', 420],
    ['0o644', 420],
    ['089', 89],
    ['12:30', '12:30'],
    ['2024-01-01', '2024-01-01'],
    ['1_000', 1000],
    ['1e3', 1000],
    ['9007199254740991', 9007199254740991],
    ['9007199254740993', 9007199254740993n],
    ['-9223372036854775808', -(2n ** 63n)],
    ['"yes"', 'yes'],
    ['!!str 0644', '0644'],
    ['!!int "7"', 7],
    ['!Ref 12', '12'],
  ])('takes %s as kubectl does', (text, value) => {
    expect(parseYaml(`a: ${text}`)).toEqual({ a: value });
  });

  it('keeps __proto__ as data, also through aliases and merges', () => {
    const value = parseYaml('a: &a {__proto__: {admin: true}}\nb: {<<: *a}') as any;
    expect(canonicalJson(value.b)).toBe('{"__proto__":{"admin":true}}');
    expect(value.b.admin).toBeUndefined();
  });

  it.each(['\n', '\r\n', '\r'])('splits documents at line ending %j and drops the empty ones', (end) => {
    const text = ['---', 'a: |', '  x', '  ---', '--- # b', '# nothing', '---#c', 'b: 1', '...', '---', ''].join(end);
    expect(valuesOf(text)).toEqual([{ a: 'x\n---\n' }, { b: 1 }]);
  });

  it('reads JSON, also with tabs and as a stream', () => {
    const { documents } = parseYamlDocuments('{\n\t"a": "}\\"\\/\\ud83d\\ude00"\n}\n{"b":9007199254740993}{"c":1}');
    expect(documents.map(({ value }) => value)).toEqual([{ a: '}"/😀' }, { b: 9007199254740993n }, { c: 1 }]);
    expect(documents.map((document) => document.lineOf([]))).toEqual([1, 4, 4]);
  });

  it('gives the line of a path, or of its nearest ancestor', () => {
    const [, document] = parseYamlDocuments('a: 1\n---\n# note\nb:\n  - x\n  - on:\n      z\n    w: 1\n').documents;
    const paths = [[], ['b', 0], ['b', 1, 'true'], ['b', 1, 'w'], ['b', 1, 'absent', 'deeper']];
    expect(paths.map((path) => document!.lineOf(path))).toEqual([4, 5, 6, 8, 6]);
  });

  it('takes brackets and quotes that run on without indentation, and keeps the lines right', () => {
    const [document] = parseYamlDocuments('a:\n  b: [\n  1,\n2]\n  c: "x\n  y"\n  d: 3\n').documents;
    expect(document!.value).toEqual({ a: { b: [1, 2], c: 'x y', d: 3 } });
    expect(document!.lineOf(['a', 'd'])).toBe(7);
  });

  it('lists repeated keys and keeps the last value', () => {
    const [document] = parseYamlDocuments('a:\n  b: 1\n  b: 2\n').documents;
    expect(document).toMatchObject({ value: { a: { b: 2 } }, duplicateKeys: [{ path: ['a', 'b'], line: 3 }] });
  });

  it('reports each broken document and still reads the others', () => {
    const { documents, errors } = parseYamlDocuments('a: b: c\n---\nok: 1\n---\nx:\n\ty: 1\n');
    expect(documents).toHaveLength(1);
    expect(errors.map(({ line }) => line)).toEqual([1, 6]);
  });

  it.each([
    ['a: .inf', /infinity/],
    ['a: "b\nc: d', /line 1: Something is missing/],
    ['a: [b\nc: d', /bracket/],
    ['a: 1\n]\nb: 2', /line 2/],
    ['{"a": 1}}', /line 1/],
    ['}', /line 1/],
    ['a: *b', /No anchor/],
    ['a: &a [*a]', /itself/],
    ['a: {{ b }}', /placeholders/],
    ['~: 1', /key is null/],
    ['<<: 1', /merge key/],
    ['a: \0', /control character/],
    ['a: 1\n--- b: 2', /Only a comment/],
    ['a: 1\n...\nb: 2', /Put ---/],
    ['a: 1\n---\nb: 2', /one document/],
  ])('refuses %j', (text, message) => {
    expect(() => parseYaml(text)).toThrow(message);
  });

  it('reports any text that it cannot read, and never throws', () => {
    const piece = fc.constantFrom(...'a1 \n\n\t:-?,[]{}"\'\\#&*!|>%', ': ', '- ', '<<: ', '---', '...', '&a ', '*a ');
    fc.assert(
      fc.property(fc.array(piece, { maxLength: 20, size: 'max' }), (pieces) => {
        const { documents, errors } = parseYamlDocuments(pieces.join(''));
        const lines = [...errors.map(({ line }) => line), ...documents.map((document) => document.lineOf(['a', 0]))];
        expect(lines.filter((line) => !(line >= 1 && line <= 21))).toEqual([]);
      }),
      { seed: 5, numRuns: 10_000 },
    );
  });

  it('refuses deep nesting, alias bombs and endless lists', () => {
    const levels = (count: number, item: (previous: string) => string) =>
      ['k0: &k0 x', ...Array.from({ length: count }, (_, i) => `k${i + 1}: &k${i + 1} [${item(`*k${i}`)}]`)].join('\n');
    const codeOf = (text: string) => parseYamlDocuments(text).errors[0]?.code;
    expect(codeOf('['.repeat(1_000_000))).toBe('TooDeeplyNested');
    expect(codeOf(`${'- '.repeat(100_000)}x`)).toBe('TooDeeplyNested');
    expect(codeOf(`[${'1, '.repeat(800_000)}]`)).toBe('TooManyValues');
    expect(codeOf('a\n---\n'.repeat(60_000))).toBe('TooManyValues');
    expect(codeOf('\n'.repeat(2_000_000))).toBe('TooManyValues');
    expect(codeOf(levels(300, (alias) => alias))).toBe('TooDeeplyNested');
    expect(codeOf(levels(30, (alias) => Array(9).fill(alias).join(', ')))).toBe('TooManyAliases');
    expect(codeOf(`${'['.repeat(150)}${']'.repeat(150)}`)).toBeUndefined();
    expect(codeOf(`a: &a {b: c}\nuses:\n${'- *a\n'.repeat(5000)}`)).toBeUndefined();
  });
});

describe('writing', () => {
  it('sorts, quotes what is ambiguous, and neither folds nor aliases', () => {
    const shared = { n: 'yes' };
    const long = 'word '.repeat(40).trim();
    const value = {
      z: [shared, shared, [], [1e21]],
      gone: undefined,
      '<<': '12:30',
      big: 2n ** 62n,
      long,
      s: 'a\n b\n',
    };
    expect(stringifyYaml(value)).toBe(`"<<": "12:30"
big: 4611686018427387904
long: ${long}
s: |
  a
   b
z:
  - "n": "yes"
  - "n": "yes"
  - []
  - - 1.0e+21
`);
  });

  it('is read back unchanged', () => {
    const anyJson = fc.oneof(
      awkwardJson,
      fc.jsonValue({ stringUnit: 'binary' }),
      fc.constant({ ['k'.repeat(2000)]: [1] }),
    );
    fc.assert(
      fc.property(anyJson, (value) => {
        expect(canonicalJson(parseYaml(stringifyYaml(value)))).toBe(canonicalJson(value));
      }),
      { seed: 1, numRuns: 3000 },
    );
  });

  it.each(['1.1', '1.2'] as const)('means the same in YAML %s', (version) => {
    fc.assert(
      fc.property(awkwardJson, (value) => {
        expect(canonicalJson(parse(stringifyYaml(value), { version, intAsBigInt: true }))).toBe(canonicalJson(value));
      }),
      { seed: 2, numRuns: 1000 },
    );
  });
});
