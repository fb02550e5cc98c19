import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { readDirectory } from '../../../src/source/directory.js';
import { SourceTree } from '../../../src/source/files/tree.js';
import { chartContentsOf, ignoredDependencyWarnings } from '../../../src/source/helm/contents.js';
import { ChartFiles } from '../../../src/source/helm/releases/renderer.js';
import { filesOf, link } from '../fixtures.js';
import { CHART_YAML } from '../programs.js';

const top = mkdtempSync(join(tmpdir(), 'gitmada-contents-'));
afterAll(() => rmSync(top, { recursive: true }));
const folder = () => mkdtempSync(join(top, 'each-'));

const URL = 'https://charts.invalid';
const CHART: any = { origin: { path: 'app' }, location: { file: 'release.yaml', line: 1 } };
const listing = (...entries: object[]) =>
  `dependencies: ${JSON.stringify(entries.map((entry) => ({ name: 'db', repository: URL, ...entry })))}`;
const inApp = (files) =>
  Object.fromEntries(
    Object.entries({ 'Chart.yaml': CHART_YAML, ...files }).map(([path, text]) => [`app/${path}`, text as any]),
  );
const downloadsOf = (tree: SourceTree) =>
  [...chartContentsOf(CHART, tree).values()].flatMap((each) =>
    'id' in each ? [] : `${each.repository} ${each.version}`,
  );

describe('dependencies', () => {
  it.each([
    ['requirements.yaml', { 'requirements.yaml': listing({ version: '1.2.3' }) }, ['1.2.3']],
    [
      'requirements.lock, which also resolves the name of a repository',
      {
        'requirements.yaml': listing({ version: '1.x', repository: '@stable' }),
        'requirements.lock': listing({ version: '1.2.3' }),
      },
      ['1.2.3'],
    ],
    [
      'Chart.lock, for each alias',
      {
        'Chart.yaml': CHART_YAML + listing({ version: '1.x', alias: 'one' }, { version: '2.x', alias: 'two' }),
        'Chart.lock': listing({ version: '1.2.3' }, { version: '2.0.1' }),
      },
      ['1.2.3', '2.0.1'],
    ],
    [
      'a folder of another name',
      { 'requirements.yaml': listing({ version: '1.x' }), 'charts/postgres/Chart.yaml': 'name: db' },
      [],
    ],
  ])('come from %s', (_, files, versions) => {
    expect(downloadsOf(new SourceTree(filesOf(inApp(files))))).toEqual(versions.map((version) => `${URL} ${version}`));
  });
});

describe('a vendored dependency that git ignores', () => {
  async function onDisk(files, ...gitCommands: string[][]) {
    const dir = folder();
    for (const [path, text] of Object.entries(inApp(files))) {
      mkdirSync(dirname(join(dir, path)), { recursive: true });
      writeFileSync(join(dir, path), text);
    }
    for (const args of gitCommands) execFileSync('git', args, { cwd: dir, stdio: 'pipe' });
    return new SourceTree(await readDirectory(dir));
  }
  const pinned = { 'Chart.yaml': CHART_YAML + listing({ version: '1.2.3' }) };

  it.each([
    ['*.tgz', 'charts/db-1.2.3.tgz'],
    ['charts/*', 'charts/db/Chart.yaml'],
    ['charts/', 'charts/db/Chart.yaml'],
  ])('by %s is used with a warning, and not downloaded', async (rule, path) => {
    const tree = await onDisk({ ...pinned, '.gitignore': rule, [path]: 'name: db' });
    expect(downloadsOf(tree)).toEqual([]);
    expect([...chartContentsOf(CHART, tree).keys()]).toContain(`chart/${path}`);
    expect(ignoredDependencyWarnings(CHART, tree)).toMatchObject([
      { file: 'app/Chart.yaml', line: 4, message: expect.stringContaining('git add --force app/charts') },
    ]);
    // Otherwise every plan would show an upgrade.
    const idOf = (each: SourceTree) => new ChartFiles(chartContentsOf(CHART, each), {} as any).id;
    expect(idOf(tree)).toBe(idOf(await onDisk({ ...pinned, '.gitignore': rule })));
  });

  it('is an error if the hub cannot download it, until the advice is followed', async () => {
    const files = {
      'Chart.yaml': CHART_YAML + listing({ version: '1.x' }),
      'Chart.lock': listing({ version: '1.2.3' }),
      '.gitignore': 'charts/*\nChart.lock',
      'charts/db-1.2.3.tgz': '',
    };
    const hidden = await onDisk(files);
    expect(() => downloadsOf(hidden)).toThrow(/git ignores the copy of db in app\/charts, and the hub cannot download/);
    const added = await onDisk(files, ['init'], ['add', '--force', 'app/charts']);
    expect([downloadsOf(added), ignoredDependencyWarnings(CHART, added)]).toEqual([[], []]);
  });

  it('is passed over if it has another version', async () => {
    const tree = await onDisk({ ...pinned, '.gitignore': '*.tgz', 'charts/db-1.0.0.tgz': '' });
    expect([downloadsOf(tree), ignoredDependencyWarnings(CHART, tree)]).toEqual([[`${URL} 1.2.3`], []]);
  });
});

it('what .helmignore names is no part of the chart, even if it could not be read', () => {
  const kept = ['.helmignore', 'Chart.yaml', 'ci', 'files/top.txt', 'templates/a.yaml', 'a_md'];
  const left = ['README.md', 'files/b.md', 'tests/a', 'files/ci/a', 'top.txt', 'files/x/a'];
  const tree = inApp({
    ...Object.fromEntries([...kept, ...left].map((path) => [path, CHART_YAML])),
    'tests/link': link('../../../outside'),
    '.helmignore': '# docs\r\n*.md\r\ntests\r\nci/\r\n/top.txt\r\nfiles/?\r\n.*\r\n',
  });
  expect([...chartContentsOf(CHART, new SourceTree(filesOf(tree))).keys()].sort()).toEqual(
    kept.map((path) => `chart/${path}`).sort(),
  );
});
