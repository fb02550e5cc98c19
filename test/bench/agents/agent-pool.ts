import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { pino } from 'pino';
import { Agent } from '../../../src/agent/agent.js';
import { type PublicKey, generateSigningKey, parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { openRemote } from '../../../src/git/open.js';
import { systemClock as clock } from '../../../src/runtime/clock.js';
import { ModelCluster } from '../../simulation/model/cluster.js';

const CONTROLLERS_EVERY_MS = 500;
const COMPACT_EVERY_MS = 60_000;
/**
 * The agents share one thread. With the default 15 seconds, their Leases would expire during the others' first syncs.
 */
const LEASE = { durationSeconds: 300, renewMs: 20_000 };

/** Real agents in this process, each with a model cluster, a signing key and connections of its own. */
export class AgentPool {
  readonly members;
  /** What the agents logged as a warning or worse. */
  readonly warnings: string[] = [];
  readonly #stop = new AbortController();
  #running: Promise<void>[] = [];

  constructor(size: number) {
    setMaxListeners(0, this.#stop.signal);
    this.members = Array.from({ length: size }, (_, index) => ({
      name: `edge-${String(index + 1).padStart(3, '0')}`,
      key: parseSigningKey(generateSigningKey('agent').privateText),
      cluster: new ModelCluster({ clock, newId: randomUUID }),
      /** How many applies the cluster has had. */
      applies: 0,
    }));
    for (const member of this.members)
      member.cluster.onWrite(({ verb }) => (member.applies += Number(verb === 'apply')));
  }

  /** Starts all agents at once. */
  start(url: string, token: string, hubKey: PublicKey, intervalMs: number): void {
    const logger = pino({ level: 'warn' }, { write: (line) => void this.warnings.push(JSON.parse(line).msg) });
    const common = { clock, logger, intervalMs, namespace: 'gitmada-system', lease: LEASE };
    const agents = this.members.map(({ name, key, cluster }) => {
      const remote = openRemote(url, { token: async () => token });
      const keys = { signing: () => key, hub: () => [hubKey] };
      const kube = cluster.api('agent');
      return new Agent({ ...common, kube, remote, cluster: name, keys });
    });
    this.#running = [
      ...agents.map((agent) => agent.run(this.#stop.signal)),
      this.#every(CONTROLLERS_EVERY_MS, (cluster) => cluster.settle()),
      this.#every(COMPACT_EVERY_MS, (cluster) => cluster.compact()),
    ];
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    await Promise.all(this.#running);
  }

  async #every(ms: number, work: (cluster: ModelCluster) => unknown): Promise<void> {
    const { signal } = this.#stop;
    for (; !signal.aborted; await clock.sleep(ms, signal)) for (const { cluster } of this.members) work(cluster);
  }
}
