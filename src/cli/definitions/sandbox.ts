import type { Command, Option } from 'commander';
import type { SandboxUpOptions } from '../commands/sandbox.js';
import { countFlag, flag } from '../flags.js';
import { define } from './define.js';

export function defineSandbox(program: Command): void {
  const sandbox = program.command('sandbox').description('Run a local fleet of real control planes');
  const dir = (): Option => flag('--dir <folder>', 'where the sandbox keeps its files').default('.gitmada/sandbox');
  define(sandbox, {
    usage: 'up',
    summary: 'Start members, a git server, a hub and agents, all on loopback',
    flags: [
      dir(),
      countFlag('--members <count>', 'how many clusters', 2),
      countFlag('--nodes <count>', 'simulated nodes in each', 1),
      flag('--cpu <quantity>', 'CPU of each node').default('8'),
      flag('--memory <quantity>', 'memory of each node').default('32Gi'),
      flag('--gateway', "have the agents use the hub's gateway, and give them no git token").conflicts('withoutKeys'),
      flag('--without-keys', 'sign nothing, and seal no Secret'),
      flag('--foreground', 'run until Ctrl-C'),
    ],
    examples: ['sandbox up', 'sandbox up --gateway', 'sandbox up --members 3 --nodes 2 --cpu 4'],
  }).action(async (flags: SandboxUpOptions) => (await import('../commands/sandbox.js')).sandboxUp(flags));
  define(sandbox, {
    usage: 'down',
    summary: 'Stop the sandbox and remove its files',
    flags: [dir()],
    examples: ['sandbox down'],
  }).action(async (flags: { dir: string }) => (await import('../commands/sandbox.js')).sandboxDown(flags));
}
