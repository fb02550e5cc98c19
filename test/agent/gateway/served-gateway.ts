// The hub's real HTTP server over a repository in memory, and real agents on a model cluster, in real time.
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { pino } from 'pino';
import type { TestContext } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { openAgentRemote } from '../../../src/agent/gateway/open.js';
import { tipsIn } from '../../../src/agent/gateway/tips.js';
import { generateSigningKey, parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { GatewayServer } from '../../../src/gateway/http/server.js';
import { Network } from '../../../src/net/network.js';
import { systemClock as clock } from '../../../src/runtime/clock.js';
import { statusRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import { encodeWork } from '../../../src/state/work-file.js';
import { ModelCluster } from '../../simulation/model/cluster.js';
import { MemoryRepository } from '../../simulation/model/repository.js';
import { configMap } from '../../support/manifests.js';
import { workBranchIn } from '../work-branch.js';

export const newKey = () => parseSigningKey(generateSigningKey('test').privateText);

/** Serves the cluster `a`. `ca` is for the agents, and `certificate` makes the server itself speak TLS. */
export async function servedGateway(
  { onTestFinished }: Pick<TestContext, 'onTestFinished'>,
  { heartbeatSeconds = 8, ca = undefined, certificate = undefined } = {},
) {
  const [repository, cluster] = [new MemoryRepository(), new ModelCluster({ clock, newId: randomUUID })];
  const [key, logger, listeners] = [newKey(), pino({ level: 'silent' }), new Set<() => void>()];
  const notify = () => [...listeners].forEach((listener) => listener());
  repository.onRef(notify);
  const heartbeats: { at: number; hasCurrentReport: boolean }[] = [];
  let keys = [key.publicKey];
  const service = {
    isReady: true,
    store: repository.store,
    keysOf: (name) => (name === 'a' ? keys : undefined),
    tipsOf: (name) => tipsIn(name, repository.refs),
    commitsOf: () => [...repository.refs.values()],
    watch: (_, listener) => (listeners.add(listener), () => listeners.delete(listener)),
    heartbeat: (_, { hasCurrentReport }) => void heartbeats.push({ at: clock.elapsed(), hasCurrentReport }),
    pushStatus: async (name, { to, objects }) => {
      for (const [oid, object] of objects) repository.store.adopt(oid, object);
      repository.setRef(statusRef(name), to);
      return { ok: true } as const;
    },
  };
  const requests: string[] = [];
  const observer = { onRequest: (target) => requests.push(target), onClosed: () => undefined };
  const common = {
    service,
    clock,
    logger,
    observer,
    host: '127.0.0.1',
    certificate: certificate && (() => certificate),
  };
  const listen = (port: number) => GatewayServer.start({ ...common, port, instance: 'test' });
  let server = await listen(0);
  onTestFinished(() => server.close());
  const { url } = server;
  const port = Number(new URL(url).port);

  const publish = workBranchIn(repository, clock);
  /** Publishes a ConfigMap with each of these values. */
  const release = (...values: string[]) => {
    const manifests = values.map((value, index) => configMap(`c${index}`, { value }, { namespace: 'default' }));
    const settings = { conflictResolution: 'Abort', preserveOnDeletion: false, suspended: false } as const;
    publish(
      manifests.map((manifest) => encodeWork({ manifest, ...settings })),
      { heartbeatSeconds },
      {},
    );
  };
  release('first');

  const open = (at = url, changes = {}) => {
    const network = new Network({ authorities: async () => ca });
    return openAgentRemote(at, { cluster: 'a', signing: () => key, network, ...changes });
  };
  const logs: string[] = [];
  const optionsFor = (at = url, changes = {}) => ({
    clock,
    logger: pino({}, { write: (line) => void logs.push(line) }),
    namespace: 'default',
    intervalMs: 10_000,
    cluster: 'a',
    remote: open(at),
    kube: cluster.api('agent'),
    keys: { signing: () => key },
    ...changes,
  });
  const startAgent = (...args: Parameters<typeof optionsFor>) => {
    const [agent, stop] = [new Agent(optionsFor(...args)), new AbortController()];
    setMaxListeners(0, stop.signal);
    const running = agent.run(stop.signal);
    onTestFinished(() => (stop.abort(), running));
    return agent;
  };

  return {
    ...{
      url,
      port,
      key,
      service,
      repository,
      cluster,
      heartbeats,
      requests,
      logs,
      release,
      open,
      optionsFor,
      startAgent,
    },
    listKeys: (...listed) => ((keys = listed.map(({ publicKey }) => publicKey)), notify()),
    stop: () => server.close(),
    restart: async () => void (await server.close(), (server = await listen(port))),
    /** The decision that the status branch reports on. */
    reported() {
      const commit = repository.refs.get(statusRef('a'));
      return commit && readReport(repository.store, commit).accepted?.sequence;
    },
  };
}
