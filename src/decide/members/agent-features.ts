import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Member } from '../../api/ledger/ledger.js';
import { ALL_AGENT_FEATURES, type AgentFeature, hasFeature } from '../../api/protocol/agent-features.js';
import type { Report } from '../../api/protocol/report.js';
import { mayHaveHadWorks } from './members.js';

/** What the hub knows about the features of the members' agents. */
export interface AgentSupport {
  /** For each feature, the clusters whose agents have reported without it. */
  readonly lacking: ReadonlyMap<AgentFeature, ClusterSet>;
  /** Clusters that have had an agent, but whose report is missing or cannot be read. */
  readonly unknown: ClusterSet;
}

/**
 * A report from before a recovery or a new join counts too, since the agent is most likely still the same. A cluster
 * that has never reported is taken to have a current agent, or its first sync would need a second round.
 */
export function agentSupportOf(
  members: ReadonlyMap<string, Member>,
  reports: ReadonlyMap<string, Report>,
): AgentSupport {
  const all = ClusterSet.of(members.keys());
  const without = (feature: AgentFeature): ClusterSet =>
    all.filter((name) => {
      const report = reports.get(name);
      return report !== undefined && !hasFeature(report, feature);
    });
  return {
    lacking: new Map(ALL_AGENT_FEATURES.map((feature) => [feature, without(feature)])),
    unknown: all.filter((name) => !reports.has(name) && mayHaveHadWorks(members.get(name)) === true),
  };
}
