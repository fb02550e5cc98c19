import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { parseSites } from '../../../src/admin/joining/sites-csv.js';
import { canonicalJson } from '../../../src/base/json.js';
import { YamlError, parseYaml, parseYamlDocuments, stringifyYaml } from '../../../src/base/yaml/index.js';
import { decodeBody, encodeBody } from '../../../src/kube/wire.js';
import { overrideField } from '../../../src/overrides/embedded.js';
import { OverrideError, patched } from '../../../src/overrides/patch.js';
import { BuildError } from '../../../src/source/build/failure.js';
import { IgnoreRules } from '../../../src/source/files/ignore-rules.js';
import { rewritten } from '../../../src/source/helm/archive.js';
import { traitsOf } from '../../../src/source/helm/traits.js';
import { mutateBytes, mutateText } from '../harness/mutate.js';
import { type Target, refuse, shared } from '../harness/target.js';
import { textTarget } from './words.js';

const EXAMPLES = fileURLToPath(new URL('../../../examples/', import.meta.url));
/** Matches sources with a Helm chart or a Kustomization. Loading one would start a program or a download. */
export const BUILT = /Chart|Kustomization/;

/** The texts of each example that is plain YAML. */
export const examples = shared(() =>
  readdirSync(EXAMPLES, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ name }) =>
      readdirSync(EXAMPLES + name, { recursive: true, encoding: 'utf8' })
        .filter((path) => path.endsWith('.yaml'))
        .sort()
        .map((path) => readFileSync(`${EXAMPLES}${name}/${path}`, 'utf8')),
    )
    .filter((texts) => !BUILT.test(texts.join())),
);

const YAML_WORDS = [
  '&a ',
  '*a',
  '<<: ',
  '? ',
  '- ',
  ': ',
  '|+\n',
  '>2-\n',
  '!!binary ',
  '!!int ',
  '!!float ',
  '\n---\n',
  '\n...\n',
  '%YAML 1.1\n',
  '.inf',
  '0x',
  '1e400',
  '\\u',
  '\\U',
];
const AWKWARD = [
  'a: &a {b: [1, 0o7, 1_0.5], "c\\n": \'d\n e\'}\n<<: *a\n1.5: !!binary YQ==\nf: [\ng, *a]\n',
  '{"a": 1}\n{"b": [2]}\n',
];

const yaml: Target = {
  corpus: () => examples('').flat(),
  cost: 10,
  mutate: (random, texts) => mutateText(random, random.pick(random.oneIn(2) ? AWKWARD : texts), YAML_WORDS),
  extremes: {
    ...Object.fromEntries(
      ['[', '{a: ', '- ', '? ', '[a: ', '"', '&a ', '!', ' ', '#\n', '---\n'].map((unit) => [
        `${JSON.stringify(unit)} 20,000 times`,
        () => unit.repeat(20_000),
      ]),
    ),
    'aliases that double 60 times': () =>
      `a0: &a0 x\n${Array.from({ length: 60 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]\n`).join('')}`,
    'a number of a million digits': () => `a: ${'1'.repeat(1e6)}x`,
  },
  giants: {
    '4 MiB of list items': () => `[${'a,'.repeat(2 ** 21)}]`,
    '200,000 keys': () => Array.from({ length: 2e5 }, (_, n) => `k${n}: v\n`).join(''),
    '20,000 brackets that run on': () => 'a: [\nb]\n'.repeat(20_000),
    'a text of 15 MiB': () => `a: |\n  ${'é '.repeat(5 * 2 ** 20)}\n  b`,
  },
  giantCaps: { cpuMs: 30_000, memoryMib: 1536 },
  errors: [YamlError],
  read(text) {
    const { documents, errors } = parseYamlDocuments(text);
    if (errors[0]) throw errors[0];
    return documents;
  },
  use(documents) {
    for (const { value } of documents)
      assert.equal(canonicalJson(parseYaml(stringifyYaml(value))), canonicalJson(value));
  },
};

const JSON_TEXT = '{"a": [1.0, {"b/c~": "x\\"y"}, 9007199254740993], "10": null, "__proto__": {"d": -1e3}}';
const POINTERS = ['/a/1/b~1c~0', '/a/-', '/a/-1', '/10', '/__proto__/d', '/new'];

/** A pointer into a manifest, or into the JSON or YAML that one of its fields holds. */
const pointer: Target = {
  cost: 2,
  mutate: (random) => ({
    format: random.pick(['json', 'json', 'yaml', 'plain']),
    text: random.oneIn(2) ? JSON_TEXT : mutateText(random, JSON_TEXT),
    subPath: random.oneIn(2) ? random.pick(POINTERS) : mutateText(random, random.pick(POINTERS), ['/', '~', '/0', '-']),
    operator: random.pick(['add', 'replace', 'remove']),
  }),
  extremes: {
    'a million steps': () => ({ format: 'plain', subPath: '/a'.repeat(1e6), operator: 'add' }),
    '200,000 levels': () => ({
      format: 'json',
      text: '['.repeat(2e5) + ']'.repeat(2e5),
      subPath: '/0',
      operator: 'add',
    }),
    'a million and a half escapes': () => ({
      format: 'json',
      text: `["${'\\n'.repeat(15e5)}"]`,
      subPath: '/0',
      operator: 'add',
    }),
    'seven million escapes': () => ({
      format: 'json',
      text: `["${'\\n'.repeat(7e6)}"]`,
      subPath: '/0',
      operator: 'add',
    }),
  },
  errors: [OverrideError],
  read({ format, text, subPath, operator }) {
    if (format === 'plain') return patched(JSON.parse(JSON_TEXT), subPath, operator, { polluted: true });
    const patches = [{ subPath, operator, value: { polluted: true } }];
    return overrideField({ text } as any, { fieldPath: '/text', [format]: patches }).text;
  },
  use(result, { format }) {
    assert.ok(!('polluted' in {}) && !('d' in {}));
    if (format !== 'plain') (format === 'json' ? JSON.parse : parseYaml)(result);
  },
};

const apiBody = textTarget([JSON_TEXT], ['9007199254740993', '-', '"', '\\', 'e5', '.5'], ['[', ': ', '"\\'], {
  extremes: { '10,000 levels around an int64': () => `${'['.repeat(1e4)}9007199254740993${']'.repeat(1e4)}` },
  errors: [SyntaxError],
  read: (text) => decodeBody(text),
  use(value, text) {
    JSON.parse(text);
    if (text.length < 1000)
      assert.deepEqual(JSON.parse(encodeBody(decodeBody(encodeBody(value)))), JSON.parse(encodeBody(value)));
  },
});

const CSV = [
  'name,region,Time Zone,tier\nshop-1,eu,Europe/Berlin,gold\n"shop-2",us,UTC,\n',
  'sep=;\nSites\nSite;zones;heartbeat\n# none\na;z1 z2;30s\n',
];
const sites = textTarget(CSV, [...',;\t|"', 'sep=', 'name', 'staterepo'], ['name,', '"', '\n'], {
  cost: 5,
  read(text) {
    const { sites, problems } = parseSites(Buffer.from(text));
    return problems[0] ? refuse(problems[0].message.replace(/".*/s, '').slice(0, 16)) : sites;
  },
  use: (list) => assert.equal(new Set(list.map(({ name }) => name)).size, list.length),
});

const ignoreFile = textTarget(
  ['*.md\n!/a/**/keep?.md\n[a-c]*/\n\\#x\\ \n'],
  [...'*?[]!\\/^-', '**', '[:alpha:]'],
  ['[', '\\', ' '],
  {
    extremes: { 'a pattern of many stars': () => `${'*a'.repeat(20)}b` },
    read(text) {
      const rules = new IgnoreRules();
      rules.add('', text);
      return rules.ignores(`a/b/${'a'.repeat(60)}.md`) || refuse('not ignored');
    },
  },
);

const chartArchive: Target = {
  corpus: () =>
    execFileSync('tar', ['-cf', '-', 'Chart.yaml', 'values.yaml'], { cwd: `${EXAMPLES}helm/charts/gateway` }),
  cost: 2,
  mutate: (random, tar) =>
    random.oneIn(4)
      ? mutateBytes(random, gzipSync(tar))
      : gzipSync(mutateBytes(random, tar, ['-7', '7777777', '\x1f\x8b'])),
  giants: { 'an archive that unpacks to 200 MiB': () => gzipSync(Buffer.alloc(200 * 2 ** 20), { level: 1 }) },
  errors: [BuildError],
  read(archive) {
    const files = new Map([['chart.tgz', archive]]);
    return [traitsOf({ contents: new Map(), files }, {}), rewritten(files, (_, content) => content)];
  },
};

export const documentTargets = {
  yaml,
  pointer,
  'api-body': apiBody,
  'sites-csv': sites,
  'ignore-file': ignoreFile,
  'chart-archive': chartArchive,
};
