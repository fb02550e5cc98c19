import { type Diagnostic, type SourceLocation, warningAt } from '../../api/diagnostics.js';
import { type Manifest, identityOf } from '../../api/kubernetes/identity.js';
import { matchesAffinity } from '../../api/source/affinity.js';
import { selectableAs } from '../../api/source/chart.js';
import type { Notifier } from '../../api/source/notifier.js';
import { type ResourceSelector, describePolicy } from '../../api/source/policy.js';
import type { Source } from '../../api/source/source.js';
import { concatenated } from '../../base/collections.js';
import { didYouMean } from '../../base/suggest.js';
import { cachedPerObject } from '../model/derived.js';
import type { LintCheck } from './lint.js';
import { TemplateFinder } from './near-misses.js';

interface SelectorWarning {
  readonly diagnostic: Diagnostic;
  /**
   * Set to the policy's name if the warning is about an OverridePolicy's label selector. A ClusterOverridePolicy runs
   * first and may add the missing labels, so the warning is dropped if rendering did apply the OverridePolicy.
   */
  readonly unlessApplied?: string;
}

/**
 * Makes the check for resource selectors that match nothing. `withGenerated` returns a manifest together with any
 * objects that the hub generates from it, since a policy may select those.
 */
export function selectorCheck(withGenerated: (manifest: Manifest) => Manifest[]): LintCheck {
  const warningsOf = cachedPerObject((source: Source) => unmatchedSelectors(source, withGenerated));
  return ({ source, placements }) => {
    const warnings = warningsOf(source);
    const applied = new Set<string | undefined>();
    if (warnings.some(({ unlessApplied }) => unlessApplied)) {
      for (const { overrides = [] } of concatenated(placements, ({ rendered }) => rendered)) {
        for (const { policy } of overrides) applied.add(describePolicy(policy, 'OverridePolicy'));
      }
    }
    return warnings.filter(({ unlessApplied }) => !applied.has(unlessApplied)).map(({ diagnostic }) => diagnostic);
  };
}

function unmatchedSelectors(source: Source, withGenerated: (manifest: Manifest) => Manifest[]): SelectorWarning[] {
  const { templates, policies, overrides, notifiers } = source;
  const finder = TemplateFinder.of(
    [...templates.values()]
      .flatMap(({ variants }) => variants.flatMap((variant) => [variant, ...(variant.hooks ?? [])]))
      .flatMap(({ manifest }) => selectableAs(manifest))
      .flatMap(withGenerated),
  );
  const unmatched = (
    policy: string,
    selectors: readonly ResourceSelector[],
    location: SourceLocation,
  ): (SelectorWarning & { selector: ResourceSelector })[] =>
    selectors.flatMap((selector, index) => {
      if (finder.find(selector)) return [];
      const what = [selector.apiVersion, selector.kind, selector.name].filter(Boolean).join(' ');
      const sentences = [
        `resourceSelectors[${index}] of ${policy} (${what}) matches nothing.`,
        ...finder.nearMisses(selector),
        'Correct or remove it.',
      ];
      return { selector, diagnostic: warningAt(location, 'SelectsNothing', sentences.join(' ')) };
    });
  const mayRelabel = overrides.some(({ namespace }) => namespace === undefined);
  return [
    ...policies.flatMap((policy) => unmatched(describePolicy(policy), policy.spec.resourceSelectors, policy.location)),
    ...notifiers.flatMap((notifier) => [
      ...unmatched(`Notifier ${notifier.name}`, notifier.resourceSelectors ?? [], notifier.location),
      ...unmatchedByNotifier(notifier, source).map((diagnostic) => ({ diagnostic })),
    ]),
    ...overrides.flatMap((policy) => {
      const name = describePolicy(policy, 'OverridePolicy');
      return unmatched(name, policy.resourceSelectors, policy.location).map(({ selector, diagnostic }) => ({
        diagnostic,
        unlessApplied: mayRelabel && policy.namespace !== undefined && selector.labelSelector ? name : undefined,
      }));
    }),
  ];
}

/** A Notifier with a misspelt selector passes its test message, and then stays quiet through an outage. */
function unmatchedByNotifier({ name, namespaces, targetCluster, location }: Notifier, source: Source): Diagnostic[] {
  const identities = namespaces ? [...source.templates.keys()].map(identityOf) : [];
  const used = new Set(identities.map((each) => (each.kind === 'Namespace' ? each.name : each.namespace)));
  const messages = (namespaces ?? [])
    .filter((namespace) => !used.has(namespace))
    .map(
      (namespace) =>
        `Notifier ${name} selects the namespace ${namespace}, which has no resource.${didYouMean(namespace, used) || ' Correct or remove it.'}`,
    );
  if (targetCluster && !source.clusters.some((cluster) => matchesAffinity(targetCluster, cluster)))
    messages.push(`The targetCluster of Notifier ${name} matches no cluster. Correct or remove it.`);
  return messages.map((message) => warningAt(location, 'SelectsNothing', message));
}
