import type { Manifest } from '../api/kubernetes/identity.js';
import type { FieldOverrider, SubPatch } from '../api/source/override.js';
import { canonicalJson, isObject, type Json } from '../base/json.js';
import { YamlError, parseYaml, stringifyYaml } from '../base/yaml/index.js';
import { OverrideError, checkDepth, lookUp, patched } from './patch.js';

/**
 * The longest embedded document that is patched. A longer one, with millions of escapes in one string, could overflow
 * the stack in the regular expression STRING_OR_NUMBER.
 */
const LONGEST_DOCUMENT = 3 * 2 ** 20;

/** Patches the JSON or YAML document that a string field holds. */
export function overrideField(manifest: Manifest, { fieldPath, json = [], yaml = [] }: FieldOverrider): Manifest {
  const text = lookUp(manifest, fieldPath);
  if (typeof text !== 'string') {
    throw new OverrideError(
      `${fieldPath} ${text === undefined ? 'does not exist' : 'is not a string'}. Point fieldPath at a string field that holds JSON or YAML.`,
    );
  }
  if (text.length > LONGEST_DOCUMENT)
    throw new OverrideError(`${fieldPath} is over 3 MiB, which is more than an API server takes. Shorten it.`);
  const result = json.length > 0 ? patchJson(text, json, fieldPath) : patchYaml(text, yaml, fieldPath);
  return patched(manifest, fieldPath, 'replace', result);
}

function patchYaml(text: string, patches: readonly SubPatch[], fieldPath: string): string {
  let document: Json;
  try {
    document = parseYaml(text);
  } catch (error) {
    if (!(error instanceof YamlError)) throw error;
    throw new OverrideError(
      `${fieldPath} does not hold one YAML document. Correct line ${error.line} of that field's text.`,
    );
  }
  for (const { subPath, operator, value = null } of patches) document = patched(document, subPath, operator, value);
  return stringifyYaml(document);
}

/** JavaScript moves keys such as "10" to the front of an object. A prefix on every key keeps the order as written. */
const KEY_PREFIX = '.';
const STRING_OR_NUMBER = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|-?\d[-+.\deE]*/g;

/**
 * Reads valid JSON with each string and number left as its own text, so that `1.0` and big integers come out as they
 * went in.
 */
function readVerbatim(text: string): Json {
  return JSON.parse(
    text.replace(STRING_OR_NUMBER, (token, _, colon?: string) =>
      colon ? `"${KEY_PREFIX}${token.slice(1)}` : JSON.stringify(token),
    ),
  ) as Json;
}

function writeVerbatim(value: Json = null): string {
  if (Array.isArray(value)) return `[${value.map((item) => writeVerbatim(item)).join()}]`;
  if (!isObject(value)) return String(value);
  const fields = Object.entries(value).map(
    ([key, item]) => `${JSON.stringify(key.slice(KEY_PREFIX.length))}:${writeVerbatim(item)}`,
  );
  return `{${fields.join()}}`;
}

function patchJson(text: string, patches: readonly SubPatch[], fieldPath: string): string {
  try {
    JSON.parse(text);
  } catch {
    // The parser's message is left out, because it quotes the text, which may be a Secret's value.
    throw new OverrideError(`${fieldPath} does not hold valid JSON. Correct it, or list the patches under yaml.`);
  }
  let document = readVerbatim(text);
  checkDepth(document, 0);
  for (const { subPath, operator, value = null } of patches) {
    document = patched(document, subPath, operator, readVerbatim(canonicalJson(value)), KEY_PREFIX);
  }
  // Go's JSON encoder escapes these characters. Doing the same leaves objects unchanged when a fleet moves from
  // Karmada.
  return writeVerbatim(document).replace(/[<>&]/g, (sign) => `\\u00${sign.charCodeAt(0).toString(16)}`);
}
