import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import { type Manifest, describeResource } from '../../../api/kubernetes/identity.js';
import { isDeleteHook } from '../../../api/source/chart.js';
import type { Rollout } from '../../../api/source/rollout.js';
import type { Source, Template } from '../../../api/source/source.js';
import { ensure } from '../../../base/collections.js';
import { bestPrecision } from '../../../scheduler/claim.js';
import type { DesiredBinding } from '../../model/desired-binding.js';
import { primaryManifest, workManifest } from '../../model/manifests.js';

/** The Rollouts whose selectors match a manifest, in the order of their names. The manifest follows the first. */
export function rolloutsSelecting(manifest: Manifest, { rollouts }: Source): Rollout[] {
  return rollouts.filter(({ resourceSelectors }) => bestPrecision(resourceSelectors, manifest) > 0);
}

/** The same for a template. One that several Charts share is selected through any of them. */
export function rolloutsOf(template: Template, source: Source): Rollout[] {
  const manifests = template.isShared ? template.variants.map(({ manifest }) => manifest) : [primaryManifest(template)];
  const selecting = manifests.flatMap((manifest) => rolloutsSelecting(manifest, source));
  return source.rollouts.filter((rollout) => selecting.includes(rollout));
}

/** Finds the resources that follow each Rollout, and warns about Rollouts that overlap or that select nothing. */
export function assignResources(
  source: Source,
  desired: readonly DesiredBinding[],
): { resourcesOf: ReadonlyMap<Rollout, DesiredBinding[]>; diagnostics: Diagnostic[] } {
  const resourcesOf = new Map<Rollout, DesiredBinding[]>();
  const diagnostics: Diagnostic[] = [];
  for (const resource of source.rollouts.length === 0 ? [] : desired) {
    const { key, binding, before } = resource;
    const template = source.templates.get(key);
    const last = before[0] && workManifest(before[0]);
    // A Job that the hub fires follows no Rollout, since every tick would be a new revision. Nor does a delete hook.
    const isStaged = last !== undefined && binding.firedBy === undefined && !isDeleteHook(last);
    const [first, second] = template ? rolloutsOf(template, source) : isStaged ? rolloutsSelecting(last, source) : [];
    if (first) ensure(resourcesOf, first, (): DesiredBinding[] => []).push(resource);
    if (first && second && template) {
      const message = `Rollout ${second.name} selects ${describeResource(binding.resource)}, which follows only Rollout ${first.name}, the first by name. Narrow the resourceSelectors of one of the two.`;
      diagnostics.push(warningAt(second.location, 'RolloutsOverlap', message));
    }
  }
  for (const { name, location } of source.rollouts.filter((rollout) => !resourcesOf.has(rollout)))
    diagnostics.push(
      warningAt(location, 'SelectsNothing', `Rollout ${name} selects no resource. Check its resourceSelectors.`),
    );
  return { resourcesOf, diagnostics };
}
