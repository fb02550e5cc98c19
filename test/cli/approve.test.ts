import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { cluster, namespace, yamlOf } from '../support/manifests.js';
import { runInProcess } from './run.js';

it('approve names every cluster on which it grants a deletion, also one that has left', async () => {
  const cwd = mkdtempSync(join(tmpdir(), 'gitmada-approve-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const git = (...args) =>
    execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.invalid', ...args], { cwd });
  writeFileSync(join(cwd, 'all.yaml'), yamlOf(cluster('a'), cluster('b'), namespace('x')));
  git('init', '--quiet', '--initial-branch', 'main');
  git('add', '--all');
  git('commit', '--quiet', '--message', 'Start');
  await runInProcess(['hub', '--repo', '.', '--once'], { cwd });

  writeFileSync(join(cwd, 'all.yaml'), yamlOf(cluster('b')));
  expect((await runInProcess(['approve', '--only', 'namespace/x'], { cwd })).stderr).toContain('Namespace x on a, b');
});
