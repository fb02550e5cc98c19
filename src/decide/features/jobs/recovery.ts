import { type Manifest, keyOf, keyOfManifest, refOf } from '../../../api/kubernetes/identity.js';
import { ClusterSet, mergeGroups } from '../../../api/ledger/cluster-set.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { RememberedRuns } from '../../../api/ledger/remembered-runs.js';
import { type Run, type Share, type ShareSpec, isActive } from '../../../api/protocol/jobs.js';
import { type WorkFile, comparePositions } from '../../../api/protocol/work.js';
import { groupBy, sum } from '../../../base/collections.js';
import { PolicyIndex } from '../../../scheduler/claim.js';
import { strategyOf } from '../../../scheduler/divide.js';
import { encodeWork } from '../../../state/work-file.js';
import { templateRefOf } from '../../ledger/bindings.js';
import type { RecoveryEvidence } from '../../ledger/section.js';
import { primaryManifest } from '../../model/manifests.js';
import { withOutcome } from './allocations.js';
import { runsOnEveryCluster } from './annotations.js';
import { isJob, newRun, parseShareId, shareIdOf, sizesOf } from './identity.js';
import { endShare } from './observe.js';
import { withResult } from './past-runs.js';
import { reportedResults, withoutForeignRuns } from './reported-runs.js';
import { jobPlacement } from './scheduling.js';

/** A share's Work, as found on a cluster's work branch. */
interface FoundShare {
  readonly cluster: string;
  readonly manifest: Manifest;
  readonly spec: ShareSpec;
}

/**
 * Rebuilds the runs after a ledger was lost. A share that is on a work branch continues. Anything else that a Job in
 * the source asks for may already have been done under the lost ledger, so it is recorded as `Lost` and is not started.
 */
export function recoverRuns(evidence: RecoveryEvidence, { members, remembered }: Ledger): Map<string, Run> {
  const { source, now } = evidence;
  const earlier = evidence.earlier?.runs ?? new Map<string, Run>();
  const found = findShares(evidence);
  const sharesOf = (run: Run): FoundShare[] => found.get(run.id) ?? [];
  // `earlier` comes from an outdated copy of the ledger. A run that had finished there may have been given more shares
  // since. So its record is reused only if it lists every share that the work branches have for that run.
  const finished = [...earlier.values()].filter((run) => run.outcome && hasAllShares(run, sharesOf(run)));
  const runs = new Map<string, Run>(finished.map((run) => [run.id, { ...run, sealed: true }]));
  const areBranchesOld = [...evidence.reports.keys()].some((cluster) => isAheadOfBranch(cluster, evidence));
  const add = (run: Run): void => {
    if (!runs.has(run.id)) runs.set(run.id, rebuildRun(run, sharesOf(run), { ...evidence, members, areBranchesOld }));
  };

  const policies = new PolicyIndex(source.policies);
  for (const job of [...source.templates.values()].map(primaryManifest).filter(isJob)) {
    const run = newRun(job, now);
    const known = earlier.get(run.id);
    const past = known?.shares.length || found.has(run.id) ? undefined : remembered?.get(run.id);
    if (past) runs.set(run.id, withResult(run, past.result, runsOnEveryCluster(job)));
    add({ ...run, ...guessShape(job, run, known, sharesOf(run), policies) });
  }
  // Runs of Jobs that have left the source are kept too, in case those Jobs come back.
  for (const run of earlier.values()) add(run);
  for (const [id, [first]] of found) {
    if (first)
      add({ ...newRun(first.manifest, now), id, resource: { ...refOf(first.manifest), name: first.spec.job } });
  }
  return runs;
}

/** The shares on all work branches, by run id. */
function findShares({ branches }: RecoveryEvidence): Map<string, FoundShare[]> {
  const shares = [...branches].flatMap(([cluster, { works }]) =>
    [...works.values()].flatMap(({ work: { manifest, share } }) => (share ? [{ cluster, manifest, spec: share }] : [])),
  );
  return groupBy(shares, ({ spec }) => parseShareId(spec.id).runId);
}

/** Whether a run was divided among clusters or copied to each, and how many copies it had. */
function guessShape(
  job: Manifest,
  run: Run,
  known: Run | undefined,
  found: readonly FoundShare[],
  policies: PolicyIndex,
): Pick<Run, 'divided' | 'copies'> {
  // An `EveryCluster` run has no fixed number of copies. After a recovery it is simply given to no further cluster.
  const copies = runsOnEveryCluster(job) ? 1 : (known?.copies ?? 1);
  if (known?.shares.length) return { divided: known.divided, copies };
  const placement = policies.policiesFor(job)[0]?.policy.spec.placement ?? {};
  // The policy may have changed since the run was split, so also look at the shares: if each has fewer completions than
  // the Job, the run was divided. Mistaking those shares for full copies would end the run early.
  const areParts = found.length > 0 && found.every(({ manifest }) => sizesOf(manifest).completions < run.completions);
  const isDividing = strategyOf(jobPlacement(job, placement)) !== 'Duplicated';
  return { divided: isDividing || (areParts && !runsOnEveryCluster(job)), copies };
}

/**
 * Rebuilds the records of removed Jobs' runs after the ledger was lost. It uses an outdated copy of the ledger, if
 * there is one, and the lists of started shares in the agents' reports.
 */
export function recoverRemembered(
  { earlier, reports, now }: RecoveryEvidence,
  { fleetId }: Ledger,
): RememberedRuns | undefined {
  const known = new Map(earlier?.remembered?.entries());
  const reported = reportedResults(withoutForeignRuns(reports, earlier ?? { fleetId, members: new Map() }));
  // A Job that agents have reported may have returned to the source and been removed again since the outdated ledger
  // was written. Count it as removed now, so that `rememberJobsFor` does not expire its record early.
  const recovered = [...known].map(([id, { removedAt, result }]) => {
    return [id, { removedAt: reported.has(id) ? now : removedAt, result: { ...result, sealed: true } }] as const;
  });
  const others = [...reported].flatMap(([id, result]) =>
    known.has(id) ? [] : [[id, { removedAt: now, result }] as const],
  );
  return RememberedRuns.NONE.with([...recovered, ...others]).orNothing;
}

/**
 * Gives each recovered Job's binding its run id, and closes the Works of shares that the recovered runs count as over.
 */
export function linkRuns({ bindings, runs }: Ledger, { branches }: RecoveryEvidence): Ledger['bindings'] {
  const linked = new Map(bindings);
  const works = [...branches.values()].flatMap((branch) => [...branch.works.values()].filter(({ work }) => work.share));
  for (const [key, [first]] of groupBy(works, ({ work }) => keyOf(templateRefOf(work)))) {
    const binding = bindings.get(key);
    if (!binding || !first?.work.share) continue;
    const released = binding.released.flatMap((group) =>
      group.clusters.names.map((cluster) => {
        return { ...group, clusters: ClusterSet.of([cluster]), work: closedIfOver(group.work, cluster, runs) };
      }),
    );
    linked.set(key, { ...binding, run: parseShareId(first.work.share.id).runId, released: mergeGroups(released) });
  }
  return linked;
}

/**
 * Sets a share's Work to the phase `Closed` unless the recovered run has that share as active. Later decisions update
 * the Works only of Jobs that are in the source, so an agent could otherwise still start a removed Job.
 */
function closedIfOver(file: WorkFile, cluster: string, runs: Ledger['runs']): WorkFile {
  const spec = file.work.share;
  if (!spec || spec.phase === 'Closed') return file;
  const { runId, ordinal } = parseShareId(spec.id);
  const share = runs.get(runId)?.shares.find((each) => each.cluster === cluster && each.ordinal === ordinal);
  const isRunning = share !== undefined && isActive(share);
  return /* mutant: share-is-active */ isRunning
    ? file
    : encodeWork({ ...file.work, share: { ...spec, phase: 'Closed' } });
}

function hasAllShares(run: Run, found: readonly FoundShare[]): boolean {
  const known = new Set(run.shares.map((share) => `${share.cluster} ${shareIdOf(run, share)}`));
  return found.every(({ cluster, spec }) => known.has(`${cluster} ${spec.id}`));
}

/**
 * Whether an agent has accepted a later decision than its work branch shows, as when the repository is from a backup.
 */
function isAheadOfBranch(cluster: string, { branches, reports }: RecoveryEvidence): boolean {
  const accepted = reports.get(cluster)?.accepted;
  const shown = branches.get(cluster)?.stamp;
  if (!accepted || !shown) return false;
  const order = comparePositions(accepted, shown);
  return order > 0 || (order === 0 && accepted.ledgerCommit !== shown.ledgerCommit);
}

interface RunEvidence extends RecoveryEvidence {
  readonly members: Ledger['members'];
  /** Some agent is ahead of its work branch, so no branch can be trusted to be current. */
  readonly areBranchesOld: boolean;
}

function rebuildRun(run: Run, found: readonly FoundShare[], evidence: RunEvidence): Run {
  const shares = found.map((each, index) => rebuildShare(each, run.divided ? 0 : index, evidence));
  shares.push(...lostShares(run, shares));
  return withOutcome({ ...run, shares, sealed: true, copies: run.divided ? 1 : shares.length, outcome: undefined });
}

const FINAL_STATES = ['Complete', 'Failed', 'Expired'] as const;

function rebuildShare({ cluster, manifest, spec }: FoundShare, copy: number, evidence: RunEvidence): Share {
  const { completions, parallelism } = sizesOf(manifest);
  const share: Share = {
    cluster,
    membershipId: evidence.members.get(cluster)?.membershipId ?? '',
    ordinal: parseShareId(spec.id).ordinal,
    copy,
    completions,
    parallelism,
    startBy: spec.startBy,
    withdraw: spec.withdraw,
    state: spec.phase === 'Open' ? 'Published' : 'Started',
  };
  const reported = evidence.reports.get(cluster)?.works.get(keyOfManifest(manifest))?.share;
  const report = reported?.id === spec.id ? reported : undefined;
  // If the work branches are outdated, as after a restore from backup, this share may have finished or moved since. It
  // stays active only if a report that is newer than the branch says that the agent is still running it.
  const isStillClaimed = report?.state === 'Claimed' && isAheadOfBranch(cluster, evidence);
  if (spec.phase !== 'Closed' && (!evidence.areBranchesOld || isStillClaimed)) return share;
  // The share keeps its reported counts even if it is `Lost`, so that a forced handover does not repeat those
  // completions.
  return endShare(share, FINAL_STATES.find((state) => state === report?.state) ?? 'Lost', report);
}

/** `Lost` shares for the work that no found share covers: the rest of a divided run, or the missing copies. */
function lostShares(run: Run, shares: readonly Share[]): Share[] {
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
