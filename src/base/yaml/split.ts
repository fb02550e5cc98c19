/** The text of one document, and the line on which it starts. */
export interface DocumentText {
  readonly text: string;
  readonly line: number;
}

/**
 * Splits a text into documents before parsing, as kubectl does, so that an error in one document does not hide the
 * others.
 */
export function splitDocuments(input: string): DocumentText[] {
  const text = input.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n');
  let line = 1;
  const parts = text.split(/(?<=^|\n)---[ \t]*(?:#[^\n]*)?(?=\n|$)/).flatMap((part) => splitJsonStream(part) ?? [part]);
  return parts.map((part) => {
    // Files that were joined with `cat` keep their byte order marks after the separator.
    const piece = { text: `${part.replace(/^(\n?)\uFEFF/, '$1')}${part.endsWith('\n') ? '' : '\n'}`, line };
    line += countLines(part);
    return piece;
  });
}

export function countOccurrences(text: string, part: string): number {
  let count = 0;
  for (let at = text.indexOf(part); at >= 0; at = text.indexOf(part, at + part.length)) count++;
  return count;
}

/** The number of line feeds. */
export const countLines = (text: string): number => countOccurrences(text, '\n');

/** Splits a stream of JSON objects with no separators, as `jq` prints them. Undefined for any other text. */
function splitJsonStream(text: string): string[] | undefined {
  if (!/^\s*\{/.test(text)) return undefined;
  const parts: string[] = [];
  let [start, depth, quoted] = [0, 0, false];
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '\\') at++;
    else if (character === '"') quoted = !quoted;
    else if (!quoted && character === '{') depth++;
    else if (!quoted && character === '}' && --depth === 0) parts.push(text.slice(start, (start = at + 1)));
  }
  return parts.length > 1 && text.slice(start).trim() === '' && parts.every(isJson)
    ? [...parts, text.slice(start)]
    : undefined;
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
