import type { ClusterAffinity } from '../../../api/source/policy.js';
import { ensure, groupBy } from '../../../base/collections.js';
import { digestCached } from '../../../base/json.js';
import type { SourcePart } from '../../assemble/variants.js';
import type { ParsedFile } from '../../parse/parse-file.js';
import type { ParsedTemplate } from '../../parse/template.js';

export interface ClusterTemplates {
  readonly clusters: readonly string[];
  readonly parsed: ParsedFile;
}

/**
 * Turns what the clusters of one set of values get into parts of the source. An object that is the same for all of them
 * gets one variant, with the set's own selector, so that it does not change when a cluster joins or is upgraded.
 */
export function partsOf(given: readonly ClusterTemplates[], whole: ClusterAffinity | undefined): SourcePart[] {
  const groups = [...groupBy(given, ({ parsed }) => parsed)].map(([parsed, alike]) => ({
    parsed,
    clusters: alike.flatMap(({ clusters }) => clusters),
  }));
  const targetOf = (some: readonly ClusterTemplates[]): ClusterAffinity | undefined =>
    some.length === groups.length ? whole : { clusterNames: some.flatMap(({ clusters }) => clusters).sort() };
  if (groups.length <= 1) return groups.map(({ parsed }) => ({ ...parsed, targetCluster: whole }));

  const users = new Map<string, { template: ParsedTemplate; groups: Set<number> }>();
  for (const [index, { parsed }] of groups.entries()) {
    for (const template of parsed.templates)
      ensure(users, digestCached(template.manifest), () => ({ template, groups: new Set<number>() })).groups.add(index);
  }
  const shared = [...groupBy(users.values(), (each) => [...each.groups].join()).values()].map((alike) => ({
    templates: alike.map(({ template }) => template),
    declarations: [],
    diagnostics: [],
    targetCluster: targetOf(groups.filter((_, index) => alike[0]?.groups.has(index))),
  }));
  return [...shared, ...groups.map((group) => ({ ...group.parsed, templates: [], targetCluster: targetOf([group]) }))];
}
