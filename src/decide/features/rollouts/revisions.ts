import type { Manifest } from '../../../api/kubernetes/identity.js';
import { chartOf } from '../../../api/source/chart.js';
import type { OverridePolicy } from '../../../api/source/override.js';
import type { Source, Template } from '../../../api/source/source.js';
import { ensure } from '../../../base/collections.js';
import { compareText, digest } from '../../../base/json.js';
import type { Interpreter } from '../../../kinds/interpreter.js';
import { bestPrecision } from '../../../scheduler/claim.js';
import { cachedPerObject } from '../../model/derived.js';
import { primaryManifest } from '../../model/manifests.js';
import { scaleTemplate } from '../scaling/templates.js';

/** Keyed by source as well as by template, because the digest depends on the source's Lua rules. */
const templateDigestsOf = cachedPerObject<Source, Map<Template, string>>(() => new Map());

/**
 * The revision of a Rollout: a digest of its templates, and of the override policies that can apply to them. Changing a
 * replica count, or moving an object to another file, does not change the revision.
 */
export function rolloutRevisionOf(source: Source, templates: readonly Template[], interpreter: Interpreter): string {
  return digest([templateDigests(source, templates, interpreter), overridesFor(source, templates)]);
}

/** Like the revision, but with each Chart's inputs in place of its templates. Undefined if no template is from a Chart. */
export function rolloutBasisOf(
  source: Source,
  templates: readonly Template[],
  interpreter: Interpreter,
): string | undefined {
  const { chartBases } = source;
  if (!chartBases) return undefined;
  const chartsOf = ({ variants }: Template): (string | undefined)[] =>
    variants.map(({ manifest }) => chartOf(manifest));
  const charts = new Set(templates.flatMap(chartsOf).filter((chart) => chart !== undefined));
  if (charts.size === 0) return undefined;
  const written = templates.filter((template) => chartsOf(template).includes(undefined));
  const bases = [...charts].sort().map((chart) => [chart, chartBases.get(chart)]);
  return digest([bases, templateDigests(source, written, interpreter), overridesFor(source, templates)]);
}

function templateDigests(source: Source, templates: readonly Template[], interpreter: Interpreter): string[] {
  const known = templateDigestsOf(source);
  return templates
    .toSorted((a, b) => compareText(a.key, b.key))
    .map((template) => ensure(known, template, () => digestWithoutCount(template, interpreter)));
}

/** The override policies that can apply to some templates, without their places in the source. */
function overridesFor({ overrides }: Source, templates: readonly Template[]): unknown[] {
  return overrides
    .filter((policy) => templates.some((template) => selects(policy, primaryManifest(template))))
    .map(({ location, rules, ...policy }) => [policy, rules.map(({ location: at, lines, ...rule }) => rule)]);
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
    // A Lua rule has failed, which scheduling reports. The digest then includes the replica count.
  }
  return digest(variants.map((variant) => [variant.digest, variant.targetCluster]));
}
