import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { expect, onTestFinished, test, vi } from 'vitest';
import { stringifyYaml } from '../../src/base/yaml/index.js';
import { runInProcess } from './run.js';

const yaml = (...objects) => objects.map((object) => stringifyYaml(object)).join('---\n');
const widget = (name, status?, kind = 'Widget') => ({ apiVersion: 'example.com/v1', kind, metadata: { name }, status });
const rule = (apiVersion, kind, body) => ({
  apiVersion: 'config.karmada.io/v1alpha1',
  kind: 'ResourceInterpreterCustomization',
  metadata: { name: kind.toLowerCase() },
  spec: {
    target: { apiVersion, kind },
    customizations: { healthInterpretation: { luaScript: `function InterpretHealth(obj) ${body} end` } },
  },
});
const definition = (kind, subresources) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.example.com` },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [{ name: 'v1', served: true, storage: true, subresources }],
  },
});

async function health(files: Record<string, string | Buffer>, ...args: string[]) {
  const cwd = mkdtempSync(join(tmpdir(), 'gitmada-health-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  mkdirSync(join(cwd, 'fleet'));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
  return runInProcess(['health', ...args], { cwd });
}

const verdicts = ({ stdout }) =>
  JSON.parse(stdout).items.map(({ resource, health, reason = '' }) => `${resource.name} ${health} ${reason}`.trim());

test('judges documents, lists and standard input in order, and exits with 0 whatever the verdicts', async () => {
  const files = {
    'a.yaml': Buffer.from(
      `\uFEFF${yaml(widget('a', { phase: 'Failed' }), widget('b'))}`.replaceAll('\n', '\r\n'),
      'utf16le',
    ),
    'list.json': JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [widget('d', { phase: 'Ready' })] }),
    'typed.json': JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMapList', items: [{ metadata: { name: 'e' } }] }),
  };
  const piped = Readable.from([Buffer.from(JSON.stringify([widget('c', { ready: false })]))]);
  const stdin = vi.spyOn(process, 'stdin', 'get').mockReturnValue(piped as any);
  const result = await health(files, 'a.yaml', '-', 'list.json', 'typed.json', '-o', 'json');
  stdin.mockRestore();
  expect(result).toMatchObject({ code: 0, stderr: '' });
  expect(verdicts(result)).toEqual([
    'a Unhealthy Degraded',
    'b Unknown AwaitingStatus',
    'c Unhealthy NotReady',
    'd Healthy',
    'e Healthy',
  ]);
  expect(JSON.parse(result.stdout).items[0]).toEqual({
    resource: { apiVersion: 'example.com/v1', kind: 'Widget', name: 'a' },
    health: 'Unhealthy',
    reason: 'Degraded',
    message: 'status.phase is Failed.',
  });
});

test('prints a table, in which a name cannot control the terminal', async () => {
  const { stdout } = await health({ a: JSON.stringify(widget('a\x1b[2J', { phase: 'Pending' })) }, 'a');
  expect(stdout).toBe(
    'RESOURCE       HEALTH    REASON        MESSAGE\nWidget a [2J   Unknown   Reconciling   status.phase is Pending.\n',
  );
});

test("uses a source's rules and CRDs, and never shows a Secret's values", async () => {
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'secret' }, stringData: { key: 'hunter2' } };
  const files = {
    'fleet/all.yaml': yaml(
      rule('example.com/v1', 'Widget', 'return obj.status.colour == "blue"'),
      rule('v1', 'Secret', 'error(obj.stringData.key)'),
      definition('Gadget', { status: {} }),
      definition('Note', {}),
    ),
    'a.yaml': yaml(
      widget('blue', { colour: 'blue', phase: 'Failed' }),
      widget('red', { colour: 'red' }),
      widget('throws'),
      { ...widget('older', { phase: 'Ready' }), apiVersion: 'example.com/v1beta1' },
      widget('gadget', undefined, 'Gadget'),
      widget('note', undefined, 'Note'),
      secret,
    ),
  };
  const result = await health(files, 'a.yaml', '--source', 'fleet', '-o', 'json');
  expect(verdicts(result)).toEqual([
    'blue Healthy',
    'red Unhealthy RuleNotMet',
    'throws Unknown RuleFailed',
    'older Healthy',
    'gadget Unknown AwaitingStatus',
    'note Healthy NoStatus',
    'secret Unknown RuleFailed',
  ]);
  expect(result.code).toBe(0);
  expect(result.stdout).not.toContain('hunter2');
  expect(result.stderr).toContain('was not used for objects in example.com/v1beta1');
});

test.each([
  ['', 'a.yaml:1: error: The file holds no object'],
  ['NAME   READY\nweb    1/1\n', 'a.yaml:1: error: The text is not a Kubernetes object'],
  [`${yaml(widget('a'))}---\nkind: Widget\n`, 'a.yaml:6: error: The object has no apiVersion'],
  [yaml(widget('a')) + yaml(widget('b')), 'a.yaml:6: error: kind is written twice'],
  ['kind: Secret\nstringData:\n  key: "hunter2\n', 'InvalidYaml'],
  ['kind: Secret\nstringData:\n  key: *hunter2\n', 'a.yaml:3: error:'],
])('refuses %j with file and line', async (text, message) => {
  const result = await health({ 'a.yaml': text }, 'a.yaml');
  expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(message) });
  expect(result.stderr).not.toContain('hunter2');
});

test('refuses a missing file, and a source whose rule does not compile', async () => {
  expect(await health({}, 'gone.yaml')).toMatchObject({ code: 1, stderr: expect.stringContaining('UnreadableFile') });
  const files = { 'fleet/rule.yaml': yaml(rule('example.com/v1', 'Widget', 'return (')), 'a.yaml': yaml(widget('a')) };
  expect(await health(files, 'a.yaml', '--source', 'fleet')).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(/^fleet\/rule\.yaml:\d+: .*InvalidScript/),
  });
});
