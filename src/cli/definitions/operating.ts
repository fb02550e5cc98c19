import type { Command } from 'commander';
import type { DoctorFlags } from '../../admin/doctor/inspection.js';
import { committerFlags } from '../committer-flags.js';
import { durationFlag, flag, outputFlag, parseClusterName, repoFlags } from '../flags.js';
import { forgeFlags } from '../forge-flags.js';
import { parseLease } from '../lease-flags.js';
import { define, exitWith } from './define.js';

export function defineOperating(program: Command): void {
  define(program, {
    usage: 'doctor',
    summary: "Check a hub's or an agent's git access, gateway, keys, RBAC, push budget and clock",
    flags: [
      ...repoFlags(),
      flag('--cluster <name>', "check this cluster's agent; default: check the hub").argParser(parseClusterName),
      flag('--branch <name>', 'the source branch').default('main'),
      flag('--path <folder>', 'the folder of that branch that holds the source').default('.'),
      flag(
        '--kubeconfig <file>',
        "the agent's, or with --lease the hub's; default: $KUBECONFIG, ~/.kube/config, or the pod's own ServiceAccount",
      ),
      flag('--context <name>', "default: the kubeconfig's current context"),
      flag('--system-namespace <name>', 'where the inventory and the Lease are kept').default('gitmada-system'),
      flag('--lease <namespace/name>', "the Lease that elects the gateway's active hub").argParser(parseLease),
      flag('--signing-key <file>', 'the private key that the hub or agent signs with'),
      flag('--hub-keys <file>', "the hub's public keys"),
      flag('--age-key-file <file>', 'the age keys of the hub or agent'),
      flag('--notifier-dir <folder>', "the hub's files with Notifiers' URLs and tokens"),
      ...committerFlags(),
      durationFlag('--interval <duration>', 'how often the hub and the agents poll', '10s'),
      flag('--probe-branch', "also test the host's rules for branches, on a scratch branch that is then deleted"),
      ...forgeFlags('none'),
      outputFlag('text', 'json'),
    ],
    examples: [
      'doctor --repo https://git.example.com/ops/fleet.git --signing-key hub.key',
      'doctor --repo https://gateway.example.com --cluster eu-1 --signing-key eu-1.key --hub-keys hub.pub',
      'doctor --repo https://git.example.com/ops/state.git --cluster eu-1 --hub-keys hub.pub -o json',
    ],
  }).action(async (flags: DoctorFlags & { output: string }) =>
    exitWith(await (await import('../commands/doctor.js')).doctor(flags)),
  );
}
