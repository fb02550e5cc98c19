// A Deployment with `tuned` leaves two fields to another controller: an annotation, and one field in an atomic list.
import type { LiveObject } from '../../../src/kube/api.js';
import type { History } from '../history/history.js';
import { Random } from '../runtime/random.js';

const TUNED = 'example.com/tuned';
const POINTERS = '/metadata/annotations/example.com~1tuned, /spec/template/spec/tolerations/*/tolerationSeconds';
const EFFECT = 'NoExecute';

/** The choices have a stream of their own, so that the rest of each seed's history stays the same. */
export function withTunedApps(history: History): History {
  const random = new Random(history.seed, 'ignored fields');
  const apps = history.apps.map((app) =>
    app.kind === 'Deployment' && !app.fixed && random.chance(0.3) ? { ...app, tuned: true } : app,
  );
  return { ...history, apps };
}

/** Every other revision puts a toleration of its own before the tuned one. */
export function withIgnoredFields(manifest, revision: string) {
  Object.assign(manifest.metadata.annotations, { 'gitmada.io/ignore-fields': POINTERS, [TUNED]: revision });
  const earlier = Number(revision.slice(1)) % 2 === 1 ? [{ key: revision, effect: EFFECT, tolerationSeconds: 1 }] : [];
  manifest.spec.template.spec.tolerations = [...earlier, { key: TUNED, effect: EFFECT, tolerationSeconds: 0 }];
  return manifest;
}

const tolerationsOf = (deployment): any[] => deployment.spec?.template?.spec.tolerations ?? [];
const tunedToleration = (deployment) => tolerationsOf(deployment).find(({ key }) => key === TUNED);

export const tunedValuesOf = (deployment: LiveObject): string =>
  `${deployment.metadata.annotations?.[TUNED]} and ${tunedToleration(deployment)?.tolerationSeconds}`;

/** The controller's write. With `drifts` it also changes a field of the list that is not ignored. */
export function tuningPatch(deployment: LiveObject, value: number, drifts: boolean) {
  const tolerations = tolerationsOf(deployment).map((each) =>
    each.key === TUNED ? { ...each, tolerationSeconds: value, ...(drifts && { effect: 'NoSchedule' }) } : each,
  );
  // One time in four, the annotation is removed.
  const annotations = { [TUNED]: value % 4 === 0 ? null : String(value) };
  return { metadata: { annotations }, spec: { template: { spec: { tolerations } } } };
}

export const hasDriftedToleration = (object: LiveObject): boolean =>
  (tunedToleration(object)?.effect ?? EFFECT) !== EFFECT;
