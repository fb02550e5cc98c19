import { describe, expect, it } from 'vitest';
import { configMap, errorsOf, keysOf, manifestOf, object, placesOf } from '../fixtures.js';

const text = configMap('a');
const json = JSON.stringify(object('v1', 'ConfigMap', {}, { data: { a: 'b' } }), null, 2);

describe('the error names the cause and its line', () => {
  it.each([
    ['a Markdown fence', `\`\`\`yaml\n${text}\`\`\`\n`, 1, /Markdown/],
    ['a directive', `%YAML 1.2\n---\n${text}`, 1, /directives/],
    ['a no-break space after a key', text.replace('kind: ', 'kind:\u00a0'), 2, /no-break/],
    ['no-break spaces as indentation', text.replace('  greeting', '\u00a0\u00a0greeting'), 6, /no-break/],
    ['files joined with their marks', `${text}\uFEFF---\n${configMap('b')}`, 7, /byte order mark/],
    ['a next-line character', `${text}  # note\u0085  other: value\n`, 7, /U\+0085/],
    ['a comment above JSON', `// note\n${json}`, 1, /comments/],
    ['a comment above JSON on one line', `// note\n${JSON.stringify(JSON.parse(json))}`, 1, /comments/],
    ['a comment inside JSON', json.replace('"data": {', '"data": { // note'), 7, /comments/],
    ['a // comment in YAML', `${text}// note\nimmutable: true\n`, 7, /starts with #/],
    ['a title above keys without spaces', 'My app\napiVersion:v1\nkind:ConfigMap\n', 1, /not a Kubernetes object/],
    ['a bare list whose item lost its kind', '- apiVersion: v1\n  metadata: {name: a}\n', 1, /bare list/],
  ])('of %s', async (_, content, line, message) => {
    expect((await errorsOf({ 'a.yaml': content }))[0]).toMatchObject({ line, message: expect.stringMatching(message) });
  });

  it('of a conflict in a file with old Mac line endings', async () => {
    const conflict = `${text}<<<<<<< HEAD\n`.replaceAll('\n', '\r');
    expect(await placesOf({ 'a.yaml': conflict })).toEqual(['a.yaml:7 ConflictMarker']);
  });
});

it('leaves the same things alone inside values, and in files that hold no manifest', async () => {
  const value = '```\n// note\n\u00a0x:\u00a0y /* z */\n';
  const block = `${text}  a: |\n${value.replace(/^(?=.)/gm, '    ')}`;
  expect((await manifestOf(block)).data.a).toBe(value);
  const data = { a: `${value} " // \u0085` };
  expect((await manifestOf(JSON.stringify(object('v1', 'ConfigMap', {}, { data }), null, 1))).data).toEqual(data);
  const flow = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: http://x, b: 'y // z'}} # or // this";
  expect((await manifestOf(flow)).data).toEqual({ a: 'http://x', b: 'y // z' });
  expect(await keysOf({ 'settings.json': '{\n  // note\n  "group": {"kind": "build"}\n}' })).toEqual([]);
});

it("drops Karmada's bookkeeping from an export, and keeps what its user wrote", async () => {
  const labels = { app: 'a', 'resourcetemplate.karmada.io/retain-replicas': 'true' };
  const marks = { 'karmada.io/managed': 'true', 'clusterpropagationpolicy.karmada.io/permanent-id': '1f' };
  const annotations = { 'work.karmada.io/name': 'a-1', 'resourcetemplate.karmada.io/managed-labels': 'app' };
  const exported = object('v1', 'ConfigMap', { uid: '9c', labels: { ...labels, ...marks }, annotations });
  expect((await manifestOf(exported)).metadata).toEqual({ name: 'a', namespace: 'default', labels });
  expect((await manifestOf(object('v1', 'ConfigMap', { labels: marks }))).metadata.labels).toEqual(marks);
});

it.each([
  ['TooManyValues', 'lines', `${text}${'\n'.repeat(1_000_001)}`],
  ['TooManyValues', 'documents', `${text}${'---\n'.repeat(50_001)}`],
  [
    'TooManyAliases',
    'aliases',
    `a0: &a0 x\n${Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]\n`).join('')}`,
  ],
])('refuses with %s a file of too many %s', async (code, _, content) => {
  expect(await errorsOf({ 'a.yaml': content })).toMatchObject([{ code, file: 'a.yaml' }]);
});
