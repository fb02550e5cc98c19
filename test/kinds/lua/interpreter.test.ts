import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { canonicalJson } from '../../../src/base/json.js';
import { decideOffline, loadSource } from '../../../src/fleet/loading.js';
import { builtinInterpreter } from '../../../src/kinds/builtin.js';
import { loadInterpreter } from '../../../src/kinds/load.js';
import { sourceFiles } from '../../support/in-memory-fleet.js';
import { cluster, deployment, divided, podSpec, policy, yamlOf } from '../../support/manifests.js';

const target = { apiVersion: 'example.com/v1', kind: 'Widget' };
const widget = (spec = {}, rest = {}) => ({ ...target, metadata: { name: 'w', namespace: 'shop' }, spec, ...rest });

async function load(scripts, type = target) {
  const rules = Object.entries(scripts).flatMap(([operation, some]) =>
    [some].flat().map((script) => ({ ...type, operation, script })),
  );
  const { interpreter, problems } = await loadInterpreter(rules as any);
  expect(problems).toEqual([]);
  return interpreter;
}

const replicaResource = `function GetReplicas(w)
  return w.spec.size, w.spec.pod and require("kube").accuratePodRequirements(w.spec.pod) end`;
const replicaRevision = 'function ReviseReplica(w, size) w.spec.size = size return w end';

it('is the built-in interpreter when there are no rules', async () => {
  expect((await loadInterpreter([])).interpreter).toBe(builtinInterpreter);
});

describe('replicas', () => {
  it('counts and revises, for the exact version only', async () => {
    const interpreter = await load({ replicaResource, replicaRevision });
    const template = widget({ size: 6, pod: { spec: podSpec({ requests: { cpu: '250m' } }) } });
    expect(interpreter.replicas(template)).toEqual({ count: 6, requirements: { resourceRequest: { cpu: '250m' } } });
    expect(interpreter.reviseReplicas(template, 2)).toEqual({ ...template, spec: { ...template.spec, size: 2 } });
    expect(interpreter.replicas({ ...template, apiVersion: 'example.com/v2' })).toBeUndefined();
    expect(interpreter.replicas(deployment('web', 3))?.count).toBe(3);
    expect(() => interpreter.replicas(widget())).toThrow('GetReplicas for Widget failed: the script returned nil');
  });

  it('cannot divide without replicaRevision', async () => {
    const interpreter = await load({ replicaResource });
    const template = widget({ size: 6 });
    expect(interpreter.reviseReplicas(template, 6)).toBe(template);
    expect(() => interpreter.reviseReplicas(template, 3)).toThrow(/cannot be divided.*replicaRevision/);
  });

  it('takes components as one whole', async () => {
    const componentResource = `function GetComponents(w) return {
      { name = "head", replicas = 1, replicaRequirements = { resourceRequest = { cpu = 0.5, memory = 2^30 } } },
      { name = "worker", replicas = 3, replicaRequirements = { resourceRequest = { cpu = "2" } } } } end`;
    const interpreter = await load({ componentResource, replicaResource, replicaRevision });
    const template = widget({ size: 4 });
    const resourceRequest = { cpu: '6500m', memory: '1Gi' };
    expect(interpreter.replicas(template)).toEqual({ count: 1, requirements: { resourceRequest } });
    expect(interpreter.reviseReplicas(template, 1)).toBe(template);
  });

  it('remembers no answer across a change of time or script', async () => {
    const template = widget();
    const timed = await load({ replicaResource: 'function GetReplicas() return os.time() end' });
    expect([1000, 2000].map((now) => timed.at(now).replicas(template)?.count)).toEqual([1, 2]);
    const edited = await load({ replicaResource: 'function GetReplicas() return 9 end' });
    expect(edited.replicas(template)?.count).toBe(9);
    expect(timed.replicas(template)?.count).toBe(0);
  });
});

describe('retention', () => {
  const retaining = (body) => load({ retention: `function Retain(desired, live) ${body} return desired end` });

  it('returns any JSON as it came', async () => {
    const interpreter = await retaining('');
    const odd = { big: 2n ** 63n - 1n, text: 'é\0日本😀', none: null, list: [null, {}, [], 1.5, null], '1': {} };
    fc.assert(
      fc.property(fc.jsonValue({ stringUnit: 'grapheme' }), (value) => {
        const desired = widget({ value, odd });
        expect(canonicalJson(interpreter.retain(desired, widget()))).toBe(canonicalJson(desired));
      }),
      { seed: 1, numRuns: 300 },
    );
  });

  it('reads a new empty table as the inputs had it, or drops it', async () => {
    const interpreter = await retaining('desired.spec = { list = {}, map = {}, other = {}, items = { { x = {} } } }');
    const retained = interpreter.retain(widget({ list: [], items: [{}, { x: [] }] }), widget({ map: {} }));
    expect(retained.spec).toEqual({ list: [], map: {}, items: [{ x: [] }] });
    expect([widget(), deployment('web', 1)].map(interpreter.retains)).toEqual([true, false]);
  });

  it('may not turn the object into another', async () => {
    const interpreter = await retaining('desired.metadata.namespace = "kube-system"');
    expect(() => interpreter.retain(widget(), widget())).toThrow('may not change metadata.namespace');
  });

  it('keeps the values of a Secret out of errors', async () => {
    const type = { apiVersion: 'v1', kind: 'Secret' };
    const interpreter = await load({ retention: 'function Retain(secret) error(secret.data.key) end' }, type);
    const secret = { ...type, metadata: { name: 's' }, data: { key: 'hunter2' } };
    expect(() => interpreter.retain(secret, secret)).toThrow(/^(?!.*hunter2).*line 1/);
  });
});

it('unions dependencies, and refuses a selector that it would misread', async () => {
  const interpreter = await load({
    dependencyInterpretation: [
      'function GetDependencies(w) return require("kube").getPodDependencies(w.spec.pod, w.metadata.namespace) end',
      `function GetDependencies(w) return { { apiVersion = "v1", kind = "ServiceAccount", name = "robot" },
        { apiVersion = "v1", kind = "Secret", labelSelector = w.spec.selector } } end`,
      'function GetDependencies() return {} end',
    ],
  });
  const pod = { spec: { serviceAccountName: 'robot' } };
  const labelSelector = { matchLabels: { app: 'w' } };
  expect(interpreter.dependencies(widget({ pod, selector: labelSelector }))).toEqual([
    { apiVersion: 'v1', kind: 'Secret', namespace: 'shop', labelSelector },
    { apiVersion: 'v1', kind: 'ServiceAccount', namespace: 'shop', name: 'robot' },
  ]);
  expect(() => interpreter.dependencies(widget({ pod, selector: { app: 'w' } }))).toThrow('only matchLabels');
});

describe('status', () => {
  it('takes only a boolean for health', async () => {
    const interpreter = await load({ healthInterpretation: 'function InterpretHealth(w) return w.spec.ok end' });
    expect([true, false].map((ok) => interpreter.health(widget({ ok })))).toMatchObject([
      { health: 'Healthy' },
      { health: 'Unhealthy', reason: 'RuleNotMet' },
    ]);
    expect(() => interpreter.health(widget({ ok: 'yes' }))).toThrow('the script returned a string, not true or false');
  });

  it('drops empty tables and caps the size', async () => {
    const interpreter = await load({ statusReflection: 'function ReflectStatus(w) return w.status end' });
    const reflect = (status) => interpreter.reflectStatus(widget({}, { status }));
    expect(reflect({ observedGeneration: 2, list: [] })).toEqual({ observedGeneration: 2 });
    const conditions = [{ type: 'Ready', status: 'True' }];
    expect(reflect({ conditions, log: 'x'.repeat(17_000) })).toEqual({ conditions });
  });

  it('lends generations that agree, and aggregates 1,000 clusters', async () => {
    const interpreter = await load({
      statusReflection: `function ReflectStatus(w)
        return { of = tonumber(w.metadata.annotations["resourcetemplate.karmada.io/generation"]) } end`,
      statusAggregation: `function AggregateStatus(w, items)
        if items == nil then return w end
        w.status = { current = 0, names = "" }
        for _, item in ipairs(items) do
          if item.status.of == w.metadata.generation then w.status.current = w.status.current + 1 end
          w.status.names = w.status.names .. item.clusterName
        end
        return w
      end`,
    });
    const item = { clusterName: 'c'.repeat(60), applied: true, status: interpreter.reflectStatus(widget()) };
    expect(interpreter.aggregateStatus(widget(), Array(1000).fill(item))?.current).toBe(1000);
    expect(interpreter.aggregateStatus(widget(), [])).toBeUndefined();
  });
});

describe('in a source', () => {
  const customization = (style, ...lines) => `apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata: { name: widgets }
spec:
  target: { apiVersion: example.com/v1, kind: Widget }
  customizations:
    replicaResource:
      luaScript: ${style}
${lines.map((line) => `        ${line}\n`).join('')}`;
  const broken = ['local a = 1', 'local b = 2', '', 'function GetReplicas(w)', '  return = 1', 'end'];

  it.each([
    ['a literal block', customization('|', ...broken), 13, /unexpected symbol/],
    ['a folded block', customization('>', ...broken), 13, /unexpected symbol/],
    ['a missing end', customization('|', 'function GetReplicas(w)', '  return 1'), 10, /'end' expected/],
    ['a quoted script', customization('"local a\\nreturn = 1"'), 8, /unexpected symbol/],
    ['a misnamed function', customization('|', 'function getReplicas() end'), 8, /"function GetReplicas"/],
  ])('refuses %s at its line', async (_, text, line, message) => {
    const { usable, diagnostics } = await loadSource(sourceFiles({ 'rules.yaml': text }) as any);
    expect(usable).toBeUndefined();
    expect(diagnostics).toEqual([
      { severity: 'error', code: 'InvalidScript', file: 'rules.yaml', line, message: expect.stringMatching(message) },
    ]);
  });

  it('divides one resource while the script loops on another', async () => {
    const rules = customization('|', 'function GetReplicas(w) while w.spec.spin do end return w.spec.size end');
    const widgets = [widget({ size: 6 }), widget({ spin: true }, { metadata: { name: 'bad', namespace: 'shop' } })];
    const files = sourceFiles({
      'rules.yaml': `${rules}    replicaRevision:\n      luaScript: ${replicaRevision}\n`,
      'all.yaml': yamlOf(
        cluster('a'),
        cluster('b'),
        ...widgets,
        policy('p', widgets, divided(), { namespace: 'shop' }),
      ),
    });
    const { decision, diagnostics } = await decideOffline(files as any, 0);
    const released = [...decision.ledger.bindings.values()].flatMap((binding) => binding.released);
    expect(released.map(({ work }) => work.work.manifest.spec)).toEqual([{ size: 3 }]);
    expect(diagnostics.filter(({ severity }) => severity === 'error')).toMatchObject([
      { message: expect.stringMatching(/bad.*GetReplicas for Widget failed at line 1/) },
    ]);
  });
});
