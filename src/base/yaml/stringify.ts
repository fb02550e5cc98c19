import type { Json, JsonObject } from '../json.js';

// This writer is our own for two reasons. A Work's id is the hash of these bytes, so they must not change with a
// library's version. And the `yaml` library leaves U+007F, U+0085 and U+2028 unescaped, which kubectl refuses or reads
// as line breaks.

const PLAIN = /^[A-Za-z/][\w./@=+:, -]*$/;
const UNSAFE_IN_PLAIN = /: |[: ]$|^(y|n|yes|no|true|false|on|off|null|e[-+]?\d+)$/i;
const NEEDS_ESCAPE = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;
/**
 * Text that a `|` block would not keep exactly: an unprintable character, or white space at the start of the text or at
 * the end of a line.
 */
const UNSAFE_IN_BLOCK =
  /[^\t\n -~\xa0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd\u{10000}-\u{10ffff}]|^\s|[ \t](\n|$)|\n\n$/u;
const MAX_IMPLICIT_KEY = 1000;

/**
 * A cache that saves writing the same sub-object again for each of many similar documents. For each mapping key and
 * indentation, it holds the last object written there and its YAML. Entries are matched by object identity, so use this
 * only with values that are never mutated.
 */
export type BlockCache = Map<string, { readonly value: object; readonly margin: string; readonly text: string }>;
const RECENT_KEYS = 1000;

/**
 * Writes YAML so that equal values give equal text: keys are sorted, undefined fields are left out, and nothing is
 * folded or aliased. With `recent`, the text of sub-objects that the previous value also had is reused.
 */
export function stringifyYaml(value: Json | object, recent?: BlockCache): string {
  if (recent && recent.size > RECENT_KEYS) recent.clear();
  return `${blockOf(value, '', recent) ?? inlineOf(value)}\n`;
}

/**
 * A non-empty mapping or list in block style, with `margin` before every line but the first. Undefined for any other
 * value.
 */
function blockOf(value: unknown, margin: string, recent: BlockCache | undefined): string | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  const inner = `${margin}  `;
  const lines: string[] = [];
  if (Array.isArray(value))
    for (const item of value) lines.push(`- ${blockOf(item, inner, recent) ?? leafOf(item, inner)}`);
  else {
    for (const key of Object.keys(value).sort()) {
      const field = (value as JsonObject)[key];
      if (field === undefined) continue;
      const block = typeof field === 'object' && field !== null ? blockUnder(key, field, inner, recent) : undefined;
      lines.push(`${keyOf(key, margin)}:${block === undefined ? ` ${leafOf(field, inner)}` : `\n${inner}${block}`}`);
    }
  }
  return lines.length === 0 ? undefined : lines.join(`\n${margin}`);
}

function blockUnder(key: string, value: object, margin: string, recent: BlockCache | undefined): string | undefined {
  const last = recent?.get(key + margin);
  if (last?.value === value && last.margin === margin) return last.text;
  const text = blockOf(value, margin, recent);
  if (text !== undefined) recent?.set(key + margin, { value, margin, text });
  return text;
}

function keyOf(key: string, margin: string): string {
  const text = inlineOf(key);
  return text.length > MAX_IMPLICIT_KEY ? `? ${text}\n${margin}` : text;
}

function leafOf(value: unknown, margin: string): string {
  if (typeof value !== 'string' || !value.includes('\n') || UNSAFE_IN_BLOCK.test(value)) return inlineOf(value);
  const lines = value.replace(/\n$/, '').split('\n');
  return [value.endsWith('\n') ? '|' : '|-', ...lines.map((line) => line && margin + line)].join('\n');
}

function inlineOf(value: unknown): string {
  switch (typeof value) {
    case 'string':
      if (PLAIN.test(value) && !UNSAFE_IN_PLAIN.test(value)) return value;
      return JSON.stringify(value).replace(NEEDS_ESCAPE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
    case 'number':
      return numberOf(value);
    case 'bigint':
    case 'boolean':
      return String(value);
    default:
      return Array.isArray(value) ? '[]' : typeof value === 'object' && value !== null ? '{}' : 'null';
  }
}

function numberOf(value: number): string {
  if (!Number.isFinite(value)) return 'null';
  // An integer too large to be exact is written as a float. YAML 1.1 reads an exponent as a float only after a decimal
  // point.
  const text = Number.isInteger(value) && !Number.isSafeInteger(value) ? value.toExponential() : String(value);
  return text.replace(/^(-?\d)e/, '$1.0e');
}
