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
}

const PEM_START = '-----BEGIN';
const PEM_END = '-----END';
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
    if (found !== undefined) replaced.push([own, found]);
    return fixedBefore(index) + (found ?? own);
  });
  // A single word, such as a token with a prefix, has no settings in it. Somebody may have chosen the live one by hand.
  if (replaced.length === 0 && !/\s|:\/\//.test(fresh.trim())) return whole;
  return { text: parts.join('') + fixedBefore(spans.length), replaced };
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
    const spans = line === others[index] ? [] : spansInLine(line, others[index] ?? '');
    return spans.map(({ start, end }) => ({ start: at + start, end: at + end }));
  });
}

function spansInLine(line: string, other: string): Span[] {
  if (line.includes(PEM_START) && line.includes(PEM_END))
    return [{ start: line.indexOf(PEM_START) + PEM_START.length, end: line.indexOf(PEM_END) }];
  // Words and what separates them, in turn. Base64 puts `+` and `/` at random places, so there the lists may not align.
  const split = (text: string): string[] => text.split(/([^A-Za-z0-9]+)/);
  const [ours, theirs] = [split(line), split(other)];
  const isAligned = ours.length === theirs.length;
  const first = ours.findIndex((piece, index) => piece !== theirs[index]);
  const last = ours.findLastIndex((piece, index) => piece !== theirs[index + theirs.length - ours.length]);
  const offsetOf = (index: number): number => ours.slice(0, index).join('').length;
  if (first < 0 || last < first) return [{ start: 0, end: line.trimEnd().length }];

  const spans: Span[] = [];
  let start: number | undefined;
  for (let index = first, end = 0; index <= last + 1; index++) {
    const piece = ours[index] ?? '';
    const isSame = isAligned && piece === theirs[index];
    // Only a whole word of some length separates two generated parts. Less than that can be equal by chance.
    const isBreak = index > last || (isSame && piece.length >= 3 && WORD.test(piece));
    if (isBreak && start !== undefined) spans.push({ start, end });
    if (isBreak) start = undefined;
    else if (!isSame) [start, end] = [start ?? offsetOf(index), offsetOf(index + 1)];
  }
  return spans;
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
  return at === undefined ? undefined : upToEnd(theirs.slice(at), fresh.slice(end));
}

/** The start of `live`, up to where what follows the generated part in the render begins. */
function upToEnd(live: string, following: string): string | undefined {
  if (following.startsWith(PEM_END)) return live.includes(PEM_END) ? live.slice(0, live.indexOf(PEM_END)) : undefined;
  const [line = '', rest = ''] = [live, following].map((text) => text.split(/\r?\n/, 1)[0]);
  // A live password may itself hold the character that ends it, so try the longest match first.
  if (line.endsWith(rest)) return line.slice(0, line.length - rest.length);
  const ends = [/^[^A-Za-z0-9]+[A-Za-z0-9]*/.exec(rest)?.[0] ?? rest, rest.charAt(0)].map((each) => line.indexOf(each));
  return line.slice(
    0,
    ends.find((end) => end >= 0),
  );
}
