import { hasErrors } from '../../api/diagnostics.js';
import { UsageError } from '../../base/usage-error.js';
import type { RepoFlags } from '../../fleet/credentials/flags.js';
import { remoteFrom } from '../../fleet/credentials/remotes.js';
import { networkFrom } from '../../fleet/credentials/resolver.js';
import { CommitStatusPoster } from '../../forge/commit-status.js';
import { type ForgeFlags, forgeKindFrom, statusForgeFrom } from '../../forge/from-flags.js';
import { withGitLabWebhooks } from '../../forge/gitlab-webhooks.js';
import type { Remote } from '../../git/remote.js';
import { Hub } from '../../hub/hub.js';
import { HubMonitor } from '../../hub/metrics.js';
import { HubStopped } from '../../hub/read/consistency.js';
import { webhookRoute } from '../../hub/webhook.js';
import { hubFilesIn } from '../../notify/delivery/hub-files.js';
import { postThrough } from '../../notify/delivery/post.js';
import { notificationMetrics } from '../../notify/metrics.js';
import { Notifications } from '../../notify/notifications.js';
import { systemClock as clock } from '../../runtime/clock.js';
import type { HttpServer } from '../../runtime/http-server.js';
import { type Logger, createLogger } from '../../runtime/logger.js';
import { poll } from '../../runtime/poll.js';
import { stopSignal } from '../../runtime/stop-signal.js';
import { Trigger } from '../../runtime/trigger.js';
import type { CommitKeys } from '../../state/trust.js';
import { type CommitterFlags, committerFrom } from '../committer-flags.js';
import type { LoopFlags } from '../flags.js';
import { type GatewayFlags, GatewayPort } from '../gateway.js';
import { type KeyFlags, keysFrom } from '../key-files.js';
import { logFailure } from '../log-failure.js';
import { Monitoring, metered } from '../monitoring.js';
import { type WebhookFlags, webhookSecretFrom } from '../webhook-flags.js';

export interface HubFlags
  extends RepoFlags, LoopFlags, KeyFlags, CommitterFlags, WebhookFlags, GatewayFlags, Omit<ForgeFlags, 'repo'> {
  readonly branch: string;
  readonly path: string;
  readonly recover?: boolean;
  readonly trustLedger?: string;
  readonly ageKeyFile?: string;
  readonly notifierDir?: string;
  readonly listen?: string;
}

export async function hub(flags: HubFlags): Promise<number> {
  const { branch, path, once, interval: intervalMs } = flags;
  checkSourceFlags(flags);
  const signal = stopSignal();
  const monitoring = await Monitoring.from(flags, 'hub', clock);
  const plain = remoteFrom(flags);
  const direct = metered(plain, monitoring);
  const remote = (await forgeKindFrom(flags)) === 'gitlab' ? withGitLabWebhooks(direct) : direct;
  const logger = createLogger('hub', flags.logLevel);
  const port = GatewayPort.from(flags, logger, monitoring?.metrics);
  const keys = { ...keysFrom(flags, 'hub', logger), committer: committerFrom(flags) };
  const trigger = new Trigger(clock);
  const ended = new AbortController();
  const whileRunning = AbortSignal.any([signal, ended.signal]);
  const hub = createHub(flags, { remote, keys, logger }, trigger, whileRunning);
  // A metered request counts as progress of the hub's step, and would hide a hung step from /healthz.
  const notifications = createNotifications(flags, { remote: hub.withinBudget(plain), keys, logger }, monitoring);
  const forge = await statusForgeFrom(flags, whileRunning);
  const statuses = forge && new CommitStatusPoster({ forge, branch, path, clock, logger, signal: whileRunning });
  const monitor = monitoring && new HubMonitor(hub, monitoring, clock);
  const servers = await startServers(flags, { hub, monitoring, monitor, port, trigger, logger });
  logger.info({ repo: remote.url, branch, path, commitStatuses: forge !== undefined }, 'Starting the hub');
  let notifying: Promise<void> | undefined;
  try {
    if (once) {
      const { diagnostics } = await hub.step(signal);
      statuses?.observe(hub.view, diagnostics);
      notifications.observe(hub, diagnostics, clock.elapsed());
      await Promise.all([statuses?.flush(), notifications.flush(signal)]);
      return hasErrors(diagnostics) ? 1 : 0;
    }
    notifying = notifications.run(whileRunning);
    await keepDeciding({ hub, monitor, statuses, notifications, logger }, { intervalMs, clock, signal, trigger });
    logger.info('Stopped');
    return 0;
  } catch (error) {
    logFailure(logger, error, signal, 'The hub has stopped');
    return 1;
  } finally {
    ended.abort();
    await Promise.all([...servers.map((server) => server.close()), notifying]);
  }
}

interface Listening {
  readonly hub: Hub;
  readonly monitoring?: Monitoring;
  readonly monitor?: HubMonitor;
  readonly port?: GatewayPort;
  readonly trigger: Trigger;
  readonly logger: Logger;
}

/** Opens the ports of `--listen` and `--gateway`. Both take the forge's webhook. */
async function startServers(flags: HubFlags, listening: Listening): Promise<HttpServer[]> {
  const { hub, monitoring, monitor, port, trigger, logger } = listening;
  const secret = (monitor ?? port) && (await webhookSecretFrom(flags));
  const onPush = (): void => hub.expectPush();
  const webhook = secret && webhookRoute({ secret, branch: flags.branch, trigger, logger, onPush });
  const servers = monitoring && monitor ? [await monitoring.serve(monitor, logger, webhook && [webhook])] : [];
  if (!port || !hub.gateway) return servers;
  try {
    return [...servers, await port.serve({ service: hub.gateway, source: () => hub.view?.source, webhook })];
  } catch (error) {
    // An open port would keep the process alive.
    await servers[0]?.close();
    throw error;
  }
}

interface Shared {
  readonly remote: Remote;
  readonly keys: CommitKeys;
  readonly logger: Logger;
}

function createNotifications(flags: HubFlags, shared: Shared, monitoring: Monitoring | undefined): Notifications {
  const notifications: Notifications = new Notifications({
    ...shared,
    clock,
    post: postThrough(networkFrom(flags, process.env)),
    files: flags.notifierDir === undefined ? undefined : hubFilesIn(flags.notifierDir),
    isOnce: flags.once ?? false,
    onResult: monitoring && notificationMetrics(monitoring.metrics, () => notifications.state),
  });
  return notifications;
}

function createHub(flags: HubFlags, { remote, keys, logger }: Shared, trigger: Trigger, signal: AbortSignal): Hub {
  const { branch, path, recover, once, interval: intervalMs } = flags;
  const ageKeyFile = flags.ageKeyFile ?? (process.env.SOPS_AGE_KEY_FILE || undefined);
  return new Hub({
    remote,
    branch,
    path,
    recover,
    ageKeyFile,
    keys,
    trustLedger: flags.trustLedger,
    clock,
    logger,
    intervalMs: once ? undefined : intervalMs,
    signal,
    wake: once ? undefined : (minDelayMs?: number): void => trigger.fire(minDelayMs),
    gateway: flags.gateway === undefined ? undefined : {},
  });
}

function checkSourceFlags({ branch, path }: HubFlags): void {
  if (branch.startsWith('gitmada/'))
    throw new UsageError('--branch: the branches under gitmada/ hold state, not source.');
  if (/^refs\/|^$|\/$|[\s~^:?*[\\]/.test(branch))
    throw new UsageError('--branch: give the plain name of a branch, such as main.');
  if (path.split('/').includes('..') || path.includes('\\'))
    throw new UsageError('--path: give a folder from the top of the repository, such as fleets/prod.');
}

/**
 * Runs one hub step (read git, decide, push) on every poll, until the signal aborts. A failed step is retried, unless
 * it throws HubStopped, which ends the process.
 */
async function keepDeciding(
  {
    hub,
    monitor,
    statuses,
    notifications,
    logger,
  }: { hub: Hub; monitor?: HubMonitor; statuses?: CommitStatusPoster; notifications: Notifications; logger: Logger },
  options: Omit<Parameters<typeof poll>[1], 'onError'>,
): Promise<void> {
  void statuses?.run();
  const step = async (): Promise<number | undefined> => {
    const startedAt = clock.elapsed();
    const { wakeAt, diagnostics } = await (monitor ?? hub).step(options.signal);
    statuses?.observe(hub.view, diagnostics);
    notifications.observe(hub, diagnostics, startedAt);
    return wakeAt === undefined ? undefined : wakeAt - clock.now();
  };
  const onError = (err: unknown, retryInMs: number): void => {
    if (err instanceof HubStopped) throw err;
    logger.error({ err, retryInMs }, 'A step of the hub failed, and will be retried');
  };
  await poll(step, { ...options, onError });
}
