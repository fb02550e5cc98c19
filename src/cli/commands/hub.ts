import { hasErrors } from '../../api/diagnostics.js';
import { UsageError } from '../../base/usage-error.js';
import { remoteFrom } from '../../fleet/credentials/remotes.js';
import { type ForgeFlags, forgeKindFrom, statusForgeFrom } from '../../forge/from-flags.js';
import { withGitLabWebhooks } from '../../forge/gitlab-webhooks.js';
import { GitError } from '../../git/errors.js';
import { Hub, type HubOptions } from '../../hub/hub.js';
import { HubMonitor } from '../../hub/metrics.js';
import { HubStopped } from '../../hub/read/consistency.js';
import { webhookRoute } from '../../hub/webhook.js';
import { backoff, jitter } from '../../runtime/backoff.js';
import { systemClock as clock } from '../../runtime/clock.js';
import type { Route } from '../../runtime/http-server.js';
import { type Logger, createLogger } from '../../runtime/logger.js';
import { type PollOptions, poll } from '../../runtime/poll.js';
import { stopSignal } from '../../runtime/stop-signal.js';
import { Trigger } from '../../runtime/trigger.js';
import { type AnnouncementFlags, Announcements } from '../announcements.js';
import { type CommitterFlags, committerFrom } from '../committer-flags.js';
import type { LoopFlags } from '../flags.js';
import { type GatewayFlags, GatewayPort } from '../gateway.js';
import { type DutyParts, HubDuties } from '../hub-duties.js';
import { type KeyFlags, keysFrom } from '../key-files.js';
import { type LeaseFlags, leaseFrom } from '../lease-flags.js';
import { logFailure } from '../log-failure.js';
import { Monitoring, metered } from '../monitoring.js';
import { type WebhookFlags, webhookSecretFrom } from '../webhook-flags.js';

export interface HubFlags
  extends
    AnnouncementFlags,
    LoopFlags,
    KeyFlags,
    CommitterFlags,
    WebhookFlags,
    GatewayFlags,
    LeaseFlags,
    Omit<ForgeFlags, 'repo'> {
  readonly recover?: boolean;
  readonly trustLedger?: string;
  readonly ageKeyFile?: string;
  readonly listen?: string;
}

export async function hub(flags: HubFlags): Promise<number> {
  const { branch, path, once } = flags;
  checkSourceFlags(flags);
  const signal = stopSignal();
  const monitoring = await Monitoring.from(flags, 'hub', clock);
  const plain = remoteFrom(flags);
  const direct = metered(plain, monitoring);
  const remote = (await forgeKindFrom(flags)) === 'gitlab' ? withGitLabWebhooks(direct) : direct;
  const logger = createLogger('hub', flags.logLevel);
  const metrics = monitoring?.metrics;
  const port = GatewayPort.from(flags, logger, metrics);
  const lease = leaseFrom(flags, port?.address.port);
  const keys = { ...keysFrom(flags, 'hub', logger), committer: committerFrom(flags) };
  const trigger = new Trigger(clock);
  const ended = new AbortController();
  const whileRunning = AbortSignal.any([signal, ended.signal]);
  const gateway = port && { isStandby: lease !== undefined, probe: port.probe };
  const hub = createHub(flags, { remote, keys, logger, gateway }, trigger, whileRunning);
  const forge = await statusForgeFrom(flags, whileRunning);
  // A metered request counts as progress of the hub's step, and would hide a hung step from /healthz.
  const announcements = new Announcements(flags, {
    hub,
    remote: hub.withinBudget(plain),
    forge,
    keys,
    metrics,
    logger,
  });
  const monitor = monitoring && new HubMonitor(hub, monitoring, clock);
  const webhook = (monitor ?? port) && (await webhookFor(hub, flags, trigger, logger));
  const parts = { hub, announcements, monitoring, monitor, port, lease, webhook, logger };
  const duties = once ? undefined : await HubDuties.start(parts);
  logger.info({ repo: remote.url, branch, path, commitStatuses: forge !== undefined }, 'Starting the hub');
  try {
    if (!duties) return await decideOnce(parts, signal);
    const loop = { intervalMs: flags.interval, retryMs: port && gatewayRetryMs, clock, signal: whileRunning, trigger };
    await keepDeciding(parts, duties, loop, ended);
    logger.info('Stopped');
    return 0;
  } catch (error) {
    logFailure(logger, error, signal, 'The hub has stopped');
    return 1;
  } finally {
    ended.abort();
    await duties?.close();
  }
}

/** Failovers and Jobs' claims wait for the next step, so a failed one is retried soon, whatever `--interval` is. */
function gatewayRetryMs(failures: number, error: unknown): number {
  // Some hosts ban a client that keeps sending a wrong token.
  const isOutage = error instanceof GitError && error.reason === 'Unreachable';
  return jitter(backoff(failures, 1000, isOutage ? 10_000 : 60_000), clock);
}

/** The forge's webhook, which the ports of `--listen` and `--gateway` both take. */
async function webhookFor(hub: Hub, flags: HubFlags, trigger: Trigger, logger: Logger): Promise<Route | undefined> {
  const secret = await webhookSecretFrom(flags);
  return secret && webhookRoute({ secret, branch: flags.branch, trigger, logger, onPush: () => hub.expectPush() });
}

function createHub(
  flags: HubFlags,
  parts: Pick<HubOptions, 'remote' | 'keys' | 'logger' | 'gateway'>,
  trigger: Trigger,
  signal: AbortSignal,
): Hub {
  const { branch, path, recover, once, interval: intervalMs } = flags;
  const ageKeyFile = flags.ageKeyFile ?? (process.env.SOPS_AGE_KEY_FILE || undefined);
  return new Hub({
    ...parts,
    branch,
    path,
    recover,
    ageKeyFile,
    trustLedger: flags.trustLedger,
    clock,
    intervalMs: once ? undefined : intervalMs,
    signal,
    wake: once ? undefined : (minDelayMs?: number): void => trigger.fire(minDelayMs),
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

async function decideOnce({ hub, announcements }: DutyParts, signal: AbortSignal): Promise<number> {
  const { diagnostics } = await hub.step(signal);
  await announcements.flush(diagnostics, signal);
  return hasErrors(diagnostics) ? 1 : 0;
}

/**
 * Runs one hub step (read git, decide, push) on every poll, until the signal aborts. A failed step is retried, unless
 * it throws HubStopped, which ends the process. So does a port that cannot be opened after an election.
 */
async function keepDeciding(
  { hub, monitor, announcements, logger }: DutyParts,
  duties: HubDuties,
  options: Omit<PollOptions, 'onError'>,
  ended: AbortController,
): Promise<void> {
  const step = async (): Promise<number | undefined> => {
    const announce = announcements.beforeStep();
    const { wakeAt, diagnostics } = await (monitor ?? hub).step(options.signal);
    announce(diagnostics);
    duties.joinElection(options.signal, (error) => ended.abort(error));
    return wakeAt === undefined ? undefined : wakeAt - clock.now();
  };
  const onError = (err: unknown, retryInMs: number): void => {
    if (err instanceof HubStopped) throw err;
    logger.error({ err, retryInMs }, 'A step of the hub failed, and will be retried');
  };
  await poll(step, { ...options, onError });
  ended.signal.throwIfAborted();
}
