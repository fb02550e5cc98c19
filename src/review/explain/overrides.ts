import { clustersOf } from '../../api/ledger/cluster-set.js';
import type { OverridePolicy, Overriders } from '../../api/source/override.js';
import { describePolicy } from '../../api/source/policy.js';
import type { Source } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import { compareText } from '../../base/json.js';
import { primaryManifest } from '../../decide/model/manifests.js';
import type { ResourcePlacement } from '../../decide/model/placement.js';
import { bestPrecision } from '../../scheduler/claim.js';
import type { OverrideUse } from './explanation.js';

/** Lists the override rules that change a resource, in the order in which they apply, each with its clusters. */
export function overridesOf({ rendered, template }: ResourcePlacement, { overrides }: Source): OverrideUse[] {
  const uses = groupBy(
    rendered.flatMap(({ clusters, overrides = [] }) => overrides.map((applied) => ({ ...applied, clusters }))),
    ({ policy }) => describePolicy(policy),
  );
  const closeness = ({ resourceSelectors }: OverridePolicy): number =>
    bestPrecision(resourceSelectors, primaryManifest(template)) || 1;
  return overrides
    .filter((policy) => uses.has(describePolicy(policy)))
    .sort(
      (a, b) =>
        compareText(a.namespace ?? '', b.namespace ?? '') || closeness(a) - closeness(b) || compareText(a.name, b.name),
    )
    .flatMap((policy) => {
      const byRule = groupBy(uses.get(describePolicy(policy)) ?? [], ({ rule }) => rule);
      return policy.rules.map(({ location, overriders }, rule) => ({
        policy: describePolicy(policy, 'OverridePolicy'),
        rule,
        ...location,
        edits: describeEdits(overriders),
        clusters: clustersOf(byRule.get(rule) ?? []).names,
      }));
    })
    .filter(({ clusters }) => clusters.length > 0);
}

/** Describes each edit by its operator and field. Values are left out, since they may belong to a Secret. */
function describeEdits(overriders: Overriders): string[] {
  const each = <Entry extends { operator: string }>(
    entries: readonly Entry[] = [],
    what: (entry: Entry) => string,
  ): string[] => entries.map((entry) => `${entry.operator} ${what(entry)}`);
  return [
    ...each(overriders.imageOverrider, ({ component }) => `image ${component.toLowerCase()}`),
    ...each(overriders.commandOverrider, ({ containerName }) => `command of ${containerName}`),
    ...each(overriders.argsOverrider, ({ containerName }) => `args of ${containerName}`),
    ...each(overriders.labelsOverrider, ({ value }) => `labels ${Object.keys(value).join(' ')}`),
    ...each(overriders.annotationsOverrider, ({ value }) => `annotations ${Object.keys(value).join(' ')}`),
    ...(overriders.fieldOverrider ?? []).flatMap(({ fieldPath, json, yaml }) =>
      each(json ?? yaml, ({ subPath }) => `${subPath} in ${fieldPath}`),
    ),
    ...each(overriders.plaintext, ({ path }) => path),
  ];
}
