import { stringAt } from '../../base/json.js';
import { HELM_HOOK, HOOK_EVENTS } from '../source/chart.js';

export const ARGO_HOOK = 'argocd.argoproj.io/hook';

/** The phases of every Argo CD sync, in order. An object that is no hook belongs to `Sync`. */
export const SYNC_PHASES = ['PreSync', 'Sync', 'PostSync'] as const;
export type SyncPhase = (typeof SYNC_PHASES)[number];
const OTHER_PHASES = ['SyncFail', 'PreDelete', 'PostDelete', 'Skip'];
/** The Helm hook events whose objects are applied. `crd-install` is from Helm 2; Argo CD applies those objects too. */
const HELM_APPLIED: readonly string[] = [...HOOK_EVENTS, 'crd-install'];

/** The comma-separated events in one of an object's annotations. */
export const listedIn = (object: unknown, key: string): string[] =>
  (stringAt(object, 'metadata', 'annotations', key) ?? '')
    .split(',')
    .map((event) => event.trim())
    .filter(Boolean);

/** The phases in which a Job or Pod runs as an Argo CD sync hook. Empty for any other object. */
export function syncPhasesOf(object: unknown): SyncPhase[] {
  const type = `${stringAt(object, 'apiVersion')} ${stringAt(object, 'kind')}`;
  if (type !== 'batch/v1 Job' && type !== 'v1 Pod') return [];
  return SYNC_PHASES.filter((phase) => listedIn(object, ARGO_HOOK).includes(phase));
}

/** The events in an object's Helm or Argo CD hook annotation that never happen in gitmada, such as `pre-delete`. */
export interface UnsupportedHook {
  readonly annotation: string;
  readonly events: readonly string[];
  /** The annotation lists only unsupported events, so the object is never applied. */
  readonly isSkipped: boolean;
}

/**
 * Finds the hook events of an object that gitmada never runs, if it has any. As in Argo CD, the Argo CD annotation
 * takes precedence over Helm's, and an object that lists only unknown events is not applied.
 */
export function unsupportedHookOf(object: unknown): UnsupportedHook | undefined {
  const [argo, helm] = [listedIn(object, ARGO_HOOK), listedIn(object, HELM_HOOK)];
  if (helm.length === 0 || argo.some((event) => [...SYNC_PHASES, ...OTHER_PHASES].includes(event))) {
    const events = argo.filter((event) => !SYNC_PHASES.some((phase) => phase === event));
    return events.length > 0 ? { annotation: ARGO_HOOK, events, isSkipped: events.length === argo.length } : undefined;
  }
  // Users commit the output of "helm template", and that includes a chart's delete, rollback and test hooks.
  const isSkipped = !helm.some((event) => HELM_APPLIED.includes(event.toLowerCase()));
  return isSkipped ? { annotation: HELM_HOOK, events: helm, isSkipped } : undefined;
}

export const isSkippedHook = (object: unknown): boolean => unsupportedHookOf(object)?.isSkipped === true;
