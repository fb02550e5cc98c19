// Runs the commands of docs/tutorial.md in one shell, and checks the outputs that the page shows.
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { codeBlocksOf } from '../docs/pages.js';
import { gitmada } from '../support/gitmada.js';
import { readerEnvironment, shownParts, stable, stepsOf } from '../support/guides.js';

const SEPARATOR = '--- end of block ---';

const root = mkdtempSync(join(tmpdir(), 'gitmada-tutorial-'));
const folder = join(root, 'tutorial');

afterAll(async () => {
  await gitmada(['sandbox', 'down'], { cwd: folder });
  rmSync(root, { recursive: true });
});

test('the tutorial works as written', async () => {
  // The first block installs the package, which package.test.ts covers. A script on PATH stands in for its result.
  const [install, ...blocks] = codeBlocksOf(readFileSync('docs/tutorial.md', 'utf8'));
  expect(install.text).toBe('npm install && npm link\n');
  const env = readerEnvironment(root);
  mkdirSync(folder);

  const steps = stepsOf(blocks);
  const script = steps.map(({ commands }) => `${commands}echo '${SEPARATOR}'`).join('\n');
  const { stdout } = await promisify(execFile)('bash', ['-eo', 'pipefail', '-c', script], { cwd: folder, env });

  const outputs = stdout.split(SEPARATOR);
  expect(steps.filter(({ shown }) => shown).length).toBeGreaterThan(3);
  steps.forEach(({ commands, shown }, index) => {
    for (const part of shownParts(shown)) expect.soft(stable(outputs[index]), commands).toContain(part);
  });
  expect(readdirSync(folder)).toEqual([]);
});
