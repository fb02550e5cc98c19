import { readdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { messageOf } from '../../api/diagnostics.js';
import { shellWord } from '../../base/shell.js';
import { UsageError } from '../../base/usage-error.js';
import { claimDirectory, clearDirectory, inspectDirectory, stopSupervisor } from '../../sandbox/directory.js';
import { type Nodes, resolveNodes } from '../../sandbox/nodes.js';
import { findPrograms } from '../../sandbox/programs.js';
import { MAX_MEMBERS } from '../../sandbox/sandbox.js';
import { type SandboxAccess, supervise, superviseDetached } from '../../sandbox/supervisor.js';
import { say } from '../output.js';

export interface SandboxUpOptions {
  readonly dir: string;
  readonly members: number;
  /** The number of nodes in each member. */
  readonly nodes: number;
  /** The CPU and memory of each node. */
  readonly cpu: string;
  readonly memory: string;
  readonly withoutKeys?: boolean;
  readonly gateway?: boolean;
  readonly foreground?: boolean;
}

export async function sandboxUp(options: SandboxUpOptions): Promise<void> {
  if (process.platform === 'win32') throw new Error('Kubernetes has no servers for Windows. Run the sandbox in WSL 2.');
  if (!Number.isInteger(options.members) || options.members < 1 || options.members > MAX_MEMBERS) {
    throw new UsageError(`--members must be a whole number from 1 to ${MAX_MEMBERS}, not ${options.members}.`);
  }
  const nodes = nodesFrom(options);
  const members = Array.from({ length: options.members }, (_, index) => ({ name: `member-${index + 1}`, nodes }));
  const dir = resolve(options.dir);
  await requireEmpty(dir);
  const programs = await findPrograms({ onProgress: say });
  // Check again: downloading the programs may have taken minutes.
  await requireEmpty(dir);

  const onReady = (access: SandboxAccess): void => {
    process.stdout.write(describe(access, dir, programs.kubectl));
    if (options.foreground) say('Press Ctrl-C to stop the sandbox and remove it.');
  };
  const start = options.foreground ? supervise : superviseDetached;
  await start(
    { dir, members, keys: !options.withoutKeys, gateway: options.gateway, programs },
    await claimDirectory(dir),
    {
      onProgress: say,
      onReady,
    },
  );
}

export async function sandboxDown(options: { readonly dir: string }): Promise<void> {
  const dir = resolve(options.dir);
  const state = await inspectDirectory(dir);
  if (state === 'empty') return say(`There is no sandbox in ${dir}.`);
  if (state === 'foreign') return say(`There is no sandbox in ${dir}. The files there were left alone.`);
  await stopSupervisor(dir);
  await clearDirectory(dir);
  say(state === 'running' ? `Stopped and removed the sandbox in ${dir}.` : `Removed the stopped sandbox in ${dir}.`);
  const kept = await readdir(dir).catch(() => []);
  if (kept.length > 0) say(`Kept what the sandbox did not make: ${kept.join(', ')}`);
}

function nodesFrom({ nodes: count, cpu, memory }: SandboxUpOptions): Required<Nodes> {
  try {
    return resolveNodes({ count, cpu, memory });
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}

async function requireEmpty(dir: string): Promise<void> {
  const refusal = {
    empty: undefined,
    running: `A sandbox is already running in ${dir}. Stop it with "${downCommand(dir)}", or choose another --dir.`,
    stopped: `${dir} holds a sandbox that is no longer running. Remove it with "${downCommand(dir)}".`,
    foreign: `${dir} is not empty and holds no sandbox. Choose a new or empty folder with --dir.`,
  }[await inspectDirectory(dir)];
  if (refusal) throw new Error(refusal);
}

function describe({ repo, gatewayUrl, hubRecipient, members }: SandboxAccess, dir: string, kubectl: string): string {
  const kubeconfig = members[0]?.kubeconfig ?? '';
  const keys = hubRecipient ? `Keys: ${join(dir, 'keys')}\nThe hub's age recipient, for SOPS: ${hubRecipient}\n` : '';
  return `The sandbox is up.

Clone URL: ${repo.cloneUrl}
${gatewayUrl ? `Gateway: ${gatewayUrl}\n` : ''}Kubeconfigs:
${members.map((member) => `  ${member.name}: ${member.kubeconfig}`).join('\n')}
${keys}Logs: ${join(dir, 'logs')}

Try:
  export GITMADA_REPO=${repo.url} GITMADA_TOKEN=${repo.token}
  gitmada get clusters
  git clone ${repo.cloneUrl} fleet
  # Push manifests and a PropagationPolicy from there, then:
  gitmada get bindings
  ${shellWord(kubectl)} --kubeconfig ${shellWord(kubeconfig)} get pods --all-namespaces
  ${downCommand(dir)}
`;
}

function downCommand(dir: string): string {
  return `gitmada sandbox down --dir ${shellWord(dir)}`;
}
