import { setMaxListeners } from 'node:events';
import { Agent } from '../../agent/agent.js';
import { unsealing } from '../../agent/apply/unseal.js';
import { openStateDir } from '../../agent/desired/local-state.js';
import { dryRun, formatChanges } from '../../agent/dry-run/dry-run.js';
import { openAgentRemote } from '../../agent/gateway/open.js';
import { countEvents, describeAgent } from '../../agent/metrics.js';
import type { AgentOptions } from '../../agent/options.js';
import { EventRecorder } from '../../agent/report/event-recorder.js';
import type { AgentEvent } from '../../agent/report/events.js';
import { reportCapabilities } from '../../agent/report/first-report.js';
import { startResyncTimer } from '../../agent/resync-timer.js';
import { agentWebhook } from '../../agent/webhook.js';
import type { RepoFlags } from '../../fleet/credentials/flags.js';
import { remoteWithFallback } from '../../fleet/credentials/last-working.js';
import type { Remote } from '../../git/remote.js';
import { connect } from '../../kube/client.js';
import { systemClock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import { Trigger } from '../../runtime/trigger.js';
import type { CommitKeys } from '../../state/trust.js';
import { type CommitterFlags, committerFrom } from '../committer-flags.js';
import { type KeyFlags, keysFrom } from '../key-files.js';
import { logFailure } from '../log-failure.js';
import { Monitoring, metered } from '../monitoring.js';
import { type WebhookFlags, webhookSecretFrom } from '../webhook-flags.js';

export interface AgentCommandOptions extends CommitterFlags, WebhookFlags {
  readonly remote: Remote;
  readonly keys?: CommitKeys;
  readonly credentialProblem?: AgentOptions['credentialProblem'];
  readonly cluster: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace: string;
  readonly stateDir?: string;
  readonly intervalMs: number;
  readonly once?: boolean;
  readonly dryRun?: boolean;
  readonly reportCapabilities?: boolean;
  readonly adoptFleet?: string;
  readonly ageKeyFile?: string;
  readonly listen?: string;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

/** Reads the keys and opens `--repo`, which needs the signing key if it turns out to be a gateway. */
export function openRepo(
  flags: RepoFlags & KeyFlags & { readonly cluster: string },
  parent: Logger,
): Pick<AgentCommandOptions, 'remote' | 'credentialProblem' | 'keys'> {
  const { cluster } = flags;
  const logger = parent.child({ cluster });
  const keys = keysFrom(flags, 'agent', logger);
  const { remote, problem } = remoteWithFallback(flags, logger, (url, options) =>
    openAgentRemote(url, { ...options, cluster, signing: keys.signing }),
  );
  return { remote, credentialProblem: problem, keys };
}

/** Runs the agent, and returns the exit code. */
export async function agentCommand(command: AgentCommandOptions): Promise<number> {
  const { cluster, namespace, intervalMs, adoptFleet, stateDir, signal } = command;
  const logger = command.logger.child({ cluster });
  const clock = systemClock;
  const monitoring = await Monitoring.from(command, 'agent', clock);
  const remote = metered(command.remote, monitoring);
  const keys = { ...command.keys, committer: committerFrom(command) };
  const secret = monitoring && (await webhookSecretFrom(command));
  let kube, recorder, server;
  try {
    kube = connect({ kubeconfig: command.kubeconfig, context: command.context, clock });
    const options = {
      kube: unsealing(kube, command.ageKeyFile),
      ageKeyFile: command.ageKeyFile,
      remote,
      clock,
      logger,
      cluster,
      namespace,
      intervalMs,
      adoptFleet,
      keys,
    };
    const inspect = inspectionFor(command);
    if (inspect) return await inspect(options, signal);

    const localState = stateDir === undefined ? undefined : await openStateDir(stateDir, cluster);
    const events = (recorder = new EventRecorder(options));
    const count = monitoring && countEvents(monitoring.metrics);
    const onEvent = (event: AgentEvent): void => {
      events.record(event);
      count?.(event);
    };
    const pollTrigger = new Trigger(clock);
    const agent = new Agent({
      ...options,
      localState,
      onEvent,
      pollTrigger,
      credentialProblem: command.credentialProblem,
    });
    if (monitoring) describeAgent(monitoring.metrics, agent, clock);
    server = await monitoring?.serve(agent, logger, secret && [agentWebhook({ secret, logger }, cluster, pollTrigger)]);
    logger.info({ server: kube.server, repo: remote.url }, 'Starting the agent');
    if (!command.once) return await serve(agent, logger, signal);
    const failures = await agent.runOnce(signal);
    for (const failure of failures)
      logger.error({ failure }, 'The run of "agent --once" had a failure, so it exits with code 1');
    return failures.length > 0 ? 1 : 0;
  } catch (error) {
    logFailure(logger, error, signal, 'The agent has stopped');
    return 1;
  } finally {
    await Promise.all([server?.close(), recorder?.close()]);
    kube?.close();
  }
}

/** What to run instead of the agent, if the flags ask for something that writes nothing to the cluster. */
function inspectionFor(command: AgentCommandOptions): typeof printDryRun | undefined {
  if (command.dryRun) return printDryRun;
  return command.reportCapabilities ? printCapabilities : undefined;
}

async function printDryRun(options: AgentOptions, signal: AbortSignal): Promise<number> {
  setMaxListeners(0, signal);
  const changes = await dryRun(options, signal);
  process.stdout.write(formatChanges(changes));
  return changes.some(({ action }) => action === 'fail' || action === 'conflict') ? 1 : 0;
}

async function printCapabilities(options: AgentOptions, signal: AbortSignal): Promise<number> {
  await reportCapabilities(options, signal);
  process.stdout.write(`Reported the version and APIs of ${options.cluster}. The hub can now render its Charts.\n`);
  return 0;
}

async function serve(agent: Agent, logger: Logger, signal: AbortSignal): Promise<number> {
  const stopTimer = await startResyncTimer(() => agent.resync(), systemClock, logger);
  try {
    await agent.run(signal);
  } finally {
    await stopTimer();
  }
  logger.info('Stopped');
  return 0;
}
