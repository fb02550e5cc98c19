import type { Manifest } from '../api/kubernetes/identity.js';
import { SOPS_START, isToken, tokenIn } from '../api/protocol/secrets.js';
import type { FieldProblem } from '../api/source/schemas/check.js';
import { isObject, objectAt, stringAt, valueAt, type Json, type JsonObject } from '../base/json.js';

/**
 * Validates a Secret's `data` and `stringData`. The messages quote neither values nor keys, because a missing space
 * after a colon makes the value part of the key.
 */
export function secretProblems(secret: JsonObject): FieldProblem[] {
  const problems: FieldProblem[] = [];
  let [holdsPlain, holdsEncrypted] = [false, false];
  for (const field of ['data', 'stringData']) {
    const values = secret[field] ?? {};
    if (!isObject(values)) {
      problems.push({ path: [field], code: 'WrongType', message: `${field} must be a mapping of keys to strings.` });
      continue;
    }
    for (const [key, value] of Object.entries(values)) {
      if (field === 'data' ? tokenIn(value) : typeof value === 'string' && isToken(value)) holdsEncrypted = true;
      // SOPS does not encrypt an empty value, so one does not count as unencrypted.
      else if (value !== '' && value !== null) holdsPlain = true;
      const problem = checkEntry(field, key, value);
      if (problem) problems.push({ path: [field, key], ...problem });
    }
  }
  if (holdsPlain) {
    const message = holdsEncrypted
      ? 'Some values of this Secret are not encrypted, so whoever can read the source repository can read those. Encrypt them with SOPS and age.'
      : 'This Secret is not encrypted, so whoever can read the source repository can read it. Encrypt it with SOPS and age.';
    problems.push({ severity: 'warning', path: [], code: 'PlainSecret', message });
  }
  return problems;
}

function checkEntry(field: string, key: string, value: Json | undefined): Omit<FieldProblem, 'path'> | undefined {
  if (!/^[-\w.]{1,253}$/.test(key)) {
    return { code: 'InvalidName', message: `A key in ${field} must be at most 253 letters, digits, "-", "_" and ".".` };
  }
  if (field === 'data' && value === null) return undefined;
  if (value === null) {
    const message = 'A key in stringData has no value. Write "" for an empty one, and quote one that starts with "#".';
    return { severity: 'warning', code: 'InvalidValue', message };
  }
  if (typeof value !== 'string')
    return { code: 'WrongType', message: `A value in ${field} must be a string. Quote it.` };
  if (field === 'data' && !isBase64(value.replace(/[\r\n]/g, ''))) {
    return { code: 'InvalidValue', message: 'A value in data must be base64. Encode it, or move it to stringData.' };
  }
  if ((field === 'data' ? Buffer.from(value, 'base64').toString() : value).startsWith(SOPS_START)) {
    const message = `A value in ${field} is SOPS ciphertext from outside this file. Encrypt the Secret's own manifest instead.`;
    return { code: 'StrayEncryptedValue', message };
  }
  return undefined;
}

export function isBase64(text: string): boolean {
  return text.length % 4 === 0 && /^[A-Za-z\d+/]*={0,2}$/.test(text);
}

/**
 * Moves a Secret's `stringData` into `data`. The API server never stores `stringData`, so the agent could neither
 * detect drift in it nor remove one of its keys.
 */
export function foldSecret(secret: Manifest): Manifest {
  const { stringData, ...rest } = secret;
  const encoded = Object.entries(isObject(stringData) ? stringData : {}).flatMap(([key, value]): [string, Json][] => {
    if (typeof value === 'string') return [[key, Buffer.from(value).toString('base64')]];
    return value === null && valueAt(secret, 'data', key) === undefined ? [[key, null]] : [];
  });
  return encoded.length === 0
    ? rest
    : { ...rest, data: { ...objectAt(secret, 'data'), ...Object.fromEntries(encoded) } };
}

/** Moves one key from `data` back into `stringData`, so that an override that addresses `/stringData/KEY` finds it. */
export function unfoldSecret(secret: Manifest, key: string | undefined): Manifest {
  const encoded = key === undefined ? undefined : stringAt(secret, 'data', key);
  if (key === undefined || encoded === undefined) return { ...secret, stringData: {} };
  const data = Object.fromEntries(Object.entries(objectAt(secret, 'data') ?? {}).filter(([other]) => other !== key));
  return { ...secret, data, stringData: { [key]: Buffer.from(encoded, 'base64').toString() } };
}
