import { type Manifest, keyOfManifest, refOf } from '../../../api/kubernetes/identity.js';
import type { Member } from '../../../api/ledger/ledger.js';
import { RememberedRuns } from '../../../api/ledger/remembered-runs.js';
import type { Run, Share, ShareSpec } from '../../../api/protocol/jobs.js';
import type { Report } from '../../../api/protocol/report.js';
import { comparePositions } from '../../../api/protocol/work.js';
import type { Source } from '../../../api/source/source.js';
import { groupBy, sum } from '../../../base/collections.js';
import { PolicyIndex } from '../../../scheduler/claim.js';
import { strategyOf } from '../../../scheduler/divide.js';
import type { WorkSnapshot } from '../../../state/work-branch.js';
import { withOutcome } from './allocations.js';
import { isJob, newRun, parseShareId, shareIdOf, sizesOf } from './identity.js';
import { endShare } from './observe.js';
import { withResult } from './past-runs.js';
import { reportedResults } from './reported-runs.js';
import { runsOnEveryCluster } from './runs.js';
import { jobPlacement } from './scheduling.js';

interface Sighting {
  readonly cluster: string;
  readonly manifest: Manifest;
  readonly order: ShareSpec;
}

interface JobEvidence {
  readonly earlier: ReadonlyMap<string, Run>;
  readonly remembered: RememberedRuns;
  readonly branches: ReadonlyMap<string, WorkSnapshot>;
  readonly reports: ReadonlyMap<string, Report>;
  readonly members: ReadonlyMap<string, Member>;
  readonly source: Source;
  readonly now: number;
}

/**
 * The runs of a recovered ledger. A share that a work branch shows goes on. Whatever else a Job in the source asks for
 * may have been done under the lost ledger, so it is `Lost`, and is not started.
 */
export function recoverRuns(evidence: JobEvidence): Map<string, Run> {
  const { earlier, branches, source, now } = evidence;
  const sightings = [...branches].flatMap(([cluster, { works }]) =>
    [...works.values()].flatMap(({ work: { manifest, share } }): Sighting[] =>
      share ? [{ cluster, manifest, order: share }] : [],
    ),
  );
  const seen = groupBy(sightings, ({ order }) => parseShareId(order.id).runId);
  const policies = new PolicyIndex(source.policies);
  // A run for every cluster, or a forced one, may have opened again since the backup.
  const closed = [...earlier.values()].filter((run) => run.outcome && knowsAll(run, seen.get(run.id) ?? []));
  const runs = new Map<string, Run>(closed.map((run) => [run.id, { ...run, sealed: true }]));
  const areBranchesOld = [...evidence.reports.keys()].some((cluster) => isAhead(cluster, evidence));
  const add = (run: Run): void => {
    if (!runs.has(run.id)) runs.set(run.id, rebuild(run, seen.get(run.id) ?? [], evidence, areBranchesOld));
  };

  for (const { variants } of source.templates.values()) {
    const { manifest } = variants[0];
    if (!isJob(manifest)) continue;
    const placement = policies.policiesFor(manifest)[0]?.policy.spec.placement ?? {};
    const run = newRun(manifest, now);
    const known = earlier.get(run.id);
    const past = known?.shares.length || seen.has(run.id) ? undefined : evidence.remembered.get(run.id);
    if (past) runs.set(run.id, withResult(run, past.result, runsOnEveryCluster(manifest)));
    // The policy may have changed since the run was cut, and pieces taken for copies would end it with work undone.
    const divided = known?.shares.length
      ? known.divided
      : strategyOf(jobPlacement(manifest, placement)) !== 'Duplicated' ||
        (!runsOnEveryCluster(manifest) && arePieces(run, seen.get(run.id) ?? []));
    // A run for every cluster has no fixed number of copies, and says instead that it spreads no further.
    add({ ...run, divided, copies: runsOnEveryCluster(manifest) ? 1 : (known?.copies ?? 1) });
  }
  // Runs that left no trace are remembered too, in case their Jobs come back.
  for (const run of earlier.values()) add(run);
  for (const [id, [first]] of seen) {
    if (first)
      add({ ...newRun(first.manifest, now), id, resource: { ...refOf(first.manifest), name: first.order.job } });
  }
  return runs;
}

/** What an older ledger remembered, which may have run on further clusters since, and the runs that only agents know of. */
export function recoverRemembered(
  earlier: RememberedRuns | undefined,
  reports: ReadonlyMap<string, Report>,
  now: number,
): RememberedRuns {
  const known = new Map(earlier?.entries());
  const reported = reportedResults(reports);
  // A run that agents know of may have come back, or been run again, and left the source since the older ledger.
  const sealed = [...known].map(([id, { removedAt, result }]) => {
    return [id, { removedAt: reported.has(id) ? now : removedAt, result: { ...result, sealed: true } }] as const;
  });
  const others = [...reported].flatMap(([id, result]) =>
    known.has(id) ? [] : [[id, { removedAt: now, result }] as const],
  );
  return RememberedRuns.NONE.with([...sealed, ...others]);
}

function knowsAll(run: Run, sightings: readonly Sighting[]): boolean {
  const known = new Set(run.shares.map((share) => `${share.cluster} ${shareIdOf(run, share)}`));
  return sightings.every(({ cluster, order }) => known.has(`${cluster} ${order.id}`));
}

function arePieces(run: Run, sightings: readonly Sighting[]): boolean {
  return sightings.length > 0 && sightings.every(({ manifest }) => sizesOf(manifest).completions < run.completions);
}

/** Whether a cluster has accepted more than its work branch shows, as when the whole repository is from a backup. */
function isAhead(cluster: string, { branches, reports }: JobEvidence): boolean {
  const accepted = reports.get(cluster)?.accepted;
  const shown = branches.get(cluster)?.stamp;
  if (!accepted || !shown) return false;
  const order = comparePositions(accepted, shown);
  return order > 0 || (order === 0 && accepted.ledgerCommit !== shown.ledgerCommit);
}

function rebuild(run: Run, sightings: readonly Sighting[], evidence: JobEvidence, areBranchesOld: boolean): Run {
  const { reports, members } = evidence;
  const shares = sightings.map(({ cluster, manifest, order }, index): Share => {
    const { completions, parallelism } = sizesOf(manifest);
    const share: Share = {
      cluster,
      membershipId: members.get(cluster)?.membershipId ?? '',
      ordinal: parseShareId(order.id).ordinal,
      copy: run.divided ? 0 : index,
      completions,
      parallelism,
      startBy: order.startBy,
      withdraw: order.withdraw,
      state: order.phase === 'Open' ? 'Published' : 'Started',
    };
    const slot = reports.get(cluster)?.works.get(keyOfManifest(manifest))?.share;
    // Since an old branch was written, its share may have been done or handed over. Only a later claim rules that out.
    const isStillClaimed = slot?.id === order.id && slot.state === 'Claimed' && isAhead(cluster, evidence);
    if (order.phase !== 'Closed' && (!areBranchesOld || isStillClaimed)) return share;
    const own = slot?.id === order.id ? slot : undefined;
    const isFinal = own?.state === 'Complete' || own?.state === 'Failed' || own?.state === 'Expired';
    // It may have got further than it reported, but Force must not repeat what it did report.
    return endShare(share, isFinal ? own.state : 'Lost', own);
  });
  shares.push(...unaccounted(run, shares));
  return withOutcome({ ...run, shares, sealed: true, copies: run.divided ? 1 : shares.length, outcome: undefined });
}

/** What the run asks for beyond these shares: the rest of a divided run, or whole copies. */
function unaccounted(run: Run, shares: readonly Share[]): Share[] {
  const sizes = run.divided
    ? [run.completions - sum(shares.map(({ completions }) => completions))]
    : Array.from({ length: Math.max(1, run.copies) - shares.length }, () => run.completions);
  return sizes
    .filter((completions) => completions > 0)
    .map((completions, ordinal) => ({
      cluster: '',
      membershipId: '',
      ordinal,
      copy: run.divided ? 0 : shares.length + ordinal,
      completions,
      parallelism: 1,
      state: 'Lost',
    }));
}
