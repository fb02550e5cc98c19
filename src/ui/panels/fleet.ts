import type { Concern } from '../../status/overview/concerns.js';
import type { Overview } from '../../status/overview/overview.js';
import { isProblem } from '../../status/progress/placement-status.js';
import type { FleetObservation } from '../../status/read/watcher.js';
import type { PanelLine, PanelSection } from '../protocol.js';
import { rowsOf } from '../rows.js';
import { leavingSteps, lineWithSteps } from './next-steps.js';
import { rolloutLine } from './rollout.js';
import { section } from './section.js';

/** The panel when nothing is selected: the concerns of `gitmada status`, by what they ask of the reader. */
export function fleetSections(observation: FleetObservation, { concerns, rollouts }: Overview): PanelSection[] {
  const linesOf = (list: readonly Concern[]): PanelLine[] => list.map((concern) => concernLine(observation, concern));
  const problems = concerns.filter(isProblem);
  const pressing = linesOf(problems.filter((concern) => !canWait(concern)));
  const unfinishedFirst = rollouts.toSorted((a, b) => Number(a.state === 'Complete') - Number(b.state === 'Complete'));
  return [
    ...section('Needs attention', problems.length > 0 ? pressing : [{ text: 'Nothing needs attention.' }]),
    ...section('Standing problems, not from this commit', linesOf(problems.filter(canWait))),
    ...section('Rollouts', unfinishedFirst.map(rolloutLine)),
    ...section('In progress', linesOf(concerns.filter((concern) => !isProblem(concern)))),
  ];
}

/** An outage comes first, whichever commit caused it. */
const canWait = ({ standing, impact }: Concern): boolean => standing === true && impact !== 'Outage';

function concernLine(
  observation: FleetObservation,
  { state, reason, message, resources, clusters }: Concern,
): PanelLine {
  const { ledger } = observation.fleet;
  const group = rowsOf(observation)
    .get(resources[0] ?? '')
    ?.find((each) => each.reason === reason && each.message === message);
  const status = group ? lineWithSteps(group, ledger, resources) : { state, text: message };
  const line = { ...status, ...(state === 'Stuck' && { state }), resources, clusters };
  if (state !== 'Leaving') return line;
  const [name = '', another] = clusters;
  const leaving = ledger.members.get(name)?.leaving;
  const forecast = leaving?.approved
    ? []
    : [{ text: 'Open a cluster to see what the approval would delete and keep.' }];
  return { ...line, steps: [...forecast, ...leavingSteps({ name: another ? 'NAME' : name, leaving })] };
}
