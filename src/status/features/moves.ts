import { describeKey } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { Ledger, Member } from '../../api/ledger/ledger.js';
import type { FormerRepo, RepoMove } from '../../api/ledger/repo-move.js';
import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import type { Report } from '../../api/protocol/report.js';
import { ensure } from '../../base/collections.js';
import { type MoveObstacle, obstacleTo } from '../../decide/members/moves/obstacles.js';

/** Clusters that are at the same step of a move to or from the gateway. */
export interface MoveWait {
  readonly reason: MoveObstacle['reason'] | 'MoveReady' | 'MoveClosing' | 'MoveSwitched' | 'MoveCleanup';
  readonly message: string;
  readonly clusters: readonly string[];
  /** When the first of them began to wait. */
  readonly since: number;
  readonly needsAction: boolean;
}

type Step = Pick<MoveWait, 'reason' | 'message' | 'since'>;

const NEED_ACTION: readonly MoveWait['reason'][] = [
  'MoveNeedsKeys',
  'MoveNeedsHubAccess',
  'MoveNeedsUpgrade',
  'MoveBlocked',
];

export function describeRepo(repo: string | undefined): string {
  return repo === GATEWAY_REPO ? 'the gateway' : (repo ?? "the source's repository");
}

export function moveWaits(
  ledger: Ledger,
  reports: ReadonlyMap<string, Report>,
  members: Iterable<Member> = ledger.members.values(),
): MoveWait[] {
  const waits = new Map<string, Omit<MoveWait, 'since'> & { clusters: string[]; since: number }>();
  for (const member of members) {
    const { name, move, movedFrom } = member;
    const after = movedFrom && afterSwitch(member, movedFrom);
    const isOffered = move && (movedFrom?.isConfirmed ?? !movedFrom);
    const step = isOffered ? beforeSwitch(move, obstacleTo({ ...member, move }, reports.get(name), ledger)) : after;
    if (!step) continue;
    const wait = ensure(waits, step.message, () => ({
      ...step,
      clusters: [],
      needsAction: NEED_ACTION.includes(step.reason),
    }));
    wait.clusters.push(name);
    wait.since = Math.min(wait.since, step.since);
  }
  return [...waits.values()];
}

/** The message, with the time at which the wait began. It does not change as the wait goes on. */
export function describeMoveWait({ message, since }: MoveWait): string {
  return `Since ${new Date(since).toISOString().slice(0, 16).replace('T', ' ')} UTC: ${message}`;
}

function beforeSwitch(move: RepoMove, obstacle: MoveObstacle | undefined): Step {
  const message = `The move to ${describeRepo(move.to)} ${whatItAwaits(move, obstacle)}`;
  return { reason: obstacle?.reason ?? 'MoveReady', message, since: move.since };
}

function whatItAwaits({ to, url }: RepoMove, obstacle: MoveObstacle | undefined): string {
  const checks =
    to === GATEWAY_REPO
      ? "Check that the hub runs with --gateway, and the site's firewall, proxy and --ca-file"
      : 'Give the agent that --repo, and a credential that can write there';
  switch (obstacle?.reason) {
    case undefined:
      return "waits for the agent's next heartbeat. It needs no action";
    case 'MoveNeedsKeys':
      return `needs a key. Start the agent with --signing-key, and list the public key in ${ANNOTATIONS.agentKeys}`;
    case 'MoveNeedsHubAccess':
      return `waits for the hub to read ${url}. Check that git host, and the hub's credential for it`;
    case 'MoveNeedsUpgrade':
      return 'needs a newer agent. Upgrade the agent, with the same --repo';
    case 'MoveAwaitsAgent':
      return `waits for the agent to try ${url}, which takes up to a heartbeat period. If the site is offline, it moves when it returns`;
    case 'MoveBlocked':
      return `is blocked, because the agent cannot use ${url}. It keeps trying. ${checks}. The agent says: ${obstacle.problem}`;
    case 'MoveAwaitsJob':
      return `waits for ${describeKey(obstacle.job)} to start. To move without that, annotate the Cluster with ${ANNOTATIONS.move}: Now`;
  }
}

function afterSwitch({ stateRepo }: Member, { repo, since, mustClose, isConfirmed }: FormerRepo): Step {
  const [from, to] = [describeRepo(repo), describeRepo(stateRepo)];
  const refs = `the cluster's old refs in ${from}`;
  if (isConfirmed) {
    const message = `The move to ${to} is done, and the hub is deleting ${refs}. If this lasts, see the hub's log`;
    return { reason: 'MoveCleanup', message, since };
  }
  const message = mustClose
    ? `The move to ${to} waits for the hub to delete ${refs}, so that no Job starts twice, and then for the agent. If this lasts, see the hub's log and the agent's`
    : `The move to ${to} waits for the agent's first report there. If this lasts, see the agent's log, or revert the move`;
  return { reason: mustClose ? 'MoveClosing' : 'MoveSwitched', message, since };
}
