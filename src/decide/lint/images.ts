import { type Diagnostic, type SourceLocation, warningAt } from '../../api/diagnostics.js';
import { type Manifest, describeResource } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { variablesIn } from '../../api/source/override-variables.js';
import type { ImageOverrider, OverridePolicy } from '../../api/source/override.js';
import { type PolicyRef, describePolicy } from '../../api/source/policy.js';
import { ensure } from '../../base/collections.js';
import { shortList } from '../../base/words.js';
import { isTagOrDigest, overrideImage } from '../../overrides/image.js';
import { containerPaths } from '../../overrides/overriders.js';
import { lookUp } from '../../overrides/patch.js';
import type { ResourcePlacement } from '../model/placement.js';
import type { LintInputs } from './lint.js';

/** One entry of an `imageOverrider` list. */
interface ImageRule {
  readonly policy: OverridePolicy;
  readonly rule: number;
  readonly overrider: ImageOverrider;
  readonly location: SourceLocation;
}

const nameOf = (policy: PolicyRef): string => describePolicy(policy, 'OverridePolicy');

/** Finds image overriders that change less than they seem to. They behave this way to stay compatible with Karmada. */
export function checkImageOverrides({ source: { overrides }, placements }: LintInputs): Diagnostic[] {
  const entries = overrides.flatMap((policy) =>
    policy.rules.flatMap(({ overriders, location, lines }, rule) =>
      (overriders.imageOverrider ?? []).map((overrider, index): ImageRule => ({
        policy,
        rule,
        overrider,
        location: { ...location, line: lines[`imageOverrider[${index}]`] ?? location.line },
      })),
    ),
  );
  return [...entries.flatMap(checkTag), ...checkRegistries(entries, placements)];
}

function checkTag({ policy, overrider: { component, operator, value = '' }, location }: ImageRule): Diagnostic[] {
  if (component !== 'Tag' || operator !== 'replace' || isTagOrDigest(value) || variablesIn(value).length > 0) return [];
  const message = `The Tag value of an imageOverrider in ${nameOf(policy)} is neither a tag nor a digest, so it changes nothing. Use up to 128 letters, digits, "_", "." and "-".`;
  return [warningAt(location, 'NoEffect', message)];
}

function checkRegistries(entries: readonly ImageRule[], placements: readonly ResourcePlacement[]): Diagnostic[] {
  const partial = new Map(
    entries
      .filter(
        ({ policy, overrider }) => overrider.component === 'Registry' && !overrider.predicate && !policy.allImages,
      )
      .map((entry) => [`${nameOf(entry.policy)} ${entry.rule}`, entry]),
  );
  if (partial.size === 0) return [];
  const missed = new Map<ImageRule, Set<string>>();
  for (const { template, resource, rendered } of placements) {
    const uncovered = template.variants.flatMap(({ manifest }) => uncoveredImages(manifest));
    if (uncovered.length === 0) continue;
    for (const { work, overrides = [] } of rendered) {
      for (const entry of overrides.flatMap(({ policy, rule }) => partial.get(`${nameOf(policy)} ${rule}`) ?? [])) {
        // Do not warn if another overrider has changed the image, or if the image already comes from that registry.
        const isLeft = uncovered.some(
          ({ path, image }) =>
            work && lookUp(work.work.manifest, path) === image && overrideImage(image, entry.overrider) !== image,
        );
        if (isLeft) ensure(missed, entry, () => new Set<string>()).add(describeResource(resource));
      }
    }
  }
  return [...missed].map(([{ policy, location }, resources]) => {
    const named = shortList([...resources].sort(), 1);
    const message = `${nameOf(policy)} changes the registry, but not for init containers or CronJobs, so ${named} will still pull from the old one. To cover them, annotate the policy with "${ANNOTATIONS.images}: All".`;
    return warningAt(location, 'ImagesNotCovered', message);
  });
}

/** The images that an overrider without a predicate skips, such as those of init containers. */
function uncoveredImages(manifest: Manifest): { path: string; image: string }[] {
  const reached = new Set(containerPaths(manifest, false));
  return containerPaths(manifest, true).flatMap((container) => {
    const path = `${container}/image`;
    const image = lookUp(manifest, path);
    return typeof image === 'string' && !reached.has(container) ? { path, image } : [];
  });
}
