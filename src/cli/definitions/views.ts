import { Argument, type Command, InvalidArgumentError, type Option } from 'commander';
import { messageOf } from '../../api/diagnostics.js';
import { type LabelQuery, parseLabelQuery } from '../../api/kubernetes/label-query.js';
import type { Shell } from '../commands/completion.js';
import type { GetFlags } from '../commands/get.js';
import type { StatusFlags } from '../commands/status.js';
import type { UiFlags } from '../commands/ui.js';
import type { WaitFlags } from '../commands/wait.js';
import { countFlag, durationFlag, flag, outputFlag, parseClusterName, repoFlags } from '../flags.js';
import { define } from './define.js';

function labelQuery(text: string): LabelQuery {
  try {
    return parseLabelQuery(text);
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

function watchFlags(): Option[] {
  return [
    ...repoFlags({ inClone: true }),
    flag('--branch <name>', 'the source branch').default('main'),
    durationFlag('--interval <duration>', 'how often to poll the repository', '5s'),
  ];
}

function selectionFlags(): Option[] {
  return [
    flag('-n, --namespace <name>', 'only this namespace, and the objects of its Charts'),
    flag('-l, --selector <query>', 'only what has these labels, or whose Chart has them').argParser(labelQuery),
    flag('--cluster <names>', 'only these clusters, with commas between').argParser((names, before: string[] = []) => [
      ...before,
      ...names.split(',').map(parseClusterName),
    ]),
  ];
}

export function defineViews(program: Command): void {
  define(program, {
    usage: 'get <what> [name]',
    summary: 'Show clusters, bindings, works, deletions, or resources of any kind, with their status',
    flags: [
      ...repoFlags({ inClone: true }),
      flag('-n, --namespace <name>', 'only this namespace'),
      flag('-A, --all-namespaces', 'every namespace, as without -n'),
      flag('--cluster <name>', 'only what this cluster runs'),
      flag('-l, --selector <query>', 'only what has these labels, such as app=web,tier in (a,b),!canary').argParser(
        labelQuery,
      ),
      outputFlag('table', 'wide', 'name', 'yaml', 'json'),
    ],
    examples: [
      'get clusters',
      'get deployment web -n shop -o yaml',
      'get pods -n shop',
      'get events --cluster eu-1',
      'get works --cluster eu-1',
      'get deploy,svc -l app=web -o name',
    ],
  }).action(async (what: string, name: string | undefined, flags: GetFlags) =>
    (await import('../commands/get.js')).get(what, name, flags),
  );

  define(program, {
    usage: 'status [kind/name...]',
    summary: 'Show whether the source is live, and what is in the way, worst first',
    flags: [
      ...watchFlags(),
      ...selectionFlags(),
      flag('-w, --watch', 'keep the status up to date'),
      flag('--all', 'list every concern and cluster, however many'),
      outputFlag('text', 'json'),
    ],
    examples: [
      'status',
      'status --watch',
      'status deploy/web chart/redis -n shop',
      "status -o json | jq '.concerns[0]'",
    ],
  }).action(async (names: string[], flags: StatusFlags) =>
    (await import('../commands/status.js')).status({ ...flags, names }),
  );

  define(program, {
    usage: 'wait [commit] [kind/name...]',
    summary: "Block until what a source commit changed is applied or healthy; by default, the source branch's tip",
    flags: [
      ...watchFlags(),
      flag('--for <goal>', 'what to wait for; "moved" is the end of a move to or from the gateway')
        .choices(['applied', 'healthy', 'moved'])
        .default('healthy'),
      durationFlag('--timeout <duration>', 'when to give up', '10m'),
      flag('--all', 'judge the whole fleet, and not only what the commit changed'),
      ...selectionFlags(),
      flag('--ignore-silent', 'do not wait for clusters that are not reporting'),
    ],
    examples: [
      'wait',
      'wait HEAD --for applied --timeout 5m',
      'wait HEAD deploy/web -n shop',
      'wait --all',
      'wait --cluster eu-1,eu-2 --ignore-silent',
    ],
  }).action(async (commit: string | undefined, names: string[], flags: WaitFlags) =>
    (await import('../commands/wait.js')).wait(commit, { ...flags, names }),
  );

  define(program, {
    usage: 'ui',
    summary: 'Serve a live, read-only dashboard',
    flags: [
      ...watchFlags(),
      flag('--address <ip>', 'where to listen').default('127.0.0.1'),
      countFlag('--port <number>', 'the port; 0 takes any that is free', 7420),
      flag('--allow-host <names>', 'host names that browsers may use besides localhost, with commas between').argParser(
        (names) => names.split(','),
      ),
    ],
    examples: ['ui', 'ui --address 0.0.0.0 --allow-host fleet.example.com'],
  }).action(async (flags: UiFlags) => (await import('../commands/ui.js')).ui(flags));

  define(program, {
    usage: 'schema [kind]',
    summary: 'Print the JSON Schema of a kind for editors, or one for all kinds',
    flags: [flag('--write <folder>', 'write a file for each kind there instead')],
    examples: ['schema > gitmada.schema.json', 'schema PropagationPolicy', 'schema --write .schemas'],
  }).action(async (kind: string | undefined, flags: { write?: string }) =>
    (await import('../commands/schema.js')).schema(kind, flags),
  );

  define(program, {
    usage: 'completion',
    summary: 'Print a script that completes commands and flags in your shell',
    flags: [],
    examples: [
      'completion bash > ~/.local/share/bash-completion/completions/gitmada',
      'completion zsh > "${fpath[1]}/_gitmada"',
      'completion fish > ~/.config/fish/completions/gitmada.fish',
    ],
  })
    .addArgument(new Argument('<shell>', 'the shell').choices(['bash', 'zsh', 'fish']))
    .action(async (shell: Shell) => {
      process.stdout.write((await import('../commands/completion.js')).completionScript(program, shell));
    });
}
