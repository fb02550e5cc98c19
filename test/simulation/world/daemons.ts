// The product's two daemons, wired as src/cli/commands wires them.
import { Agent } from '../../../src/agent/agent.js';
import { unsealing } from '../../../src/agent/apply/unseal.js';
import type { LocalState } from '../../../src/agent/desired/local-state.js';
import type { AgentOptions } from '../../../src/agent/options.js';
import type { GitObject } from '../../../src/git/objects/codec.js';
import { Hub } from '../../../src/hub/hub.js';
import { HubStopped } from '../../../src/hub/read/consistency.js';
import type { Logger } from '../../../src/runtime/logger.js';
import { poll } from '../../../src/runtime/poll.js';
import { Trigger } from '../../../src/runtime/trigger.js';
import type { CommitKeys } from '../../../src/state/trust.js';
import { loadDelays } from '../loading/slow-loads.js';
import type { MemoryRepository } from '../model/repository.js';
import type { Process } from '../runtime/process.js';
import { MINUTE, SECOND } from '../runtime/scheduler.js';
import { probeOf } from './gateway/link.js';
import { Host } from './host.js';
import { signingKeyOf } from './keys.js';
import { gitLink, kubeLink, openLink } from './links.js';
import { notificationsOf } from './notifier.js';
import type { Site } from './site.js';
import { GATEWAY_URL } from './source-files.js';
import type { World } from './world.js';

/** Intervals, heartbeats and the Lease are all some ten times the defaults, so that less time goes on idle polls. */
const INTERVAL_MS = MINUTE;
export const LEASE = { durationSeconds: 180, renewMs: 55 * SECOND };
export const AGENT_NAMESPACE = 'gitmada-system';

function loggerOf(host: Host, fields: object[] = []): Logger {
  const log = (...parts: unknown[]) => host.world.log(host.name, [...fields, ...parts]);
  const child = (more: object) => loggerOf(host, [...fields, more]);
  return { debug: log, info: log, warn: log, error: log, child } as unknown as Logger;
}

function keysOf({ isSigned }: World, owner: string): CommitKeys | undefined {
  const hubKeys = () => [signingKeyOf('hub').publicKey];
  return isSigned ? { signing: () => signingKeyOf(owner), hub: hubKeys } : undefined;
}

/** Delays the first load of each commit by `host.loadMs`. The result tells when the last long load that has ended began. */
function slowLoadsOf(host: Host, { clock }: Process): { lastLongSince: number } {
  const loads = { lastLongSince: -Infinity };
  const delays = new Map<string, Promise<void> | undefined>();
  const wait = async (commit: string, ms: number) => {
    const since = clock.elapsed();
    await clock.sleep(ms);
    delays.set(commit, undefined);
    if (ms > INTERVAL_MS) loads.lastLongSince = since;
    host.world.count('slow loads');
  };
  loadDelays.set(clock, (commit) => {
    if (!delays.has(commit)) delays.set(commit, host.loadMs > 0 ? wait(commit, host.loadMs) : undefined);
    return delays.get(commit);
  });
  return loads;
}

/** Starts a hub and plays its operator: a hub that exits is restarted, and after a second exit with --recover. */
export function startHub(world: World, name: string): Host {
  let stops = 0;
  let sendWebhook: () => void;
  for (const repository of world.history.setup.webhooks ? world.repositories : [])
    repository.onRef(({ ref }) => /heads\/(main|gitmada\/status)/.test(ref) && sendWebhook?.());

  return new Host(world, name, async (process, host) => {
    const { clock, stopping } = process;
    const { signal } = stopping;
    const logger = loggerOf(host);
    const trigger = new Trigger(clock);
    const loads = slowLoadsOf(host, process);
    const hub = new Hub({
      remote: gitLink(host, process, world.repository),
      branch: 'main',
      path: '.',
      recover: stops > 1,
      ageKeyFile: world.hasSecrets ? 'hub' : undefined,
      keys: keysOf(world, 'hub'),
      intervalMs: INTERVAL_MS,
      wake: (minDelayMs) => trigger.fire(minDelayMs),
      ...(world.ingress && {
        gateway: { isStandby: world.history.setup.twoHubs, probe: probeOf(host, process) },
        signal,
      }),
      clock,
      logger,
    });
    world.ingress?.add(host, process, hub);
    const remote = hub.withinBudget(gitLink(host, process, world.repository));
    const shared = { remote, keys: keysOf(world, 'hub'), logger };
    const notifications = world.history.setup.notifier && notificationsOf(host, process, shared);
    const notifying = notifications?.run(signal);
    sendWebhook = () => process.after(host.latency(), () => (hub.expectPush(), trigger.fire(5 * SECOND)));
    const step = async () => {
      const startedAt = clock.elapsed();
      const hadSource = hub.view?.ledger?.source !== undefined;
      const { wakeAt, diagnostics } = await hub.step(signal);
      if (hadSource && loads.lastLongSince >= startedAt) world.emit('step-spanned-load', name);
      notifications?.observe(hub, diagnostics, startedAt);
      world.isHubStuck = diagnostics.some(({ code }) => code === 'SourceRefused') && (stops > 1 || !hub.view.ledger);
      // A gateway's hub may hear from its agents for a minute, and only then stop.
      if (!world.isHubStuck && (!world.ingress || clock.elapsed() > 2 * MINUTE)) stops = 0;
      return wakeAt === undefined ? undefined : wakeAt - clock.now();
    };
    const onError = (error: Error) => {
      if (error instanceof HubStopped) throw error;
      logger.error(error.message);
    };
    await poll(step, { intervalMs: INTERVAL_MS, clock, signal, trigger, onError }).catch((error) => {
      logger.error(error.message);
      world.count('hubs that stopped for a recovery');
      world.lastChangeAt = world.scheduler.now;
      stops++;
    });
    if (!notifying) return;
    process.stopping.abort();
    await notifying;
  });
}

/** The agent's state folder on its pod's volume. A save is atomic, and a crash may come before or after it. */
function stateDirOf(process: Process, id: string, disk: Site['disks'], onSave: () => void): LocalState {
  const io = () => new Promise<void>((resolve) => process.after(2, resolve));
  return {
    async load(store) {
      await io();
      const saved = disk.get(id);
      for (const { type, data } of saved?.objects ?? []) store.write(type, data);
      return saved?.commit;
    },
    async save(store, commit) {
      onSave();
      const objects: GitObject[] = [...store.reachable([commit])].map((oid) => store.read(oid));
      await io();
      disk.set(id, { commit, objects });
    },
  };
}

/** How an agent differs from the cluster's first one. */
interface Variation {
  /** The pod whose state volume it shares. */
  readonly volume?: string;
  readonly repository?: MemoryRepository;
  readonly change?: (options: AgentOptions) => Partial<AgentOptions>;
}

export function startAgent(world: World, site: Site, name: string, variation: Variation = {}): Host {
  const { volume = name, repository, change } = variation;
  const onSave = () => world.emit('saving', name, site);
  return new Host(world, name, (process, host) => {
    const options: AgentOptions = {
      kube: unsealing(kubeLink(host, process, site), site.name),
      ageKeyFile: site.name,
      remote: repository
        ? gitLink(host, process, repository)
        : openLink(host, process, site.home === 'gateway' ? GATEWAY_URL : world.stateRepository.url),
      clock: process.clock,
      logger: loggerOf(host),
      cluster: site.name,
      namespace: AGENT_NAMESPACE,
      intervalMs: INTERVAL_MS,
      lease: LEASE,
      keys: keysOf(world, site.name),
      localState: world.history.setup.stateDir ? stateDirOf(process, volume, site.disks, onSave) : undefined,
      onEvent: ({ reason, message }) => world.log(name, [`Event ${reason}: ${message}`]),
    };
    const agent = new Agent({ ...options, ...change?.(options) });
    site.agents.set(name, agent);
    site.resyncs.set(name, () => process.after(0, () => agent.resync()));
    return agent.run(process.stopping.signal);
  });
}
