import type { Diagnostic } from '../../api/diagnostics.js';
import { describeResource } from '../../api/kubernetes/identity.js';
import { type Json, stringAt } from '../../base/json.js';

/**
 * Rewords a PlainSecret warning for a Secret that Helm or Kustomize generated. Such a Secret has no file of its own to
 * encrypt, so the message must name the Secret and give other advice.
 */
export function forGeneratedSecret(diagnostic: Diagnostic, secretObject: Json, fix: string): Diagnostic {
  if (diagnostic.code !== 'PlainSecret') return diagnostic;
  const name = stringAt(secretObject, 'metadata', 'name');
  const secret = name === undefined ? 'A Secret' : describeResource({ kind: 'Secret', name });
  const message = `${secret} has values that are not encrypted, so whoever can read the source repository can read those. ${fix}`;
  return { ...diagnostic, message };
}
