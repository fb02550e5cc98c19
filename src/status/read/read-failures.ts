import type { Ledger } from '../../api/ledger/ledger.js';
import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import type { StateBranch } from '../../fleet/state-branch-reader.js';

/** Why a cluster's status branch cannot be used right now. Its last report may be out of date, so it is not trusted. */
export interface ReadFailure {
  readonly reason: 'StateRepoDown' | 'ReportUnreadable' | 'ReportHeld';
  readonly message: string;
}

/**
 * The failures by cluster name. If a cluster has both kinds, the outage wins: its unreadable report was fetched before
 * the outage, and may have been fixed since.
 */
export function readFailuresOf({
  unreadable,
  outages,
}: Pick<FleetState, 'unreadable' | 'outages'>): Map<string, ReadFailure> {
  const failures = new Map<string, ReadFailure>();
  for (const [cluster, why] of unreadable)
    failures.set(cluster, { reason: 'ReportUnreadable', message: `The cluster's report is ignored: ${why}` });
  for (const [cluster, why] of outages)
    failures.set(cluster, {
      reason: 'StateRepoDown',
      message: `The cluster's state repository cannot be read: ${why}`,
    });
  return failures;
}

const REPORT_HELD: ReadFailure = {
  reason: 'ReportHeld',
  message:
    "The hub has a newer report than git, because the git host refused a push that held it. If this lasts, look for ReportRefused in the hub's log",
};

/** The failures of the clusters that are on the gateway, for a reader that sees only `gitmada/state`. */
export function gatewayReadFailures({ members }: Ledger, branch: StateBranch): Map<string, ReadFailure> {
  const message = describeDamage(branch);
  const held = new Set(branch.stamp?.held);
  const failures = new Map<string, ReadFailure>();
  for (const { name, stateRepo } of members.values()) {
    if (stateRepo !== GATEWAY_REPO) continue;
    if (message !== undefined) failures.set(name, { reason: 'StateRepoDown', message });
    else if (held.has(name)) failures.set(name, REPORT_HELD);
  }
  return failures;
}

function describeDamage({ commit, error }: StateBranch): string | undefined {
  const nextStep = 'Start the hub with --gateway, which writes it again, and check who can write to the repository';
  if (commit === undefined) return `The branch gitmada/state is missing. ${nextStep}`;
  if (!error) return undefined;
  const problem = `The branch gitmada/state cannot be read: ${error.message.replace(/\.$/, '')}`;
  return error.reason === 'NewerFormat' ? problem : `${problem}. ${nextStep}`;
}
