import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { stringifyYaml } from '../base/yaml/index.js';
import { ApiClient } from './api-client.js';
import { type AuditEvent, auditPolicy, readAuditLog } from './audit.js';
import type { Ports } from './ports.js';
import { type Daemon, startDaemon, waitUntilReady } from './process.js';
import type { Programs } from './programs.js';

/** All are cluster-admin. They differ so that the audit log says who did what. */
export const USERS = {
  admin: 'admin',
  agent: 'gitmada-agent',
  kubelet: 'sandbox-kubelet',
  controllers: 'system:kube-controller-manager',
  scheduler: 'system:kube-scheduler',
} as const;

type Role = keyof typeof USERS;
type Server = Exclude<keyof Programs, 'kubectl'>;

const ROLES = Object.keys(USERS) as Role[];

export interface ControlPlaneOptions {
  readonly name: string;
  readonly dir: string;
  readonly programs: Programs;
  readonly ports: Ports;
}

/** The four servers of one member, and their files. */
export class ControlPlane {
  readonly #options: ControlPlaneOptions;
  readonly #url: string;
  readonly #secret = randomBytes(24).toString('hex');
  readonly #daemons = new Map<Server, Daemon>();
  #certificate = '';

  constructor(options: ControlPlaneOptions) {
    this.#options = options;
    this.#url = `https://127.0.0.1:${options.ports.apiServer}`;
  }

  kubeconfig(role: Role): string {
    return this.#path(`${role}.kubeconfig`);
  }

  /** Only once it has started, since the API server makes its own certificate. */
  client(role: Role): ApiClient {
    return new ApiClient(this.#url, this.#certificate, this.#token(role));
  }

  audit(): Promise<AuditEvent[]> {
    return readAuditLog(this.#path('audit.log'));
  }

  /** Writes what stays the same through restarts and wipes. */
  async prepare(): Promise<void> {
    await mkdir(this.#options.dir, { recursive: true, mode: 0o700 });
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const tokens = ROLES.map((role) => `${this.#token(role)},${USERS[role]},${role},system:masters\n`);
    await this.#write('service-account.key', privateKey.export({ type: 'sec1', format: 'pem' }).toString());
    await this.#write('tokens.csv', tokens.join(''));
    await this.#write('audit-policy.json', JSON.stringify(auditPolicy([USERS.admin, USERS.agent])));
    await this.#write('audit.log', '');
  }

  /** Starts every server, on an empty etcd. */
  async start(): Promise<void> {
    await rm(this.#path('etcd'), { recursive: true, force: true });
    this.#run('etcd', this.#etcdFlags());
    await this.#startApiServer();
    for (const role of ROLES) await this.#write(`${role}.kubeconfig`, this.#kubeconfigText(role));
    this.#run('kube-controller-manager', this.#controllerManagerFlags());
    this.#run('kube-scheduler', this.#clientFlags('scheduler'));
    // No pod is admitted before the controllers have made this account.
    await this.#waitFor('/api/v1/namespaces/default/serviceaccounts/default');
  }

  async restartApiServer(): Promise<void> {
    await this.#daemons.get('kube-apiserver')?.stop('SIGKILL');
    await this.#startApiServer();
  }

  /** By SIGKILL: there is nothing to save, and on SIGTERM the API server waits a minute for its watchers. */
  async stop(): Promise<void> {
    await Promise.all([...this.#daemons.values()].map((daemon) => daemon.stop('SIGKILL')));
    this.#daemons.clear();
  }

  async #startApiServer(): Promise<void> {
    this.#run('kube-apiserver', this.#apiServerFlags());
    await this.#waitFor('/readyz');
  }

  async #waitFor(path: string): Promise<void> {
    const daemons = [...this.#daemons].map(
      ([server, daemon]) => [`${server} of ${this.#options.name}`, daemon] as const,
    );
    await waitUntilReady(Object.fromEntries(daemons), async () => {
      this.#certificate = await readFile(this.#path('certs/apiserver.crt'), 'utf8');
      const client = this.client('admin');
      const { status } = await client.request('GET', path).finally(() => client.disconnect());
      return status === 200;
    });
  }

  #run(server: Server, flags: readonly string[]): void {
    // The user's variables stay out: etcd reads ETCD_*, and all of them honour proxies.
    const env = {
      PATH: process.env.PATH,
      HOME: this.#options.dir,
      ...(process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }),
    };
    const logFile = this.#path(`${server}.log`);
    this.#daemons.set(server, startDaemon(this.#options.programs[server], flags, { logFile, env }));
  }

  #etcdFlags(): string[] {
    const client = `http://127.0.0.1:${this.#options.ports.etcdClient}`;
    const peer = `http://127.0.0.1:${this.#options.ports.etcdPeer}`;
    return [
      `--data-dir=${this.#path('etcd')}`,
      `--listen-client-urls=${client}`,
      `--advertise-client-urls=${client}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
      '--unsafe-no-fsync',
      '--logger=zap',
      '--log-level=error',
    ];
  }

  #apiServerFlags(): string[] {
    return [
      `--etcd-servers=http://127.0.0.1:${this.#options.ports.etcdClient}`,
      `--cert-dir=${this.#path('certs')}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      `--secure-port=${this.#options.ports.apiServer}`,
      '--endpoint-reconciler-type=none',
      // A webhook that names a Service is then dialled on this machine, not on the network around it.
      '--service-cluster-ip-range=127.96.0.0/16',
      `--token-auth-file=${this.#path('tokens.csv')}`,
      '--authorization-mode=RBAC',
      '--service-account-issuer=https://kubernetes.default.svc',
      `--service-account-key-file=${this.#path('service-account.key')}`,
      `--service-account-signing-key-file=${this.#path('service-account.key')}`,
      `--audit-policy-file=${this.#path('audit-policy.json')}`,
      `--audit-log-path=${this.#path('audit.log')}`,
      '--audit-log-maxsize=500',
      '--audit-log-maxbackup=1',
      // It taints new nodes as not ready, and only the node lifecycle controller would lift that.
      '--disable-admission-plugins=TaintNodesByCondition',
      '--allow-privileged',
      '--enable-priority-and-fairness=false',
      '--profiling=false',
    ];
  }

  #controllerManagerFlags(): string[] {
    return [
      ...this.#clientFlags('controllers'),
      // Simulated nodes send no heartbeats, so that controller would evict their pods.
      '--controllers=*,-node-lifecycle-controller',
      `--service-account-private-key-file=${this.#path('service-account.key')}`,
      `--root-ca-file=${this.#path('certs/apiserver.crt')}`,
      // By default it creates a folder under /usr/libexec.
      `--flex-volume-plugin-dir=${this.#path('volume-plugins')}`,
    ];
  }

  #clientFlags(role: Role): string[] {
    return [
      `--kubeconfig=${this.kubeconfig(role)}`,
      '--leader-elect=false',
      '--secure-port=0',
      '--kube-api-qps=500',
      '--kube-api-burst=1000',
    ];
  }

  #kubeconfigText(role: Role): string {
    const { name } = this.#options;
    const user = `${USERS[role]}@${name}`;
    const authority = Buffer.from(this.#certificate).toString('base64');
    const kubeconfig = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name, cluster: { server: this.#url, 'certificate-authority-data': authority } }],
      users: [{ name: user, user: { token: this.#token(role) } }],
      contexts: [{ name, context: { cluster: name, user } }],
      'current-context': name,
    };
    return stringifyYaml(kubeconfig);
  }

  #token(role: Role): string {
    return `${role}-${this.#secret}`;
  }

  #path(file: string): string {
    return join(this.#options.dir, file);
  }

  #write(file: string, content: string): Promise<void> {
    return writeFile(this.#path(file), content, { mode: 0o600 });
  }
}
