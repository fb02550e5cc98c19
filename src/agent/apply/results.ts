import { type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { CauseReason } from '../../api/protocol/cause-reasons.js';
import type { HealthReason } from '../../api/protocol/health-reasons.js';
import { type DeletionReason, type WorkReason, workReasonInfo } from '../../api/protocol/reasons.js';
import type { DeletionReport, WorkReport } from '../../api/protocol/report.js';
import type { LiveValuesReport } from '../../api/protocol/sealed-fields.js';
import type { Catalog } from '../../kube/catalog.js';
import type { DesiredObject, DesiredState } from '../desired/desired-state.js';
import type { ChangePreview } from '../dry-run/change.js';

/** Reports as this agent writes them, with no reason code but those declared in reasons.ts. */
export type AgentWorkReport = WorkReport<WorkReason | HealthReason | CauseReason>;
export type AgentDeletionReport = DeletionReport<DeletionReason>;

/** Whether an object matches its Work, and the reason if it does not. */
export type ApplyStatus = Pick<AgentWorkReport, 'applied' | 'reason' | 'message' | 'immutableUid'>;

/** The result of reconciling one object that the work commit lists. */
export interface ApplyResult {
  readonly report: AgentWorkReport;
  /** The UID of the live object of that name, whether or not this fleet manages it. */
  readonly uid?: string;
  /** The `metadata.generation` of that object. */
  readonly generation?: number;
  /** Its fingerprint, as in the inventory. */
  readonly fingerprint?: string;
  /** An informer will announce any change to the object. Otherwise the object is requeued with a backoff. */
  readonly watched?: boolean;
  /**
   * The write changed no value. It only took ownership of values that the kind's Lua retention rule copies from the
   * live object, so it does not count as a repair of drift.
   */
  readonly retained?: boolean;
  /** The write created the object in place of one that was deleted to change an immutable field. */
  readonly recreated?: boolean;
  /** The ConfigMaps and Secrets that are not applied yet. The object is handled again as soon as one of them is. */
  readonly awaitsConfig?: readonly ResourceKey[];
  /** What the hub needs to know before the object can be written. */
  readonly liveValues?: LiveValuesReport;
  /** For `agent --dry-run`: what is written once the hub has answered. */
  readonly preview?: (signal: AbortSignal) => Promise<ChangePreview | undefined>;
}

export function isFailure({ applied, reason }: WorkReport): boolean {
  return !applied && workReasonInfo(reason).isFailure;
}

/**
 * The result for an object that does not match its Work. After a failed or deferred write, pass the object's earlier
 * result as `before`, so that its UID and status are still reported.
 */
export function notApplied(
  { id }: DesiredObject,
  reason: WorkReason,
  message: string,
  before?: ApplyResult,
): ApplyResult {
  const report = { work: id, applied: false, reason, message, health: 'Unknown' as const };
  return { uid: before?.uid, report: { ...report, status: before?.report.status } };
}

export function unknownKind(desired: DesiredObject, catalog: Catalog): ApplyResult {
  const { apiVersion, kind } = desired.work.manifest;
  const served = catalog.versionsOf({ apiVersion, kind }).map((type) => type.apiVersion);
  const fix =
    served.length > 0
      ? `Use a version that the cluster serves: ${served.join(', ')}.`
      : 'Install the CustomResourceDefinition, or propagate it to this cluster.';
  const problem = `the cluster does not serve ${kind} in ${apiVersion}`;
  return notApplied(desired, 'UnknownKind', `Cannot apply ${describeKey(desired.key)}: ${problem}. ${fix}`);
}

export function duplicate(desired: DesiredObject, { objects }: DesiredState): ApplyResult {
  const other = describeKey(objects.get(desired.key)?.workKey ?? desired.key);
  const message = `${describeKey(desired.workKey)} is the same object as ${other} in this cluster. Remove one of the two manifests.`;
  return notApplied(desired, 'Duplicate', message);
}

export function describeHold({ key }: DesiredObject, annotated: 'object' | 'namespace'): string {
  const where = annotated === 'object' ? 'the object' : 'its namespace';
  return `${describeKey(key)} is on hold. Remove the annotation ${ANNOTATIONS.hold} from ${where} to resume.`;
}

export function describeSuspension({ key }: DesiredObject): string {
  return `Changes to ${describeKey(key)} wait until its policy no longer suspends dispatching.`;
}
