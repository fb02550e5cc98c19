import { hasErrors, messageOf } from '../../api/diagnostics.js';
import { UsageError } from '../../base/usage-error.js';
import type { RepoFlags } from '../../fleet/credentials/flags.js';
import { CommitStatusPoster } from '../../forge/commit-status.js';
import { withGitLabWebhooks } from '../../forge/gitlab-webhooks.js';
import { Hub } from '../../hub/hub.js';
import { HubMonitor } from '../../hub/metrics.js';
import { HubStopped } from '../../hub/read/consistency.js';
import { webhookRoute } from '../../hub/webhook.js';
import { systemClock as clock } from '../../runtime/clock.js';
import { createLogger } from '../../runtime/logger.js';
import { poll } from '../../runtime/poll.js';
import { stopSignal } from '../../runtime/stop-signal.js';
import { Trigger } from '../../runtime/trigger.js';
import { type CommitterFlags, committerFrom } from '../committer-flags.js';
import { remoteFrom } from '../environment.js';
import type { LoopFlags } from '../flags.js';
import { type ForgeFlags, forgeKindFrom, statusForgeFrom } from '../forge-flags.js';
import { type KeyFlags, keysFrom } from '../key-files.js';
import { Monitoring, metered } from '../monitoring.js';
import { type WebhookFlags, webhookSecretFrom } from '../webhook-flags.js';

export interface HubFlags
  extends RepoFlags, LoopFlags, KeyFlags, CommitterFlags, WebhookFlags, Omit<ForgeFlags, 'repo'> {
  readonly branch: string;
  readonly path: string;
  readonly recover?: boolean;
  readonly trustLedger?: string;
  readonly ageKeyFile?: string;
  readonly listen?: string;
}

export async function hub(flags: HubFlags): Promise<number> {
  const { branch, path, recover, once, interval: intervalMs } = flags;
  if (branch.startsWith('gitmada/'))
    throw new UsageError('--branch: the branches under gitmada/ hold state, not source.');
  if (/^refs\/|^$|\/$|[\s~^:?*[\\]/.test(branch))
    throw new UsageError('--branch: give the plain name of a branch, such as main.');
  if (path.split('/').includes('..') || path.includes('\\'))
    throw new UsageError('--path: give a folder from the top of the repository, such as fleets/prod.');
  const signal = stopSignal();
  const monitoring = await Monitoring.from(flags, 'hub', clock);
  const direct = metered(remoteFrom(flags), monitoring);
  const remote = (await forgeKindFrom(flags)) === 'gitlab' ? withGitLabWebhooks(direct) : direct;
  const logger = createLogger('hub', flags.logLevel);
  const ageKeyFile = flags.ageKeyFile ?? (process.env.SOPS_AGE_KEY_FILE || undefined);
  const hub = new Hub({
    remote,
    branch,
    path,
    recover,
    ageKeyFile,
    keys: { ...keysFrom(flags, 'hub', logger), committer: committerFrom(flags) },
    trustLedger: flags.trustLedger,
    clock,
    logger,
    intervalMs: once ? undefined : intervalMs,
  });
  const ended = new AbortController();
  const forgeSignal = AbortSignal.any([signal, ended.signal]);
  const forge = await statusForgeFrom(flags, forgeSignal);
  const statuses = forge && new CommitStatusPoster({ forge, branch, path, clock, logger, signal: forgeSignal });
  const alarm = new Trigger(clock);
  const monitor = monitoring && new HubMonitor(hub, monitoring, clock);
  const secret = monitor && (await webhookSecretFrom(flags));
  const routes = secret && [webhookRoute({ secret, branch, alarm, logger })];
  const server = monitor && (await monitoring.serve(monitor, logger, routes));
  logger.info({ repo: remote.url, branch, path, commitStatuses: forge !== undefined }, 'Starting the hub');
  try {
    if (once) {
      const { diagnostics } = await hub.step(signal);
      statuses?.observe(hub.view, diagnostics);
      await statuses?.flush();
      return hasErrors(diagnostics) ? 1 : 0;
    }
    void statuses?.run();
    const step = async (): Promise<number | undefined> => {
      const { wakeAt, diagnostics } = await (monitor ?? hub).step(signal);
      statuses?.observe(hub.view, diagnostics);
      return wakeAt === undefined ? undefined : wakeAt - clock.now();
    };
    const onError = (error: unknown, retryInMs: number): void => {
      if (error instanceof HubStopped) throw error;
      logger.error({ retryInMs }, messageOf(error));
    };
    await poll(step, { intervalMs, clock, signal, trigger: alarm, onError });
    logger.info('Stopped');
    return 0;
  } catch (error) {
    logger.error(signal.aborted ? 'Stopped before the run was complete' : messageOf(error));
    return 1;
  } finally {
    ended.abort();
    await server?.close();
  }
}
