import { errorAt, warningAt, type Diagnostic } from '../../api/diagnostics.js';
import { describeResource, groupOf, identityOf, keyOf, type ResourceRef } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { DeclaredObjects } from '../../api/source/schemas/own-kinds.js';
import {
  type ChartOrder,
  DEFAULT_FLEET_SETTINGS,
  type DeletionApproval,
  type Source,
} from '../../api/source/source.js';
import { compareText } from '../../base/json.js';
import { definedKind, Scopes } from '../../kinds/scope.js';
import { withoutSkippedHooks } from '../parse/skipped-hooks.js';
import { resolveHook } from '../parse/template.js';
import { labelCaseWarnings } from './label-case.js';
import { isNotifierSecret, resolveNotifiers } from './notifiers.js';
import { quotaTemplate, quotaWarnings } from './quotas.js';
import { resolveScaleTargets } from './scale-targets.js';
import { type SourcePart, declarationsOf, definedTwice, joinVariants, placeOf } from './variants.js';

/**
 * Joins the parsed files and build outputs into one Source, and runs the checks that span files, such as for
 * duplicates.
 */
export function assemble(files: readonly SourcePart[]): { source: Source; diagnostics: Diagnostic[] } {
  const written = files.flatMap((file) => file.templates);
  const defined = written.flatMap(({ manifest, location }) => {
    const kind = definedKind(manifest);
    return kind ? [{ ...kind, location }] : [];
  });
  const scopes = new Scopes(defined);
  const declarations = declarationsOf(files)
    .map((declaration) => ({ ...declaration, key: keyOf(declaration.ref) }))
    .sort((a, b) => compareText(a.key, b.key));
  const declared = <List extends keyof DeclaredObjects>(list: List): DeclaredObjects[List][] =>
    declarations.filter(({ into }) => into === list).map(({ value }) => value as DeclaredObjects[List]);

  const [clusters, fleets, quotas] = [declared('clusters'), declared('fleets'), declared('quotas')];
  const { templates: joined, diagnostics: overlaps } = joinVariants(files, scopes, clusters);
  const { templates: plain, skipped } = withoutSkippedHooks(joined.filter((each) => !isNotifierSecret(each)));
  const { notifiers, diagnostics: ofNotifiers } = resolveNotifiers(declared('notifiers'), joined);
  const ofQuotas = new Map(quotas.flatMap((quota) => quotaTemplate(quota) ?? []).map((each) => [each.key, each]));
  const templates = [...plain, ...ofQuotas.values()].sort((a, b) => compareText(a.key, b.key));
  const rules = declared('customizations')
    .flatMap(({ name, rules }) =>
      rules.map((rule) => ({ name, rule, key: `${rule.apiVersion} ${rule.kind} ${rule.operation}` })),
    )
    .sort((a, b) => compareText(a.key, b.key) || compareText(a.rule.script, b.rule.script));
  const objects = declarations
    .filter(({ into }) => into !== 'fleets' && into !== 'charts')
    .map(({ key, value, builtBy }) => ({ key, location: value.location, builtBy }));
  const kinds = [
    ...defined,
    ...written.map(({ manifest, location }) => ({
      group: groupOf(manifest.apiVersion),
      kind: manifest.kind,
      location,
    })),
  ];

  const diagnostics = [
    ...overlaps,
    ...ofNotifiers,
    ...duplicates(objects, ({ key }) => key).map(([first, later]) => definedTwice(later.key, first, later)),
    ...duplicates(kinds, ({ group, kind }) => `${group}/${kind.toLowerCase()}`)
      .filter(([first, later]) => first.kind !== later.kind)
      .map(([first, later]) => {
        const message = `The kind ${later.kind} differs only in letter case from ${first.kind} at ${placeOf(first)}. Spell them alike.`;
        return errorAt(later.location, 'KindCaseMismatch', message);
      }),
    ...duplicates(fleets, () => 'Fleet').map(([first, later]) =>
      errorAt(later.location, 'DuplicateFleet', `There is already a Fleet at ${placeOf(first)}. Merge the two.`),
    ),
    ...plain.flatMap(({ key, variants: [{ location }] }) => {
      const assigned = ofQuotas.get(key)?.variants[0];
      if (!assigned) return [];
      const message = `${describeResource(identityOf(key))} is also made by the FederatedResourceQuota at ${placeOf(assigned)}. Remove or rename one.`;
      return errorAt(location, 'DuplicateResource', message);
    }),
    // A kind may have several dependency scripts, whose results are merged. Every other operation may be defined only
    // once.
    ...duplicates(rules, ({ key, rule }) => (rule.operation === 'dependencyInterpretation' ? undefined : key)).map(
      ([first, { name, rule }]) => {
        const message = `${rule.operation} for ${rule.apiVersion} ${rule.kind} is defined twice: by ${first.name} at ${placeOf(first.rule)} and by ${name} at ${placeOf(rule)}. Remove one.`;
        return errorAt(rule.location, 'DuplicateRule', message);
      },
    ),
    ...duplicates(clusters, ({ spec }) => spec.id).map(([first, later]) => {
      const message = `spec.id of Cluster ${later.name} is already that of Cluster ${first.name} at ${placeOf(first)}. Give each Cluster its own id.`;
      return errorAt(later.location, 'DuplicateClusterId', message);
    }),
  ];
  const { scalers, diagnostics: unresolved } = resolveScaleTargets(declared('scalers'), templates);
  const source = {
    rebalancers: declared('rebalancers').map((rebalancer) => ({
      ...rebalancer,
      workloads: rebalancer.workloads.map((ref) => ({ ...ref, namespace: scopes.namespaceOf(ref, ref.namespace) })),
    })),
    overrides: declared('overrides'),
    rollouts: declared('rollouts'),
    taintPolicies: declared('taintPolicies'),
    notifiers,
    scalers,
    quotas,
    rules: rules.map(({ rule }) => rule),
    fleet: { ...(fleets[0]?.settings ?? DEFAULT_FLEET_SETTINGS), location: fleets[0]?.location },
    clusters,
    policies: declared('policies'),
    approvals: declared('approvals').map((approval) => withNamespaces(approval, scopes)),
    templates: new Map(templates.map((template) => [template.key, template])),
    ...(skipped.size > 0 && { skippedHooks: skipped }),
    ...releasesOf(files, scopes),
    ...(declared('charts').length > 0 && { chartOrder: files.flatMap(chartOrderIn) }),
  };
  const clusterNames = new Set(clusters.map(({ name }) => name));
  const warnings = [
    ...quotas.flatMap((quota) => quotaWarnings(quota, clusterNames)),
    ...rebalancerWarnings(source),
    ...labelCaseWarnings(source, declared('charts')),
  ];
  return { source, diagnostics: [...diagnostics, ...unresolved, ...warnings] };
}

function releasesOf(parts: readonly SourcePart[], scopes: Scopes): Pick<Source, 'releases'> {
  const releases = parts.flatMap(({ release, targetCluster }) =>
    release
      ? { ...release, targetCluster, deleteHooks: release.deleteHooks.map((hook) => resolveHook(hook, scopes)) }
      : [],
  );
  return releases.length > 0 ? { releases } : {};
}

function chartOrderIn({ declarations, targetCluster }: SourcePart): ChartOrder[] {
  return declarations.flatMap(({ into, value }) => {
    if (into !== 'charts') return [];
    const { namespace, name, passed, location } = value as DeclaredObjects['charts'];
    return { chart: `${namespace}/${name}`, dependsOn: passed?.[ANNOTATIONS.dependsOn], targetCluster, location };
  });
}

function rebalancerWarnings({ rebalancers, templates }: Source): Diagnostic[] {
  return rebalancers.flatMap(({ name, workloads, location }) =>
    workloads
      .filter((workload) => !templates.has(keyOf(workload)))
      .map((workload) => {
        const message = `WorkloadRebalancer ${name} names ${describeResource(workload)} (${workload.apiVersion}), which is not in the source. Correct or remove it.`;
        return warningAt(location, 'UnknownWorkload', message);
      }),
  );
}

/** Finds the items whose key is already taken, and pairs each with the first item that has that key. */
function duplicates<T>(items: readonly T[], keyOfItem: (item: T) => string | undefined): [first: T, later: T][] {
  const firsts = new Map<string, T>();
  return items.flatMap((item): [T, T][] => {
    const key = keyOfItem(item);
    if (key === undefined) return [];
    const first = firsts.get(key);
    if (first !== undefined) return [[first, item]];
    firsts.set(key, item);
    return [];
  });
}

function withNamespaces(approval: DeletionApproval, scopes: Scopes): DeletionApproval {
  const resources = approval.spec.resources?.flatMap(({ namespace: written, ...ref }): ResourceRef[] => {
    // The CRD that defines the kind's scope is often removed in the same commit as its objects. So if the kind is
    // unknown and no namespace is given, approve both the cluster-scoped object and the one in `default`.
    if (written === undefined && scopes.known(ref) === undefined) return [ref, { ...ref, namespace: 'default' }];
    const namespace = scopes.namespaceOf(ref, written);
    return [namespace === undefined ? ref : { ...ref, namespace }];
  });
  return resources ? { ...approval, spec: { ...approval.spec, resources } } : approval;
}
