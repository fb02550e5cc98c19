import type { Command } from 'commander';
import type { ExplainFlags } from '../commands/explain.js';
import type { PlanFlags } from '../commands/plan.js';
import { countFlag, flag, outputFlag, repoFlags } from '../flags.js';
import { commentFlags } from '../forge-flags.js';
import { define, exitWith } from './define.js';

export function defineReview(program: Command): void {
  define(program, {
    usage: 'plan [dir]',
    summary: 'Show what the hub would do if this source were merged now: risks, placement and manifests',
    flags: [
      ...repoFlags({ inClone: true }),
      flag('--ref <ref>', 'plan this ref merged onto the source branch, in place of the working tree'),
      flag('--branch <name>', 'the source branch').default('main'),
      flag('--path <folder>', 'the folder of that branch that holds the source; default: where dir is in its clone'),
      outputFlag('text', 'markdown', 'json'),
      flag('--color [when]', 'when to colour the text; auto colours only a terminal, and heeds NO_COLOR')
        .choices(['auto', 'always', 'never'])
        .preset('always')
        .default('auto'),
      countFlag('--max-length <characters>', 'the most that the Markdown may take', 65_000),
      flag('--exit-code <on>', 'exit with 3 if the plan has any').choices(['changes', 'risk']),
      flag('--comment', 'also keep the plan in one comment on the pull request'),
      ...commentFlags(),
    ],
    examples: [
      'plan',
      'plan fleet --exit-code risk',
      'plan --ref refs/pull/7/head -o markdown',
      'plan --ref HEAD --comment --pull-request 7',
    ],
  }).action(async (dir: string = '.', flags: PlanFlags) =>
    exitWith(await (await import('../commands/plan.js')).plan(dir, flags)),
  );

  define(program, {
    usage: 'explain <kind/name> [name]',
    summary: 'Say why a resource is failing or waiting, why it is where it is, and why it is not elsewhere',
    flags: [
      ...repoFlags({ inClone: true }),
      flag('-n, --namespace <name>', "the resource's namespace"),
      outputFlag('text', 'json'),
    ],
    examples: ['explain deployment/web -n shop', 'explain job/migrate -o json'],
  }).action(async (what: string, name: string | undefined, flags: ExplainFlags) =>
    (await import('../commands/explain.js')).explain(what, name, flags),
  );
}
