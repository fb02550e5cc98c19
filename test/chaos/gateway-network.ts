import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { openRemote } from '../../src/git/open.js';
import { startProxy } from './proxy.js';

/** By daemon, its address. Replicas listen on one port, as pods do, so each needs an address of its own. */
const HUB_ADDRESSES = { hub: '127.0.0.2', 'second hub': '127.0.0.3', 'stray hub': '127.0.0.4' };
export const REPLICAS = ['hub', 'second hub'];
/** A hub that takes no part in the election, and so always believes that it is active. */
export const STRAY_HUB = 'stray hub';
/** The member whose API server holds the hubs' Lease, so that killing it disturbs the election too. */
const LEASE_HOLDER = 'a';
const LEASE = { namespace: 'kube-system', name: 'gitmada-hub' };

/** A load balancer at the gateway's URL, and a proxy before the git host that can refuse requests. */
export class GatewayNetwork {
  /** By hub: how many requests of signed-in agents it has answered. */
  answered = new Map();
  /** The hubs that the load balancer uses. */
  running = new Set();
  /** While set, the git host answers every request with this status. */
  hostStatus = undefined;
  refusedByHost = 0;
  /** Called with the commit of each report that a hub acknowledges without having pushed since it arrived. */
  onAcknowledged = undefined;
  #hubs = new WeakMap();
  #connections = 0;
  #pushes = 0;

  static async start(fleet) {
    const network = new GatewayNetwork();
    const { gateway, git, repo } = fleet.sandbox;
    const host = await startProxy({
      route: () => network.#toHost(git.port),
      onAnswer: ({ url }) => url.endsWith('/git-receive-pack') && network.#pushes++,
    });
    const balancer = await startProxy({
      port: gateway.port,
      route: ({ socket }) => network.#toHub(socket),
      onAnswer: (exchange) => network.#observe(exchange),
    });
    const repoUrl = repo.url.replace(`:${git.port}/`, `:${host.port}/`);
    // A cluster that leaves the gateway names that URL. The checks read the repository by its path, also during outages.
    const { main } = fleet.reader.remote;
    fleet.reader = new FleetReader(Object.assign(main, { open: () => openRemote(repo.path) }));
    return Object.assign(network, { fleet, gateway, repoUrl, cut: balancer.cut });
  }

  hubFlags(hub) {
    const flags = ['--repo', this.repoUrl, '--gateway', `${HUB_ADDRESSES[hub]}:${this.gateway.port}`];
    if (hub === STRAY_HUB) return flags;
    const { kubeconfig } = this.fleet.member(LEASE_HOLDER);
    const election = ['--lease', `${LEASE.namespace}/${LEASE.name}`, '--advertise-address', HUB_ADDRESSES[hub]];
    return [...flags, ...election, '--kubeconfig', kubeconfig];
  }

  /** The replica that the Lease names. Undefined while there is none, or the Lease cannot be read. */
  async leader() {
    const path = `/apis/coordination.k8s.io/v1/namespaces/${LEASE.namespace}/leases/${LEASE.name}`;
    const lease = await this.fleet.live(LEASE_HOLDER, path).catch(() => undefined);
    return REPLICAS.find((hub) => lease?.spec?.holderIdentity?.includes(HUB_ADDRESSES[hub]));
  }

  #toHost(port) {
    if (this.hostStatus === undefined) return { host: '127.0.0.1', port };
    this.refusedByHost++;
    return { status: this.hostStatus, headers: this.hostStatus === 429 ? { 'retry-after': '3' } : {} };
  }

  /** Like a Service, this picks a hub for each connection. */
  #toHub(socket) {
    const hubs = [...this.running];
    if (hubs.length === 0) return { status: 503 };
    if (!this.running.has(this.#hubs.get(socket))) this.#hubs.set(socket, hubs[this.#connections++ % hubs.length]);
    const hub = this.#hubs.get(socket);
    return { hub, pushes: this.#pushes, host: HUB_ADDRESSES[hub], port: this.gateway.port };
  }

  #observe({ target: { hub, pushes }, url, body, status, answer }) {
    if (status >= 300 || /\/(probe|sign-in)$/.test(url)) return;
    this.answered.set(hub, (this.answered.get(hub) ?? 0) + 1);
    if (
      pushes === this.#pushes &&
      url.endsWith('/git-receive-pack') &&
      answer.includes('ok refs/heads/gitmada/status/')
    )
      this.onAcknowledged?.(/ ([\da-f]{40}) refs\//.exec(body.toString('latin1', 0, 200))[1]);
  }
}
