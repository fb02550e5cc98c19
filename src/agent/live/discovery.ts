import type { ClusterStatus } from '../../api/source/cluster.js';
import { groupBy } from '../../base/collections.js';
import { compareText } from '../../base/json.js';
import type { KubeApi } from '../../kube/api.js';
import { Catalog } from '../../kube/catalog.js';
import { TIMED_OUT, waitAtMost } from '../../runtime/timeout.js';
import type { AgentOptions } from '../options.js';

const REFRESH_PERIOD_MS = 60_000;
/** A pass waits this long for discovery, which an aggregated API server that hangs can hold up. */
const LONGEST_WAIT_MS = 1000;

/** The cluster's Kubernetes version, and the kinds that it serves. */
export interface ClusterDiscovery {
  readonly catalog: Catalog;
  readonly status: ClusterStatus;
}

export async function discoverCluster(kube: KubeApi, earlier?: ClusterDiscovery): Promise<ClusterDiscovery> {
  const [kubernetesVersion, discovery] = await Promise.all([kube.version(), kube.discover()]);
  const catalog = new Catalog(discovery, earlier?.catalog, kubernetesVersion);
  const apiEnablements = [...groupBy(catalog.types, ({ apiVersion }) => apiVersion)]
    .sort(([a], [b]) => compareText(a, b))
    .map(([groupVersion, types]) => ({
      groupVersion,
      resources: types.map(({ plural, kind }) => ({ name: plural, kind })).sort((a, b) => compareText(a.name, b.name)),
    }));
  return { catalog, status: { kubernetesVersion, apiEnablements } };
}

/** Repeats API discovery once a minute, or when asked to. */
export class DiscoveryCache {
  last: ClusterDiscovery | undefined;
  #dueAt = -Infinity;
  #isRunning = false;

  /** `onLate` is called when a discovery ends that `get` has stopped waiting for. */
  constructor(
    private readonly kube: KubeApi,
    private readonly options: Pick<AgentOptions, 'clock' | 'logger'>,
    private readonly onLate: () => void,
  ) {}

  get isRunning(): boolean {
    return this.#isRunning;
  }

  msUntilDue(): number {
    return this.#isRunning ? Infinity : this.#dueAt - this.options.clock.elapsed();
  }

  expire(): void {
    this.#dueAt = -Infinity;
  }

  /** If discovery fails or is slow, this returns the last result. It throws only if there is none. */
  async get({ refresh }: { refresh: boolean }): Promise<ClusterDiscovery> {
    if (!this.last) return this.#discover();
    if (refresh) this.expire();
    if (this.msUntilDue() > 0) return this.last;
    const discovering = this.#discover();
    if ((await waitAtMost(LONGEST_WAIT_MS, this.options.clock, discovering)) === TIMED_OUT)
      void discovering.then(this.onLate);
    return this.last;
  }

  async #discover(): Promise<ClusterDiscovery> {
    const { clock, logger } = this.options;
    this.#isRunning = true;
    this.#dueAt = clock.elapsed() + REFRESH_PERIOD_MS;
    try {
      this.last = await discoverCluster(this.kube, this.last);
    } catch (err) {
      if (!this.last) throw err;
      logger.warn({ err }, "Cannot discover the cluster's APIs. The agent keeps using the last result");
    } finally {
      this.#isRunning = false;
    }
    return this.last;
  }
}
