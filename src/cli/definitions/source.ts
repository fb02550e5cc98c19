import type { Command } from 'commander';
import type { ImportFlags } from '../../admin/import/import.js';
import type { InitFlags } from '../../admin/init/init.js';
import { FORGE_KINDS } from '../../forge/address.js';
import type { HealthFlags } from '../commands/health.js';
import { chartAccessFlags, flag, outputFlag, parseClusterName } from '../flags.js';
import { define, exitWith } from './define.js';
import { keysDirFlag } from './joining.js';

export function defineSourceCommands(program: Command): void {
  define(program, {
    usage: 'init [dir]',
    summary: 'Start a source: a Fleet, Clusters, a sample workload and keys for the hub. No file is overwritten',
    flags: [
      flag('--clusters <names>', 'the clusters, with commas between; "" for none').argParser((names) =>
        names === '' ? [] : names.split(',').map(parseClusterName),
      ),
      flag('--gateway <url>', "the public URL of the hub's gateway, so that sites need no git token").conflicts([
        'stateRepo',
        'unsigned',
      ]),
      flag('--state-repo <url>', 'a separate repository for work and status, so that agents cannot touch the source'),
      keysDirFlag(),
      flag('--unsigned', 'make no keys'),
      flag('--forge <kind>', "also write this forge's workflows, for plans on pull requests and a hub in CI").choices(
        FORGE_KINDS,
      ),
      flag('--branch <name>', 'the source branch').default('main'),
      flag(
        '--install-from <url>',
        'the git URL or tarball that workflows install gitmada from; default: the CI variable GITMADA_PACKAGE',
      ),
    ],
    examples: [
      'init fleet --clusters eu-1,us-1',
      'init --gateway https://gateway.example.com',
      'init fleet --clusters "" --state-repo https://git.example.com/ops/fleet-state.git',
      'init --forge github --install-from git+https://git.example.com/tools/gitmada.git#v1',
    ],
  }).action(async (dir: string = '.', flags: InitFlags) => (await import('../commands/init.js')).init(dir, flags));

  define(program, {
    usage: 'import <tool> <dir>',
    summary:
      'Write a source from a repository of flux, argocd or fleet, and list what needs a hand. No file is overwritten',
    flags: [
      flag('--out <folder>', 'where to write the source; default: DIR-gitmada, beside the repository'),
      flag('--cluster <name>', 'the name of the cluster that the tool runs in, if the repository gives none').argParser(
        parseClusterName,
      ),
      flag('--dry-run', 'list the files and write none'),
      outputFlag('text', 'json'),
    ],
    examples: ['import flux fleet-infra', 'import argocd apps --cluster eu-1 --out fleet', 'import fleet . --dry-run'],
  }).action(async (tool: string, dir: string, flags: ImportFlags & { output: string }) =>
    (await import('../commands/import.js')).importCommand(tool, dir, flags),
  );

  define(program, {
    usage: 'validate [dir]',
    summary: 'List every problem in a source, with file and line',
    flags: [outputFlag('text', 'json'), ...chartAccessFlags()],
    examples: ['validate', 'validate fleet -o json'],
  }).action(async (dir: string = '.', flags: { output: string }) =>
    exitWith(await (await import('../commands/validate.js')).validate(dir, flags)),
  );

  define(program, {
    usage: 'render [dir]',
    summary: 'Print the bindings and Works that a source gives if every Cluster is ready',
    flags: [outputFlag('yaml', 'json'), ...chartAccessFlags()],
    examples: ['render', "render fleet -o json | jq '.bindings[].spec.clusters'"],
  }).action(async (dir: string = '.', flags: { output: string }) =>
    exitWith(await (await import('../commands/render.js')).renderCommand(dir, flags)),
  );

  define(program, {
    usage: 'health <file...>',
    summary: 'Judge the health of objects that carry a status, as an agent would. The file - is standard input',
    flags: [flag('--source <dir>', "also use this source's Lua rules and CRDs"), outputFlag('text', 'json')],
    examples: ['health canary.yaml', 'health - --source fleet -o json'],
  }).action(async (files: string[], flags: HealthFlags) =>
    exitWith(await (await import('../commands/health.js')).health(files, flags)),
  );
}
