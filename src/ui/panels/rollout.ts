import type { RolloutRecord } from '../../api/source/rollout.js';
import { formatAge } from '../../base/duration.js';
import { plural } from '../../base/words.js';
import type { RolloutSummary } from '../../status/features/rollouts.js';
import type { FleetObservation } from '../../status/read/watcher.js';
import type { Moment, PanelLine, PanelSection } from '../protocol.js';
import { type StageView, stagesOf } from './rollout-stages.js';
import { byCause, fileAndLine, section, statusLine } from './section.js';

const REVERT = { text: 'To undo, revert to the last completed revision, which goes to every cluster at once.' };

/** A Rollout in one line, which leads to its stages. */
export function rolloutLine({ name, state, stage, message }: RolloutSummary): PanelLine {
  return { state, lead: [name, stage].filter(Boolean).join(' · '), to: { rollout: name }, text: message };
}

export function rolloutSections(observation: FleetObservation, name: string): PanelSection[] {
  const rollout = observation.source.rollouts.find((each) => each.name === name);
  const record = observation.fleet.ledger.rollouts.get(name);
  if (!rollout || !record) return [];
  const { stages, resources } = stagesOf(observation, rollout, record);
  const { state, stageName, message = 'Every cluster has been given the latest revision.' } = record;
  const status = {
    state,
    lead: stageName && `Stage ${stageName}`,
    text: message,
    time: deadlineOf(record, rollout.progressDeadlineMs),
    steps: state === 'Complete' ? [] : [{ text: nextStep(record, stages[record.stage + 1]?.name) }, REVERT],
  };
  return [
    ...section('Status', [status]),
    ...stages.flatMap((stage, index) => section(`Stage ${index + 1}: ${stage.name}`, stageLines(stage, record))),
    ...section('Source', [
      { text: `Written in ${fileAndLine(rollout.location)}` },
      resources.length > 0 ? { lead: 'Selects', resources } : { text: 'The Rollout selects no resource.' },
    ]),
  ];
}

function nextStep({ state }: RolloutRecord, next: string | undefined): string {
  const then = next === undefined ? 'the Rollout is complete' : `stage ${next} starts`;
  if (state === 'Halted')
    return "To go on, push a fix, which starts again at the first stage. To go on without a cluster, list it in the policy's suspension.dispatchingOnClusters.";
  if (state === 'Soaking') return `Next: ${then} when the soak ends, if this stage stays healthy.`;
  return `Next: once this stage's clusters are updated and healthy, and its soak is over, ${then}.`;
}

function deadlineOf({ state, admitted }: RolloutRecord, deadlineMs: number): Moment | undefined {
  const since = Math.min(...admitted.flatMap((group) => group.since ?? []));
  return state === 'Progressing' && since < Infinity
    ? { label: 'Halts unless healthy', at: since + deadlineMs }
    : undefined;
}

function stageLines(stage: StageView, { healthySince }: RolloutRecord): PanelLine[] {
  const { state, soakMs, maxUnavailable, windows, clusters, updated, problems, waiting } = stage;
  const terms = [
    soakMs > 0 ? `Soak ${formatAge(soakMs)}` : 'No soak',
    `${maxUnavailable} at a time`,
    ...windows.map(({ schedule, durationMs }) => `window "${schedule}" for ${formatAge(durationMs)}`),
  ];
  const isSoaking = stage.isCurrent && soakMs > 0 && healthySince !== undefined;
  const summary = {
    state,
    lead: `${updated.size} of ${plural(clusters.size, 'cluster')} reached`,
    text: terms.join(' · '),
    time: isSoaking ? { label: 'End of soak', at: healthySince + soakMs } : undefined,
  };
  const troubled = byCause(problems).map((list) => ({
    ...statusLine(list[0]),
    resources: [...new Set(list.map(({ key }) => key))],
    clusters: [...new Set(list.flatMap((group) => group.clusters.names))],
  }));
  const rest = [
    { state: 'Healthy', clusters: stage.healthy.names },
    { state: 'NoStatus', clusters: stage.noStatus.names },
    { lead: 'Not updated yet', clusters: waiting.names },
  ];
  return [summary, ...troubled, ...rest.filter((line) => line.clusters.length > 0)];
}
