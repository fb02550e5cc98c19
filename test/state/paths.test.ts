import fc from 'fast-check';
import { expect, test } from 'vitest';
import { keyOfManifest, refOf } from '../../src/api/kubernetes/identity.js';
import { ClusterSet } from '../../src/api/ledger/cluster-set.js';
import { SweptCache } from '../../src/base/collections.js';
import { emptyLedger } from '../../src/decide/ledger/empty.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { listFiles } from '../../src/git/trees.js';
import { projectLedger } from '../../src/state/projection.js';
import { workPath, writeWorkTree } from '../../src/state/work-branch.js';
import { encodeWork, workName } from '../../src/state/work-file.js';
import { configMap, deployment } from '../support/manifests.js';

const SEEDED = { seed: 7, numRuns: 200 };
const PIECES = [
  ...'aA.:_~%\\*?"<>| é\u0301\n😀',
  '%41',
  '%2e',
  'con',
  'NUL',
  'lpt1',
  '.git',
  'git~1',
  '_cluster',
  '_0',
  '.yaml',
];
const text = fc
  .array(fc.constantFrom(...PIECES, 'x'.repeat(70)), { minLength: 1, maxLength: 3 })
  .map((p) => p.join(''));
const key = fc
  .tuple(
    fc.constantFrom('', 'apps', `${'long.'.repeat(20)}io`, `${'long.'.repeat(20)}com`),
    fc.constantFrom('Con', 'Role'),
    fc.oneof(fc.constant(''), text),
    text,
  )
  .map((parts) => parts.join('/'));
const workOf = (manifest) =>
  encodeWork({ manifest, conflictResolution: 'Abort', preserveOnDeletion: false, suspended: false });

test('paths are readable', () => {
  expect(workPath('apps/Deployment/shop/web').join('/')).toBe('shop/Deployment.apps/web.yaml');
  expect(workPath('/Namespace//shop').join('/')).toBe('_cluster/Namespace/shop.yaml');
});

test('no two resources share a path, even where case is ignored', () => {
  const keys = new Set(fc.sample(key, { ...SEEDED, numRuns: 20_000 }));
  expect(new Set([...keys].map((each) => workPath(each).join('/').toLowerCase())).size).toBe(keys.size);
});

test('every path can be checked out on Windows', () => {
  const check = (each) => {
    const parts = workPath(each);
    for (const part of parts) {
      expect(part).toMatch(/^[\w.%~-]+$/);
      expect(part).not.toMatch(/^\.|\.$|^(con|prn|aux|nul|com\d|lpt\d|git~1)(\.|$)|^_[0-9a-f]$/i);
    }
    expect(`works/${parts.join('/')}`.length).toBeLessThan(240);
  };
  fc.assert(fc.property(key, check), { ...SEEDED, numRuns: 2000 });
});

test.each([
  [256, /^works\/a\/ConfigMap\/item-\d+\.yaml$/],
  [257, /^works\/a\/ConfigMap\/_[0-9a-f]\/item-\d+\.yaml$/],
])('a folder of %i Works is split only past 256', (count, pattern) => {
  const store = new ObjectStore();
  const works = Array.from({ length: count }, (_, index) => workOf(configMap(`item-${index}`, {}, { namespace: 'a' })));
  const paths = listFiles(store, writeWorkTree(store, { heartbeatSeconds: 10 }, works)).map(({ path }) => path);
  expect(paths.filter((path) => pattern.test(path))).toHaveLength(count);
});

test("the fleet's projection gives each cluster the tree that it would get alone", () => {
  const names = ['a', 'b', 'c', 'd'];
  // Each resource has two renderings, and each cluster gets one of them or none.
  const renderings = Array.from({ length: 400 }, (_, index) => {
    const metadata = { namespace: index < 8 ? `space-${index % 3}` : 'crowded' };
    const make = (n) =>
      index % 2 && index < 8 ? deployment(`r${index}`, n, { metadata }) : configMap(`r${index}`, { n }, metadata);
    return [workOf(make(0)), workOf(make(1))];
  });
  const choice = fc.array(fc.constantFrom(0, 1, undefined), { minLength: 4, maxLength: 4 });
  // Two thirds of 390 are near 256, so the crowded folder is split on some clusters and not on others.
  const choices = fc.oneof(fc.array(choice, { maxLength: 8 }), fc.array(choice, { minLength: 390, maxLength: 400 }));

  const check = (chosen) => {
    const store = new ObjectStore();
    const bindings = chosen.map((picks, index) => {
      const released = renderings[index]
        .map((work, n) => ({ work, clusters: ClusterSet.of(names.filter((_, at) => picks[at] === n)) }))
        .filter(({ clusters }) => clusters.size > 0);
      for (const { work } of released) store.writeBlob(work.text);
      const { manifest } = renderings[index][0].work;
      return [keyOfManifest(manifest), { resource: refOf(manifest), released }];
    });
    const members = new Map(names.map((name, at) => [name, { name, heartbeatSeconds: 10 + (at % 2) }]));
    const trees = projectLedger(store, { ...emptyLedger('test'), members, bindings: new Map(bindings) });
    names.forEach((name, at) => {
      const works = chosen.flatMap((picks, index) => renderings[index][picks[at]] ?? []);
      expect(trees.get(name)).toBe(writeWorkTree(store, { heartbeatSeconds: 10 + (at % 2) }, works));
    });
  };
  fc.assert(fc.property(choices, check), { ...SEEDED, numRuns: 40 });
});

test('a projection that failed fails again, and does not give the trees of the one before', () => {
  const [store, memo, clusters] = [new ObjectStore(), new SweptCache(), ClusterSet.of(['one'])];
  const ledgerOf = (...values) => {
    const released = values.map((value) => ({ clusters, work: workOf(configMap('settings', { value })) }));
    const { manifest } = released[0].work.work;
    const bindings = new Map([[keyOfManifest(manifest), { resource: refOf(manifest), released }]]);
    return { ...emptyLedger('test'), members: new Map([['one', { name: 'one', heartbeatSeconds: 10 }]]), bindings };
  };
  projectLedger(store, ledgerOf('old'), memo);
  const overlapping = ledgerOf('new', 'newer');
  expect(() => projectLedger(store, overlapping, memo)).toThrow('twice');
  expect(() => projectLedger(store, overlapping, memo)).toThrow('twice');
});

test('a Work has the name that Karmada gives it', () => {
  expect(workName(deployment('nginx', 1, { metadata: { namespace: 'default' } }))).toBe('nginx-687f7fb96f');
});
