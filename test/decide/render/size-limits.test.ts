import { describe, expect, it } from 'vitest';
import { OBJECT_LIMITS, measureObject } from '../../../src/api/kubernetes/object-limits.js';
import { ClusterSet } from '../../../src/api/ledger/cluster-set.js';
import { parseYaml, parseYamlDocuments } from '../../../src/base/yaml/index.js';
import { MAX_WORKS_BYTES, SizeBudget, storedBytes } from '../../../src/decide/render/size-budget.js';
import { decideOffline, loadSource } from '../../../src/fleet/loading.js';
import { encodeWork, storedWork } from '../../../src/state/work-file.js';
import { overridePolicy, secret } from '../../review/plan-rig.js';
import { InMemoryFleet, sourceFiles } from '../../support/in-memory-fleet.js';
import { cluster, configMap, policy, yamlOf } from '../../support/manifests.js';

const widget = (spec) => ({ apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w' }, spec });
const nested = (depth, wrap: any = (inner) => ({ a: inner })) =>
  Array.from({ length: depth }).reduce((inner) => wrap(inner), 'leaf');
const workOf = (manifest) =>
  encodeWork({ manifest, conflictResolution: 'Abort', preserveOnDeletion: false, suspended: false });
const clusters = (count, options = undefined) => Array.from({ length: count }, (_, at) => cluster(`c${at}`, options));
const errorsOf = ({ diagnostics }) => diagnostics.filter(({ severity }) => severity === 'error');
const validate = async (...objects) =>
  errorsOf(await decideOffline(sourceFiles({ 'all.yaml': yamlOf(...objects) }), 0));

const labelPerCluster = overridePolicy(
  'site',
  [{ overriders: { labelsOverrider: [{ operator: 'add', value: { site: '${cluster.name}' } }] } }],
  { annotations: { 'gitmada.io/substitute': 'true' } },
);

describe('an object that no agent could read back', () => {
  it.each([
    ['nests more than 190 levels', widget(nested(197))],
    ['more than 900000 lines', configMap('w', { text: `a${'\n'.repeat(1_050_000)}b` })],
    ['is over 3 MiB', configMap('w', { text: 'x'.repeat(3.1 * 2 ** 20) })],
    ['over 16 MiB as YAML', widget(nested(100, (inner) => ({ a: inner === 'leaf' ? 'a\n'.repeat(90_000) : inner })))],
    ['more than 200000 values', widget({ list: Array(200_001).fill(0) })],
  ])('fails alone, with its file and line, if it %s', async (cause, object) => {
    const files = {
      'big.json': JSON.stringify(object),
      'rest.yaml': yamlOf(cluster('a'), policy('all'), configMap('ok')),
    };
    const { decision, diagnostics } = await decideOffline(sourceFiles(files), 0);
    expect(diagnostics).toMatchObject([
      { code: 'ObjectTooLarge', file: 'big.json', line: 1, message: expect.stringContaining(cause) },
    ]);
    expect(decision.changes.map(({ resource }) => resource.name)).toEqual(['ok']);
  });

  it('leaves the cluster the last version that it could read', async () => {
    const fleet = new InMemoryFleet();
    await fleet.commit(cluster('a'), policy('all'), widget({ a: 'small' }));
    const { changes } = await fleet.commit(cluster('a'), policy('all'), widget(nested(197)));
    expect(changes).toEqual([]);
    expect(errorsOf(await fleet.commit(cluster('a'), policy('all'), widget({ a: 'fixed' })))).toEqual([]);
    expect(fleet.decision.changes).toHaveLength(1);
  });

  // The tab keeps the fast path out, so these meet the library's count of tokens and its stack.
  it.each([
    ['mappings', widget(nested(OBJECT_LIMITS.depth - 1))],
    ['lists', widget(nested(OBJECT_LIMITS.depth - 1, (inner) => [inner]))],
    ['lines', widget(`a${'\n'.repeat(OBJECT_LIMITS.lines - 10)}b`)],
  ])('is none that is just within the limit on %s', (_, object) => {
    expect(measureObject(object).excess).toBeUndefined();
    const { text } = workOf({ ...object, note: 'a\tb\nc' });
    expect(parseYaml(text)).toMatchObject({ spec: { workload: { manifests: [object] } } });
  });

  it('can be read where a ledger holds it already', () => {
    for (const object of [widget(nested(198)), widget(`a${'\n'.repeat(1_050_000)}b`)]) {
      const { id, text } = workOf(object);
      expect(() => parseYaml(text)).toThrow(/levels deep|lines/);
      expect(storedWork(id, text).work.manifest).toEqual(object);
    }
  });
});

describe("the fleet's Works", () => {
  const large = (name, size = 900_000) => configMap(name, { text: 'x'.repeat(size) });

  it('refuse the resource that takes them past the limit, and no other', async () => {
    const fleet = new InMemoryFleet();
    const objects = [clusters(300), policy('all'), large('big'), large('small', 100)];
    await fleet.commit(objects);
    const decision = await fleet.commit(objects, labelPerCluster);
    expect(errorsOf(decision)).toMatchObject([
      { code: 'WorksTooLarge', file: 'all.yaml', message: expect.stringMatching(/^ConfigMap default\/big .* 256 MiB/) },
    ]);
    expect(new Set(decision.changes.map(({ resource }) => resource.name))).toEqual(new Set(['small']));
    expect(fleet.ledger.bindings.get('/ConfigMap/default/big').released[0].clusters.size).toBe(300);
    expect(errorsOf(await fleet.commit(objects))).toEqual([]);
  });

  it('count together, and validate says so', async () => {
    const errors = await validate(
      clusters(100),
      policy('all'),
      labelPerCluster,
      large('a', 200_000),
      large('b', 2.5e6),
    );
    expect(errors).toMatchObject([{ code: 'WorksTooLarge', message: expect.stringMatching(/^ConfigMap default\/b /) }]);
  });

  it.each([
    ['v1', 'ConfigMap'],
    ['batch/v1', 'Job'],
  ])('have room for 200,000 but not 300,000 of the smallest %s %s', (apiVersion, kind) => {
    const work = workOf({ apiVersion, kind, metadata: { name: 'a', namespace: 'default' } });
    const bytes = storedBytes(
      { resource: { apiVersion, kind, name: 'a' }, hasWorkPerCluster: kind === 'Job' },
      [{ clusters: ClusterSet.of(['a']), work }],
      undefined,
    );
    expect(MAX_WORKS_BYTES / bytes).toBeGreaterThan(200_000);
    expect(MAX_WORKS_BYTES / bytes).toBeLessThan(300_000);
  });

  it('leave a fleet at the limit room for small edits, but not for any number of them', () => {
    const resource = { apiVersion: 'v1', kind: 'ConfigMap', name: 'old' };
    const released = [{ clusters: ClusterSet.of(['a']), work: workOf(configMap('old')) }];
    const bytes = storedBytes({ resource, hasWorkPerCluster: false }, released, undefined);
    const budget = SizeBudget.of(new Map([['old', { resource, released } as any]]), () => bytes);
    budget.spend('large', MAX_WORKS_BYTES);
    let admitted = 0;
    while (admitted < 10_000 && budget.availableTo(`new-${admitted}`) >= 60_000)
      budget.spend(`new-${admitted++}`, 60_000);
    expect(admitted).toBe(560);
    expect(budget.availableTo('old')).toBe(2 * bytes);
  });

  it('count an object once while every cluster gets the same', async () => {
    expect(await validate(clusters(300), policy('all'), large('big'))).toEqual([]);
  });

  it("count a Secret's sealed copies", async () => {
    const annotations = {
      'gitmada.io/age-recipients': 'age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p',
    };
    const objects = [policy('all'), secret('bundle', { text: 'x'.repeat(700_000) })];
    expect(await validate(clusters(300, { annotations }), objects)).toMatchObject([{ code: 'WorksTooLarge' }]);
    expect(await validate(clusters(300), objects)).toEqual([]);
  });
});

describe('a source', () => {
  const MIB = 2 ** 20;
  const unread = (path, size) => ({ path, kind: 'file', size, read: () => expect.unreachable(`${path} was read`) });
  const diagnosticsOf = async (...files) =>
    (await decideOffline([...sourceFiles({ '.gitmadaignore': '*.bin' }), ...files], 0)).diagnostics;

  it('is refused unread if its manifests are too large together', async () => {
    const files = Array.from({ length: 9 }, (_, at) => unread(`m${at}.yaml`, 15 * MIB + at));
    expect(await diagnosticsOf(...files)).toMatchObject([{ code: 'SourceTooLarge', file: 'm8.yaml' }]);
  });

  it('may hold large ignored files, up to what the hub can fetch', async () => {
    const files = Array.from({ length: 5 }, (_, at) => unread(`f${at}.bin`, 210 * MIB));
    expect(await diagnosticsOf(...files.slice(1))).toEqual([]);
    expect(await diagnosticsOf(...files)).toMatchObject([{ code: 'SourceTooLarge', file: 'f0.bin' }]);
    expect(await diagnosticsOf(unread('one.bin', 257 * MIB))).toMatchObject([{ code: 'SourceTooLarge' }]);
  });

  const component = (text) =>
    sourceFiles({
      'part/kustomization.yaml': `apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n${text}`,
    });
  const dump = { path: 'part/dump.json', kind: 'file', id: 'dump', size: 200 * MIB };
  const withDump = (text) => loadSource([...component(text), { ...dump, read: () => new Uint8Array(17 * MIB) }] as any);

  it('does not store a large file that only lies beside a kustomization', async () => {
    const { used, diagnostics } = await withDump('');
    expect([diagnostics, used.files.has(dump.path)]).toEqual([[], false]);
  });

  it('counts a large file that must be stored although nothing builds it', async () => {
    const { diagnostics } = await withDump('resources: [dump.json]');
    expect(diagnostics).toMatchObject([{ code: 'SourceTooLarge', file: dump.path }]);
  });

  it('has no document built from a file with too many tokens', () => {
    const { documents, errors } = parseYamlDocuments(`a: &x 1\n---\nb: &y [${'0,'.repeat(1_100_000)}]\n`);
    expect(errors).toMatchObject([{ code: 'TooManyValues', line: 3 }]);
    expect(documents).toEqual([]);
  });
});
