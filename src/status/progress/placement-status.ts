import type { ResourceRef } from '../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Wait } from '../../api/ledger/ledger.js';
import { healthStateOf, isAboutRun } from '../../api/protocol/health-state.js';
import { deletionReasonInfo, workReasonInfo } from '../../api/protocol/reasons.js';
import type { DeletionReport, WorkReport } from '../../api/protocol/report.js';
import { timestampOf } from '../../base/time.js';
import { makeBeforeBreakGate } from '../../decide/gates/make-before-break.js';
import { preservationGate } from '../../decide/gates/preservation.js';
import { sealingGate } from '../../decide/gates/sealing.js';
import { renderWaits } from '../../decide/model/render-errors.js';
import { type Impact, impactOf } from './live-replicas.js';

/** The states that a resource can have on one cluster, worst first. */
export const PLACEMENT_STATES = [
  'Failed',
  'Unhealthy',
  'Held',
  'Deleting',
  'Silent',
  'Pending',
  'Progressing',
  'Healthy',
] as const;
export type PlacementState = (typeof PLACEMENT_STATES)[number];

/** The status of one resource on one cluster. */
export interface PlacementStatus {
  readonly state: PlacementState;
  /** The cluster has applied the version that the source asks for. */
  readonly applied: boolean;
  /**
   * A code from a gate, the scheduler or the agent. Any string is possible, since the hub or the agent may be newer
   * than this program.
   */
  readonly reason: string;
  readonly message: string;
  /** For a workload that is `Unhealthy`: what still serves. The message starts with it. */
  readonly impact?: Impact;
  /** The failure will not go away by itself. Only a new source commit can fix it. */
  readonly final?: boolean;
  /** For an object that is being deleted, its `deletionTimestamp`. */
  readonly since?: string;
}

/**
 * The clusters on which a resource has the same status. The set is empty if the status concerns the whole resource,
 * such as a failure to schedule it.
 */
export interface StatusGroup extends PlacementStatus {
  readonly clusters: ClusterSet;
}

export const placementStatus = (
  state: PlacementState,
  applied: boolean,
  reason: string,
  message: string,
): PlacementStatus => ({
  state,
  applied,
  reason,
  message,
});

export const HEALTHY = placementStatus('Healthy', true, 'Healthy', '');
/** Nothing waits for it, but no view may call it healthy. */
export const NO_STATUS = placementStatus('Healthy', true, 'NoStatus', 'Applied, and the kind has no status');
const UNHEALTHY = placementStatus('Unhealthy', true, 'Unhealthy', 'Applied, but not healthy');
const PROGRESSING = placementStatus('Progressing', true, 'HealthUnknown', 'Applied, and not known to be healthy yet');
const BY_HEALTH = { Healthy: HEALTHY, Unhealthy: UNHEALTHY, Progressing: PROGRESSING };
export const RUNNING = placementStatus('Progressing', true, 'Running', 'The Job has not finished yet');
export const PENDING = placementStatus('Pending', false, 'NotApplied', 'Not applied yet');
export const NOT_DELETED = placementStatus('Pending', false, 'NotDeleted', 'Not deleted yet');
export const SILENT = placementStatus('Silent', false, 'Silent', 'The cluster is not reporting');
export const SILENT_APPLIED = { ...SILENT, applied: true };

export const hasNoStatus = ({ state, reason }: Pick<PlacementStatus, 'state' | 'reason'>): boolean =>
  state === 'Healthy' && reason === NO_STATUS.reason;

export const bySeverity = (a: { state: PlacementState }, b: { state: PlacementState }): number =>
  PLACEMENT_STATES.indexOf(a.state) - PLACEMENT_STATES.indexOf(b.state);

export const outagesFirst = (a: { impact?: Impact }, b: { impact?: Impact }): number =>
  Number(b.impact === 'Outage') - Number(a.impact === 'Outage');

/** The waits of a release that is going well. */
const ROUTINE_WAITS = new Set<string>([
  ...['Progressing', 'Soaking', 'Waiting', 'StableDependency'],
  ...['AwaitingDependency', 'AwaitingDependents', 'AwaitingUpdate'],
  ...['Starting', 'AwaitingApply', 'AwaitingHook', 'AwaitingValues'],
  ...[makeBeforeBreakGate, sealingGate, preservationGate].flatMap(({ reasons }) => Object.keys(reasons)),
]);

/** Whether a state needs a person, as opposed to being fine or a step of a change that is under way. */
export function isProblem({ state, reason }: { readonly state: string; readonly reason: string }): boolean {
  if (state === 'Held') return !ROUTINE_WAITS.has(reason);
  return reason !== 'Draining' && !['Healthy', 'Progressing', 'Pending', 'Deleting'].includes(state);
}

/**
 * The status of a placement that a gate holds back: Held, with the wait's own message. A render error is Failed
 * instead. A render error, a halt and a failed hook are `final`, because only a new commit ends them.
 */
export function statusOfWait(wait: Wait): PlacementStatus {
  const { gate, reason } = wait;
  const held = placementStatus('Held', false, reason, describeWait(wait));
  if (gate === renderWaits.name || reason === 'InvalidDependency') return { ...held, state: 'Failed', final: true };
  return reason === 'Halted' || reason === 'HookFailed' ? { ...held, final: true } : held;
}

export const withStart = (message: string, since: string): string =>
  `${message.replace(/\.$/, '')}. Waiting since ${since}`;

/** A wait's message, and since when if that is known. */
export function describeWait({ message, since }: Pick<Wait, 'message' | 'since'>): string {
  return since === undefined ? message : withStart(message, timestampOf(since));
}

const IMPACT_TEXT: Record<Impact, string> = {
  Outage: 'No pod is ready',
  Partial: 'Some pods are not ready',
  UpdateStuck: 'The update is stuck, and the old pods still serve',
};

/** `resource` and `assigned`, the hub's replica count for the cluster, are needed to tell the impact of a failure. */
export function statusOfReport(report: WorkReport, resource?: ResourceRef, assigned?: number): PlacementStatus {
  const { applied, reason, message } = report;
  if (!applied)
    return placementStatus(
      workReasonInfo(reason).state,
      false,
      reason ?? 'ApplyFailed',
      message ?? 'The agent could not apply the resource',
    );
  const state = isAboutRun(report) ? 'Unhealthy' : healthStateOf(report);
  if (state === 'Healthy' && reason === NO_STATUS.reason) return NO_STATUS;
  const plain = BY_HEALTH[state];
  const status = message === undefined ? plain : { ...plain, reason: reason ?? plain.reason, message };
  const impact = state === 'Unhealthy' ? impactOf(report, assigned, resource) : undefined;
  return impact ? { ...status, impact, message: describeImpact(impact, message) } : status;
}

function describeImpact(impact: Impact, cause: string | undefined): string {
  if (cause !== undefined) return `${IMPACT_TEXT[impact]}: ${cause}`;
  // An agent that gives no reasons reports a normal rolling update in the same way as a stuck one.
  return impact === 'UpdateStuck' ? 'The update has not finished, and the old pods still serve' : IMPACT_TEXT[impact];
}

/** A status's message without the impact that leads it. */
export function causeOf({ impact, message }: PlacementStatus): string {
  const lead = impact ? `${IMPACT_TEXT[impact]}: ` : '';
  return message.startsWith(lead) ? message.slice(lead.length) : message;
}

/** Adds the next step to an unhealthy status from an agent that is too old to give reasons. */
export function withUpgradeHint(status: PlacementStatus): PlacementStatus {
  return { ...status, message: `${status.message}. Upgrade the agent to see why` };
}

export function statusOfDeletion({ reason, message, finalizers = [], since }: DeletionReport): PlacementStatus {
  const { state } = deletionReasonInfo(reason);
  const waiting = finalizers.length > 0 ? `, waiting for ${finalizers.join(', ')}` : '';
  const what = message?.replace(/\.$/, '') ?? 'Being deleted';
  return { ...placementStatus(state, false, reason, `${what}${since ? ` since ${since}` : ''}${waiting}`), since };
}
