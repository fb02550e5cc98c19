// The objects of hooks other than their Jobs, such as a ServiceAccount and its roles.
import { keyOf, keyOfManifest } from '../../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { type Hook, type HookEvent, isDeleteHook, isTemporaryHook } from '../../../api/source/chart.js';
import type { Template, Variant } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import { workManifest } from '../../model/manifests.js';
import type { Lifecycle } from '../../place/lifecycle.js';
import { isJob } from '../jobs/identity.js';
import type { HookSequence } from './hook-plan.js';
import { succeededOn, templateFor } from './hook-sequence.js';
import { userOf } from './users.js';

/** Adds variants to a template, or adds the template. Where a user has two for one cluster, the added one counts. */
export function addTemplate(templates: Map<string, Template>, added: Template): void {
  const known = templates.get(added.key);
  if (!known) return void templates.set(added.key, added);
  const user = userOf(added.variants[0].manifest);
  const taken = added.variants.flatMap(({ targetCluster }) => targetCluster?.clusterNames ?? []);
  const narrowed = (variant: Variant): Variant =>
    userOf(variant.manifest) === user ? excluding(variant, taken) : variant;
  const [first, ...others] = known.variants;
  const isShared = known.variants.some(({ manifest }) => userOf(manifest) !== user);
  templates.set(added.key, {
    key: added.key,
    variants: [narrowed(first), ...others.map(narrowed), ...added.variants],
    ...(isShared && { isShared }),
  });
}

export function excluding(variant: Variant, clusters: readonly string[]): Variant {
  const { targetCluster } = variant;
  return { ...variant, targetCluster: { ...targetCluster, exclude: [...(targetCluster?.exclude ?? []), ...clusters] } };
}

/** Takes out the objects that `helm.sh/hook-delete-policy` asks to delete. `hookObjectsOf` adds those that are needed. */
export function dropTemporaryHooks(templates: Map<string, Template>): void {
  for (const template of templates.values()) {
    if (!template.variants.some(({ manifest }) => isTemporaryHook(manifest))) continue;
    const [first, ...others] = template.variants.filter(({ manifest }) => !isTemporaryHook(manifest));
    if (first) templates.set(template.key, { ...template, variants: [first, ...others] });
    else templates.delete(template.key);
  }
}

/**
 * The hook objects that depend on how far an install or upgrade has come: those that last only until its Jobs have
 * succeeded, and those that the chart defines differently for different events.
 */
export function hookObjectsOf(
  hooks: readonly Hook[],
  event: 'install' | 'upgrade',
  { clusters, steps }: Pick<HookSequence, 'clusters' | 'steps'>,
  bindings: Ledger['bindings'],
): Template[] {
  const middle = steps.findIndex(({ keys }) => !keys);
  const afterPre = succeededOn(steps.slice(0, middle), clusters);
  // Without a Job, nothing says when the objects have done their work.
  const finished = steps.some(({ job }) => job) ? succeededOn(steps, clusters) : undefined;
  const objects = hooks.filter(({ manifest }) => !isJob(manifest));
  return [...groupBy(objects, ({ manifest }) => keyOfManifest(manifest))].flatMap(([key, alike]) => {
    const isTemporary = alike.every(({ manifest }) => isTemporaryHook(manifest));
    if (!isTemporary && alike.every(({ manifest }) => manifest === alike[0]?.manifest)) return [];
    const definitionFor = (due: HookEvent): Hook | undefined => alike.findLast(({ events }) => events.includes(due));
    const [pre, post] = [definitionFor(`pre-${event}`), definitionFor(`post-${event}`)];
    // Removing a Work that preserves its object would orphan the object, which the next upgrade could not take back.
    const preserved = clustersOf(bindings.get(key)?.released.filter(({ work }) => work.work.preserveOnDeletion) ?? []);
    const needed = isTemporary && finished ? clusters.minus(finished.minus(preserved)) : clusters;
    const uses: [Hook | undefined, ClusterSet][] = [
      [pre ?? post, needed.minus(afterPre)],
      [post ?? pre, needed.intersect(afterPre)],
    ];
    if (isTemporary && !pre && !post) uses.push([alike[0], needed.intersect(preserved)]);
    return uses.flatMap(([hook, on]) =>
      hook && on.size > 0 ? templateFor({ manifest: hook.manifest, location: hook.location }, on) : [],
    );
  });
}

/** Extends a lifecycle with the rules for objects that exist only while hooks run. Deleting those is routine. */
export function withHookRules(lifecycle: Lifecycle): Lifecycle {
  return {
    ...lifecycle,
    releaseRules(binding, context) {
      const rules = lifecycle.releaseRules(binding, context);
      const released = context.ledger.bindings.get(keyOf(binding.resource))?.released ?? [];
      const isRoutine =
        released.length > 0 &&
        released.every(
          (group) =>
            !group.work.work.preserveOnDeletion &&
            (isDeleteHook(workManifest(group)) || isTemporaryHook(workManifest(group))),
        );
      return isRoutine
        ? { ...rules, moves: 'Handover', mayBeUnplaced: true, isDisposable: true, canBePreserved: false }
        : rules;
    },
  };
}
