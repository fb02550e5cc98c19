import { describe, expect, it } from 'vitest';
import { valueSetsOf } from '../../../src/source/helm/values.js';
import { withValuesFiles } from '../../../src/source/helm/values-files.js';
import { SourceTree } from '../../../src/source/files/tree.js';
import { parseFile } from '../../../src/source/parse/parse-file.js';
import { yamlOf } from '../../support/manifests.js';
import { filesOf, load } from '../fixtures.js';
import { CHART_YAML, chartOf, usePrograms } from '../programs.js';

usePrograms();

const REMOTE = { repository: 'https://charts.invalid', chart: 'app', version: '1.0.0' };
const SUBSTITUTE = { annotations: { 'gitmada.io/substitute': 'true' } };
const CLUSTERS: any[] = Object.entries({ a: { tier: 'x' }, b: { tier: 'x' }, c: {} }).map(([name, labels]) => ({
  name,
  labels,
  annotations: {},
  spec: {},
}));
const on = (...clusterNames: string[]) => ({ targetCluster: { clusterNames } });

async function read(spec, files = {}, metadata = {}) {
  const parsed = parseFile('release.yaml', yamlOf(chartOf('web', { ...REMOTE, ...spec }, metadata)));
  const written: any = parsed.declarations[0]?.value;
  const options: any = { contentOf: async (file) => file.read() };
  const { chart, diagnostics } = written
    ? await withValuesFiles(written, new SourceTree(filesOf(files)), options)
    : { ...parsed, chart: undefined };
  const sets = (chart ? valueSetsOf(chart, undefined, CLUSTERS) : []).map((set) => ({
    on: set.clusters.map(({ name }) => name).join(''),
    version: (set.chart.origin as any).version,
    values: set.values,
    problem: set.problem,
  }));
  return { sets, diagnostics, places: diagnostics.map(({ file, line, code }) => `${file}:${line} ${code}`) };
}

describe('values files', () => {
  it('are merged in order, under the values beside them', async () => {
    const { sets } = await read(
      {
        valuesFiles: ['one.yaml', './two.yaml', 'empty.yaml'],
        values: { c: 'own', m: { x: 1 } },
        valuesByCluster: [{ ...on('c'), valuesFiles: ['edge.yaml'], values: { m: { y: 2 } } }],
      },
      {
        'one.yaml': '\ufeffa: one\r\nb: one\r\nc: one\r\n',
        'two.yaml': 'b: first\n---\nb: two\nc: two',
        'empty.yaml': '# nothing yet',
        'edge.yaml': 'c: edge\nm: null',
      },
    );
    expect(sets.map(({ on, values }) => [on, values])).toEqual([
      ['ab', { a: 'one', b: 'two', c: 'own', m: { x: 1 } }],
      ['c', { a: 'one', b: 'two', c: 'edge', m: { y: 2 } }],
    ]);
  });

  it.each([
    [undefined, 'release.yaml:1 MissingFile'],
    ['a: 1\nb: "', 'v.yaml:2 InvalidYaml'],
    ['- a', 'v.yaml:1 InvalidValue'],
    ['apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}', 'v.yaml:1 InvalidValue'],
  ])('%j is refused with %s', async (text, place) => {
    const { sets, places } = await read({ valuesFiles: ['v.yaml'] }, text ? { 'v.yaml': text } : {});
    expect([sets, places]).toEqual([[], [place]]);
  });

  it("are not read as manifests, are kept with the source, and give the types of the chart's own values", async () => {
    const values =
      '[yes, "no", off, 0644, 0o17, 0x1f, 1e3, 1.0, 12345678, 9007199254740993, 12:30, 2001-01-01, ~, "1"]';
    const typesOf = (name) => `{{ range .Values.${name} }}{{ printf "%T:%v " . . }}{{ end }}`;
    const { source, used, diagnostics } = await load({
      'app/Chart.yaml': CHART_YAML,
      'app/values.yaml': `own: ${values}\ngone: 1`,
      'app/templates/a.yaml': `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  own: "${typesOf('own')}"\n  given: "${typesOf('given')}"\n  gone: "{{ hasKey .Values "gone" }}"`,
      'v.yaml': `kind: DaemonSet\nspec: {}\ngiven: ${values}`,
      '.values/more.txt': 'gone: null',
      'release.yaml': chartOf('web', { path: 'app', valuesFiles: ['v.yaml', '.values/more.txt'] }),
    });
    expect(diagnostics).toEqual([]);
    const { data } = source!.templates.get('/ConfigMap/apps/a')!.variants[0].manifest as any;
    expect(data).toEqual({ own: expect.stringMatching(/^bool:true string:no /), given: data.own, gone: 'false' });
    expect([...used!.files]).toEqual(expect.arrayContaining(['v.yaml', '.values/more.txt']));
  });
});

describe('a version for a group of clusters', () => {
  it('comes from the last entry that sets one', async () => {
    const valuesByCluster = [
      { ...on('b', 'c'), version: '2.0.0' },
      { ...on('c'), version: '3.0.0' },
      { ...on('b', 'c'), values: { a: 1 } },
    ];
    const { sets } = await read({ valuesByCluster });
    expect(sets.map(({ on, version }) => `${on} ${version}`).sort()).toEqual(['a 1.0.0', 'b 2.0.0', 'c 3.0.0']);
  });

  it.each([
    [{ valuesByCluster: [on('a')] }, /changes nothing/],
    [{ valuesByCluster: [{ ...on('a'), version: '^2' }] }, /exact version/],
    [
      {
        repository: undefined,
        chart: undefined,
        version: undefined,
        path: 'app',
        valuesByCluster: [{ ...on('a'), version: '2.0.0' }],
      },
      /cannot be combined with path/,
    ],
  ])('refuses %j', async (spec, message) => {
    expect((await read(spec)).diagnostics).toMatchObject([{ message: expect.stringMatching(message) }]);
  });
});

describe('cluster variables', () => {
  const values = { tier: 'is ${cluster.labels.tier}', text: '$${cluster.name} ${HOME}' };

  it('are filled in, once for each distinct result, and a cluster that lacks one is set apart', async () => {
    expect(await read({ values }, {}, SUBSTITUTE)).toMatchObject({
      diagnostics: [],
      sets: [
        { on: 'ab', values: { tier: 'is x', text: '${cluster.name} ${HOME}' }, problem: undefined },
        { on: 'c', problem: expect.stringMatching(/Give the Cluster the label tier/) },
      ],
    });
  });

  it('are not needed by a cluster whose own values replace them', async () => {
    const { sets } = await read(
      { values, valuesByCluster: [{ ...on('c'), values: { tier: 'none' } }] },
      {},
      SUBSTITUTE,
    );
    expect(sets.map(({ problem }) => problem)).toEqual([undefined, undefined]);
  });

  it('draw a warning without the annotation, unless it is "false"', async () => {
    const { sets, places } = await read({ values });
    expect([sets[0]!.values, places]).toEqual([values, ['release.yaml:1 NotSubstituted']]);
    expect((await read({ values }, {}, { annotations: { 'gitmada.io/substitute': 'false' } })).places).toEqual([]);
  });

  it('are checked, also in a file', async () => {
    const { places } = await read(
      { valuesFiles: ['v.yaml'] },
      { 'v.yaml': 'a: 1\nb: ["${cluster.nmae}"]' },
      SUBSTITUTE,
    );
    expect(places).toEqual(['v.yaml:2 UnknownVariable']);
  });
});
