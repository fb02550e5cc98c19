import { type Diagnostic, type SourceLocation, warningAt } from '../../api/diagnostics.js';
import { type Manifest, describeResource } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { variablesIn } from '../../api/source/override-variables.js';
import type { ImageOverrider, OverridePolicy } from '../../api/source/override.js';
import { type PolicyRef, describePolicy } from '../../api/source/policy.js';
import type { Source } from '../../api/source/source.js';
import { ensure } from '../../base/collections.js';
import { isTagOrDigest, overrideImage } from '../../overrides/image.js';
import { containerPaths } from '../../overrides/overriders.js';
import { lookUp } from '../../overrides/patch.js';
import type { ResourcePlacement } from '../model/placement.js';

interface Entry {
  readonly policy: OverridePolicy;
  readonly rule: number;
  readonly overrider: ImageOverrider;
  readonly location: SourceLocation;
}

const nameOf = (policy: PolicyRef): string => describePolicy(policy, 'OverridePolicy');

/** Image overriders that, as in Karmada, do less than they seem to. */
export function aboutImages({ overrides }: Source, drafts: readonly ResourcePlacement[]): Diagnostic[] {
  const entries = overrides.flatMap((policy) =>
    policy.rules.flatMap(({ overriders, location, lines }, rule) =>
      (overriders.imageOverrider ?? []).map((overrider, index): Entry => ({
        policy,
        rule,
        overrider,
        location: { ...location, line: lines[`imageOverrider[${index}]`] ?? location.line },
      })),
    ),
  );
  return [...entries.flatMap(aboutTag), ...aboutRegistries(entries, drafts)];
}

function aboutTag({ policy, overrider: { component, operator, value = '' }, location }: Entry): Diagnostic[] {
  if (component !== 'Tag' || operator !== 'replace' || isTagOrDigest(value) || variablesIn(value).length > 0) return [];
  const message = `This value in ${nameOf(policy)} is neither a tag nor a digest, so it changes nothing. Use up to 128 letters, digits, "_", "." and "-".`;
  return [warningAt(location, 'NoEffect', message)];
}

function aboutRegistries(entries: readonly Entry[], drafts: readonly ResourcePlacement[]): Diagnostic[] {
  const partial = new Map(
    entries
      .filter(
        ({ policy, overrider }) => overrider.component === 'Registry' && !overrider.predicate && !policy.allImages,
      )
      .map((entry) => [`${nameOf(entry.policy)} ${entry.rule}`, entry]),
  );
  if (partial.size === 0) return [];
  const missed = new Map<Entry, Set<string>>();
  for (const { template, resource, rendered } of drafts) {
    const unreached = template.variants.flatMap(({ manifest }) => unreachedImages(manifest));
    if (unreached.length === 0) continue;
    for (const { work, overrides = [] } of rendered) {
      for (const entry of overrides.flatMap(({ policy, rule }) => partial.get(`${nameOf(policy)} ${rule}`) ?? [])) {
        // Another overrider may have seen to it, or it may be from that registry already.
        const isLeft = unreached.some(
          ({ path, image }) =>
            work && lookUp(work.work.manifest, path) === image && overrideImage(image, entry.overrider) !== image,
        );
        if (isLeft) ensure(missed, entry, () => new Set<string>()).add(describeResource(resource));
      }
    }
  }
  return [...missed].map(([{ policy, location }, resources]) => {
    const named = `${[...resources].sort()[0]}${resources.size > 1 ? ` and ${resources.size - 1} more` : ''}`;
    const message = `${nameOf(policy)} changes the registry, but not for init containers or CronJobs, so ${named} will still pull from the old one. To cover them, annotate the policy with "${ANNOTATIONS.images}: All".`;
    return warningAt(location, 'ImagesNotCovered', message);
  });
}

function unreachedImages(manifest: Manifest): { path: string; image: string }[] {
  const reached = new Set(containerPaths(manifest, false));
  return containerPaths(manifest, true).flatMap((container) => {
    const path = `${container}/image`;
    const image = lookUp(manifest, path);
    return typeof image === 'string' && !reached.has(container) ? { path, image } : [];
  });
}
