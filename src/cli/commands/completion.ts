import type { Command, Option } from 'commander';
import { completionWords } from '../../status/get/kind-names.js';

interface CommandEntry {
  /** The words that a user types to run the command, such as `gitmada sandbox up`. */
  readonly path: string;
  readonly commands: readonly Command[];
  readonly options: readonly Option[];
  /** The values that the command's first argument can take. */
  readonly words: readonly string[];
  readonly takesPath: boolean;
}

/** Names are not offered, since reading them needs the repository. So `KIND/NAME` is completed up to the slash. */
function wordsFor({ registeredArguments }: Command): string[] {
  const names = registeredArguments.map((each) => each.name());
  if (names[0] === 'what') return completionWords();
  return names.includes('kind/name') ? completionWords().map((word) => `${word}/`) : [];
}

function entriesOf(command: Command, path = command.name()): CommandEntry[] {
  const help = command.createHelp();
  const [first] = command.registeredArguments;
  const commands = help.visibleCommands(command);
  const words = first?.argChoices ?? wordsFor(command);
  const entry = {
    path,
    commands,
    options: help.visibleOptions(command),
    words,
    takesPath: command.registeredArguments.some((each) => /dir|file/.test(each.name())),
  };
  return [
    entry,
    ...commands
      .filter((each) => command.commands.includes(each))
      .flatMap((each) => entriesOf(each, `${path} ${each.name()}`)),
  ];
}

const namesOf = ({ short, long }: Option): string[] => [short, long].filter((name) => name !== undefined);
const namesFile = ({ flags }: Option): boolean => /<(file|folder|dir|url)/.test(flags);
const wordsOf = ({ commands, words }: CommandEntry): string =>
  [...commands.map((each) => each.name()), ...words].join(' ');

/**
 * The `case` statements that bash and zsh share. From the command so far (`$at`) and the previous word, they set
 * `offer` to the words to complete, or set `files` where a path is expected.
 */
function cases(entries: readonly CommandEntry[]): string {
  const values = entries.flatMap(({ path, options }) =>
    options
      .filter(({ required }) => required)
      .map(
        (option) =>
          `    ${namesOf(option)
            .map((name) => `'${path} ${name}'`)
            .join('|')}) ${namesFile(option) ? 'files=1' : `offer='${option.argChoices?.join(' ') ?? ''}'`} ;;`,
      ),
  );
  const others = entries.flatMap((entry) => [
    `        '${entry.path}:-'*) offer='${entry.options.flatMap(namesOf).join(' ')}' ;;`,
    `        '${entry.path}:'*) ${entry.takesPath ? 'files=1' : `offer='${wordsOf(entry)}'`} ;;`,
  ]);
  return [
    '  case "$at $previous" in',
    ...values,
    '    *)',
    '      case "$at:$current" in',
    ...others,
    '      esac ;;',
    '  esac',
  ].join('\n');
}

/** A shell statement that appends `$word` to `$at` if that gives a known command. */
function descend(entries: readonly CommandEntry[]): string {
  const paths = entries.slice(1).map(({ path }) => `'${path}'`);
  return `case "$at $word" in ${paths.join('|')}) at="$at $word" ;; esac`;
}

function bash(entries: readonly CommandEntry[]): string {
  return `_gitmada() {
  local at=gitmada word offer= files= current=\${COMP_WORDS[COMP_CWORD]} previous=\${COMP_WORDS[COMP_CWORD-1]}
  # Bash cuts --flag=value into three words.
  if [[ $current == = ]]; then current=; elif [[ $previous == = ]]; then previous=\${COMP_WORDS[COMP_CWORD-2]}; fi
  for word in "\${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    ${descend(entries)}
  done
${cases(entries)}
  COMPREPLY=()
  if [[ $files ]]; then compopt -o filenames 2>/dev/null; fi
  while IFS= read -r word; do COMPREPLY+=("$word"); done < <(compgen \${files:+-f} -W "$offer" -- "$current")
  if [[ ! $files && \${COMPREPLY[0]} == */ ]]; then compopt -o nospace 2>/dev/null; fi
}
complete -F _gitmada gitmada
`;
}

function zsh(entries: readonly CommandEntry[]): string {
  return `#compdef gitmada
_gitmada() {
  local at=gitmada word offer= files= current=\${words[CURRENT]} previous=\${words[CURRENT-1]}
  if [[ $current == --*=* ]]; then previous=\${current%%=*}; compset -P '*='; fi
  for word in "\${(@)words[2,CURRENT-1]}"; do
    ${descend(entries)}
  done
${cases(entries)}
  if [[ -n $files ]]; then _files; elif [[ $offer == */ ]]; then compadd -S '' -- \${=offer}; else compadd -- \${=offer}; fi
}
if [[ $funcstack[1] == _gitmada ]]; then _gitmada "$@"; else compdef _gitmada gitmada; fi
`;
}

function fish(entries: readonly CommandEntry[]): string {
  const quote = (text: string): string => `'${text.replace(/['\\]/g, '\\$&')}'`;
  const lines = entries.flatMap(({ path, commands, options, words, takesPath }) => {
    const start = `complete -c gitmada -n '__gitmada_at ${path}'`;
    const flagOf = (option: Option): string => {
      const { short, long, required, argChoices = [], description } = option;
      const value = namesFile(option) ? '-rF' : `-xa ${quote(argChoices.join(' '))}`;
      return [
        start,
        short && `-s ${short.slice(1)}`,
        long && `-l ${long.slice(2)}`,
        required && value,
        `-d ${quote(description)}`,
      ]
        .filter(Boolean)
        .join(' ');
    };
    return [
      ...commands.map((each) => `${start} -a ${each.name()} -d ${quote(each.description())}`),
      ...(words.length > 0 ? [`${start} -a ${quote(words.join(' '))}`] : []),
      ...(takesPath ? [`${start} -F`] : []),
      ...options.map(flagOf),
    ];
  });
  return `function __gitmada_at
  set -l at gitmada
  for word in (commandline -opc)[2..-1]
    contains -- "$at $word" ${entries.map(({ path }) => quote(path)).join(' ')}; and set at "$at $word"
  end
  test "$at" = "$argv"
end
complete -c gitmada -f
${lines.join('\n')}
`;
}

const SHELLS = { bash, zsh, fish };
export type Shell = keyof typeof SHELLS;

/** The script lists every command and flag itself, so that pressing Tab does not have to start Node. */
export function completionScript(program: Command, shell: Shell): string {
  return SHELLS[shell](entriesOf(program));
}
