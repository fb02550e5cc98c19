// Carries the generated parts of a live text, such as the password in a config file, into a new render of that text.
// Two renders of the same inputs tell which parts those are.

/** Where a generated part lies in a render. */
interface Span {
  readonly start: number;
  readonly end: number;
}

export interface MergedText {
  readonly text: string;
  /** Each part of the new render that gave way, and the live part that took its place. */
  readonly replaced: readonly (readonly [fresh: string, live: string])[];
  /** A generated part was not found in the live text, and may be among the words of it that `text` lacks. */
  readonly mayLoseValue?: true;
}

const PEM_START = '-----BEGIN';
const PEM_END = '-----END';
const SHORTEST_VALUE = 4;
const WORD = /[A-Za-z0-9]/;

/** `fresh` and `other` are two renders that differ. A generated part that `live` lacks stays as in `fresh`. */
export function mergeText(fresh: string, other: string, live: string): MergedText {
  const whole = { text: live, replaced: [[fresh, live] as const] };
  const spans = generatedSpans(fresh, other);
  if (!spans || fresh.trimStart().startsWith(PEM_START)) return whole;
  const fixedBefore = (index: number): string => fresh.slice(spans[index - 1]?.end ?? 0, spans[index]?.start);
  if (![...spans, undefined].some((_, index) => WORD.test(fixedBefore(index)))) return whole;

  const replaced: [string, string][] = [];
  const parts = spans.map((span, index) => {
    const own = fresh.slice(span.start, span.end);
    const found = livePart(live, fresh, span, fixedBefore(index));
    if (found !== undefined) replaced.push(differenceOf(own, found));
    return fixedBefore(index) + (found ?? own);
  });
  // A single word, such as a token with a prefix, has no settings in it. Somebody may have chosen the live one by hand.
  if (replaced.length === 0 && !/\s|:\/\//.test(fresh.trim())) return whole;
  const text = parts.join('') + fixedBefore(spans.length);
  const isLost = (word: string): boolean => word.length >= SHORTEST_VALUE && !text.includes(word);
  const mayLose = replaced.length < spans.length && live.split(/\s+/).some(isLost);
  return { text, replaced, ...(mayLose && { mayLoseValue: true }) };
}

/** A key or certificate counts as part of one line, since its number of lines can vary. */
function linesOf(text: string): string[] {
  const lines: string[] = [];
  let isInPem = false;
  for (const line of text.split(/(?<=\n)/)) {
    lines.push(isInPem ? `${lines.pop()}${line}` : line);
    if (line.includes(PEM_START) || line.includes(PEM_END))
      isInPem = line.lastIndexOf(PEM_START) > line.lastIndexOf(PEM_END);
  }
  return lines;
}

/** Undefined if the renders have no lines in common, as with random bytes. */
function generatedSpans(fresh: string, other: string): Span[] | undefined {
  const [lines, others] = [linesOf(fresh), linesOf(other)];
  if (lines.length !== others.length) return undefined;
  let offset = 0;
  return lines.flatMap((line, index) => {
    const at = offset;
    offset += line.length;
    return spansInLine(line, others[index] ?? '').map((span) => shifted(span, at));
  });
}

/** How many characters two texts share at their start, and then at their end. */
function commonEnds(one: string, other: string): [start: number, end: number] {
  const most = Math.min(one.length, other.length);
  let [start, end] = [0, 0];
  while (start < most && one[start] === other[start]) start++;
  while (start + end < most && one.at(-1 - end) === other.at(-1 - end)) end++;
  return [start, end];
}

const wordsOf = (text: string): RegExpExecArray[] => [...text.matchAll(/[A-Za-z0-9]+/g)];
const shifted = ({ start, end }: Span, by: number): Span => ({ start: start + by, end: end + by });

/**
 * Two random values can begin or end alike by chance. So a span reaches out to the nearest whole word that both lines
 * have, and leaves that word only the character next to it.
 */
function spansInLine(line: string, other: string): Span[] {
  if (line === other) return [];
  if (line.includes(PEM_START) && line.includes(PEM_END))
    return [{ start: line.indexOf(PEM_START) + PEM_START.length, end: line.indexOf(PEM_END) }];
  const [prefix, suffix] = commonEnds(line, other);
  const words = wordsOf(line);
  const before = words.findLast((word) => word.index + word[0].length < prefix);
  const after = words.find(({ index }) => index > line.length - suffix);
  const start = before ? before.index + before[0].length + 1 : 0;
  const end = after ? after.index - 1 : line.replace(/\r?\n$/, '').length;

  // A longer word that both have in between separates two generated parts.
  const theirs = wordsOf(other).filter(({ index }) => index > start && index < other.length - suffix);
  for (const { 0: word, index } of words.filter((each) => each.index > prefix && each.index < line.length - suffix)) {
    const at = word.length < 4 ? undefined : theirs.find((each) => each[0] === word)?.index;
    if (at === undefined) continue;
    const left = spansInLine(line.slice(0, index + word.length), other.slice(0, at + word.length));
    return [...left, ...spansInLine(line.slice(index), other.slice(at)).map((span) => shifted(span, index))];
  }
  return [{ start, end }];
}

/** What differs between two parts, which is also how the value appears in other fields. */
function differenceOf(fresh: string, live: string): [string, string] {
  const [start, end] = commonEnds(fresh, live);
  return [fresh.slice(start, fresh.length - end), live.slice(start, live.length - end)];
}

function positionsOf(anchor: string, text: string): number[] {
  const ends: number[] = [];
  for (let at = text.indexOf(anchor); at >= 0; at = text.indexOf(anchor, at + 1)) ends.push(at + anchor.length);
  return ends;
}

/** Finds a generated part in the live text by what precedes it: two lines, or else its own line, or else one word. */
function livePart(live: string, fresh: string, { start, end }: Span, fixedBefore: string): string | undefined {
  // With a line break in front, the first line is found like any other.
  const [ours, theirs] = [`\n${fresh}`, `\n${live}`];
  const lines = (fixedBefore.length === start ? `\n${fixedBefore}` : fixedBefore).split(/(?=\n)/);
  const line = lines.at(-1) ?? '';
  const lastWord = /[A-Za-z0-9]+[^A-Za-z0-9]*$/.exec(line)?.[0] ?? '';
  const matches = [lines.slice(-2).join(''), line, lastWord].filter(Boolean).map((anchor) => {
    const [own, found] = [positionsOf(anchor, ours), positionsOf(anchor, theirs)];
    return { at: found[own.indexOf(start + 1)], isCertain: own.length === found.length };
  });
  const { at } = matches.find(({ isCertain }) => isCertain) ?? matches.find((each) => each.at !== undefined) ?? {};
  return at === undefined ? undefined : upToEnd(theirs.slice(at), fresh.slice(start, end), fresh.slice(end));
}

/** The start of `live`, up to where what follows the generated part `own` in the render begins. */
function upToEnd(live: string, own: string, following: string): string | undefined {
  if (following.startsWith(PEM_END)) return live.includes(PEM_END) ? live.slice(0, live.indexOf(PEM_END)) : undefined;
  const [line = '', rest = ''] = [live, following].map((text) => text.split(/\r?\n/, 1)[0]);
  // A live password may itself hold the character that ends it, so try the longest match first.
  if (line.endsWith(rest)) return line.slice(0, line.length - rest.length);
  const [separator = '', nextWord] = [rest[0], wordsOf(rest)[0]?.[0] ?? ''];
  const ends = positionsOf(separator + nextWord, line).map((end) => end - nextWord.length - 1);
  const end = ends.find((at) => !WORD.test(line.charAt(at + 1 + nextWord.length)));
  return end === undefined ? line.split(separator, own.split(separator).length).join(separator) : line.slice(0, end);
}
