// A CRD's validation rules that compare a new value with the old one. The API server's error has only a rule's message,
// which may be worded in any way, so the rule is looked up by that.
import { groupOf } from '../../api/kubernetes/identity.js';
import { type Json, type JsonObject, isObject, objectsAt, stringAt } from '../../base/json.js';
import { builtInScope } from '../../kinds/scope.js';
import type { KubeApi, ResourceType } from '../../kube/api.js';
import { CRDS } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';

export interface TransitionRule {
  /** `Immutable` is a rule such as `self == oldSelf`. `OneWay` is one such as `self >= oldSelf`, against downgrades. */
  readonly effect: 'Immutable' | 'OneWay';
  readonly isSourceOf: (message: string) => boolean;
}

const EQUAL = /\bself([\w.?]*)\s*==\s*oldSelf\1(?![\w.?])|\boldSelf([\w.?]*)\s*==\s*self\2(?![\w.?])/;
const ORDERED = /([<>]=?|\.(isGreaterThan|isLessThan|compareTo)\()\s*(\w+\()?(self|oldSelf)\b/;

/** Empty for a built-in kind, and if the agent may not read the CRD. */
export async function transitionRulesOf(type: ResourceType, kube: KubeApi): Promise<TransitionRule[]> {
  if (builtInScope(type)) return [];
  const name = `${type.plural}.${groupOf(type.apiVersion)}`;
  const definition = await kube.get({ type: CRDS, name }).catch((error: unknown): undefined => {
    if (!hasStatus(error, 403)) throw error;
  });
  return objectsAt(definition, 'spec', 'versions').flatMap(rulesIn);
}

function rulesIn(schema: Json | undefined): TransitionRule[] {
  if (!isObject(schema)) return [];
  const own = objectsAt(schema, 'x-kubernetes-validations').flatMap((validation): TransitionRule[] => {
    const rule = stringAt(validation, 'rule') ?? '';
    const effect = ORDERED.test(rule) ? 'OneWay' : EQUAL.test(rule) && 'Immutable';
    return effect && rule.includes('oldSelf') ? [{ effect, isSourceOf: (text) => isMessageOf(validation, text) }] : [];
  });
  return [...own, ...Object.values(schema).flatMap(rulesIn)];
}

function isMessageOf(validation: JsonObject, text: string): boolean {
  const message = stringAt(validation, 'message')?.trim() || `failed rule: ${stringAt(validation, 'rule')?.trim()}`;
  if (text.endsWith(`: ${message}`)) return true;
  // A computed message is recognised by the fixed text in its expression: the strings, without format verbs like %s.
  const strings = (stringAt(validation, 'messageExpression') ?? '').match(/'(\\.|[^'\\])*'|"(\\.|[^"\\])*"/g) ?? [];
  const parts = strings.flatMap((quoted) => quoted.slice(1, -1).split(/%[.\d]*\w|\\./));
  return parts.some((part) => /\w/.test(part)) && parts.every((part) => text.includes(part.trim()));
}
