import { randomUUID } from 'node:crypto';
import { type Json, type JsonObject, canonicalJson } from '../base/json.js';
import type { ObjectAddress, ListQuery } from './api.js';
import { KubeError } from './errors.js';

/** The server parses an apply request as YAML, which rejects these characters or reads them as line breaks. */
const SPECIAL_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

export function encodeBody(body: unknown): string {
  return canonicalJson(body).replace(SPECIAL_IN_YAML, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/**
 * Like `JSON.parse`, but integers beyond 2^53 become bigints, so that int64 fields survive. Such integers are first
 * wrapped in marked strings, because Node 20 does not pass the source text to a reviver.
 */
export function decodeBody(text: string): Json {
  if (!/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text) as Json;
  const mark = randomUUID();
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?[1-9]\d*$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token,
  );
  // Walk with a queue. A reviver recurses, and would overflow the stack before the 10,000 levels that the server
  // allows.
  const root: JsonObject = { body: JSON.parse(marked) as Json };
  const containers = [root];
  for (const container of containers) {
    for (const [key, value] of Object.entries(container)) {
      if (typeof value === 'string' && value.startsWith(mark)) container[key] = BigInt(value.slice(mark.length));
      else if (typeof value === 'object' && value !== null) containers.push(value as JsonObject);
    }
  }
  return root.body ?? null;
}

function segment(text: string): string {
  // Escaping does not make these names safe: servers and proxies would still resolve them to a different path.
  if (/^\.{0,2}$|\//.test(text))
    throw new KubeError(
      400,
      'BadRequest',
      `${JSON.stringify(text)} is not a valid name in a Kubernetes API path. It must not be empty, "." or "..", or contain "/".`,
    );
  return encodeURIComponent(text);
}

export function versionPath(apiVersion: string): string {
  return `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion.split('/').map(segment).join('/')}`;
}

export function collectionPath({ type, namespace }: ListQuery): string {
  const scope = type.namespaced && namespace !== undefined ? `/namespaces/${segment(namespace)}` : '';
  return `${versionPath(type.apiVersion)}${scope}/${segment(type.plural)}`;
}

export function objectPath({ type, namespace = '', name, subresource }: ObjectAddress): string {
  return `${collectionPath({ type, namespace })}/${segment(name)}${subresource ? `/${subresource}` : ''}`;
}
