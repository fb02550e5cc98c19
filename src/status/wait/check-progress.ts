// One look at a commit that the hub has decided on: has it reached the goal of `gitmada wait`, or can it no longer?
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { commitHistory } from '../../api/ledger/commit-changes.js';
import { blockageIn } from '../../api/protocol/blockage.js';
import { groupBy } from '../../base/collections.js';
import { shortCommit } from '../../base/words.js';
import { givenUpOn } from '../commit/failures.js';
import { type Judgement, judgementOf } from '../commit/verdict.js';
import { describeRollout, summarizeRollouts } from '../features/rollouts.js';
import { type Concern, isStandingProblem, standingConcerns } from '../overview/concerns.js';
import { NOWHERE, describeConcern, describeCounts, describeStanding, healthyOrLive } from '../overview/text.js';
import { outagesFirst } from '../progress/placement-status.js';
import { type CommitProgress, describeGroup, progressOfDecided } from '../progress/progress.js';
import type { FleetObservation } from '../read/watcher.js';
import { SelectionError } from '../selection/candidates.js';
import { type Selected, type Selection, select } from '../selection/selection.js';
import { describeResources } from '../subjects.js';
import { checkMoves } from './check-moves.js';
import type { EarlierChanges } from './earlier-changes.js';

export interface WaitGoal {
  readonly goal: 'applied' | 'healthy' | 'moved';
  /** Judge the whole fleet, and not only what the commit changed. A selection is always judged whole. */
  readonly all?: boolean;
  readonly ignoreSilent?: boolean;
  /** Set if the wait covers these as well. */
  readonly earlier?: EarlierChanges;
}

export interface WaitResult {
  readonly outcome: 'Done' | 'Failed' | 'Waiting';
  readonly message: string;
  readonly notes?: readonly string[];
  /** Describes a version of the commit's that its controller has given up on. */
  readonly givenUp?: string;
  /** The selection matches nothing. */
  readonly isUnmatched?: boolean;
}

export const waiting = (message: string): WaitResult => ({ outcome: 'Waiting', message });
export const failed = (message: string): WaitResult => ({ outcome: 'Failed', message });

/** Of each sort. */
const MAX_NOTES = 5;

/** `decidedAs` is the commit whose record has the changes of `target`. Without one, the whole fleet is judged. */
export function checkProgress(
  observation: FleetObservation,
  target: string,
  decidedAs: string | undefined,
  options: WaitGoal & Selection,
): WaitResult {
  try {
    return checkScope(observation, {
      ...options,
      target,
      decidedAs,
      selected: select(observation, options, decidedAs),
    });
  } catch (error) {
    if (error instanceof SelectionError) return { ...failed(error.message), isUnmatched: true };
    throw error;
  }
}

interface Request extends WaitGoal {
  readonly target: string;
  readonly decidedAs: string | undefined;
  readonly selected: Selected | undefined;
}

function checkScope(observation: FleetObservation, request: Request): WaitResult {
  const { fleet } = observation;
  const { goal, ignoreSilent, selected } = request;
  const asked = selected?.clusters ?? fleet.clusters;
  const ignored = ignoreSilent ? ignorable(asked, observation) : ClusterSet.EMPTY;
  if (ignored.size > 0 && ignored === asked) return waiting(`No cluster is reporting: ${ignored.toString()}`);
  if (goal === 'moved') return checkMoves(fleet, asked.minus(ignored));
  return checkClusters(observation, { ...request, goal }, { asked, ignored });
}

function checkClusters(
  observation: FleetObservation,
  request: Request & { readonly goal: 'applied' | 'healthy' },
  { asked, ignored }: { asked: ClusterSet; ignored: ClusterSet },
): WaitResult {
  const { fleet } = observation;
  const { goal } = request;
  const judgement = judge(observation, asked.minus(ignored), request);
  const { scope } = judgement;
  const progress = progressOfDecided(fleet, scope);
  // Ignoring every cluster that the commit reaches would leave no evidence that it works.
  if (ignored.size > 0 && isEmpty(progress) && scope.statuses.length > 0)
    return waiting(`No cluster that the commit changes is reporting: ${ignored.toString()}`);

  const counts = describeCounts(progress) + (ignored.size > 0 ? `, ignoring silent ${ignored.toString()}` : '');
  const standing = standingConcerns(observation, judgement, asked.minus(ignored));
  const notes = notesOn(judgement, standing, observation);
  if (progress[goal]) {
    const message = describeDone(request, judgement, progress, counts) + mentionStanding(standing);
    return { outcome: 'Done', message, notes };
  }
  const rollouts = summarizeRollouts(fleet.ledger).filter(({ name, stage }) => stage && scope.rollouts.includes(name));
  const open = { ...waiting(`${counts}. ${progress.reason}`), notes: [...notes, ...rollouts.map(describeRollout)] };
  if (hasNewerCommit(observation)) return open;
  if (progress.final && (goal === 'healthy' || cannotBeApplied(scope))) return { ...failed(progress.reason), notes };
  return { ...open, givenUp: describeGivenUp(request, observation, judgement) };
}

function judge(observation: FleetObservation, clusters: ClusterSet, request: Request): Judgement {
  const { all, decidedAs, selected, earlier } = request;
  const { fleet, silent, statuses } = observation;
  const everything = all === true || selected !== undefined || decidedAs === undefined;
  const commit = everything ? undefined : decidedAs;
  const judgement = judgementOf(fleet, { statuses, ...selected, clusters, silent, commit, everything });
  return earlier?.addTo(judgement, observation, clusters) ?? judgement;
}

const isEmpty = ({ placements, clusters }: CommitProgress): boolean => placements.wanted === 0 && clusters.total === 0;

function notesOn(
  { scope, unplaced }: Judgement,
  standing: readonly Concern[],
  observation: FleetObservation,
): string[] {
  return [
    ...describeBlockages(scope.clusters.minus(scope.silent), observation),
    ...unplaced
      .slice(0, MAX_NOTES)
      .map((key) => `No policy selects ${describeResources([key])}, so no cluster gets it`),
    ...standing
      .filter(isStandingProblem)
      .sort(outagesFirst)
      .slice(0, MAX_NOTES)
      .map((concern) => `Not changed by this commit: ${describeConcern(concern)}`),
  ];
}

function mentionStanding(standing: readonly Concern[]): string {
  const { length } = standing.filter(isStandingProblem);
  if (length > 0) return `. The fleet has ${describeStanding(length)}, which "gitmada status" lists`;
  return standing.length > 0 ? '. Other changes are still under way, and --all waits for them' : '';
}

function describeDone(request: Request, { verdict }: Judgement, progress: CommitProgress, counts: string): string {
  const { target, goal, selected } = request;
  const word = goal === 'healthy' ? healthyOrLive(progress) : goal;
  // The commit whose versions of the resources were judged.
  const by = verdict.overwrittenBy ?? verdict.commit;
  if (selected)
    return `At commit ${shortCommit(by)}, ${selected.description} is ${isEmpty(progress) ? NOWHERE : `${word}: ${counts}`}`;
  const later = by === target ? '' : ` as part of ${shortCommit(by)}`;
  return `${shortCommit(target)} is ${word}${later}: ${isEmpty(progress) ? 'no cluster has a change to wait for' : counts}`;
}

/** A line for each webhook, policy or quota that blocks the own state of these clusters' agents. */
function describeBlockages({ names }: ClusterSet, { fleet }: FleetObservation): string[] {
  return [...groupBy(names, (name) => blockageIn(fleet.reportOf(name))?.message)].flatMap(([message, clusters]) =>
    message === undefined ? [] : `On ${ClusterSet.of(clusters).toString()}: ${message}`,
  );
}

/**
 * The clusters that `--ignore-silent` skips. One whose report cannot be read is not skipped: it may be reporting
 * failures.
 */
function ignorable(asked: ClusterSet, { fleet, silent }: FleetObservation): ClusterSet {
  return asked.intersect(silent).filter((name) => !fleet.readFailures.has(name));
}

/** A newer commit may be the fix, so no failure ends the wait until the hub has seen it. */
const hasNewerCommit = ({ fleet: { ledger }, tip }: FleetObservation): boolean =>
  tip !== undefined && tip !== (ledger.refused ?? ledger.source)?.commit;

function describeGivenUp(
  { goal, decidedAs }: Request,
  { fleet }: FleetObservation,
  { scope }: Judgement,
): string | undefined {
  const history = commitHistory(fleet.ledger);
  const at = history.findIndex(({ commit }) => commit === decidedAs);
  const givenUp = goal === 'healthy' && at >= 0 ? givenUpOn(history.slice(at), scope) : undefined;
  return givenUp && describeGroup(givenUp);
}

/** A failed Job counts as applied, so only a permanent failure to apply ends `--for applied`. */
function cannotBeApplied({ statuses, clusters }: Judgement['scope']): boolean {
  return statuses.some(({ groups }) =>
    groups.some(
      (group) =>
        group.final && !group.applied && (group.clusters.size === 0 || group.clusters.intersect(clusters).size > 0),
    ),
  );
}
