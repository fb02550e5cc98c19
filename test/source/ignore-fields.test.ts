import { describe, expect, it } from 'vitest';
import { configMap, deployment, job, policy, yamlOf } from '../support/manifests.js';
import { errorsOf, load, sourceOf } from './fixtures.js';
import { CHART_YAML, chartOf, usePrograms } from './programs.js';

usePrograms();

const KEY = 'gitmada.io/ignore-fields';
const web = (value) => deployment('web', 1, { metadata: { labels: { team: 'a' }, annotations: { [KEY]: value } } });
const messagesOf = async (tree) => (await load(tree)).diagnostics.map(({ message }) => message);

describe('gitmada.io/ignore-fields', () => {
  it.each([
    '/spec/replicas',
    '/spec/replicas,/spec/template/spec/containers/0/image, ',
    '/spec/replicas\n/spec/template/spec/containers/*/resources\n',
    '/metadata/labels, /metadata/labels/tea, /metadata/annotations/example.com~1a~0b, /spec/paused, /status',
  ])('takes %j', async (value) => {
    expect(await messagesOf({ 'a.yaml': web(value) })).toEqual([]);
  });

  it.each([
    ['', 'names no field'],
    ['spec.replicas', 'not a JSON pointer'],
    ['/spec.replicas', 'not a JSON pointer'],
    ['/spec/containers[0]/image', 'not a JSON pointer'],
    ['/spec/replicas /spec/paused', 'with a comma'],
    ['/', 'Remove that slash'],
    ['/spec/replicas/', 'Remove that slash'],
    ['/data/a~b', 'write ~0'],
    ['/data/tls.*', 'Use * alone'],
    ...['/*', '/kind', '/metadata', '/metadata/*', '/metadata/name', '/metadata/uid'].map((each) => [each, 'identify']),
    ['/spec/replicas, /metadata/labels/gitmada.io~1fleet', 'gitmada itself relies on'],
    [Array.from({ length: 101 }, (_, index) => `/data/${index}`).join(), 'more than 100'],
  ])('refuses %j', async (value, advice) => {
    const text = `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  annotations:\n    ${KEY}: "${value}"\n`;
    expect(await errorsOf({ 'a.yaml': text })).toMatchObject([
      { file: 'a.yaml', line: 6, code: 'InvalidAnnotation', message: expect.stringContaining(advice) },
    ]);
  });

  it.each([
    ['/spec/replica', '/spec/replicas'],
    ['/Spec/template/spec/container/*/image', '/spec/template/spec/containers/*/image'],
    ['/spec/template/spec/containers/image', '/spec/template/spec/containers/*/image'],
    ['/spec/template/spec/containers/main/image', '/spec/template/spec/containers/*/image'],
    ['/metadata/annotations/example.com/owner', '/metadata/annotations/example.com~1owner'],
    ['/spec/template/metadata/annotations/example.com/at', '/spec/template/metadata/annotations/example.com~1at'],
  ])('warns that %s may mean %s', async (value, meant) => {
    const manifest = web(value);
    manifest.spec.template.spec.containers[0].name = 'main';
    expect((await load({ 'a.yaml': manifest })).diagnostics).toMatchObject([
      { severity: 'warning', code: 'UnmatchedPointer', message: expect.stringContaining(`Did you mean ${meant}?`) },
    ]);
  });

  it('is refused on a policy', async () => {
    const annotated = { ...policy('p'), metadata: { name: 'p', annotations: { [KEY]: '/data' } } };
    expect(await messagesOf({ 'a.yaml': annotated })).toEqual([expect.stringContaining('annotationsOverrider')]);
  });
});

describe('a Chart', () => {
  const hook = job('migrate', { metadata: { annotations: { 'helm.sh/hook': 'pre-upgrade' } } });
  const tree = (annotations) => ({
    'app/Chart.yaml': CHART_YAML,
    'app/templates/a.yaml': yamlOf(
      web('/spec/paused, /data'),
      deployment('plain', 1),
      job('once'),
      configMap('map'),
      hook,
    ),
    'release.yaml': chartOf('app', { path: 'app' }, { annotations }),
  });
  const variantsOf = async (annotations) =>
    Object.fromEntries(
      [...(await sourceOf(tree(annotations))).templates.values()].map(({ variants: [first] }) => [
        first.manifest.metadata.name,
        first,
      ]),
    );

  it("passes its annotations on, beside the chart's own, and runs no hook or Job again for that", async () => {
    const [before, after] = [
      await variantsOf({}),
      await variantsOf({ [KEY]: '/data, /spec/replicas', 'gitmada.io/recreate': 'true', 'example.com/note': 'x' }),
    ];
    const passed = (name) => {
      const { 'gitmada.io/chart': _, 'gitmada.io/run': run, ...rest } = after[name].manifest.metadata.annotations;
      expect(run).toBe(before[name].manifest.metadata.annotations['gitmada.io/run']);
      return rest;
    };
    expect(passed('web')).toEqual({ [KEY]: '/spec/paused, /data, /spec/replicas', 'gitmada.io/recreate': 'true' });
    expect(passed('plain')).toEqual({ [KEY]: '/spec/replicas', 'gitmada.io/recreate': 'true' });
    expect(passed('map')).toEqual({ [KEY]: '/data', 'gitmada.io/recreate': 'true' });
    expect(passed('once')).toEqual({ [KEY]: '/spec/replicas' });
    // The record of the revision, and the hooks with it.
    expect(after['gitmada.chart.app']).toEqual({ ...before['gitmada.chart.app'], location: expect.anything() });
  });

  it('leaves an object as it is if no pointer can apply to its kind', async () => {
    expect((await variantsOf({ [KEY]: '/webhooks/*/failurePolicy' })).plain.manifest).toEqual(
      (await variantsOf({})).plain.manifest,
    );
  });

  it('is checked against all of its objects', async () => {
    expect(await messagesOf(tree({ [KEY]: '/spec/replicas, /webhooks/*/failurePolicy, /spec/replcas' }))).toEqual([
      `In Chart apps/app, /spec/replcas in ${KEY} matches no field. Did you mean /spec/replicas?`,
    ]);
    expect(await errorsOf(tree({ [KEY]: 'replicas' }))).toMatchObject([{ file: 'release.yaml' }]);
  });
});
