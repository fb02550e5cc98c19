import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { createProgram } from '../../src/cli/program.js';
import { run } from './run.js';

/** What bash offers for the last word. */
async function complete(...words) {
  const { stdout: script } = await run('completion', 'bash');
  const driver = `COMP_WORDS=(gitmada "$@"); COMP_CWORD=$#; $(complete -p gitmada | cut -d' ' -f3); echo "\${COMPREPLY[*]}"`;
  return execFileSync('bash', ['-c', script + driver, 'bash', ...words], { encoding: 'utf8' }).trim();
}

test.each([
  [['stat'], 'status'],
  [['sandbox', 'd'], 'down'],
  [['sandbox', 'up', '--mem'], '--members --memory'],
  [['wait', '--for', ''], 'applied healthy moved'],
  [['wait', '--for', '=', 'h'], 'healthy'],
  [['wait', '--timeout', ''], ''],
  [['wait', 'HEAD', 'dep'], 'deployments/'],
  [['status', 'cha'], 'charts/'],
  [['status', '--n'], '--namespace'],
  [['get', '-o', 'n'], 'name'],
  [['get', '-A', 'clusters'], 'clusters'],
  [['get', 'roll'], 'rollouts'],
  [['get', 'cha'], 'charts'],
  [['get', 'dep'], 'deployments'],
  [['completion', 'z'], 'zsh'],
  [['validate', 'exam'], 'examples'],
  [['agent', '--kubeconfig', 'tsconfig.j'], 'tsconfig.json'],
])('bash completes %j', async (words, offered) => expect(await complete(...words)).toBe(offered));

const leaves = (command, path = []) =>
  command.commands.length === 0 ? [path] : command.commands.flatMap((each) => leaves(each, [...path, each.name()]));

test.each(leaves(createProgram()).map((path) => path.join(' ')))(
  '"%s" has help with examples, and is completed',
  async (path) => {
    const { stdout } = await run(...path.split(' '), '--help');
    expect(stdout).toContain(`\nExamples:\n  gitmada ${path}`);
    for (const shell of ['zsh', 'fish']) expect((await run('completion', shell)).stdout).toContain(`'gitmada ${path}'`);
  },
);
