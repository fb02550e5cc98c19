import type { Manifest } from '../../../api/kubernetes/identity.js';
import type { OverridePolicy } from '../../../api/source/override.js';
import type { Source, Template } from '../../../api/source/source.js';
import { ensure } from '../../../base/collections.js';
import { compareText, digest } from '../../../base/json.js';
import type { Interpreter } from '../../../kinds/interpreter.js';
import { bestPrecision } from '../../../scheduler/claim.js';
import { scaleTemplate } from '../scaling/scaling.js';

const digests = new WeakMap<Source, Map<Template, string>>();

/** A digest of some templates, and of the overrides that can apply to them. Neither replica counts nor places in files count. */
export function rolloutRevisionOf(source: Source, templates: readonly Template[], interpreter: Interpreter): string {
  const known = ensure(digests, source, () => new Map<Template, string>());
  const overrides = source.overrides.filter((policy) =>
    templates.some(({ variants }) => selects(policy, variants[0].manifest)),
  );
  return digest([
    templates
      .toSorted((a, b) => compareText(a.key, b.key))
      .map((template) => ensure(known, template, () => digestWithoutCount(template, interpreter))),
    overrides.map(({ location, rules, ...policy }) => [policy, rules.map(({ location: at, lines, ...rule }) => rule)]),
  ]);
}

function selects({ namespace, resourceSelectors }: OverridePolicy, manifest: Manifest): boolean {
  if (namespace !== undefined && namespace !== manifest.metadata.namespace) return false;
  return !resourceSelectors?.length || bestPrecision(resourceSelectors, manifest) > 0;
}

function digestWithoutCount(template: Template, interpreter: Interpreter): string {
  let { variants } = template;
  try {
    ({ variants } = scaleTemplate(template, 0, interpreter));
  } catch {
    // Scheduling reports the same failure.
  }
  return digest(variants.map((variant) => [variant.digest, variant.targetCluster]));
}
