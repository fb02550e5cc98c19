// One look at a commit that the hub has decided on: has it reached the goal of `gitmada wait`, or can it no longer?
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { blockageIn } from '../../api/protocol/blockage.js';
import { groupBy } from '../../base/collections.js';
import { shortCommit } from '../../base/words.js';
import { type Judgement, judgementOf } from '../commit/verdict.js';
import { describeRollout, summarizeRollouts } from '../features/rollouts.js';
import { isStandingProblem, standingConcerns } from '../overview/concerns.js';
import { NOWHERE, describeConcern, describeCounts, describeStanding, healthyOrLive } from '../overview/text.js';
import { outagesFirst } from '../progress/placement-status.js';
import { type CommitProgress, progressOfDecided } from '../progress/progress.js';
import type { FleetObservation } from '../read/watcher.js';
import { SelectionError } from '../selection/candidates.js';
import { type Selected, type Selection, select } from '../selection/selection.js';
import { describeResources } from '../subjects.js';

export interface WaitGoal {
  readonly goal: 'applied' | 'healthy';
  /** Judge the whole fleet, and not only what the commit changed. A selection is always judged whole. */
  readonly all?: boolean;
  readonly ignoreSilent?: boolean;
}

export interface WaitResult {
  readonly outcome: 'Done' | 'Failed' | 'Waiting';
  readonly message: string;
  readonly notes?: readonly string[];
  /** The selection matches nothing. */
  readonly isUnmatched?: boolean;
}

export const waiting = (message: string): WaitResult => ({ outcome: 'Waiting', message });
export const failed = (message: string): WaitResult => ({ outcome: 'Failed', message });

const STANDING_NOTES = 5;

/** `decidedAs` is the commit whose record has the changes of `target`. Without one, the whole fleet is judged. */
export function checkProgress(
  observation: FleetObservation,
  target: string,
  decidedAs: string | undefined,
  options: WaitGoal & Selection,
): WaitResult {
  let selected;
  try {
    selected = select(observation, options, decidedAs);
  } catch (error) {
    if (error instanceof SelectionError) return { ...failed(error.message), isUnmatched: true };
    throw error;
  }
  const { fleet, silent } = observation;
  const { goal, ignoreSilent } = options;
  const asked = selected?.clusters ?? fleet.clusters;
  const ignored = ignoreSilent ? ignorable(asked, observation) : ClusterSet.EMPTY;
  const judgement = judge(observation, asked.minus(ignored), selected, options.all ? undefined : decidedAs);
  const { scope, verdict } = judgement;
  // Ignoring every cluster that the commit reaches would leave no evidence that it works.
  const isUnseen = verdict.placements.wanted === 0 && scope.statuses.length > 0 && scope.clusters.size === 0;
  if (ignored.size > 0 && (ignored === asked || isUnseen))
    return waiting(
      `No cluster ${ignored === asked ? '' : 'that the commit changes '}is reporting: ${ignored.toString()}`,
    );

  const progress = progressOfDecided(fleet, scope);
  const counts = describeCounts(progress) + (ignored.size > 0 ? `, ignoring silent ${ignored.toString()}` : '');
  const standing = standingConcerns(observation, judgement, asked.minus(ignored)).filter(isStandingProblem);
  const notes = [
    ...describeBlockages(scope.clusters.minus(silent), observation),
    ...judgement.unplaced.slice(0, STANDING_NOTES).map((key) => `No policy selects ${describeResources([key])}, so no cluster gets it`),
    ...standing
      .sort(outagesFirst)
      .slice(0, STANDING_NOTES)
      .map((concern) => `Not changed by this commit: ${describeConcern(concern)}`),
  ];
  if (progress[goal]) {
    const rest =
      standing.length > 0 ? `. The fleet has ${describeStanding(standing.length)}, which "gitmada status" lists` : '';
    const isEmpty = progress.placements.wanted === 0 && scope.clusters.size === 0;
    const done = describeDone({ target, goal, selected, progress }, isEmpty, answeredBy(judgement));
    return { outcome: 'Done', message: `${done}${isEmpty ? '' : `: ${counts}`}${rest}`, notes };
  }
  if (hasFailedForGood(progress, goal, observation, judgement)) return { ...failed(progress.reason), notes };
  const rollouts = summarizeRollouts(fleet.ledger).filter(({ name, stage }) => stage && scope.rollouts.includes(name));
  return { ...waiting(`${counts}. ${progress.reason}`), notes: [...notes, ...rollouts.map(describeRollout)] };
}

function judge(
  { fleet, silent, statuses }: FleetObservation,
  clusters: ClusterSet,
  selected: Selected | undefined,
  commit: string | undefined,
): Judgement {
  const everything = selected !== undefined || commit === undefined;
  return judgementOf(fleet, {
    statuses,
    ...selected,
    clusters,
    silent,
    commit: everything ? undefined : commit,
    everything,
  });
}

/** The commit whose versions of the resources were judged. */
const answeredBy = ({ verdict }: Judgement): string | undefined => verdict.overwrittenBy ?? verdict.commit;

interface Reached extends Pick<WaitGoal, 'goal'> {
  readonly target: string;
  readonly selected: Selected | undefined;
  readonly progress: CommitProgress;
}

function describeDone({ target, goal, selected, progress }: Reached, isEmpty: boolean, by: string | undefined): string {
  const word = goal === 'healthy' ? healthyOrLive(progress) : goal;
  if (selected) return `At commit ${shortCommit(by)}, ${selected.description} is ${isEmpty ? NOWHERE : word}`;
  const later = by === target ? '' : ` as part of ${shortCommit(by)}`;
  return `${shortCommit(target)} is ${word}${later}${isEmpty ? ': it changed nothing in the clusters' : ''}`;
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

/** Whether the goal cannot be reached without a new commit, and no new commit is waiting for the hub. */
function hasFailedForGood(
  progress: CommitProgress,
  goal: WaitGoal['goal'],
  { fleet, tip }: FleetObservation,
  { scope: { statuses, clusters } }: Judgement,
): boolean {
  const hasNewerCommit = tip !== undefined && tip !== (fleet.ledger.refused ?? progress).commit;
  if (!progress.final || hasNewerCommit) return false;
  if (goal === 'healthy') return true;
  // A failed Job counts as applied, so only a permanent failure to apply ends `--for applied`.
  return statuses.some(({ groups }) =>
    groups.some(
      (group) =>
        group.final && !group.applied && (group.clusters.size === 0 || group.clusters.intersect(clusters).size > 0),
    ),
  );
}
