import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import { clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { RolloutRecord } from '../../api/source/rollout.js';
import type { ListingContext, ListRow } from '../get/listing.js';

export interface RolloutSummary extends Pick<RolloutRecord, 'name' | 'state'> {
  /** Such as `canary (1 of 3)`. Empty once it is complete. */
  readonly stage: string;
  /** What it waits for. */
  readonly message: string;
}

export function summarizeRollouts({ rollouts }: Pick<Ledger, 'rollouts'>): RolloutSummary[] {
  return [...rollouts.values()].map(({ name, state, stageName = '', message = '' }) => ({
    name,
    state,
    stage: stageName,
    message,
  }));
}

/** Each Rollout, with how far it has come. */
export function rolloutRows({ source, fleet }: ListingContext): ListRow[] {
  return source.rollouts.flatMap(({ name, resourceSelectors, stages, progressDeadlineMs, location }) => {
    const record = fleet.ledger.rollouts.get(name);
    if (!record) return [];
    const { state, stageName: stage, message, revision, stable } = record;
    const updated = state === 'Complete' ? undefined : clustersOf(record.admitted);
    const spec = {
      resourceSelectors,
      stages: stages.map(({ soakMs, windows, ...rest }) => ({
        ...rest,
        soak: durationText(soakMs),
        windows: windows.map(({ schedule, durationMs }) => ({ schedule, duration: durationText(durationMs) })),
      })),
      progressDeadline: durationText(progressDeadlineMs),
    };
    const status = { state, stage, message, revision, stableRevision: stable?.revision, clusters: updated?.names };
    return {
      view: { apiVersion: API_VERSIONS.gitmada, kind: 'Rollout', metadata: { name }, spec, status },
      cells: {
        NAME: name,
        STATE: state,
        STAGE: stage ?? '',
        REACHED: updated?.toString() ?? 'all',
        MESSAGE: message ?? '',
      },
      wide: { REVISION: revision, STABLE: stable?.revision ?? '', FILE: `${location.file}:${location.line}` },
    };
  });
}

function durationText(ms: number): string {
  if (ms === 0 || ms % 60_000 !== 0) return `${ms / 1000}s`;
  return ms % 3_600_000 === 0 ? `${ms / 3_600_000}h` : `${ms / 60_000}m`;
}
