import { isoTime } from '../../base/time.js';
import { type CommitVerdict, judgementOf } from '../commit/verdict.js';
import { type RolloutSummary, summarizeRollouts } from '../features/rollouts.js';
import { type CommitProgress, progressOf, withRefusal } from '../progress/progress.js';
import type { FleetObservation } from '../read/watcher.js';
import type { Selected } from '../selection/selection.js';
import { type ClusterSummary, summarizeClusters } from './clusters.js';
import { type Concern, concernsOf } from './concerns.js';

/** The JSON that `gitmada status` prints. Scripts read it, so fields must not change. */
export interface Overview {
  readonly time: string;
  readonly decision: { readonly sequence: number; readonly commit?: string; readonly time?: string };
  /** Set if only a part of the fleet is shown. All of that part is judged, so only a CronJob's run is standing. */
  readonly selection?: string;
  /** The whole fleet, or the whole selection. */
  readonly progress: CommitProgress;
  /** Only what the newest commit changed. */
  readonly commit: CommitVerdict;
  readonly rollouts: readonly RolloutSummary[];
  readonly concerns: readonly Concern[];
  readonly clusters: readonly ClusterSummary[];
}

export function overviewOf(observation: FleetObservation, selected?: Selected): Overview {
  const { fleet, now, decidedAt, silent } = observation;
  const { ledger } = fleet;
  const { statuses, clusters, rollouts } = selected ?? { statuses: observation.statuses };
  const scope = { silent, statuses, clusters, rollouts };
  const judgement = judgementOf(fleet, { ...scope, everything: selected !== undefined });
  const { verdict } = judgement;
  return {
    time: new Date(now).toISOString(),
    decision: {
      sequence: ledger.sequence,
      commit: ledger.source?.commit,
      time: decidedAt === undefined ? undefined : isoTime(decidedAt),
    },
    selection: selected?.description,
    progress: progressOf(fleet, scope),
    commit: ledger.refused ? { ...withRefusal(verdict, ledger), state: 'Failed' } : verdict,
    rollouts: summarizeRollouts(ledger).filter(({ name }) => rollouts?.includes(name) ?? true),
    concerns: concernsOf(observation, judgement, clusters),
    clusters: summarizeClusters({ ...observation, statuses }).filter(({ name }) => clusters?.has(name) ?? true),
  };
}
