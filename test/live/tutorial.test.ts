// Runs the commands of docs/tutorial.md in one shell, and checks the outputs that the page shows.
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { builtScript } from '../../src/sandbox/built-script.js';
import { environmentWithout } from '../../src/sandbox/process.js';
import { codeBlocksOf } from '../docs/pages.js';
import { gitmada } from '../support/gitmada.js';

const SEPARATOR = '--- end of block ---';

const root = mkdtempSync(join(tmpdir(), 'gitmada-tutorial-'));
const folder = join(root, 'tutorial');

afterAll(async () => {
  await gitmada(['sandbox', 'down'], { cwd: folder });
  rmSync(root, { recursive: true });
});

/** Commit ids, decision numbers and ages differ between runs, and the width of a column follows them. */
const stable = (text) =>
  text
    .replace(/\b[0-9a-f]{10}\b/g, 'COMMIT')
    .replace(/decision \d+/g, 'decision N')
    .replace(/\b(\d+[ms])+ ago/g, 'AGE')
    .replace(/ +/g, ' ')
    .trim();

test('the tutorial works as written', async () => {
  // The first block installs the package, which package.test.ts covers. A script on PATH stands in for its result.
  const [install, ...blocks] = codeBlocksOf(readFileSync('docs/tutorial.md', 'utf8'));
  expect(install.text).toBe('npm install && npm link\n');
  writeFileSync(join(root, 'gitmada'), `#!/bin/sh\nexec '${process.execPath}' '${builtScript('cli/main.js')}' "$@"\n`, {
    mode: 0o755,
  });
  writeFileSync(join(root, 'gitconfig'), '[user]\nname = Reader\nemail = reader@example.com\n');
  mkdirSync(folder);

  const steps = blocks.flatMap(({ language, text }, index) =>
    language === 'sh'
      ? { commands: text, shown: blocks[index + 1]?.language === 'text' ? blocks[index + 1].text : '' }
      : [],
  );
  // "set -e" ignores a failure before "&&", so each of those commands gets a line of its own.
  const script = steps.map(({ commands }) => `${commands.replaceAll(' && ', '\n')}echo '${SEPARATOR}'`).join('\n');
  const env = {
    ...environmentWithout('GITMADA_'),
    PATH: `${root}:${process.env.PATH}`,
    GIT_CONFIG_GLOBAL: join(root, 'gitconfig'),
  };
  const { stdout } = await promisify(execFile)('bash', ['-eo', 'pipefail', '-c', script], { cwd: folder, env });

  const outputs = stdout.split(SEPARATOR);
  expect(steps.filter(({ shown }) => shown).length).toBeGreaterThan(3);
  steps.forEach(({ commands, shown }, index) => {
    // The page may show only the end of an output, and marks what it leaves out elsewhere with "…".
    for (const part of shown.split('…')) expect.soft(stable(outputs[index]), commands).toContain(stable(part));
  });
  expect(readdirSync(folder)).toEqual([]);
});
