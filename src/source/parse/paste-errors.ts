import { type Json, isObject } from '../../base/json.js';
import type { YamlPath } from '../../base/yaml/index.js';
import { LINE_END } from '../files/read.js';

// What comes along when a manifest is copied from a web page or a chat, or joined from other files. Much of it cannot be
// seen in an editor, and a parser's own account of it misleads.

export const ODD_SPACE = 'A no-break or other special space stands where YAML needs a plain one. Retype the spaces.';
export const JSON_COMMENT = 'JSON has no comments. Remove it, or write YAML, with # for a comment.';

const STARTS_WITH_ODD_SPACE = /^[\u00a0\u2000-\u200b\u202f\u3000]/;

const CAUSES: readonly [line: RegExp, reason: string][] = [
  [/^(```|~~~)/, 'This is a Markdown code fence. Remove the line.'],
  [/^%(YAML|TAG)\b/, 'Kubernetes takes no YAML directives. Remove the line.'],
  [/^\uFEFF/, 'A byte order mark is left from joining files. Save each as UTF-8 without one, and join them again.'],
  [/(^ *-?|:)[\u00a0\u2000-\u200b\u202f\u3000]/, ODD_SPACE],
  [/^\s*\/[/*]/, 'A comment in YAML starts with #, and JSON has none. Change or remove it.'],
];

/** A better reason for a syntax error on this line, if it has one. */
export function causeOn(line: string): string | undefined {
  return CAUSES.find(([pattern]) => pattern.test(line))?.[1];
}

/** The line of the first comment in a JSON text. Read as YAML, it would become part of a key or a value. */
export function jsonCommentLine(text: string): number | undefined {
  if (!/^\s*[{/]/.test(text) || /^---/m.test(text)) return undefined;
  for (const [index, line] of text.split(LINE_END).entries()) {
    if (/(^|[\s,{[])\/[/*]/.test(line) && hasComment(line)) return index + 1;
  }
  return undefined;
}

function hasComment(line: string): boolean {
  let quote: string | undefined;
  for (let at = 0; at < line.length; at++) {
    const character = line.charAt(at);
    if (character === '\\') at++;
    else if (quote !== undefined) quote = character === quote ? undefined : quote;
    else if (character === '"' || character === "'") quote = character;
    else if (character === '#') return false;
    else if (character === '/' && /^[\s,{[]\/[/*]/.test(at === 0 ? ` ${line.slice(0, 2)}` : line.slice(at - 1, at + 2)))
      return true;
  }
  return false;
}

/** The first key that was indented with special spaces. It parses, but as another key, of the wrong parent. */
export function oddlyIndented(value: Json | undefined): YamlPath | undefined {
  const children = Array.isArray(value) ? value.entries() : isObject(value) ? Object.entries(value) : [];
  for (const [step, child] of children) {
    const below = typeof step === 'string' && STARTS_WITH_ODD_SPACE.test(step) ? [] : oddlyIndented(child);
    if (below) return [step, ...below];
  }
  return undefined;
}
