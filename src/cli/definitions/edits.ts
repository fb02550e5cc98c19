import type { Command } from 'commander';
import type { UnjoinFlags } from '../../admin/joining/unjoin.js';
import type { ApproveFlags } from '../commands/approve.js';
import type { CordonFlags } from '../commands/cordon.js';
import { flag, repoFlags } from '../flags.js';
import { define } from './define.js';

export function defineEdits(program: Command): void {
  define(program, {
    usage: 'approve [dir]',
    summary: 'Write an approval for the deletions that would be held if this source were merged',
    flags: [
      ...repoFlags({ inClone: true }),
      flag(
        '--only <names>',
        'just these: KIND/NAME, KIND/NAMESPACE/NAME or cluster/NAME, with commas between',
      ).argParser((names) => names.split(',')),
    ],
    examples: ['approve', 'approve fleet --only namespace/shop,persistentvolumeclaim/shop/data'],
  }).action(async (dir: string = '.', flags: ApproveFlags) =>
    (await import('../commands/approve.js')).approve(dir, flags),
  );

  define(program, {
    usage: 'unjoin <name>',
    summary: 'Take a Cluster out of the source, and approve the deletion of what it runs',
    flags: [
      flag('--dir <folder>', 'the source').default('.'),
      flag('--keep-workloads', "leave the cluster's objects running, without gitmada's labels and finalizers"),
      flag('--forget', "do not wait for the cluster's agent, and delete nothing"),
      ...repoFlags({ inClone: true }),
    ],
    examples: ['unjoin eu-1', 'unjoin edge-17 --forget'],
  }).action(async (name: string, flags: UnjoinFlags) => (await import('../commands/unjoin.js')).unjoin(name, flags));

  for (const [verb, summary] of [
    ['cordon', 'Taint a Cluster in the source, so that nothing new is placed on it'],
    ['drain', 'Cordon a Cluster, and move off it whatever can run elsewhere instead'],
    ['uncordon', 'Undo cordon and drain'],
  ] as const) {
    define(program, {
      usage: `${verb} <name>`,
      summary,
      flags: [flag('--dir <folder>', 'the source').default('.')],
      examples: [`${verb} eu-1`],
    }).action(async (name: string, flags: CordonFlags) => (await import('../commands/cordon.js'))[verb](name, flags));
  }
}
