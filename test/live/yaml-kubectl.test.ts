import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { canonicalJson } from '../../src/base/json.js';
import { parseYaml, parseYamlDocuments, stringifyYaml } from '../../src/base/yaml/index.js';
import { findPrograms } from '../../src/sandbox/programs.js';
import { awkwardJson, scalarLike } from '../base/yaml/arbitraries.js';

const HEAD = 'apiVersion: example.com/v1\nkind: Probe\nmetadata: {name: probe}\n';
const dir = mkdtempSync(join(tmpdir(), 'gitmada-yaml-'));
let kubectl: string;

beforeAll(async () => {
  ({ kubectl } = await findPrograms());
  writeFileSync(join(dir, 'kubeconfig'), 'apiVersion: v1\nkind: Config\n');
});
afterAll(() => rmSync(dir, { recursive: true }));

/** `--local` reads the file and prints it without a server. */
function runKubectl(text: string) {
  const args = ['--kubeconfig', join(dir, 'kubeconfig'), 'label', '--local', '-f', '-', '-o', 'json', 'seen=yes'];
  return spawnSync(kubectl, args, {
    input: text,
    env: { ...process.env, KUBERC: 'off' },
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
  });
}

/** The `spec` of each document. Integers too long for JSON.parse come back as text, on both sides of a comparison. */
function kubectlSpecs(text: string): any[] {
  const { stdout, stderr } = runKubectl(text);
  expect(stderr).toBe('');
  return stdout.split(/(?<=\n\})\n(?=\{)/).map((json) => exactly(json).spec);
}

function exactly(json: string) {
  return JSON.parse(json.replace(/(?<=": |\n +)-?\d{16,}(?=,?\n)/g, '"integer $&"'));
}

const ourSpecs = (text: string) =>
  parseYamlDocuments(text).documents.map(({ value }) => exactly(canonicalJson(value, ' ')).spec);

it('reads scalars and keys as kubectl does', () => {
  const scalars = [...new Set(fc.sample(scalarLike, { seed: 3, numRuns: 12_000 }))].filter(
    (s) => !/^-$|:$|^---|^\.\.\./.test(s),
  );
  const isKey = (scalar: string) => parseYamlDocuments(`${scalar} : 1`).errors.length === 0;
  const items = scalars.map((s) => `- text: "${s}"\n  value: ${s}\n${isKey(s) ? `  key:\n    ${s} : 1\n` : ''}`);
  const text = `${HEAD}spec:\n${items.join('')}`;
  const [[ours], [theirs]] = [ourSpecs(text), kubectlSpecs(text)];
  expect(ours).toHaveLength(scalars.length);
  const differing = theirs.flatMap((item, i) =>
    canonicalJson(item) === canonicalJson(ours[i]) ? [] : [item, ours[i]],
  );
  expect(differing).toEqual([]);
});

it('reads anchors, merges, tags, blocks and separators as kubectl does', () => {
  const specs = [
    '{a: &a {p: 1, q: 1}, b: {p: 2, <<: *a, q: 2}}',
    '{a: &a {p: 1}, b: &b {p: 2, q: 2}, c: {<<: [*a, *b]}, d: {<<: *a, <<: *b}, e: {"<<": *a}, f: <<}',
    '{a: &x 1, b: *x, c: &x 2, d: *x, &k key: 3, e: *k, f: {*k : 4}}',
    '{a: 1, a: 2, m: {p: 1}, m: {q: 1}}',
    '[!!str 1, !!int "0x10", !!float 1, !!bool "yes", !!null "", !!binary aGk=, !custom 1, ! 1, !!timestamp 2024-01-01]',
    '[!!set {a, b}, !!omap [a: 1], !custom {a: 1}, !!map {a: 1}, !!seq [1]]',
    "\n  ? a\n  b:\n  c: \"\\x41\\u00e9\\N\\_\\e\\\n    d\"\n  e: 'it''s\n\n    so'\n  f: one\n    two # note",
    '\n  a: >\n    one\n    two\n\n     three\n  b: |2-\n      x\n  c: |+\n    y\n\n',
    '\n  a: [\n    1,\n    2,\n  ]\n  b: {\n    c: http://d:80/e\n  }',
    '\n  a: [\n  1,\n  2\n  ]\n  b: "one\n  two"\n  c: \'three\n  four\'\n  d: {\n  e: f\n}',
    '\n  - a: [{\nb: "c\nd", # ]\n e: [f,\ng]}]\n    h: |\n      ["\n  - "i\n\n j"',
    '\n  a: "b"# note\n  c: [d]# note',
    '|\n  no line break at the end',
  ];
  for (const separator of ['\n---\n', '\n--- # note\n', '\n---#note\n', '\n...\n---\n---\n']) {
    const text = specs.map((spec) => `${HEAD}spec: ${spec}`).join(separator);
    expect(parseYamlDocuments(text).errors).toEqual([]);
    expect(ourSpecs(text)).toEqual(kubectlSpecs(text));
    expect(ourSpecs(text.replaceAll('\n', '\r\n'))).toEqual(ourSpecs(text));
  }
});

it.each(['.nan', '-.inf', '{~: 1}', '{[a]: 1}', '{18446744073709551615: 1}', '!!int a', '{<<: 1}', '*a', '1\n--- a'])(
  'refuses %j as kubectl does',
  (spec) => {
    expect(runKubectl(`${HEAD}spec: ${spec}\n`).status).toBe(1);
    expect(() => parseYaml(`${HEAD}spec: ${spec}\n`)).toThrow();
  },
);

it('writes what kubectl reads back unchanged', () => {
  const spec = fc.sample(awkwardJson, { seed: 4, numRuns: 3000 });
  expect(kubectlSpecs(HEAD + stringifyYaml({ spec }))).toEqual([exactly(canonicalJson(spec, ' '))]);
});
