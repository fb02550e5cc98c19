import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { AGENT_BINDING, type ApiServerAccess, USERS, clientAs, tokenAuthFile, writeKubeconfig } from './access.js';
import { auditPolicy } from './audit.js';
import { type Ports, reservePorts } from './ports.js';
import { type Daemon, startDaemon, waitUntilReady } from './process.js';
import type { Programs } from './programs.js';

type Server = Exclude<keyof Programs, 'kubectl'>;

export interface ControlPlaneOptions {
  readonly name: string;
  /** Holds the control plane's data, credentials and logs. Created if missing, and left in place by `stop`. */
  readonly dir: string;
  readonly programs: Programs;
}

/** The running etcd, API server, controller manager and scheduler of one member cluster. */
export interface ControlPlane {
  readonly access: ApiServerAccess;
  /** The path of the API server's audit log. */
  readonly auditLog: string;
  /** Kills the API server, and resolves when a new one is ready. */
  restartApiServer(): Promise<void>;
  /** Restarts every server on an empty etcd. */
  wipe(): Promise<void>;
  stop(): Promise<void>;
}

/** A control plane whose four servers are child processes of this process. */
export class LocalControlPlane implements ControlPlane {
  readonly auditLog: string;
  readonly etcdUrl: string;
  readonly #options: ControlPlaneOptions;
  readonly #ports: Ports;
  readonly #secret = randomBytes(24).toString('hex');
  readonly #daemons = new Map<Server, Daemon>();
  /** The API server generates its certificate when it first starts. */
  #certificate = '';

  private constructor(options: ControlPlaneOptions, ports: Ports) {
    this.#options = options;
    this.#ports = ports;
    this.auditLog = this.#path('audit.log');
    this.etcdUrl = `http://127.0.0.1:${ports.etcdClient}`;
  }

  /** Resolves when the cluster admits pods. After a failed start, no server is left running. */
  static async start(options: ControlPlaneOptions): Promise<LocalControlPlane> {
    const plane = new LocalControlPlane(options, await reservePorts());
    try {
      await plane.#writeConfiguration();
      await plane.wipe();
      return plane;
    } catch (error) {
      await plane.stop();
      throw error;
    }
  }

  get access(): ApiServerAccess {
    return { url: `https://127.0.0.1:${this.#ports.apiServer}`, certificate: this.#certificate, secret: this.#secret };
  }

  async wipe(): Promise<void> {
    await this.#kill(...this.#daemons.keys());
    await rm(this.#path('etcd'), { recursive: true, force: true });
    this.#run('etcd', this.#etcdFlags());
    await this.restartApiServer();
    await this.#authorizeAgent();
    await this.startControllers();
  }

  async restartApiServer(): Promise<void> {
    await this.#kill('kube-apiserver');
    this.#run('kube-apiserver', this.#apiServerFlags());
    await this.#waitFor('/readyz');
  }

  /** Starts the controller manager and the scheduler. */
  async startControllers(): Promise<void> {
    this.#run('kube-controller-manager', [...(await this.#clientFlags('controllers')), ...this.#controllerFlags()]);
    this.#run('kube-scheduler', await this.#clientFlags('scheduler'));
    // The API server admits no pod until the controllers have created the default ServiceAccount.
    await this.#waitFor('/api/v1/namespaces/default/serviceaccounts/default');
  }

  stopControllers(): Promise<void> {
    return this.#kill('kube-controller-manager', 'kube-scheduler');
  }

  async stop(): Promise<void> {
    await this.#kill(...this.#daemons.keys());
    this.#ports.release();
  }

  /** Writes the files that stay the same through restarts and wipes. */
  async #writeConfiguration(): Promise<void> {
    await mkdir(this.#options.dir, { recursive: true, mode: 0o700 });
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    await this.#write('service-account.key', privateKey.export({ type: 'sec1', format: 'pem' }).toString());
    await this.#write('tokens.csv', tokenAuthFile(this.#secret));
    await this.#write('audit-policy.json', JSON.stringify(auditPolicy([USERS.admin, USERS.agent])));
    await this.#write('audit.log', '');
  }

  async #authorizeAgent(): Promise<void> {
    const client = clientAs(this.access, 'admin');
    await client
      .expect('POST', `/apis/${AGENT_BINDING.apiVersion}/clusterrolebindings`, AGENT_BINDING)
      .finally(() => client.disconnect());
  }

  /** Uses SIGKILL, because no data needs saving, and on SIGTERM the API server waits a minute for its watchers. */
  async #kill(...servers: Server[]): Promise<void> {
    await Promise.all(servers.map(async (server) => this.#daemons.get(server)?.stop('SIGKILL')));
    for (const server of servers) this.#daemons.delete(server);
  }

  async #waitFor(path: string): Promise<void> {
    const daemons = [...this.#daemons].map(
      ([server, daemon]) => [`${server} of ${this.#options.name}`, daemon] as const,
    );
    await waitUntilReady(Object.fromEntries(daemons), async () => {
      this.#certificate = await readFile(this.#path('certs/apiserver.crt'), 'utf8');
      const client = clientAs(this.access, 'admin');
      const { status } = await client.request('GET', path).finally(() => client.disconnect());
      return status === 200;
    });
  }

  #run(server: Server, flags: readonly string[]): void {
    // Most of the user's environment is left out: etcd takes settings from ETCD_*, and every server obeys HTTPS_PROXY.
    const env = {
      PATH: process.env.PATH,
      HOME: this.#options.dir,
      // These two let the caller trade memory and parallelism for less CPU time.
      GOGC: process.env.GOGC,
      GOMAXPROCS: process.env.GOMAXPROCS,
      ...(process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }),
    };
    const logFile = this.#path(`${server}.log`);
    this.#daemons.set(server, startDaemon(this.#options.programs[server], flags, { logFile, env }));
  }

  #etcdFlags(): string[] {
    const peer = `http://127.0.0.1:${this.#ports.etcdPeer}`;
    return [
      `--data-dir=${this.#path('etcd')}`,
      `--listen-client-urls=${this.etcdUrl}`,
      `--advertise-client-urls=${this.etcdUrl}`,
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
      `--etcd-servers=${this.etcdUrl}`,
      `--cert-dir=${this.#path('certs')}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      `--secure-port=${this.#ports.apiServer}`,
      '--endpoint-reconciler-type=none',
      // With Service IPs on loopback, a call to an admission webhook's Service never leaves this machine.
      '--service-cluster-ip-range=127.96.0.0/16',
      `--token-auth-file=${this.#path('tokens.csv')}`,
      '--authorization-mode=RBAC',
      '--service-account-issuer=https://kubernetes.default.svc',
      `--service-account-key-file=${this.#path('service-account.key')}`,
      `--service-account-signing-key-file=${this.#path('service-account.key')}`,
      `--audit-policy-file=${this.#path('audit-policy.json')}`,
      `--audit-log-path=${this.auditLog}`,
      '--audit-log-maxsize=500',
      '--audit-log-maxbackup=1',
      // This plugin taints new nodes as not ready. Only the node lifecycle controller, which is off, removes the taint.
      '--disable-admission-plugins=TaintNodesByCondition',
      '--allow-privileged',
      '--profiling=false',
    ];
  }

  #controllerFlags(): string[] {
    return [
      // Simulated nodes send no heartbeats, so the node lifecycle controller would evict their pods. They attach no
      // volumes either, so the attach-detach controller would wake ten times a second for nothing.
      '--controllers=*,-nodelifecycle,-attachdetach',
      `--service-account-private-key-file=${this.#path('service-account.key')}`,
      `--root-ca-file=${this.#path('certs/apiserver.crt')}`,
      // Without this flag, the controller manager creates a folder under /usr/libexec.
      `--flex-volume-plugin-dir=${this.#path('volume-plugins')}`,
    ];
  }

  async #clientFlags(role: 'controllers' | 'scheduler'): Promise<string[]> {
    return [
      `--kubeconfig=${await writeKubeconfig(this.#options, this.access, role)}`,
      '--leader-elect=false',
      '--secure-port=0',
      '--kube-api-qps=500',
      '--kube-api-burst=1000',
    ];
  }

  #path(file: string): string {
    return join(this.#options.dir, file);
  }

  #write(file: string, content: string): Promise<void> {
    return writeFile(this.#path(file), content, { mode: 0o600 });
  }
}
