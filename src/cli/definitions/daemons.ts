import type { Command } from 'commander';
import type { RepoFlags } from '../../fleet/credentials/flags.js';
import { stopSignal } from '../../runtime/stop-signal.js';
import type { AgentCommandOptions } from '../commands/agent.js';
import type { HubFlags } from '../commands/hub.js';
import { type CommitterFlags, committerFlags } from '../committer-flags.js';
import { type LoopFlags, flag, loopFlags, parseClusterName, repoFlags } from '../flags.js';
import { forgeFlags } from '../forge-flags.js';
import type { KeyFlags } from '../key-files.js';
import { type WebhookFlags, listenFlags } from '../webhook-flags.js';
import { define, exitWith } from './define.js';

type AgentFlags = RepoFlags &
  LoopFlags &
  CommitterFlags &
  WebhookFlags &
  Pick<KeyFlags, 'signingKey' | 'hubKeys'> &
  Pick<
    AgentCommandOptions,
    'cluster' | 'kubeconfig' | 'context' | 'stateDir' | 'dryRun' | 'listen' | 'adoptFleet' | 'ageKeyFile'
  > & {
    systemNamespace: string;
  };

export function defineDaemons(program: Command): void {
  define(program, {
    usage: 'hub',
    summary: "Schedule the source, and write the ledger and each cluster's work branch",
    flags: [
      ...repoFlags(),
      flag('--branch <name>', 'the source branch').default('main'),
      flag('--path <folder>', 'the folder of that branch that holds the source').default('.'),
      flag('--recover', 'rebuild a lost ledger from the work and status branches'),
      flag('--signing-key <file>', 'the SSH Ed25519 key that signs the ledger and the work branches'),
      flag(
        '--hub-keys <file>',
        "other public keys that may have signed those branches, while the hub's key is rotated",
      ),
      flag('--source-signers <file>', 'take only a source commit that one of these SSH public keys has signed'),
      flag('--trust-ledger <commit>', "take this ledger commit as the hub's own, as when signing is turned on"),
      flag('--age-key-file <file>', 'the age keys that decrypt SOPS files; default: $SOPS_AGE_KEY_FILE'),
      flag('--notifier-dir <folder>', "the files with Notifiers' URLs and tokens, which spec.hubFiles names"),
      flag('--gateway <host:port>', "serve the clusters' state repository to their agents at this address"),
      flag(
        '--gateway-cert-file <file>',
        "the gateway's TLS certificate chain, in PEM; default: plain HTTP, for an Ingress",
      ),
      flag('--gateway-key-file <file>', 'the private key of that certificate, in PEM'),
      flag('--lease <namespace/name>', 'elect one active hub by this Kubernetes Lease; the others forward to it'),
      flag('--advertise-address <ip>', 'with --lease: the IP address at which the other hubs reach this one'),
      flag(
        '--kubeconfig <file>',
        "with --lease; default: $KUBECONFIG, ~/.kube/config, or the pod's own ServiceAccount",
      ),
      ...committerFlags(),
      ...loopFlags('decide once, publish and exit'),
      ...forgeFlags('none'),
      ...listenFlags(),
    ],
    examples: [
      'hub --repo https://git.example.com/ops/fleet.git --token-file /run/secrets/git',
      'hub --repo https://git.example.com/ops/fleet.git --forge gitea --listen 0.0.0.0:8080 --webhook-secret-file /run/secrets/hook',
      'hub --repo https://git.example.com/ops/fleet.git --signing-key hub.key --gateway 0.0.0.0:8443 --gateway-cert-file tls.crt --gateway-key-file tls.key',
      'hub --repo ./fleet --once',
    ],
  }).action(async (flags: HubFlags) => exitWith(await (await import('../commands/hub.js')).hub(flags)));

  define(program, {
    usage: 'agent',
    summary: "Apply one cluster's Works, repair drift, and report",
    flags: [
      ...repoFlags(),
      flag('--cluster <name>', 'the name of this Cluster in the source')
        .argParser(parseClusterName)
        .makeOptionMandatory(),
      flag('--kubeconfig <file>', "default: $KUBECONFIG, ~/.kube/config, or the pod's own ServiceAccount"),
      flag('--context <name>', "default: the kubeconfig's current context"),
      flag('--system-namespace <name>', 'where the inventory and the Lease are kept').default('gitmada-system'),
      flag('--state-dir <folder>', 'where the last accepted commit is saved, for a restart without network'),
      flag('--adopt-fleet <id>', 'follow this fleet, though the cluster has followed another'),
      flag('--signing-key <file>', "the SSH Ed25519 key that signs the agent's status and heartbeats"),
      flag('--hub-keys <file>', "the hub's public keys: a work commit that none of them signed is refused"),
      flag('--age-key-file <file>', "the age keys that open this cluster's Secrets"),
      ...committerFlags(),
      flag('--dry-run', 'print what would change in the cluster, and change nothing'),
      flag(
        '--report-capabilities',
        "before a first dry run: report the cluster's version and APIs, which Charts need, and apply nothing",
      ).conflicts('dryRun'),
      ...listenFlags(),
      ...loopFlags('fetch, apply, report and exit'),
    ],
    examples: [
      'agent --repo https://git.example.com/ops/fleet.git --cluster eu-1',
      'agent --repo ./fleet --cluster eu-1 --dry-run',
    ],
  }).action(async (flags: AgentFlags) => {
    // Limit heap growth before the agent's modules are imported, because importing them would already grow the heap.
    if (!flags.once) (await import('../../runtime/small-heap.js')).keepHeapSmall();
    const signal = stopSignal();
    const [{ agentCommand, openRepo }, { createLogger }] = await Promise.all([
      import('../commands/agent.js'),
      import('../../runtime/logger.js'),
    ]);
    const logger = createLogger('agent', flags.logLevel);
    exitWith(
      await agentCommand({
        ...flags,
        ...openRepo(flags, logger),
        namespace: flags.systemNamespace,
        intervalMs: flags.interval,
        logger,
        signal,
      }),
    );
  });
}
