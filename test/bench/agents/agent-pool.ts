import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { pino } from 'pino';
import { Agent } from '../../../src/agent/agent.js';
import type { AgentOptions } from '../../../src/agent/options.js';
import type { PublicKey, SigningKey } from '../../../src/crypto/ssh-keys.js';
import { systemClock as clock } from '../../../src/runtime/clock.js';
import { ModelCluster } from '../../simulation/model/cluster.js';

/** How long a cluster's controllers take to act on an apply, and so a Deployment to become healthy. */
const CONTROLLERS_AFTER_MS = 500;
const COMPACT_EVERY_MS = 60_000;
/**
 * The agents share one thread. With the default 15 seconds, their Leases would expire during the others' first syncs.
 */
const LEASE = { durationSeconds: 300, renewMs: 20_000 };

export interface Site {
  readonly name: string;
  readonly key: SigningKey;
}

function memberOf<Own extends Site>(site: Own) {
  const cluster = new ModelCluster({ clock, newId: randomUUID });
  const member = {
    ...site,
    cluster,
    /** How many applies the cluster has had. */
    applies: 0,
    stop: new AbortController(),
  };
  setMaxListeners(0, member.stop.signal);
  let timer: NodeJS.Timeout | undefined;
  cluster.onWrite(({ verb }) => {
    if (verb !== 'apply') return;
    member.applies++;
    timer ??= setTimeout(() => ((timer = undefined), cluster.settle()), CONTROLLERS_AFTER_MS).unref();
  });
  return member;
}

/** Real agents in this process, each with a model cluster, a signing key and connections of its own. */
export class AgentPool<Own extends Site = Site> {
  readonly members;
  /** What the agents logged as a warning or worse. */
  readonly warnings: string[] = [];
  #compaction?: NodeJS.Timeout;
  #running: Promise<void>[] = [];

  constructor(sites: readonly Own[]) {
    this.members = sites.map(memberOf);
  }

  /** Starts the agents `gapMs` apart. */
  start(remoteOf: (site: Own) => AgentOptions['remote'], hubKey: PublicKey, intervalMs: number, gapMs = 0): void {
    const logger = pino({ level: 'warn' }, { write: (line) => void this.warnings.push(JSON.parse(line).msg) });
    const common = { clock, logger, intervalMs, namespace: 'gitmada-system', lease: LEASE };
    this.#running = this.members.map(async (member, index) => {
      const { name, key, cluster, stop } = member;
      await clock.sleep(index * gapMs, stop.signal);
      const keys = { signing: () => key, hub: () => [hubKey] };
      const kube = cluster.api('agent');
      return new Agent({ ...common, kube, remote: remoteOf(member), cluster: name, keys }).run(stop.signal);
    });
    this.#compaction = setInterval(() => this.members.forEach(({ cluster }) => cluster.compact()), COMPACT_EVERY_MS);
  }

  async stop(): Promise<void> {
    clearInterval(this.#compaction);
    for (const { stop } of this.members) stop.abort();
    await Promise.all(this.#running);
  }
}
