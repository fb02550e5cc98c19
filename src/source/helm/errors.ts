import type { Manifest } from '../../api/kubernetes/identity.js';
import { type JsonObject, objectAt } from '../../base/json.js';
import { redactStderr, scalarsIn } from '../build/stderr.js';

/** Helm's error on one line, without the values or what the chart could have looked up. */
export function redactHelmError(error: string, values: JsonObject, previous: readonly Manifest[]): string {
  return redactStderr(error, [...scalarsIn(values), ...previous.flatMap(secretsIn)]);
}

/** Outside a Secret, a shorter text is no password, and removing it would only garble the message. */
const SHORTEST_SECRET = 8;

/** A generated value can be in any kind of object. Of a whole file, the ordinary words are left in the message. */
function secretsIn(manifest: Manifest): string[] {
  const isSecret = manifest.kind === 'Secret';
  const texts = scalarsIn({ ...manifest, apiVersion: null, kind: null, metadata: manifest.metadata.annotations });
  const encoded = isSecret ? scalarsIn(objectAt(manifest, 'data')) : [];
  return [...texts, ...encoded.map((text) => Buffer.from(text, 'base64').toString())]
    .flatMap((text) => (text.trim().includes('\n') ? text.split(/\s+/).filter((word) => /[A-Z\d]/.test(word)) : text))
    .filter(({ length }) => isSecret || length >= SHORTEST_SECRET);
}
