import { describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { suggest } from '../../base/suggest.js';
import type { FleetObservation } from '../../status/read/watcher.js';
import type { PanelLine, PanelSection, Selection } from '../protocol.js';
import { rowsOf } from '../rows.js';
import { section } from './section.js';

const STALE_LINK = 'The link may be misspelt or out of date.';

/** The panel for a selection that names something which the fleet does not have. Undefined if it has it all. */
export function unknownSelection(observation: FleetObservation, selection: Selection): PanelSection[] | undefined {
  const { members, rollouts } = observation.fleet.ledger;
  const lines = [
    ...unknownResource(observation, selection.resource),
    ...unknownName('cluster', members, selection),
    ...unknownName('rollout', rollouts, selection),
  ];
  return lines.length > 0 ? section('Not found', lines) : undefined;
}

function unknownName(
  field: 'cluster' | 'rollout',
  known: ReadonlyMap<string, unknown>,
  selection: Selection,
): PanelLine[] {
  const name = selection[field];
  if (name === undefined || known.has(name)) return [];
  const near = suggest(name, known.keys());
  return [
    { text: `The fleet has no ${field} "${name}". ${STALE_LINK}` },
    ...(near === undefined ? [] : [{ lead: `Did you mean ${near}?`, to: { ...selection, [field]: near } }]),
  ];
}

function unknownResource(observation: FleetObservation, key: string | undefined): PanelLine[] {
  const { source, fleet } = observation;
  const maps = [rowsOf(observation), source.templates, fleet.ledger.bindings];
  if (key === undefined || maps.some((each) => each.has(key))) return [];
  const keys = [...new Set(maps.flatMap((each) => [...each.keys()]))];
  const name = key.slice(key.lastIndexOf('/') + 1);
  const names = keys.map((each) => identityOf(each).name);
  const meant = names.includes(name) ? name : suggest(name, names);
  const resources = keys.filter((_, index) => names[index] === meant);
  const subject = key.split('/').length === 4 ? describeResource(identityOf(key)) : `resource "${key}"`;
  return [
    { text: `The fleet has no ${subject}. ${STALE_LINK} Search for the resource, or pick its row.` },
    ...(resources.length > 0 ? [{ lead: 'Did you mean', resources }] : []),
  ];
}
