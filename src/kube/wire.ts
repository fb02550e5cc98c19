import { randomUUID } from 'node:crypto';
import { type Json, type JsonObject, canonicalJson } from '../base/json.js';
import type { ObjectAddress, ListQuery } from './api.js';
import { KubeError } from './errors.js';

/** The server reads an apply as YAML, which refuses these characters or takes them for line breaks. */
const SPECIAL_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

export function encodeBody(body: unknown): string {
  return canonicalJson(body).replace(SPECIAL_IN_YAML, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** `JSON.parse`, but an integer that a number would round becomes a bigint. Node 20 gives revivers no source text. */
export function decodeBody(text: string): Json {
  if (!/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text) as Json;
  const mark = randomUUID();
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?[1-9]\d*$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token,
  );
  // A reviver recurses, and overflows the stack within the 10,000 levels that the server allows.
  const root: JsonObject = { body: JSON.parse(marked) as Json };
  const holders = [root];
  for (const holder of holders) {
    for (const [key, value] of Object.entries(holder)) {
      if (typeof value === 'string' && value.startsWith(mark)) holder[key] = BigInt(value.slice(mark.length));
      else if (typeof value === 'object' && value !== null) holders.push(value as JsonObject);
    }
  }
  return root.body ?? null;
}

function segment(text: string): string {
  // Escaping does not help with these: servers and proxies would resolve them to another path.
  if (/^\.{0,2}$|\//.test(text)) throw new KubeError(400, 'BadRequest', `${JSON.stringify(text)} is not a valid name`);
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
