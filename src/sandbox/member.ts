import { mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { clientAs, writeKubeconfig } from './access.js';
import type { ApiResponse } from './api-client.js';
import { type AuditEvent, readAuditLog } from './audit.js';
import { type ControlPlane, type ControlPlaneOptions, LocalControlPlane } from './control-plane.js';
import { type Kubelet, SimulatedKubelet } from './kubelet.js';
import { type Nodes, resolveNodes } from './nodes.js';
import { run } from './process.js';

export interface MemberOptions extends ControlPlaneOptions {
  readonly nodes?: Nodes;
  /** Provides the member's control plane. By default a new one is started in `dir`. Tests lease one from a pool. */
  readonly controlPlane?: (options: ControlPlaneOptions) => Promise<ControlPlane>;
}

/** A real control plane on loopback, with simulated nodes. */
export interface MemberCluster {
  readonly name: string;
  /** The path of a kubeconfig for the user `admin`, which `request` and `kubectl` also use. */
  readonly kubeconfig: string;
  /** The path of a kubeconfig for the user `gitmada-agent`, who is cluster-admin too. */
  readonly agentKubeconfig: string;
  readonly kubelet: Kubelet;
  /** Sends a request to the API server. See `ApiClient.request`. */
  request(method: string, path: string, body?: unknown, contentType?: string): Promise<ApiResponse>;
  /** Returns kubectl's stdout, or throws an error that holds its stderr. */
  kubectl(args: readonly string[], input?: string): Promise<string>;
  /** Every write request so far, oldest first. Restarts and wipes do not clear the list. */
  audit(): Promise<AuditEvent[]>;
  /** Kills the API server, and resolves when a new one is ready. */
  restartApiServer(): Promise<void>;
  /** Replaces the cluster with an empty one that has the same address, kubeconfigs and nodes. */
  wipe(): Promise<void>;
  /** Changes the number or capacity of the nodes. A field that is left out keeps its value. */
  setNodes(nodes: Nodes): Promise<void>;
  stop(): Promise<void>;
}

export async function startMember(options: MemberOptions): Promise<MemberCluster> {
  const { name, programs, controlPlane = (each) => LocalControlPlane.start(each) } = options;
  const dir = resolve(options.dir);
  let nodes = resolveNodes(options.nodes);
  await mkdir(dir, { recursive: true, mode: 0o700 });
  const plane = await controlPlane({ name, dir, programs });
  const admin = clientAs(plane.access, 'admin');
  const kubelet = new SimulatedKubelet(clientAs(plane.access, 'kubelet'));
  const disconnect = async (): Promise<void> => {
    await kubelet.stop();
    admin.disconnect();
  };
  const stop = (): Promise<void> => disconnect().finally(() => plane.stop());
  const [kubeconfig, agentKubeconfig] = await Promise.all([
    writeKubeconfig({ name, dir }, plane.access, 'admin'),
    writeKubeconfig({ name, dir }, plane.access, 'agent'),
    kubelet.start(nodes),
  ]).catch(async (error: unknown) => {
    await stop();
    throw error;
  });

  // Changes run one at a time, so that a stop in the middle of a restart leaves no server running.
  let last: Promise<unknown> = Promise.resolve();
  let stopped: Promise<void> | undefined;
  const enqueue = (change: () => Promise<void>): Promise<void> => {
    if (stopped) return Promise.reject(new Error(`Member ${name} has been stopped. Start a new one.`));
    const done = last.then(change);
    last = done.catch(() => undefined);
    return done;
  };

  return {
    name,
    kubeconfig,
    agentKubeconfig,
    kubelet,
    request: (method, path, body, contentType) => admin.request(method, path, body, contentType),
    kubectl: (args, input) =>
      run(programs.kubectl, [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(dir, 'kubectl-cache')}`, ...args], {
        input,
        env: { ...process.env, KUBERC: 'off' },
      }),
    audit: () => readAuditLog(plane.auditLog),
    restartApiServer: () => enqueue(() => plane.restartApiServer()),
    wipe: () =>
      enqueue(async () => {
        await disconnect();
        await plane.wipe();
        await kubelet.start(nodes);
      }),
    setNodes: (changes) => enqueue(() => kubelet.setNodes((nodes = resolveNodes(changes, nodes)))),
    stop: () => (stopped ??= enqueue(stop)),
  };
}
