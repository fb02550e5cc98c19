import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, it } from 'vitest';
import { stringAt } from '../../src/base/json.js';
import { editObject } from '../../src/base/yaml/edit.js';
import { parseYaml } from '../../src/base/yaml/index.js';
import { cluster, namespace, yamlOf } from '../support/manifests.js';
import { runInProcess } from './run.js';

describe('removing an object from a file', () => {
  const remove = (text) => editObject(text, (object) => stringAt(object, 'name') === 'b', 'remove');

  it('keeps every byte of the other documents', () => {
    expect(remove('# first\r\nname:   a  # odd\r\n---\r\n# second\r\nname: b\r\n--- # third\r\nname: c\r\n')).toBe(
      '# first\r\nname:   a  # odd\r\n--- # third\r\nname: c\r\n',
    );
  });

  it('keeps the comments and spellings of a List', () => {
    expect(remove('items:\n  # kept\n  - name: a\n    mode: 0644\n    on: yes\n    text: "1"\n  - name: b\n')).toBe(
      'items:\n  # kept\n  - name: a\n    mode: 0644\n    on: yes\n    text: "1"\n',
    );
  });

  it('leaves JSON as JSON', () => {
    const edited = remove(JSON.stringify({ items: [{ name: 'a', count: 1, none: null }, { name: 'b' }] }, null, 2));
    expect(JSON.parse(edited)).toEqual({ items: [{ name: 'a', count: 1, none: null }] });
  });
});

describe('in a repository that a hub has seen', () => {
  let dir;
  const run = (...args) => runInProcess(args, { cwd: dir });
  const write = (name, ...objects) => writeFileSync(join(dir, name), yamlOf(objects));
  const approvals = () =>
    readdirSync(join(dir, 'approvals')).map(
      (name) => parseYaml(readFileSync(join(dir, 'approvals', name), 'utf8')).spec,
    );
  const git = (...args) =>
    execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.invalid', ...args], { cwd: dir });
  const merge = async () => {
    git('add', '--all');
    git('commit', '--quiet', '--message', 'Change');
    expect(await run('hub', '--repo', '.', '--once')).toMatchObject({ code: 0 });
  };

  beforeEach(async () => {
    dir = mkdtempSync(join(tmpdir(), 'gitmada-edits-'));
    git('init', '--quiet', '--initial-branch', 'main');
    write('a.yaml', cluster('a'));
    write('all.yaml', cluster('b'), namespace('x'), namespace('y'));
    await merge();
  });
  afterEach(() => rmSync(dir, { recursive: true }));

  it('approve covers deletions that are not committed yet, so that one commit carries both', async () => {
    expect((await run('approve')).stderr).toContain('No deletion waits');
    write('all.yaml', cluster('b'));
    expect(await run('approve', '--only', 'namespace/z')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('namespace/z'),
    });
    expect((await run('approve', '--only', 'Namespace/x')).stderr).toContain('Namespace x on a, b');
    await merge();
    const { items } = JSON.parse((await run('get', 'deletions', '--repo', '.', '-o', 'json')).stdout);
    expect(items).toMatchObject([{ metadata: { name: 'y' }, status: { reason: 'HoldsData' } }]);
  });

  it('unjoin removes the Cluster and its emptied file, and works for one that has left already', async () => {
    expect((await run('unjoin', 'a', '--keep-workloads')).code).toBe(0);
    expect(existsSync(join(dir, 'a.yaml'))).toBe(false);
    expect(approvals()).toEqual([{ clusters: ['a'], keepWorkloads: true }]);
    await merge();
    expect((await run('unjoin', 'a', '--forget')).code).toBe(0);
    await merge();
    expect(String(git('branch'))).not.toContain('work/a');
    expect(await run('unjoin', 'bb')).toMatchObject({ code: 1, stderr: expect.stringContaining('Did you mean "b"?') });
  });
});
