import { withoutAgentMetadata } from '../api/kubernetes/agent-metadata.js';
import { z } from 'zod';
import { type Manifest, type ObjectMeta, groupKindOf, groupOf } from '../api/kubernetes/identity.js';
import { withoutTokens } from '../api/protocol/chart-tokens.js';
import { isToken, tokenIn } from '../api/protocol/secrets.js';
import { substituteVariables, neededFor, variablesIn } from '../api/source/override-variables.js';
import { checkSchema } from '../api/source/schemas/check.js';
import { metadata } from '../api/source/schemas/metadata.js';
import { isApiVersion, isLabelKey, isLabelValue, objectName } from '../api/source/schemas/names.js';
import { ensure } from '../base/collections.js';
import { isObject, objectAt, sameJson, stringAt, valueAt } from '../base/json.js';
import { leafAt } from '../base/leaves.js';
import { pruneManifest } from '../kinds/prune.js';
import { foldSecret, secretProblems, unfoldSecret } from '../kinds/secret.js';
import { type OverrideEdit, editsOf } from './overriders.js';
import { OverrideError, segmentsOf } from './patch.js';
import type { MatchedRule } from './selection.js';
import { INSIDE_HIDDEN_VALUE, refuseNewTokens } from './tokens.js';

/**
 * Why an override rule could not be applied. It is cached with the rendering, so it holds no policy name or line
 * number: those can change while the cache entry stays valid.
 */
export interface OverrideFailure {
  /** The index of the rule that failed, and its entry, such as `plaintext[0]`. */
  readonly step: number;
  readonly entry: string;
  readonly reason: string;
}

export type Overridden = { readonly manifest: Manifest } | { readonly failure: OverrideFailure };

/**
 * Caches each rule's edits with the `${cluster.…}` variables filled in, or the failure if a variable has no value.
 * Resources that have the same policies and clusters share their MatchedRule objects, and so share these entries.
 */
const editsByStep = new WeakMap<MatchedRule, OverrideEdit[] | Omit<OverrideFailure, 'step'>>();

function filledEdits({ policy, rule, values }: MatchedRule): OverrideEdit[] {
  const overriders = policy.substitute
    ? substituteVariables(rule.overriders, (variable) => values.get(variable) ?? '')
    : rule.overriders;
  return editsOf(overriders, policy.allImages);
}

/** Applies the rules in order. Each entry must leave the metadata valid, and the kind, namespace and name unchanged. */
export function applyRules(template: Manifest, steps: readonly MatchedRule[]): Overridden {
  let manifest = template;
  for (const [step, taken] of steps.entries()) {
    const edits = ensure(editsByStep, taken, () => missingVariable(taken) ?? filledEdits(taken));
    if (!Array.isArray(edits)) return { failure: { step, ...edits } };
    for (const edit of edits) {
      try {
        const edited = applyEdit(manifest, edit);
        refuseNewTokens(manifest, edited);
        manifest = edited;
      } catch (error) {
        if (!(error instanceof OverrideError)) throw error;
        return { failure: { step, entry: edit.entry, reason: error.message } };
      }
    }
  }
  return { manifest };
}

/**
 * Removes the server-set fields and agent labels that an override added. Fields that users may set, such as
 * `clusterIP`, stay.
 */
export function pruneOverridden(manifest: Manifest): Manifest {
  // Given a uid or resourceVersion, pruneManifest would assume `kubectl get` output, and also remove allocated values.
  const { uid, resourceVersion, ...rest } = manifest.metadata;
  const written = Object.fromEntries(Object.entries(rest).filter(([, value]) => value !== null && value !== ''));
  return withoutAgentMetadata(pruneManifest({ ...manifest, metadata: { ...written, name: manifest.metadata.name } }));
}

function missingVariable({
  rule,
  values,
}: Pick<MatchedRule, 'rule' | 'values'>): Omit<OverrideFailure, 'step'> | undefined {
  const [variable] = [...values]
    .filter(([, value]) => value === undefined)
    .map(([name]) => name)
    .sort();
  if (variable === undefined) return undefined;
  const entry = editsOf(rule.overriders).find(({ written }) => variablesIn(written).includes(variable))?.entry ?? '';
  return {
    entry,
    reason: `\${cluster.${variable}} has no value. Give the Cluster ${neededFor(variable)}, or exclude that Cluster in the rule's targetCluster.`,
  };
}

function applyEdit(before: Manifest, { entry, path = '', apply }: OverrideEdit): Manifest {
  const parsed = entry.startsWith('fieldOverrider') ? leafAt(before, segmentsOf(path)) : undefined;
  if (typeof parsed === 'string' && isToken(parsed)) throw new OverrideError(INSIDE_HIDDEN_VALUE);
  if (groupKindOf(before) !== 'Secret') return validated(before, apply(before));
  const [field, key, inside] = segmentsOf(path);
  const readsValue = entry.startsWith('fieldOverrider') || inside !== undefined;
  if (readsValue && (field === 'data' || field === 'stringData') && tokenIn(valueAt(before, 'data', key ?? '')))
    throw new OverrideError(
      'the path points inside an encrypted value. An override cannot edit that, so give these clusters a separate encrypted Secret instead.',
    );
  const after = validated(before, apply(field === 'stringData' ? unfoldSecret(before, key) : before));
  const problem = secretProblems(after).find(({ severity }) => severity !== 'warning');
  if (problem) throw new OverrideError(`the Secret would be invalid. ${problem.message}`);
  return foldSecret(after);
}

const METADATA = z.object({ metadata: metadata(objectName) });

/**
 * Whether the metadata differs only in labels, and the new labels are valid. If so, the check against the full metadata
 * schema is skipped. That check would add a third to the rendering time of the commonest override, a label per cluster.
 */
function gainsOnlyValidLabels({ labels: old, ...before }: ObjectMeta, { labels, ...after }: ObjectMeta): boolean {
  const isFine = ([key, value]: [string, unknown]): boolean =>
    typeof value === 'string' && (old?.[key] === value || (isLabelKey(key) && isLabelValue(value)));
  return isObject(labels) && Object.entries(labels).every(isFine) && sameJson(before, after);
}

function validated(before: Manifest, after: Manifest): Manifest {
  const apiVersion = stringAt(after, 'apiVersion') ?? '';
  const changed =
    apiVersion !== before.apiVersion &&
    (!isApiVersion(apiVersion) || groupOf(apiVersion) !== groupOf(before.apiVersion))
      ? 'the group of apiVersion'
      : [['kind'], ['metadata', 'name'], ['metadata', 'namespace']]
          .find((path) => valueAt(after, ...path) !== valueAt(before, ...path))
          ?.join('.');
  if (changed)
    throw new OverrideError(
      `the entry changes ${changed}, which would make a different object. Give that object a manifest of its own.`,
    );
  if (after.metadata === before.metadata || gainsOnlyValidLabels(before.metadata, after.metadata)) return after;
  const [problem] = checkSchema(METADATA, withoutTokens({ metadata: after.metadata })).problems;
  if (problem) throw new OverrideError(`after this entry, ${problem.message}`);
  // zod skips a key named `__proto__`, so the schema has not checked it.
  const hidden = ['labels', 'annotations'].find((map) =>
    Object.hasOwn(objectAt(after.metadata, map) ?? {}, '__proto__'),
  );
  if (hidden) throw new OverrideError(`__proto__ is not a valid key in metadata.${hidden}. Choose another.`);
  return after;
}
