// The annotations that stand for the old tool's ordering, ignore rules and prune protection.
import { type DependencyName, formatDependencies } from '../../../api/kubernetes/depends-on.js';
import { type Manifest, groupKindOf, groupOf } from '../../../api/kubernetes/identity.js';
import { ignoreFieldsProblem, splitPointers } from '../../../api/kubernetes/ignored-fields.js';
import { keepMarkOf } from '../../../api/kubernetes/keep-marks.js';
import { NEVER_RECREATED } from '../../../api/kubernetes/recreation.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { dependencies } from '../../../kinds/dependencies.js';
import { matchesDependency } from '../../../kinds/interpreter.js';
import { builtInScope, definedKind } from '../../../kinds/scope.js';
import type { Findings } from '../findings.js';
import type { App, IgnoreRule } from '../model.js';
import { annotationOf, labelOf } from '../read/context.js';
import { overlaps } from '../targets.js';
import { isSelected } from './objects.js';
import { type Placed, isHook } from './placed.js';

export const KEEP = { 'helm.sh/resource-policy': 'keep' };

/** The parts of each App. */
export type PartsOf = (app: App) => readonly Placed[];

/** Kinds that are ready once they exist. An App is awaited through its other objects, if it has any. */
const NO_HEALTH =
  /^(Namespace|ConfigMap|Secret|ServiceAccount|Service|Ingress|NetworkPolicy|PersistentVolume(Claim)?|CronJob|HorizontalPodAutoscaler|PodDisruptionBudget|(Cluster)?Role(Binding)?)$/;

function namesIn({ app: { content }, chartName, objects = [] }: Placed): DependencyName[] {
  if (content.type === 'release') return [{ kind: 'Chart', namespace: content.namespace, name: chartName ?? '' }];
  const applied = objects.filter(
    (object) => !isHook(object) && annotationOf(object, 'argocd.argoproj.io/hook') === undefined,
  );
  const telling = applied.filter(({ kind }) => !NO_HEALTH.test(kind));
  return (telling.length > 0 ? telling : applied.filter(({ kind }) => /^(ConfigMap|Secret)$/.test(kind))).map(
    (object) => ({
      kind: builtInScope(object) ? object.kind : `${object.kind}.${groupOf(object.apiVersion)}`,
      namespace: object.metadata.namespace,
      name: object.metadata.name,
    }),
  );
}

/** What a part has to wait for. An App that deploys nothing to wait for passes on its own dependencies. */
export function awaitedBy(placed: Placed, partsOf: PartsOf): Placed[] {
  // A Namespace never waits, because what its App waits for may be in it.
  if (placed.app.content.type === 'manifests' && placed.objects?.every(({ kind }) => kind === 'Namespace')) return [];
  const apps = new Set(placed.app.after);
  const awaited: Placed[] = [];
  for (const app of apps) {
    const parts = partsOf(app).filter((part) => app !== placed.app && overlaps(part.target, placed.target));
    const telling = parts.filter((part) => namesIn(part).length > 0);
    awaited.push(...telling);
    if (telling.length === 0 && parts.length > 0) for (const earlier of app.after) apps.add(earlier);
  }
  return awaited;
}

/** Tells which objects must not wait for `part`'s dependencies, because those use them, directly or not. */
export function usedByAwaited(
  part: Placed,
  awaited: ReadonlyMap<Placed, readonly Placed[]>,
): (object: Manifest) => boolean {
  const earlier = new Set(awaited.get(part));
  for (const each of earlier) for (const next of awaited.get(each) ?? []) earlier.add(next);
  const users = [...earlier].flatMap(({ objects = [] }) => objects);
  const [used, kinds] = [users.flatMap(dependencies), new Set(users.map(groupKindOf))];
  return (object) => {
    const defined = definedKind(object);
    return defined
      ? kinds.has(`${defined.kind}.${defined.group}`)
      : used.some((each) => matchesDependency(object, each));
  };
}

export function dependsOn(awaited: readonly Placed[]): Record<string, string> {
  const entries = new Set(awaited.flatMap(namesIn).map((name) => formatDependencies([name])));
  return entries.size > 0 ? { [ANNOTATIONS.dependsOn]: [...entries].sort().join(entries.size > 3 ? ',\n' : ', ') } : {};
}

/** An App's ignore rules, without the pointers that gitmada does not take. The status is never written anyway. */
export function usableRules({ ignore = [] }: App, findings: Findings): IgnoreRule[] {
  return ignore
    .map((rule) => ({
      ...rule,
      pointers: rule.pointers.filter((pointer) => {
        const problem = pointer.includes(',') ? 'cannot list a key with a comma.' : ignoreFieldsProblem(pointer);
        if (problem)
          findings.add(rule.place, `The ignore rule was not converted, because ${ANNOTATIONS.ignoreFields} ${problem}`);
        return !problem && !/^\/status(\/|$)/.test(pointer);
      }),
    }))
    .filter(({ pointers }) => pointers.length > 0);
}

export function ignoreFields(pointers: readonly string[]): Record<string, string> {
  return pointers.length > 0 ? { [ANNOTATIONS.ignoreFields]: [...new Set(pointers)].join(', ') } : {};
}

export function ignoredIn(object: Manifest, rules: readonly IgnoreRule[]): string[] {
  const pointers = rules.filter(({ filter }) => isSelected(object, filter)).flatMap((rule) => rule.pointers);
  return pointers.length > 0
    ? [...splitPointers(annotationOf(object, ANNOTATIONS.ignoreFields) ?? ''), ...pointers]
    : [];
}

function isForced(object: Manifest, { recreate }: App): boolean {
  const flux = [annotationOf, labelOf].map((read) => read(object, 'kustomize.toolkit.fluxcd.io/force')?.toLowerCase());
  const argo = annotationOf(object, 'argocd.argoproj.io/sync-options') ?? '';
  const isWanted =
    recreate === true || flux.includes('enabled') || (argo.includes('Force=true') && argo.includes('Replace=true'));
  return isWanted && !NEVER_RECREATED.has(groupKindOf(object));
}

/** The annotations for one object of a kustomization. */
export function annotationsFor(
  object: Manifest,
  app: App,
  rules: readonly IgnoreRule[],
  order: Record<string, string>,
): Record<string, string> {
  const isKept = app.keep || (app.keepsCrds && object.kind === 'CustomResourceDefinition');
  return {
    ...(object.kind !== 'Namespace' && order),
    ...(isKept && !keepMarkOf(object) && KEEP),
    ...(isForced(object, app) && { [ANNOTATIONS.recreate]: 'true' }),
    ...ignoreFields(ignoredIn(object, rules)),
  };
}
