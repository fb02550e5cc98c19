import { isoTime } from '../../base/time.js';
import { type RolloutSummary, summarizeRollouts } from '../features/rollouts.js';
import { type CommitProgress, progressOf } from '../progress/progress.js';
import type { FleetObservation } from '../read/watcher.js';
import { type ClusterSummary, summarizeClusters } from './clusters.js';
import { type Concern, concernsOf } from './concerns.js';

/** The JSON that `gitmada status` prints. Scripts read it, so fields must not change. */
export interface Overview {
  readonly time: string;
  readonly decision: { readonly sequence: number; readonly commit?: string; readonly time?: string };
  readonly progress: CommitProgress;
  readonly rollouts: readonly RolloutSummary[];
  readonly concerns: readonly Concern[];
  readonly clusters: readonly ClusterSummary[];
}

export function overviewOf(observation: FleetObservation): Overview {
  const { fleet, now, decidedAt, silent, statuses } = observation;
  const { sequence, source } = fleet.ledger;
  return {
    time: new Date(now).toISOString(),
    decision: { sequence, commit: source?.commit, time: decidedAt === undefined ? undefined : isoTime(decidedAt) },
    progress: progressOf(fleet, { silent, statuses }),
    rollouts: summarizeRollouts(fleet.ledger),
    concerns: concernsOf(observation),
    clusters: summarizeClusters(observation),
  };
}
