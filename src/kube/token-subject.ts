import type { RequestOptions } from 'node:https';
import { stringAt, tryParseJson, valueAt } from '../base/json.js';

/**
 * The username of the ServiceAccount whose token these credentials send, or undefined for any other credential. Servers
 * before Kubernetes 1.28 cannot be asked who we are.
 */
export function serviceAccountOf({ headers }: RequestOptions): string | undefined {
  const payload = /^Bearer [\w-]+\.([\w-]+)\./.exec(stringAt(headers, 'Authorization') ?? '')?.[1] ?? '';
  const [impersonated] = (valueAt(headers, 'Impersonate-User') ?? []) as string[];
  const subject = impersonated ?? stringAt(tryParseJson(Buffer.from(payload, 'base64url').toString()), 'sub');
  return subject?.startsWith('system:serviceaccount:') ? subject : undefined;
}
