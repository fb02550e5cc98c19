import { SOPS_START } from '../../../api/protocol/secrets.js';
import { type JsonObject, objectAt } from '../../../base/json.js';

/** The entries of a ConfigMap or Secret. A value is null if SOPS has encrypted it. */
export function entriesOf(object: JsonObject): Map<string, string | null> {
  const read = (field: string, isBase64: boolean): [string, string | null][] =>
    Object.entries(objectAt(object, field) ?? {}).map(([key, value]) => {
      const text = typeof value === 'object' ? '' : String(value);
      if (text.startsWith(SOPS_START)) return [key, null];
      return [key, isBase64 ? Buffer.from(text, 'base64').toString() : text];
    });
  return new Map([...read('data', object.kind === 'Secret'), ...read('stringData', false)]);
}
