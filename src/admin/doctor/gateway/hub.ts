// The checks on a fleet's gateway that need only the source, the ledger and `gitmada/state`.
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import {
  GATEWAY_REPO,
  agentKeysOf,
  defaultPushesPerMinute,
  stateRepoOf,
} from '../../../api/protocol/cluster-access.js';
import type { Source } from '../../../api/source/source.js';
import { formatAge } from '../../../base/duration.js';
import { plural } from '../../../base/words.js';
import type { StateBranch } from '../../../fleet/state-branch-reader.js';
import type { MoveWait } from '../../../status/features/moves.js';
import { type Finding, failure, listNames, ok, warning } from '../finding.js';

const STALE_MS = 180_000;
/** One for the sign of life, one for a decision, and one that is kept for what is urgent. */
const FEWEST_PUSHES = 3;

export function checkSignOfLife({ commit, stamp, error }: StateBranch, now: number): Finding {
  const check = 'gateway.sign-of-life';
  const fix = 'Check that a hub runs with --gateway, and look in its log for failed pushes.';
  if (error) return failure(check, `gitmada/state cannot be read: ${error.message}`, fix);
  if (commit === undefined || !stamp) return failure(check, 'No hub has pushed gitmada/state yet.', fix);
  const age = formatAge(Math.max(0, now - stamp.time));
  if (stamp.gateway === undefined) {
    const message = `A hub without --gateway made the last push to gitmada/state, ${age} ago.`;
    return warning(check, message, 'Stop every such hub, and remove any CI job that runs "gitmada hub --once".');
  }
  const message = `The active hub last pushed gitmada/state ${age} ago.`;
  if (now - stamp.time > STALE_MS) return failure(check, `${message} Status in git is stale.`, fix);
  if (now - (stamp.watchedAt ?? stamp.time) <= STALE_MS) return ok(check, message);
  return warning(
    check,
    `${message} It cannot tell which clusters are alive, so nothing fails over.`,
    "Check that the hub and the agents can reach the gateway's URL.",
  );
}

/** `othersInRepo` is the number of clusters whose agents push to the source's repository. */
export function checkGatewayBudget({ fleet }: Source, repo: string, othersInRepo: number): Finding {
  const check = 'gateway.budget';
  const [usual, budget] = [defaultPushesPerMinute(repo), fleet.pushesPerMinute ?? defaultPushesPerMinute(repo)];
  const message = `The hub pushes to ${repo} at most ${budget} times a minute.`;
  if (budget < FEWEST_PUSHES) {
    const fix = `Raise Fleet.spec.pushesPerMinute to ${FEWEST_PUSHES} or more. The default for this host is ${usual}.`;
    return warning(check, `${message} A failover or a Job may wait a minute for a push.`, fix);
  }
  if (othersInRepo === 0) return ok(check, `${message} Heartbeats to the gateway cost no push.`);
  const others = `The agents of ${plural(othersInRepo, 'cluster')} push there too, outside that count.`;
  return warning(check, `${message} ${others}`, 'Move them to the gateway, or to a separate state repository.');
}

export function checkClusters({ clusters, fleet }: Source, moves: readonly MoveWait[]): Finding[] {
  const check = 'gateway.clusters';
  const ours = clusters.filter((cluster) => stateRepoOf(cluster, fleet) === GATEWAY_REPO);
  const moving = new Set(moves.flatMap((move) => move.clusters));
  const keyless = ours.filter((cluster) => !agentKeysOf(cluster) && !moving.has(cluster.name)).map(({ name }) => name);
  const findings: Finding[] = [];
  if (keyless.length > 0) {
    const message = `These Clusters list no key, so their agents cannot sign in: ${listNames(keyless)}.`;
    findings.push(failure(check, message, 'Run "gitmada join NAME" for each, and the install script that it writes.'));
  }
  for (const { clusters, message, needsAction } of moves) {
    const fix = needsAction ? 'Do what that says. The move then goes on by itself.' : 'Run "gitmada wait --for moved".';
    findings.push(warning(check, `${listNames(clusters)}: ${message}.`, fix));
  }
  if (findings.length > 0) return findings;
  const others = clusters.length - ours.length;
  const rest = others > 0 ? ` ${ANNOTATIONS.stateRepo} keeps ${others} more off it.` : '';
  return [ok(check, `The gateway serves ${plural(ours.length, 'cluster')}.${rest}`)];
}
