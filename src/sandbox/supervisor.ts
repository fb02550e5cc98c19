import { fork } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { FleetReader } from '../fleet/fleet-reader.js';
import { openRemote } from '../git/open.js';
import { builtScript } from './built-script.js';
import { SUPERVISOR_LOG, clearDirectory } from './directory.js';
import { type Daemon, waitUntilReady } from './process.js';
import { type Sandbox, type SandboxOptions, type SandboxRepository, startSandbox } from './sandbox.js';

export type SupervisorPlan = Pick<SandboxOptions, 'dir' | 'members' | 'keys' | 'gateway' | 'programs'>;

/** The addresses and credentials that `sandbox up` prints. */
export interface SandboxAccess {
  readonly repo: SandboxRepository;
  readonly gatewayUrl?: string;
  /** The public key that SOPS files are encrypted to. */
  readonly hubRecipient?: string;
  readonly members: readonly { readonly name: string; readonly kubeconfig: string }[];
}

export interface SupervisorEvents {
  readonly onProgress: (message: string) => void;
  readonly onReady: (access: SandboxAccess) => void;
}

export type SupervisorMessage = { progress: string } | { ready: SandboxAccess } | { error: string };

/** The file descriptor on which a background supervisor inherits the control pipe that `claimDirectory` opened. */
export const INHERITED_CONTROL = 3;

const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Runs a sandbox in this process until a signal, `sandbox down` or `stopping` ends it, then removes its files. */
export async function supervise(
  plan: SupervisorPlan,
  control: number,
  { onProgress, onReady }: SupervisorEvents,
  stopping = new AbortController(),
): Promise<void> {
  const { signal } = stopping;
  const stop = (): void => stopping.abort();
  const pipe = new Socket({ fd: control, readable: true, writable: false }).on('data', stop);
  for (const name of STOP_SIGNALS) process.on(name, stop);
  let sandbox: Sandbox | undefined;
  try {
    sandbox = await startSandbox({ ...plan, signal, onProgress });
    onProgress('Waiting for the hub and the agents');
    await waitForReports(sandbox, signal);
    if (signal.aborted) return;
    const members = sandbox.members.map(({ name, kubeconfig }) => ({ name, kubeconfig }));
    onReady({
      repo: sandbox.repo,
      gatewayUrl: sandbox.gateway?.url,
      hubRecipient: sandbox.keys?.hub.recipient,
      members,
    });
    await once(signal, 'abort');
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await sandbox?.stop();
    await clearDirectory(plan.dir);
    for (const name of STOP_SIGNALS) process.off(name, stop);
    pipe.destroy();
  }
}

/**
 * Runs `supervise` in a background process, and resolves when the sandbox is ready. From then on that process outlives
 * this one. Before then, it stops if this process exits.
 */
export function superviseDetached(plan: SupervisorPlan, control: number, events: SupervisorEvents): Promise<void> {
  const logFile = join(plan.dir, SUPERVISOR_LOG);
  const log = openSync(logFile, 'a', 0o600);
  const child = fork(builtScript('sandbox/supervisor-main.js'), [JSON.stringify(plan)], {
    detached: true,
    execArgv: [],
    stdio: ['ignore', log, log, control, 'ipc'],
  });
  closeSync(log);
  closeSync(control);
  return new Promise((resolve, reject) => {
    let failure: string | undefined;
    child.on('message', (message: SupervisorMessage) => {
      if ('progress' in message) return events.onProgress(message.progress);
      if ('error' in message) return void (failure = message.error);
      events.onReady(message.ready);
      child.disconnect();
      child.unref();
      resolve();
    });
    child.on('error', reject).on('close', (code) => {
      const unexplained =
        code === 0
          ? 'The sandbox was stopped while starting.'
          : `The sandbox's process exited unexpectedly. See ${logFile}.`;
      reject(new Error(failure ?? unexplained));
    });
  });
}

/** Waits until every agent's report is in git, which shows that the hub, git and the agents all work. */
async function waitForReports(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
  const names = sandbox.members.map(({ name }) => name);
  const daemons = [['The hub', sandbox.hub], ...names.map((name) => [`The agent of ${name}`, sandbox.agent(name)])];
  const reader = new FleetReader(openRemote(sandbox.repo.path));
  await waitUntilReady(Object.fromEntries(daemons) as Record<string, Daemon>, async () => {
    if (signal.aborted) return true;
    const { reports } = await reader.read();
    return names.every((name) => reports.has(name));
  });
}
