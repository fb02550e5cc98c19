// Labels and annotations without a value, which a chart renders as `key:` when a setting is empty. kubectl takes them.
import type { FieldProblem } from '../../api/source/schemas/check.js';
import { type Json, type JsonObject, objectAt } from '../../base/json.js';

/**
 * Does as kubectl does: a null annotation becomes "", and a null label is left out. A null under `gitmada.io/` is left
 * for validation to refuse, because whoever wrote that key meant it to have an effect.
 */
export function withoutNullMetadata<T extends JsonObject>(object: T, report: (problem: FieldProblem) => void): T {
  let result = object;
  for (const field of ['labels', 'annotations']) {
    const entries = Object.entries(objectAt(object, 'metadata', field) ?? {});
    const nulls = entries.filter(([key, value]) => value === null && !key.startsWith('gitmada.io/'));
    if (nulls.length === 0) continue;
    for (const [key] of nulls) {
      const message =
        field === 'labels'
          ? `The label ${key} has no value, so it is left out. Write "" for an empty label.`
          : `The annotation ${key} has no value, so it is set to "". Write "", or quote a value that starts with "#".`;
      report({ severity: 'warning', path: ['metadata', field, key], code: 'InvalidValue', message });
    }
    const kept = entries.flatMap((entry): [string, Json | undefined][] => {
      if (!nulls.includes(entry)) return [entry];
      return field === 'labels' ? [] : [[entry[0], '']];
    });
    result = { ...result, metadata: { ...objectAt(result, 'metadata'), [field]: Object.fromEntries(kept) } };
  }
  return result;
}
