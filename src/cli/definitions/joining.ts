import type { Command, Option } from 'commander';
import type { DetachFlags } from '../commands/detach.js';
import type { JoinFlags } from '../commands/join.js';
import { durationFlag, flag } from '../flags.js';
import { define } from './define.js';

export const keysDirFlag = (): Option =>
  flag('--keys-dir <folder>', 'where private keys and install scripts go; default: under $XDG_CONFIG_HOME/gitmada');

const repeated = (flags: string, description: string): Option =>
  flag(flags, `${description}; may be repeated`).argParser((value, earlier: string[] = []) => [...earlier, value]);

export function defineJoining(program: Command): void {
  define(program, {
    usage: 'join [name]',
    summary: "Make a cluster's keys, write its Cluster, and give the command that installs its agent",
    flags: [
      flag('--dir <folder>', 'the source').default('.'),
      flag('--from <file>', 'a CSV of sites with a column "name", in place of one name'),
      repeated('--ignore-column <heading>', 'a column of that file that is not to become a label'),
      repeated('--label <key=value>', 'a label for the Cluster'),
      flag('--provider <name>', "the Cluster's provider"),
      flag('--region <name>', "the Cluster's region"),
      repeated('--zone <name>', "one of the Cluster's zones"),
      flag('--time-zone <name>', "the time zone of the cluster's rollout windows"),
      flag('--heartbeat <duration>', "how often the cluster's agent sends a heartbeat"),
      flag(
        '--state-repo <url>',
        "a state repository for this cluster alone; default: the Fleet's gateway or state repository",
      ),
      flag(
        '--repo <url>',
        "the agent's repository if there is no gateway or state repository; default: the folder's origin",
      ),
      keysDirFlag(),
      flag('--rotate', 'add new keys beside the old ones').conflicts('retire'),
      flag('--retire', 'drop all keys but the newest'),
    ],
    examples: ['join oslo-1 --region nordics --label tier=edge', 'join --from sites.csv', 'join oslo-1 --rotate'],
  }).action(async (name: string | undefined, flags: JoinFlags) =>
    (await import('../commands/join.js')).join(name, flags),
  );

  define(program, {
    usage: 'detach',
    summary: "Stop a cluster's agent and take its finalizer off Jobs and pods. The agent's chart runs it on uninstall",
    flags: [
      flag('--deployment <name>', "the agent's Deployment, to scale to 0; without it, stop the agent yourself"),
      flag('--system-namespace <name>', 'where that Deployment and the Lease are').default('gitmada-system'),
      flag('--kubeconfig <file>', "default: $KUBECONFIG, ~/.kube/config, or the pod's own ServiceAccount"),
      flag('--context <name>', "default: the kubeconfig's current context"),
      durationFlag('--timeout <duration>', 'how long to try', '2m'),
    ],
    examples: ['detach --deployment gitmada-agent --context oslo-1'],
  }).action(async (flags: DetachFlags) => (await import('../commands/detach.js')).detach(flags));
}
