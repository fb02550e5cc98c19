import { describeRuleFailure } from '../../agent/apply/failures.js';
import { type Manifest, type ResourceRef, groupKindOf, refOf } from '../../api/kubernetes/identity.js';
import type { HealthReason, HealthVerdict } from '../../api/protocol/health-reasons.js';
import type { Source } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import { definedGroupKind } from '../../kinds/definitions.js';
import { NO_STATUS_DEFINED, definesStatus, presumesStatus } from '../../kinds/health/no-status.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import { oneLine } from '../../kinds/stable-message.js';

export interface JudgedObject extends HealthVerdict<HealthReason | 'RuleFailed'> {
  readonly resource: ResourceRef;
}

/** Judges objects as an agent would, with the source's CRDs in place of a cluster's. */
export function judgeObjects(objects: readonly Manifest[], interpreter: Interpreter, source?: Source): JudgedObject[] {
  const manifests = [...(source?.templates.values() ?? [])].map(({ variants }) => variants[0].manifest);
  const definitions = groupBy(manifests, definedGroupKind);
  return objects.map((object) => {
    const resource = refOf(object);
    try {
      const verdict = interpreter.health(object);
      const [definition] = definitions.get(groupKindOf(object)) ?? [];
      const getsNone = presumesStatus(verdict) && definition && definesStatus(definition, object.apiVersion) === false;
      return { resource, ...(getsNone ? NO_STATUS_DEFINED : verdict) };
    } catch (error) {
      return {
        resource,
        health: 'Unknown',
        reason: 'RuleFailed',
        message: oneLine(describeRuleFailure(error, object)),
      };
    }
  });
}

/** A Lua rule applies to one API version, and kubectl prints an object in the version that the server prefers. */
export function unusedRuleNotes(objects: readonly Manifest[], { rules }: Source): string[] {
  const forHealth = rules.filter(({ operation }) => operation === 'healthInterpretation');
  const notes = objects.flatMap(({ apiVersion, kind }) => {
    const versions = forHealth
      .filter((rule) => groupKindOf(rule) === groupKindOf({ apiVersion, kind }))
      .map((rule) => rule.apiVersion);
    if (versions.length === 0 || versions.includes(apiVersion)) return [];
    return `The Lua rule for ${kind} is for ${versions.join(', ')}, so it was not used for objects in ${apiVersion}.`;
  });
  return [...new Set(notes)];
}
