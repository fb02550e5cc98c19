import { ALL_AGENT_FEATURES } from '../../api/protocol/agent-features.js';
import { VERSION } from '../../runtime/version.js';
import { workRef } from '../../state/refs.js';
import { describeMissingBranch } from '../desired/commit-acceptor.js';
import { PushedShares } from '../handlers/jobs/pushed-shares.js';
import { discoverCluster } from '../live/discovery.js';
import type { AgentOptions } from '../options.js';
import { StatusPublisher } from './publisher.js';

/**
 * Tells the hub the version and APIs of a cluster that has no agent yet, so that it can render Charts for a dry run. The
 * report accepts no commit, so the cluster still counts as never having reported, and cannot fall silent.
 */
export async function reportCapabilities(options: AgentOptions, signal: AbortSignal): Promise<void> {
  const { cluster, kube, remote } = options;
  if (!(await remote.listRefs([workRef(cluster)], signal)).has(workRef(cluster)))
    throw new Error(describeMissingBranch(options));
  const publisher = new StatusPublisher(options, new PushedShares(), () => undefined);
  const shown = await publisher.published(signal);
  if (shown?.accepted ?? shown?.refusal)
    throw new Error(
      `An agent has reported for cluster ${cluster}, so the hub knows its version and APIs. Go on without --report-capabilities.`,
    );
  const { status } = await discoverCluster(kube);
  const report = {
    cluster,
    agentVersion: VERSION,
    features: ALL_AGENT_FEATURES,
    status,
    works: new Map(),
    deletions: [],
  };
  await publisher.report(report, undefined, signal);
}
