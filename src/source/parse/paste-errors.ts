import { type Json, isObject } from '../../base/json.js';
import { LINE_END } from '../../base/text.js';
import type { YamlPath } from '../../base/yaml/index.js';

// Explains mistakes that come from pasting a manifest from a web page or a chat, or from joining files. Many of them
// are invisible in an editor, and the parser's own error message would mislead.

export const ODD_SPACE = 'A no-break or other special space stands where YAML needs a plain one. Retype the spaces.';
export const JSON_COMMENT = 'JSON has no comments. Remove the comment, or write YAML, with # for a comment.';

const STARTS_WITH_ODD_SPACE = /^[\u00a0\u2000-\u200b\u202f\u3000]/;

const CAUSES: readonly [line: RegExp, reason: string][] = [
  [/^(```|~~~)/, 'The line is a Markdown code fence. Remove the line.'],
  [/^%(YAML|TAG)\b/, 'Kubernetes takes no YAML directives. Remove the line.'],
  [
    /^\uFEFF/,
    'A byte order mark is left from joining files. Save each file as UTF-8 without one, and join them again.',
  ],
  [/(^ *-?|:)[\u00a0\u2000-\u200b\u202f\u3000]/, ODD_SPACE],
  [/^\s*\/[/*]/, 'A comment in YAML starts with #, and JSON has none. Change or remove it.'],
];

/** A more helpful explanation for a syntax error on this line, if the line shows one of the known mistakes. */
export function causeOn(line: string): string | undefined {
  return CAUSES.find(([pattern]) => pattern.test(line))?.[1];
}

/**
 * The line of the first `//` or `/*` comment in a JSON text. YAML would silently read the comment as part of a key or a
 * value.
 */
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

/**
 * The path of the first key that is indented with no-break or other special spaces. Such a line parses, but the spaces
 * become part of the key, and the key lands under the wrong parent.
 */
export function oddlyIndented(value: Json | undefined): YamlPath | undefined {
  const children = Array.isArray(value) ? value.entries() : isObject(value) ? Object.entries(value) : [];
  for (const [step, child] of children) {
    const below = typeof step === 'string' && STARTS_WITH_ODD_SPACE.test(step) ? [] : oddlyIndented(child);
    if (below) return [step, ...below];
  }
  return undefined;
}
