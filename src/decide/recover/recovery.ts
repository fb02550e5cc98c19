import { type Manifest, type ResourceRef, keyOf, refOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf, mergeGroups } from '../../api/ledger/cluster-set.js';
import type { Binding, Ledger, Member, ReleasedGroup } from '../../api/ledger/ledger.js';
import { CLOCK_TOLERANCE_MS, SHORTEST_SKIP_MS } from '../../api/ledger/skipped-time.js';
import { isActive } from '../../api/protocol/jobs.js';
import type { Report } from '../../api/protocol/report.js';
import { type LedgerPosition, type Work, type WorkFile, comparePositions } from '../../api/protocol/work.js';
import type { Source } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import { digest } from '../../base/json.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import type { WorkSnapshot } from '../../state/work-branch.js';
import { encodeWork } from '../../state/work-file.js';
import { firedKeyOf } from '../features/cronjobs/fired-jobs.js';
import { recoverCrons } from '../features/cronjobs/recovery.js';
import { parseShareId } from '../features/jobs/identity.js';
import { recoverRemembered, recoverRuns } from '../features/jobs/recovery.js';
import { withoutForeignRuns } from '../features/jobs/reported-runs.js';
import { recoverRollouts } from '../features/rollouts/staging.js';
import { recoverScales } from '../features/scaling/scaling.js';
import { heldDeletion } from '../gates/held-deletions.js';
import { emptyLedger } from '../ledger/empty.js';
import { mayHaveHadWorks } from '../members/members.js';
import { newGrants } from '../model/approvals.js';

export interface Evidence {
  /** The ledger that can no longer be trusted to be the latest, if it can be read at all. */
  readonly stale: Ledger | undefined;
  readonly branches: ReadonlyMap<string, WorkSnapshot>;
  readonly reports: ReadonlyMap<string, Report>;
  /** The date of the latest report, by its cluster's clock. */
  readonly reportedAt?: number;
  readonly source: Source;
  readonly interpreter: Interpreter;
  /** For a fleet of which no trace is left. */
  readonly newFleetId: string;
  readonly now: number;
}

/** A ledger in a new epoch, rebuilt from what the clusters were given. The next decision starts from it. */
export function recoverLedger(evidence: Evidence): Ledger {
  const { stale, reports, source, interpreter, newFleetId } = evidence;
  const publishedAt = lastPublishedAt(evidence) ?? stale?.clock?.at;
  // If this clock is behind, the next decision sets the ledger back to it, in a way that can be undone.
  const now = publishedAt !== undefined && publishedAt > evidence.now + CLOCK_TOLERANCE_MS ? publishedAt : evidence.now;
  const departures = stale?.departures?.filter(({ name }) => !hasReturned(name, stale, evidence));
  const branches = new Map([...evidence.branches].filter(([name]) => !departures?.some((each) => each.name === name)));
  const stamps = [
    ...[...branches.values()].map(({ stamp }) => stamp),
    ...[...reports.values()].flatMap(({ accepted }) => accepted ?? []),
  ];
  const [commonest] = [...groupBy(stamps, (stamp) => stamp.fleetId)].sort(([, a], [, b]) => b.length - a.length);
  const fleetId = commonest?.[0] ?? stale?.fleetId ?? newFleetId;
  const earlier = stale?.fleetId === fleetId ? stale : undefined;
  const latest = (commonest?.[1] ?? []).reduce<LedgerPosition>(
    (a, b) => (comparePositions(a, b) < 0 ? b : a),
    earlier ?? emptyLedger(fleetId),
  );
  const epoch = latest.epoch + 1;

  const members = [...branches].map(([name, { settings }]): [string, Member] => [
    name,
    {
      name,
      // An agent may run more than its branch shows. Under a new membership it lets that go, and deletes none of it.
      membershipId: digest([fleetId, name, epoch]),
      since: latest.sequence + 1,
      heartbeatSeconds: settings.heartbeatSeconds,
      takesTurns: settings.takesTurns,
      // The decision that follows takes these from the source, for a cluster that is still there.
      stateRepo: (earlier?.members.get(name) ?? earlier?.departures?.find((each) => each.name === name))?.stateRepo,
      agentKeys: earlier?.members.get(name)?.agentKeys,
      liveness: 'NeverReported',
      hadWorks: mayHaveHadWorks(earlier?.members.get(name)),
      leaving: settings.keepWorkloads ? { keepWorkloads: true } : undefined,
    },
  ]);
  const ownReports = withoutForeignRuns(reports, earlier ?? emptyLedger(fleetId));
  const remembered = recoverRemembered(earlier?.remembered, ownReports, now);
  const runs = recoverRuns({
    remembered,
    earlier: earlier?.runs ?? new Map(),
    branches,
    reports,
    members: new Map(members),
    source,
    now,
  });
  const copies = [...branches].flatMap(([cluster, { works }]) =>
    [...works.values()].map((work) => ({ cluster, work: closedIfOver(work, cluster, runs) })),
  );
  const groups = [...groupBy(copies, ({ work }) => work.id).values()].flatMap((alike): ReleasedGroup[] =>
    alike.slice(0, 1).map(({ work }) => {
      const { manifest, share, suspended } = work.work;
      return {
        clusters: ClusterSet.of(alike.map(({ cluster }) => cluster)),
        replicas: replicasOf(manifest, interpreter),
        name: share && share.job !== manifest.metadata.name ? manifest.metadata.name : undefined,
        work,
        suspended: suspended || undefined,
      };
    }),
  );
  const bindings = [...groupBy(groups, ({ work }) => keyOf(templateOf(work.work)))].flatMap(([key, released]) =>
    released.slice(0, 1).map(({ work }) => [key, bindingOf(work.work, mergeGroups(released))] as const),
  );
  const crons = recoverCrons(
    source,
    bindings.map(([, binding]) => binding),
    earlier?.crons ?? new Map(),
    { now, publishedAt },
  );
  const owners = new Map([...crons].flatMap(([key, { jobs }]) => jobs.map((job) => [firedKeyOf(job), key] as const)));
  const spent = new Set([
    ...(earlier?.spent ?? []),
    ...newGrants(source.approvals, new Set()).spent,
    ...source.rebalancers.map((each) => each.digest),
  ]);
  return {
    ...emptyLedger(fleetId),
    epoch,
    sequence: latest.sequence,
    members: new Map(members),
    departures,
    bindings: new Map(bindings.map(([key, binding]) => [key, { ...binding, firedBy: owners.get(key) }])),
    runs,
    remembered: remembered.orNothing,
    crons,
    rollouts: recoverRollouts(source, earlier, now),
    scales: recoverScales(source, new Map(bindings), interpreter, now),
    clock: { at: now },
    spent,
  };
}

/** The date of the last work commit, unless an agent had accepted that commit before then: the hub's clock was ahead. */
function lastPublishedAt({ branches, reports, reportedAt }: Evidence): number | undefined {
  const last = [...branches.values()].sort((a, b) => comparePositions(a.stamp, b.stamp)).at(-1);
  if (last?.time === undefined || reportedAt === undefined) return last?.time;
  const isAccepted = [...reports.values()].some(({ accepted }) => accepted?.ledgerCommit === last.stamp.ledgerCommit);
  return isAccepted && reportedAt < last.time - SHORTEST_SKIP_MS ? reportedAt : last.time;
}

/** Whether a cluster that had left by the time of an older ledger has joined again since. */
function hasReturned(name: string, stale: Ledger, { source, branches }: Evidence): boolean {
  const stamp = branches.get(name)?.stamp;
  return (
    source.clusters.some((each) => each.name === name) || (stamp !== undefined && comparePositions(stamp, stale) > 0)
  );
}

/** The next decision renders only the runs that the source has. The Work of any other stays as it is until it may go. */
function closedIfOver(file: WorkFile, cluster: string, runs: Ledger['runs']): WorkFile {
  const order = file.work.share;
  if (!order || order.phase === 'Closed') return file;
  const { runId, ordinal } = parseShareId(order.id);
  const share = runs.get(runId)?.shares.find((each) => each.cluster === cluster && each.ordinal === ordinal);
  const isRunning = share !== undefined && isActive(share);
  return /* mutant: share-is-active */ isRunning
    ? file
    : encodeWork({ ...file.work, share: { ...order, phase: 'Closed' } });
}

function replicasOf(manifest: Manifest, interpreter: Interpreter): number | undefined {
  try {
    return interpreter.replicas(manifest)?.count;
  } catch {
    // The decision that follows reports the same failure, with its place in the source.
    return undefined;
  }
}

function templateOf({ manifest, share }: Work): ResourceRef {
  return { ...refOf(manifest), name: share?.job ?? manifest.metadata.name };
}

function bindingOf(work: Work, released: ReleasedGroup[]): Binding {
  return {
    resource: templateOf(work),
    run: work.share && parseShareId(work.share.id).runId,
    schedule: {
      reason: 'Success',
      assignments: mergeGroups(released.map(({ clusters, replicas }) => ({ clusters, replicas }))),
    },
    target: [],
    released,
    waits: [heldDeletion('Recovered', clustersOf(released))],
  };
}
