import { isSkippedHook, unsupportedHookOf } from '../../api/kubernetes/foreign-hooks.js';
import { type ResourceKey, describeResource } from '../../api/kubernetes/identity.js';
import type { ClusterAffinity } from '../../api/source/policy.js';
import type { FieldProblem } from '../../api/source/schemas/check.js';
import type { Template, Variant } from '../../api/source/source.js';
import { type JsonObject, stringAt } from '../../base/json.js';

export function hookWarnings(object: JsonObject & { kind: string }): FieldProblem[] {
  const hook = unsupportedHookOf(object);
  if (!hook) return [];
  const name = stringAt(object, 'metadata', 'name') ?? stringAt(object, 'metadata', 'generateName') ?? '';
  const subject = describeResource({ kind: object.kind, namespace: stringAt(object, 'metadata', 'namespace'), name });
  const mark = `${hook.annotation}: ${hook.events.join(',')}`;
  const message = hook.isSkipped
    ? `${subject} is not applied, because it is annotated ${mark}. To have it applied like any other object, remove the annotation.`
    : `${subject} is applied like any other object, and its annotation ${mark} has no effect, because gitmada never runs such hooks. Remove that value from the annotation.`;
  return [{ severity: 'warning', code: 'HookNotRun', path: ['metadata', 'annotations', hook.annotation], message }];
}

const NO_CLUSTER: ClusterAffinity = {
  fieldSelector: { matchExpressions: [{ key: 'region', operator: 'In', values: [] }] },
};

/** Removes the templates that are hooks for events that gitmada never runs, and returns their keys as `skipped`. */
export function withoutSkippedHooks(all: readonly Template[]): { templates: Template[]; skipped: Set<ResourceKey> } {
  const skipped = new Set<ResourceKey>();
  const isSkipped = ({ manifest }: Variant): boolean => isSkippedHook(manifest);
  const templates = all.flatMap((template): Template[] => {
    if (!template.variants.some(isSkipped)) return [template];
    skipped.add(template.key);
    if (template.variants.every(isSkipped)) return [];
    // The object is a skipped hook in only some of its variants. Keep those variants, but target them at no cluster.
    // The hub tells whether a Job has changed by its first variant, so removing that variant would run the Job again.
    const narrowed = (variant: Variant): Variant =>
      isSkipped(variant) ? { ...variant, targetCluster: NO_CLUSTER } : variant;
    const [first, ...others] = template.variants;
    return [{ ...template, variants: [narrowed(first), ...others.map(narrowed)] }];
  });
  return { templates, skipped };
}
