// SOPS files that a Kustomize secretGenerator reads: .env files, and files that SOPS has encrypted whole.
import { errorAt } from '../../api/diagnostics.js';
import { type EncryptedValue, SOPS_START } from '../../api/protocol/secrets.js';
import { type Json, isObject, stringAt, valueAt } from '../../base/json.js';
import { parseYamlDocuments } from '../../base/yaml/index.js';
import { typeOfCiphertext } from '../../crypto/sops.js';
import type { Masked } from './mask.js';
import { encryptedValue, readSopsMetadata } from './metadata.js';

/** Replaces the ciphertext with tokens, and keeps the line numbers. Undefined for any other file. */
export function maskGeneratorFile(file: string, text: string): Masked | undefined {
  if (!text.includes(SOPS_START)) return undefined;
  return /^sops_mac=ENC\[/m.test(text) ? maskEnv(file, text) : maskWholeFile(file, text);
}

function maskEnv(file: string, text: string): Masked {
  const values: (EncryptedValue | Uint8Array)[] = [];
  const settings: [name: string, value: string][] = [];
  const lines = text.split(/\r?\n/);
  const masked: string[] = [];
  for (const [index, line] of lines.entries()) {
    // SOPS joins a value's path with colons. A name with one could pass off a value from a manifest, such as a Notifier's.
    const [, name, written = ''] = /^([^#=:][^=:]*)=(.*)$/.exec(line) ?? [];
    const value = written.replaceAll('\\n', '\n');
    const isEncrypted = value.startsWith(SOPS_START);
    if (name === undefined ? /^[^#]/.test(line) : isEncrypted && !typeOfCiphertext(value)) {
      const message =
        'SOPS did not write this line, or its name has a colon. Restore the file, and change it with "sops edit".';
      return { refusal: errorAt({ file, line: index + 1 }, 'SopsTampered', message) };
    }
    const encrypted = name !== undefined && isEncrypted && encryptedValue(value, [name], index + 1);
    if (name === undefined) masked.push('');
    else if (name.startsWith('sops_')) {
      settings.push([name.slice('sops_'.length), value]);
      masked.push('');
    } else {
      values.push(encrypted || Buffer.from(value));
      masked.push(encrypted ? `${name}=${encrypted.token}` : line);
    }
  }
  const line = 1 + lines.findIndex((each) => each.startsWith('sops_'));
  const metadata = readSopsMetadata(unflatten(settings), { file, line });
  if ('severity' in metadata) return { refusal: metadata };
  return { text: masked.join('\n'), encrypted: { ...metadata, isEnvFile: true, values } };
}

const MAX_SETTING_DEPTH = 8;

/** Rebuilds the `sops` block from names such as `age__list_0__map_enc`. */
function unflatten(settings: readonly (readonly [name: string, value: string])[], depth = 0): Json {
  const [first] = settings;
  if (first?.[0] === '' || depth > MAX_SETTING_DEPTH) return first?.[1] ?? '';
  const children = new Map<string, [string, string][]>();
  for (const [name, value] of settings) {
    const [, step = '', rest = ''] = /^(?:__(?:list|map)_)?(.*?)(__(?:list|map)_.*)?$/.exec(name) ?? [];
    if (!children.has(step)) children.set(step, []);
    children.get(step)?.push([rest, value]);
  }
  const entries = [...children].map(([step, below]) => [step, unflatten(below, depth + 1)] as const);
  return first?.[0].startsWith('__list_') ? entries.map(([, value]) => value) : Object.fromEntries(entries);
}

/** SOPS encrypts a file whose extension it does not know as one value, which it stores in JSON under `data`. */
function maskWholeFile(file: string, text: string): Masked | undefined {
  if (/\.(ya?ml|json)$/.test(file) || !/^\s*\{\s*"data"/.test(text)) return undefined;
  const [document] = parseYamlDocuments(text).documents;
  const ciphertext = stringAt(document?.value, 'data') ?? '';
  if (!document || !isObject(valueAt(document.value, 'sops')) || !typeOfCiphertext(ciphertext)) return undefined;
  const metadata = readSopsMetadata(valueAt(document.value, 'sops'), { file, line: document.lineOf(['sops']) });
  if ('severity' in metadata) return { refusal: metadata };
  const value = encryptedValue(ciphertext, ['data'], document.lineOf(['data']));
  return { text: value.token, encrypted: { ...metadata, values: [value] } };
}
