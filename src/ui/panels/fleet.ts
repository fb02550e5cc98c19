import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { sum } from '../../base/collections.js';
import { plural } from '../../base/words.js';
import type { Concern } from '../../status/overview/concerns.js';
import type { Overview } from '../../status/overview/overview.js';
import { isProblem } from '../../status/progress/placement-status.js';
import type { FleetObservation } from '../../status/read/watcher.js';
import type { Look, PanelLine, PanelSection } from '../protocol.js';
import { rowsOf } from '../rows.js';
import { lineWithSteps } from './next-steps.js';
import { rolloutLine } from './rollout.js';
import { section } from './section.js';

const STANDING_OUTAGE = 'A standing problem, not from this commit.';

/** The panel when nothing is selected: the concerns of `gitmada status`, by what they ask of the reader. */
export function fleetSections(
  observation: FleetObservation,
  { concerns, rollouts }: Overview,
  warnings: readonly string[] = [],
): PanelSection[] {
  const linesOf = (list: readonly Concern[]): PanelLine[] => list.map((concern) => concernLine(observation, concern));
  const problems = concerns.filter(isProblem);
  const pressing = [
    ...linesOf(problems.filter((concern) => !canWait(concern))),
    ...warnings.map((text) => ({ state: 'Warning', text })),
  ];
  const unfinishedFirst = rollouts.toSorted((a, b) => Number(a.state === 'Complete') - Number(b.state === 'Complete'));
  return [
    ...section(
      'Needs attention',
      problems.length + warnings.length > 0 ? pressing : [{ text: 'Nothing needs attention.' }],
    ),
    ...section('Standing problems, not from this commit', linesOf(problems.filter(canWait))),
    ...section('Rollouts', unfinishedFirst.map(rolloutLine)),
    ...section('In progress', linesOf(concerns.filter((concern) => !isProblem(concern)))),
  ];
}

/** An outage comes first, whichever commit caused it. */
const canWait = ({ standing, impact }: Concern): boolean => standing === true && impact !== 'Outage';

function concernLine(observation: FleetObservation, concern: Concern): PanelLine {
  const { state, reason, message, resources, clusters, standing } = concern;
  if (state === 'Leaving')
    return { state, clusters, text: message, steps: [{ text: forecast(observation, clusters) }] };
  const group = rowsOf(observation)
    .get(resources[0] ?? '')
    ?.find((each) => each.reason === reason && each.message === message);
  const { steps = [], ...line } = group ? lineWithSteps(group, observation, resources) : { state, text: message };
  const note = standing && isProblem(concern) && !canWait(concern) ? [{ text: STANDING_OUTAGE }] : [];
  return { ...line, ...(state === 'Stuck' && { state }), resources, clusters, steps: [...steps, ...note] };
}

/** The commands that delete are left to the cluster's panel, where they stand beside the list of what they delete. */
function forecast(observation: FleetObservation, names: readonly string[]): string {
  const clusters = ClusterSet.of(names);
  const groups = [...rowsOf(observation).values()].flat();
  const count = (look: Look): number =>
    sum(groups.map((group) => (group.look === look ? group.clusters.intersect(clusters).size : 0)));
  if (count('Leaving') > 0)
    return 'Open the cluster for what an approval would delete and keep, and for how to go on or undo.';
  return `${plural(count('ToDelete'), 'object')} to delete, and ${count('Kept')} to keep. Open the cluster for the lists, and for how to go on or undo.`;
}
