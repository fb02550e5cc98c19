import fs from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { importRepository } from '../../../src/admin/import/import.js';
import { satisfies } from '../../../src/admin/import/read/versions.js';
import {
  type Target,
  affinitiesOf,
  intersect,
  named,
  selectedBy,
  subtract,
  union,
} from '../../../src/admin/import/targets.js';
import { matchesAffinity } from '../../../src/api/source/affinity.js';
import { usePrograms } from '../../source/programs.js';
import { configMap, yaml } from './rig.js';

const programs = usePrograms();

function repository(
  files: Record<string, string> = { 'web/fleet.yaml': 'namespace: shop', 'web/a.yaml': yaml(configMap('a')) },
) {
  const top = programs.folder();
  const dir = join(top, 'old');
  for (const [path, text] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(dir, path)), { recursive: true });
    fs.writeFileSync(join(dir, path), text);
  }
  return { top, dir, out: `${dir}-gitmada` };
}

describe('the output folder', () => {
  it('is beside the repository, is not made by a dry run, and is never overwritten', async () => {
    const { dir, out } = repository();
    await importRepository('fleet', dir, { dryRun: true });
    expect(fs.existsSync(out)).toBe(false);
    await importRepository('fleet', dir, {});
    fs.writeFileSync(join(out, 'fleet.yaml'), 'edited');
    fs.rmSync(join(out, 'policies'), { recursive: true });
    await expect(importRepository('fleet', dir, {})).rejects.toThrow(/already has fleet.yaml.*Nothing was written/);
    expect(fs.readFileSync(join(out, 'fleet.yaml'), 'utf8')).toBe('edited');
    expect(fs.readdirSync(out).sort()).toEqual(['apps', 'fleet.yaml', 'manifests']);
  });

  it('is not left through a link', async () => {
    const { top, dir, out } = repository();
    for (const folder of [out, join(top, 'elsewhere')]) fs.mkdirSync(folder);
    fs.symlinkSync('../elsewhere', join(out, 'manifests'));
    await expect(importRepository('fleet', dir, {})).rejects.toThrow('already has manifests');
    expect(fs.readdirSync(join(top, 'elsewhere'))).toEqual([]);
  });

  it('gets no file from outside the repository', async () => {
    const { top, dir } = repository({
      'web/fleet.yaml': 'namespace: shop',
      'up/fleet.yaml': 'kustomize: {dir: ../..}',
    });
    fs.writeFileSync(join(top, 'private.yaml'), yaml(configMap('private')));
    fs.symlinkSync('../../private.yaml', join(dir, 'web/link.yaml'));
    fs.symlinkSync('../..', join(dir, 'web/folder'));
    const { files, findings } = await importRepository('fleet', dir, { dryRun: true });
    expect(findings).toContainEqual(expect.objectContaining({ file: 'web/folder', code: 'NotConverted' }));
    expect([...files.keys()]).toEqual(['fleet.yaml', 'policies/placement.yaml']);
    expect(findings.filter(({ code }) => code === 'ImportHeld').map(({ file }) => file)).toEqual([
      'up/fleet.yaml',
      'web/fleet.yaml',
    ]);
  });

  it('is not made for a repository of another tool', async () => {
    await expect(importRepository('flux', repository().dir, {})).rejects.toThrow('has nothing that Flux deploys');
  });
});

it('reads files with a byte order mark and CRLF as it reads clean ones', async () => {
  const files = {
    'web/fleet.yaml': 'namespace: shop\nnovelty: 1\n',
    'web/a.yaml': yaml(configMap('a'), {
      apiVersion: 'fleet.cattle.io/v1alpha1',
      kind: 'ClusterGroup',
      metadata: { name: 'a' },
    }),
  };
  const saved = Object.fromEntries(
    Object.entries(files).map(([path, text]) => [path, `\ufeff${text.replaceAll('\n', '\r\n')}`]),
  );
  const [clean, odd] = await Promise.all(
    [files, saved].map((each) => importRepository('fleet', repository(each).dir, { dryRun: true })),
  );
  expect(odd!.findings).toEqual(clean!.findings);
  const texts = ({ files: written }) =>
    [...written].map(([path, content]) => [path, Buffer.from(content).toString().replaceAll('\r', '')]);
  expect(texts(odd!)).toEqual(texts(clean!));
});

it('combines selectors as sets, and never matches a cluster twice', () => {
  const [key, value] = [fc.constantFrom('a', 'b'), fc.constantFrom('x', 'y', 'z')];
  const values = fc.uniqueArray(value, { minLength: 1 });
  const requirement = fc.oneof(
    fc.record({ key, operator: fc.constantFrom('In' as const, 'NotIn' as const), values }),
    fc.record({ key, operator: fc.constantFrom('Exists' as const, 'DoesNotExist' as const) }),
  );
  const target = fc.oneof(
    values.map((names) => named(...names)),
    fc.array(requirement, { maxLength: 3 }).map((matchExpressions) => selectedBy({ matchExpressions })),
  );
  const cluster = fc.record({ name: value, labels: fc.dictionary(key, value), spec: fc.constant({}) });
  fc.assert(
    fc.property(target, target, target, cluster, (a, b, c, each) => {
      const count = (set: Target) =>
        affinitiesOf(set).filter((affinity) => matchesAffinity(affinity, each as never)).length;
      const [inA, inB, inC] = [a, b, c].map(count) as [number, number, number];
      expect([intersect(a, b), subtract(union([a, b]), c), union([a, b, c])].map(count)).toEqual([
        inA & inB,
        (inA | inB) & ~inC,
        inA | inB | inC,
      ]);
    }),
    { seed: 1, numRuns: 500 },
  );
});

it.each([
  [
    '1.2.3',
    ['*', '1.x', '~1.2', '^1.0.5', '>=1.0.0-alpha <2', '>= 1.2, < 1.3', '2.x || 1.2.*', '1.0 - 1.2'],
    ['2.x', '~1.1', '^1.3', '>1.2', 'latest'],
  ],
  ['0.2.3', ['^0.2.1'], ['^0.1.0']],
  ['1.2.3-rc.1', [], ['*']],
])('knows the ranges that hold %s', (version, holding, others) => {
  expect([...holding, ...others].filter((range) => satisfies(version, range))).toEqual(holding);
});
