import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import { clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { RolloutRecord } from '../../api/source/rollout.js';
import type { ListRow, ListingContext } from '../get/row.js';

export interface RolloutSummary extends Pick<RolloutRecord, 'name' | 'state'> {
  /** The current stage, such as `canary (1 of 3)`. Empty once the Rollout is complete. */
  readonly stage: string;
  /** What the Rollout is waiting for, or why it halted. */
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

export function describeRollout({ name, state, stage, message }: RolloutSummary): string {
  return `Rollout ${name}: ${state}${stage === '' ? '' : ` at stage ${stage}`}${message ? `. ${message}` : ''}`;
}

/** The rows of `gitmada get rollouts`. */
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
