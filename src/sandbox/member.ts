import { join, resolve } from 'node:path';
import type { ApiResponse } from './api-client.js';
import type { AuditEvent } from './audit.js';
import { ControlPlane } from './control-plane.js';
import { type Kubelet, SimulatedKubelet } from './kubelet.js';
import { type Nodes, resolveNodes } from './nodes.js';
import { reservePorts } from './ports.js';
import { run } from './process.js';
import type { Programs } from './programs.js';

export type { AuditEvent, Nodes };

export interface MemberOptions {
  readonly name: string;
  /** For this member alone: its data, credentials and logs. Created if missing, and left in place by `stop`. */
  readonly dir: string;
  readonly programs: Programs;
  readonly nodes?: Nodes;
}

/** A real control plane on loopback, with simulated nodes. */
export interface MemberCluster {
  readonly name: string;
  /** The path of a kubeconfig for the user `admin`, as whom `request` and `kubectl` act. */
  readonly kubeconfig: string;
  /** The path of a kubeconfig for the user `gitmada-agent`, who is cluster-admin too. */
  readonly agentKubeconfig: string;
  readonly kubelet: Kubelet;
  /** A string body is sent as it is, any other as JSON. A PATCH is a merge patch unless `contentType` says otherwise. */
  request(method: string, path: string, body?: unknown, contentType?: string): Promise<ApiResponse>;
  /** Gives stdout, or fails with stderr. */
  kubectl(args: readonly string[], input?: string): Promise<string>;
  /** Every write request so far, oldest first, through restarts and wipes. */
  audit(): Promise<AuditEvent[]>;
  /** Kills the API server, and resolves when a new one is ready. */
  restartApiServer(): Promise<void>;
  /** Replaces the cluster with an empty one that has the same address, kubeconfigs and nodes. */
  wipe(): Promise<void>;
  /** Changes the fields given, and keeps the others. */
  setNodes(nodes: Nodes): Promise<void>;
  stop(): Promise<void>;
}

export async function startMember(options: MemberOptions): Promise<MemberCluster> {
  const { name, programs } = options;
  const dir = resolve(options.dir);
  let nodes = resolveNodes(options.nodes);
  const ports = await reservePorts();
  const plane = new ControlPlane({ name, dir, programs, ports });
  let kubelet: SimulatedKubelet;
  try {
    await plane.prepare();
    await plane.start();
    kubelet = new SimulatedKubelet(plane.client('kubelet'));
    await kubelet.start(nodes);
  } catch (error) {
    await plane.stop();
    ports.release();
    throw error;
  }

  const admin = plane.client('admin');
  const kubeconfig = plane.kubeconfig('admin');
  const halt = async (): Promise<void> => {
    await kubelet.stop();
    await plane.stop();
    admin.disconnect();
  };
  // Changes take turns, so that a stop in the middle of a restart leaves nothing running.
  let last: Promise<unknown> = Promise.resolve();
  let stopped: Promise<void> | undefined;
  const inTurn = (change: () => Promise<void>): Promise<void> => {
    if (stopped) return Promise.reject(new Error(`${name} has been stopped.`));
    const done = last.then(change);
    last = done.catch(() => undefined);
    return done;
  };

  return {
    name,
    kubeconfig,
    agentKubeconfig: plane.kubeconfig('agent'),
    kubelet,
    request: (method, path, body, contentType) => admin.request(method, path, body, contentType),
    kubectl: (args, input) =>
      run(programs.kubectl, [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(dir, 'kubectl-cache')}`, ...args], {
        input,
        env: { ...process.env, KUBERC: 'off' },
      }),
    audit: () => plane.audit(),
    restartApiServer: () => inTurn(() => plane.restartApiServer()),
    wipe: () =>
      inTurn(async () => {
        await halt();
        await plane.start();
        await kubelet.start(nodes);
      }),
    setNodes: (changes) => inTurn(() => kubelet.setNodes((nodes = resolveNodes(changes, nodes)))),
    stop: () => (stopped ??= inTurn(() => halt().finally(() => ports.release()))),
  };
}
