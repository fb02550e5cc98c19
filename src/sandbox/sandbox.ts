import { randomBytes } from 'node:crypto';
import { mkdir, rm } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join, resolve } from 'node:path';
import pMap from 'p-map';
import { API_VERSIONS } from '../api/kubernetes/well-known.js';
import { stringifyYaml } from '../base/yaml/index.js';
import { builtScript } from './built-script.js';
import { type GitServer, startGitServer } from './git-server.js';
import { type SandboxKeys, issueKeys } from './keys.js';
import { type MemberCluster, type MemberOptions, startMember } from './member.js';
import { type Nodes, resolveNodes } from './nodes.js';
import { reservePorts } from './ports.js';
import { type Daemon, environmentWithout, startDaemon } from './process.js';
import { type Programs, findPrograms } from './programs.js';
import { cloneWorkingCopy } from './working-copy.js';

export interface SandboxMember {
  readonly name: string;
  readonly nodes?: Nodes;
  /** The labels of the member's Cluster in the repository. */
  readonly labels?: Readonly<Record<string, string>>;
}

export interface SandboxOptions {
  /** Created if missing, and left in place by `stop`. */
  readonly dir: string;
  readonly members: readonly SandboxMember[];
  /** How often the hub and the agents poll. Default `1s`. */
  readonly interval?: string;
  /** Whether to start the hub and the agents. Both default to true. */
  readonly start?: { readonly hub?: boolean; readonly agents?: boolean };
  /** Whether the hub and each agent get a signing key and an age key. Default true. */
  readonly keys?: boolean;
  /** Whether the hub serves a gateway, which `fleet.yaml` names. The agents then get no git token. Needs `keys`. */
  readonly gateway?: boolean;
  /** The paths of etcd and the Kubernetes programs. Default: the result of `findPrograms`. */
  readonly programs?: Programs;
  /** Provides each member's control plane. By default a new one is started. */
  readonly controlPlane?: MemberOptions['controlPlane'];
  /** Provides the git server. Default: `startGitServer`. */
  readonly gitServer?: typeof startGitServer;
  /** Cancels a start that is under way. */
  readonly signal?: AbortSignal;
  readonly onProgress?: (message: string) => void;
}

export interface SandboxRepository {
  readonly url: string;
  /** The bare repository on disk. */
  readonly path: string;
  readonly token: string;
  /** The URL with the token in it. */
  readonly cloneUrl: string;
}

export interface SandboxGateway {
  readonly url: string;
  /** Reserved until the sandbox stops, so that a hub that was killed can be started on it again. */
  readonly port: number;
}

/** A fleet on loopback: members, a git server, a hub and an agent per member. */
export interface Sandbox {
  readonly dir: string;
  readonly repo: SandboxRepository;
  readonly git: GitServer;
  readonly keys: SandboxKeys | undefined;
  readonly gateway: SandboxGateway | undefined;
  readonly members: MemberCluster[];
  member(name: string): MemberCluster;
  /** The hub that was started last, whether or not it is still running. */
  readonly hub: Daemon | undefined;
  agent(name: string): Daemon | undefined;
  /** Starts another hub, and leaves earlier ones running. `args` follow the default flags, and so override them. */
  startHub(args?: readonly string[], env?: NodeJS.ProcessEnv): Daemon;
  startAgent(name: string, args?: readonly string[], env?: NodeJS.ProcessEnv): Daemon;
  stop(): Promise<void>;
}

/** The folders that a sandbox creates inside its own folder. */
export const SANDBOX_FOLDERS = ['members', 'git', 'agents', 'keys', 'logs'] as const;
export const MAX_MEMBERS = 100;

/** Resolves when the members are ready and the hub and agents are spawned. It does not wait for a first reconcile. */
export async function startSandbox(options: SandboxOptions): Promise<Sandbox> {
  checkOptions(options);
  const { interval = '1s', start = {}, gitServer = startGitServer, onProgress } = options;
  const dir = resolve(options.dir);
  const programs = options.programs ?? (await findPrograms({ onProgress }));
  for (const folder of SANDBOX_FOLDERS) await mkdir(join(dir, folder), { recursive: true, mode: 0o700 });

  const token = randomBytes(16).toString('hex');
  const git = await gitServer({ root: join(dir, 'git'), token });
  let gateway: ReservedGateway | undefined;
  const members = new Map<string, MemberCluster>();
  const daemons: { readonly role: string; readonly daemon: Daemon }[] = [];
  let stopped: Promise<void> | undefined;
  const stopAll = async (): Promise<void> => {
    await Promise.all(daemons.map(({ daemon }) => daemon.stop('SIGKILL')));
    await Promise.all([git.stop(), ...[...members.values()].map((member) => member.stop())]);
    gateway?.release();
  };

  const member = (name: string): MemberCluster => {
    const found = members.get(name);
    if (!found)
      throw new Error(`The sandbox has no member "${name}". Its members are: ${[...members.keys()].join(', ')}.`);
    return found;
  };
  const latest = (role: string): Daemon | undefined => daemons.findLast((entry) => entry.role === role)?.daemon;
  const spawnRole = (role: string, args: readonly string[], env?: NodeJS.ProcessEnv): Daemon => {
    if (stopped) throw new Error('The sandbox has been stopped. Start a new one.');
    // Each process gets its own log file, because two hubs, or two agents of one member, may run at once.
    const earlier = daemons.filter((entry) => entry.role === role).length;
    const daemon = startDaemon(process.execPath, [builtScript('cli/main.js'), ...args], {
      logFile: join(dir, 'logs', earlier === 0 ? `${role}.log` : `${role}.${earlier + 1}.log`),
      // The user's GITMADA_* variables are left out, because they point at the user's real fleet.
      env: { ...environmentWithout('GITMADA_'), ...env },
    });
    daemons.push({ role, daemon });
    return daemon;
  };

  try {
    const names = options.members.map(({ name }) => name);
    const keys = options.keys === false ? undefined : await issueKeys(join(dir, 'keys'), names);
    if (options.gateway) gateway = await reserveGateway();
    const files = { ...clusterFiles(options.members, keys), ...fleetFile(gateway) };
    const repo = await createFleetRepository(git, token, join(dir, 'git', 'seed'), files);
    await startMembers({ ...options, dir }, programs, members);
    const login = { GITMADA_TOKEN: token };
    const sandbox: Sandbox = {
      dir,
      repo,
      git,
      keys,
      gateway,
      members: names.map(member),
      member,
      get hub() {
        return latest('hub');
      },
      agent: (name) => latest(`agent-${name}`),
      startHub(args = [], env) {
        const own = ['--repo', repo.url, '--interval', interval, ...(keys?.hub.flags ?? [])];
        if (gateway) own.push('--gateway', `127.0.0.1:${gateway.port}`);
        return spawnRole('hub', ['hub', ...own, ...args], { ...login, ...env });
      },
      startAgent(name, args = [], env) {
        const own = ['--repo', (gateway ?? repo).url, '--interval', interval, '--cluster', name];
        own.push('--kubeconfig', member(name).agentKubeconfig, '--state-dir', join(dir, 'agents', name));
        own.push(...(keys?.agents.get(name)?.flags ?? []));
        return spawnRole(`agent-${name}`, ['agent', ...own, ...args], { ...(!gateway && login), ...env });
      },
      stop: () => (stopped ??= stopAll()),
    };
    if (start.hub ?? true) sandbox.startHub();
    if (start.agents ?? true) for (const { name } of options.members) sandbox.startAgent(name);
    return sandbox;
  } catch (error) {
    await stopAll();
    throw error;
  }
}

interface ReservedGateway extends SandboxGateway {
  release(): void;
}

async function reserveGateway(): Promise<ReservedGateway> {
  const ports = await reservePorts();
  const port = ports.apiServer;
  return { url: `http://127.0.0.1:${port}`, port, release: () => ports.release() };
}

function checkOptions({ members, gateway, keys }: SandboxOptions): void {
  if (gateway && keys === false)
    throw new Error('A sandbox with a gateway needs keys, because agents sign in with them.');
  if (members.length > MAX_MEMBERS) throw new Error(`A sandbox has at most ${MAX_MEMBERS} members.`);
  const seen = new Set<string>();
  for (const { name, nodes } of members) {
    if (!/^[a-z0-9]([-a-z0-9]{0,46}[a-z0-9])?$/.test(name)) {
      throw new Error(`"${name}" cannot name a member. Use up to 48 lowercase letters, digits and inner hyphens.`);
    }
    if (seen.has(name)) throw new Error(`Two members are named "${name}". Rename one.`);
    seen.add(name);
    resolveNodes(nodes);
  }
}

/** Starts only a few members at a time, because an API server that is starved of CPU during startup exits. */
async function startMembers(
  options: SandboxOptions,
  programs: Programs,
  started: Map<string, MemberCluster>,
): Promise<void> {
  const failures: unknown[] = [];
  const start = async ({ name, nodes }: SandboxMember): Promise<void> => {
    if (failures.length > 0) return;
    options.signal?.throwIfAborted();
    options.onProgress?.(`Starting ${name}`);
    const dir = join(options.dir, 'members', name);
    started.set(name, await startMember({ name, nodes, programs, dir, controlPlane: options.controlPlane }));
    options.onProgress?.(`${name} is ready`);
  };
  // A failure is rethrown only after every start under way has ended, so that the caller can stop all started members.
  await pMap(options.members, (member) => start(member).catch((error: unknown) => failures.push(error)), {
    concurrency: availableParallelism() + 1,
  });
  if (failures.length > 0) throw failures[0];
}

async function createFleetRepository(
  git: GitServer,
  token: string,
  scratch: string,
  files: Readonly<Record<string, string>>,
): Promise<SandboxRepository> {
  const { url, path } = await git.createRepository('fleet');
  const cloneUrl = Object.assign(new URL(url), { username: 'sandbox', password: token }).href;
  const copy = await cloneWorkingCopy(cloneUrl, scratch);
  await copy.commit('Add the clusters', files);
  await rm(scratch, { recursive: true });
  return { url, path, token, cloneUrl };
}

function fleetFile(gateway: SandboxGateway | undefined): Record<string, string> {
  if (!gateway) return {};
  const fleet = { apiVersion: API_VERSIONS.gitmada, kind: 'Fleet', metadata: { name: 'fleet' } };
  return { 'fleet.yaml': stringifyYaml({ ...fleet, spec: { gateway: gateway.url } }) };
}

function clusterFiles(members: readonly SandboxMember[], keys: SandboxKeys | undefined): Record<string, string> {
  const files = members.map(({ name, labels }) => {
    const cluster = {
      apiVersion: 'cluster.karmada.io/v1alpha1',
      kind: 'Cluster',
      metadata: { name, labels, annotations: keys?.agents.get(name)?.annotations },
      spec: { syncMode: 'Pull' },
    };
    return [`clusters/${name}.yaml`, stringifyYaml(cluster)] as const;
  });
  return Object.fromEntries(files);
}
