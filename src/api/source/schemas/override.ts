import { z } from 'zod';
import { isObject, type JsonObject, valueAt } from '../../../base/json.js';
import { didYouMean } from '../../../base/suggest.js';
import type { YamlPath } from '../../../base/yaml/index.js';
import { ANNOTATIONS } from '../../kubernetes/well-known.js';
import { CLUSTER_FIELDS, substituteInText, keyedVariable, variablesIn } from '../override-variables.js';
import type { OverridePolicy, Overriders, OverrideRule } from '../override.js';
import { checkSchema, fields, type FieldProblem, type Reject, rule, type Unlocated } from './check.js';
import { envelope, metadata } from './metadata.js';
import { dnsSubdomain, labelKey, labelValue } from './names.js';
import { overriders } from './overriders.js';
import { clusterAffinity, rejectOtherNamespaces, resourceSelector } from './selectors.js';

const OPT_IN = `annotate the policy with ${ANNOTATIONS.substitute}: "true"`;

const spec = fields({
  resourceSelectors: z
    .array(resourceSelector)
    .default([])
    .describe('The resources to change. Defaults to every resource that the policy can reach.'),
  overrideRules: z
    .array(
      fields({
        targetCluster: clusterAffinity.optional().describe('The clusters that the rule applies to. Defaults to all.'),
        overriders: overriders.describe("The rule's changes."),
      }),
    )
    .default([])
    .describe('The changes, applied in order.'),
  targetCluster: clusterAffinity.optional().describe('Deprecated. With `overriders`, it acts as a single rule.'),
  overriders: overriders.optional().describe('Deprecated. Use `overrideRules`.'),
}).check(
  rule(({ overrideRules, targetCluster, overriders = {} }, reject) => {
    if (overrideRules.length === 0) return;
    const phrase = 'cannot be combined with overrideRules. Move it into a rule there.';
    if (targetCluster) reject(['targetCluster'], phrase);
    // Karmada's own exports carry an empty `overriders` beside the rules.
    if (entriesOf(overriders).length > 0) reject(['overriders'], phrase);
  }),
);

type WrittenRule = Pick<OverrideRule, 'targetCluster' | 'overriders'> & { path: YamlPath };

function rulesOf({ overrideRules, targetCluster, overriders }: z.output<typeof spec>): WrittenRule[] {
  if (overrideRules.length === 0) return overriders ? [{ targetCluster, overriders, path: ['spec'] }] : [];
  return overrideRules.map((each, index) => ({ ...each, path: ['spec', 'overrideRules', index] }));
}

function entriesOf(overriders: Overriders): { list: string; index: number }[] {
  return Object.entries(overriders).flatMap(([list, entries]) =>
    Array.isArray(entries) ? entries.map((_, index) => ({ list, index })) : [],
  );
}

function checkLabels({ overriders, path }: WrittenRule, substitute: boolean, reject: Reject): void {
  overriders.labelsOverrider?.forEach(({ value: labels }, index) => {
    for (const [key, value] of Object.entries(labels)) {
      const [problem] = [
        ...checkSchema(labelKey, key).problems,
        ...checkSchema(labelValue, substitute ? substituteInText(value, () => 'x') : value).problems,
      ];
      if (!problem) continue;
      const hint = !substitute && variablesIn(value).length > 0 ? ` To have it filled in, ${OPT_IN}.` : '';
      reject(
        [...path, 'overriders', 'labelsOverrider', index, 'value', key],
        problem.message.trim() + hint,
        problem.code,
      );
    }
  });
}

/** What is wrong with a variable, if anything. It is not quoted, because its text may be a Secret's value. */
export function variableProblem(variable: string): string | undefined {
  const keyed = keyedVariable(variable);
  if (keyed ? labelKey.safeParse(keyed.key.toLowerCase()).success : CLUSTER_FIELDS.includes(variable)) return undefined;
  const hint = didYouMean(variable, CLUSTER_FIELDS);
  const known = `${CLUSTER_FIELDS.join(', ')}, labels.KEY or annotations.KEY`;
  return `has a \${cluster.…} that is unknown or not closed.${hint} Use ${known}, or write $\${ for a literal \${.`;
}

function checkVariables(item: unknown, path: YamlPath, reject: Reject): void {
  if (path.at(-1) === 'value') {
    for (const variable of variablesIn(item)) {
      const problem = variableProblem(variable);
      if (problem) reject(path, problem, 'UnknownVariable');
    }
  } else if (Array.isArray(item)) item.forEach((each, index) => checkVariables(each, [...path, index], reject));
  else if (isObject(item)) for (const [key, each] of Object.entries(item)) checkVariables(each, [...path, key], reject);
  else if (variablesIn(item).length > 0)
    reject(
      path,
      'cannot hold a variable: only a value is filled in, not a path or any other field. Write a separate rule for each group of clusters.',
      'UnknownVariable',
    );
}

function policySchema(namespaced: boolean): z.ZodType<Unlocated<OverridePolicy>> {
  return fields({
    ...envelope,
    metadata: metadata(dnsSubdomain),
    spec: spec.describe('What to change, and on which clusters.'),
  })
    .check(
      rule(({ metadata, spec }, reject) => {
        if (namespaced) rejectOtherNamespaces(spec.resourceSelectors, metadata.namespace ?? 'default', reject);
        const substitute = metadata.annotations?.[ANNOTATIONS.substitute] === 'true';
        for (const written of rulesOf(spec)) {
          checkLabels(written, substitute, reject);
          if (substitute) checkVariables(written.overriders, [...written.path, 'overriders'], reject);
        }
      }),
    )
    .transform(
      ({ metadata: { name, namespace = 'default', annotations = {} }, spec }): Unlocated<OverridePolicy> =>
        (locate) => ({
          ...(namespaced && { namespace }),
          name,
          resourceSelectors: spec.resourceSelectors.map((selector) =>
            namespaced ? { ...selector, namespace } : selector,
          ),
          substitute: annotations[ANNOTATIONS.substitute] === 'true',
          allImages: annotations[ANNOTATIONS.images] === 'All',
          rules: rulesOf(spec).map(({ path, ...written }) => ({
            ...written,
            location: locate(path),
            lines: Object.fromEntries(
              entriesOf(written.overriders).map(({ list, index }) => [
                `${list}[${index}]`,
                locate([...path, 'overriders', list, index]).line,
              ]),
            ),
          })),
        }),
    );
}

export const overridePolicySchema = policySchema(true).describe(
  'Changes resources of its own namespace on their way to a cluster.',
);
export const clusterOverridePolicySchema = policySchema(false).describe(
  'Changes any resource, including Namespaces, on its way to a cluster.',
);

export function overrideWarnings(policy: JsonObject): FieldProblem[] {
  const isAnnotated = valueAt(policy, 'metadata', 'annotations', ANNOTATIONS.substitute) !== undefined;
  if (isAnnotated || variablesIn(policy.spec).length === 0) return [];
  const message = `\${cluster.…} variables in this policy are not filled in. To fill them in, ${OPT_IN}. If the text is meant literally, set that annotation to "false".`;
  return [{ severity: 'warning', code: 'NotSubstituted', path: ['metadata'], message }];
}
