import { stringAt } from '../../base/json.js';
import { HOOK_EVENTS } from '../source/chart.js';

const ARGO_HOOK = 'argocd.argoproj.io/hook';
const HELM_HOOK = 'helm.sh/hook';

/** Argo CD applies these in every sync, so applying them with the rest does what their author meant. */
const SYNC_PHASES = ['PreSync', 'Sync', 'PostSync'];
const OTHER_PHASES = ['SyncFail', 'PreDelete', 'PostDelete', 'Skip'];
/** `crd-install` is Helm 2's, and Argo CD applies such objects as ordinary ones. */
const HELM_APPLIED: readonly string[] = [...HOOK_EVENTS, 'crd-install'];

/** The events of a hook that never come about here. */
export interface UnsupportedHook {
  readonly annotation: string;
  readonly events: readonly string[];
  /** It has no other event, so the object is never applied. */
  readonly isSkipped: boolean;
}

/** As in Argo CD, its own annotation goes before Helm's, and an object with only unknown events is not applied. */
export function unsupportedHookOf(object: unknown): UnsupportedHook | undefined {
  const listed = (key: string): string[] =>
    (stringAt(object, 'metadata', 'annotations', key) ?? '')
      .split(',')
      .map((event) => event.trim())
      .filter(Boolean);
  const [argo, helm] = [listed(ARGO_HOOK), listed(HELM_HOOK)];
  if (helm.length === 0 || argo.some((event) => [...SYNC_PHASES, ...OTHER_PHASES].includes(event))) {
    const events = argo.filter((event) => !SYNC_PHASES.includes(event));
    return events.length > 0 ? { annotation: ARGO_HOOK, events, isSkipped: events.length === argo.length } : undefined;
  }
  // The output of "helm template", committed or built by Kustomize, holds delete, rollback and test hooks too.
  const isSkipped = !helm.some((event) => HELM_APPLIED.includes(event.toLowerCase()));
  return isSkipped ? { annotation: HELM_HOOK, events: helm, isSkipped } : undefined;
}

export const isSkippedHook = (object: unknown): boolean => unsupportedHookOf(object)?.isSkipped === true;
