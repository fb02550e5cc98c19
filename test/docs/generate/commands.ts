import type { Command, Option } from 'commander';
import { repoFlags } from '../../../src/cli/flags.js';
import { createProgram } from '../../../src/cli/program.js';
import { code, page, table } from './markdown.js';

const leavesOf = (command: Command): Command[] =>
  command.commands.length > 0 ? command.commands.flatMap(leavesOf) : [command];

const nameOf = (command: Command): string => (command.parent ? `${nameOf(command.parent)} ` : '') + command.name();

function flagTable(options: readonly Option[]): string {
  const rows = options.map(({ flags, description, argChoices, mandatory, defaultValue, defaultValueDescription }) => {
    const fallback = defaultValueDescription ?? defaultValue;
    const choices = argChoices ? ` (${argChoices.map(code).join(', ')})` : '';
    return [code(flags), description + choices, mandatory ? 'required' : fallback === undefined ? '' : code(fallback)];
  });
  return rows.length > 0 ? table(['Flag', 'Meaning', 'Default'], rows) : '';
}

/** Commander gives the text that follows the flags only as part of the printed help. */
function examplesOf(command: Command): string {
  let help = '';
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  const examples = help.split('\nExamples:\n')[1];
  return examples ? `\`\`\`sh\n${examples.replace(/^ +/gm, '').trim()}\n\`\`\`` : '';
}

export function commandsPage(): string {
  const commands = leavesOf(createProgram());
  // --repo is listed with each command, because only some have a default for it.
  const gitFlags = repoFlags().filter(({ long }) => long !== '--repo');
  const isGitFlag = (option: Option) => gitFlags.some(({ long }) => long === option.long);
  return page(
    'Commands',
    'src/cli/definitions',
    'Every flag also has an environment variable: `--state-dir` is `GITMADA_STATE_DIR`. See also [output and exit codes](output.md).',
    table(
      ['Command', 'What it does'],
      commands.map((command) => [
        `[${nameOf(command)}](#${nameOf(command).replaceAll(' ', '-')})`,
        command.description(),
      ]),
    ),
    '## Git access',
    'The commands that read the repository share these flags. [Connect to git](../guides/git-access.md) explains them.',
    flagTable(gitFlags),
    ...commands.flatMap((command) => [
      `## ${nameOf(command)}`,
      `${code(`${nameOf(command)} ${command.usage()}`)}: ${command.description()}.`,
      examplesOf(command),
      flagTable(command.options.filter((option) => !isGitFlag(option) && !option.hidden)),
      command.options.some(isGitFlag) ? 'It also takes the flags for [git access](#git-access).' : '',
    ]),
  );
}
