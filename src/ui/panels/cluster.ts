import { plural } from '../../base/words.js';
import { clusterProblem } from '../../status/overview/concerns.js';
import { overviewOf } from '../../status/overview/overview.js';
import type { FleetObservation } from '../../status/read/watcher.js';
import { type FATES, leavingGroups } from '../leaving.js';
import type { PanelLine, PanelSection, PanelValue } from '../protocol.js';
import { isFine } from '../row-group.js';
import { rowsOf } from '../rows.js';
import { leavingSteps, lineWithSteps } from './next-steps.js';
import { type KeyedGroup, byCause, section } from './section.js';

const FATE_TITLES: Record<keyof typeof FATES, string> = {
  WouldDelete: 'An approval would delete',
  WouldKeep: 'An approval would keep',
  WillDelete: 'Still to be deleted',
  WillKeep: 'To be kept',
};

export function clusterSections(
  observation: FleetObservation,
  name: string,
  { clusters } = overviewOf(observation),
): PanelSection[] {
  const member = observation.fleet.ledger.members.get(name);
  if (!member) return [];
  const here = [...(member.leaving ? leavingGroups(observation) : rowsOf(observation))].flatMap(([key, groups]) =>
    groups.filter((group) => group.clusters.has(name)).map((group) => ({ ...group, key })),
  );
  const status = {
    state: clusters.find((each) => each.name === name)?.state,
    text: clusterProblem(member, observation)?.message ?? describeTally(here),
    steps: leavingSteps(member),
  };
  const problems = byCause(here.filter((group) => !isFine(group))).map((list) => {
    const resources = list.map(({ key }) => key);
    return { ...lineWithSteps(list[0], observation, resources), resources };
  });
  return [
    ...section('Status', [status]),
    ...(member.leaving ? fateSections(here) : section('Not healthy here', problems)),
    ...section('Cluster', [], { rows: factsOf(observation, name) }),
  ];
}

function describeTally(groups: readonly KeyedGroup[]): string {
  if (groups.length === 0) return 'Nothing is placed on the cluster';
  const count = (look: string): number => groups.filter((group) => group.look === look).length;
  const unknown = count('NoStatus') > 0 ? `, ${count('NoStatus')} with no status` : '';
  return `${plural(groups.length, 'resource')}: ${count('Healthy')} healthy${unknown}`;
}

function fateSections(groups: readonly KeyedGroup[]): PanelSection[] {
  const sections = Object.entries(FATE_TITLES).flatMap(([fate, title]) => {
    const lines = groups.filter(({ reason }) => reason === fate).map(({ key }): PanelLine => ({ resources: [key] }));
    return section(`${title} ${plural(lines.length, 'object')}`, lines);
  });
  return sections.length > 0 ? sections : section('Objects', [{ text: 'The cluster has no Work left.' }]);
}

function factsOf({ fleet, source, lastHeard }: FleetObservation, name: string): PanelValue[][] {
  const { agentVersion, status: { nodeSummary: nodes, kubernetesVersion } = {} } = fleet.reports.get(name) ?? {};
  const { labels = {}, spec } = source.clusters.find((each) => each.name === name) ?? {};
  const at = lastHeard.get(name);
  const facts = Object.entries({
    Reported: at === undefined ? 'never' : { at },
    Region: spec?.region,
    Provider: spec?.provider,
    Kubernetes: kubernetesVersion,
    Agent: agentVersion,
    'Ready nodes': nodes && `${nodes.readyNum ?? 0}/${nodes.totalNum ?? 0}`,
  });
  return [...facts, ...Object.entries(labels)].flatMap(([fact, value]) => (value ? [[fact, value]] : []));
}
