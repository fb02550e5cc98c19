import { code, fenced, prose } from '../../../base/markdown.js';
import type { Plan } from '../types.js';
import { type OutlineEntry, type OutlineSection, outline } from './outline.js';

/**
 * GitHub allows 65,536 characters, the lowest limit among the forges. The remainder is left for the hidden marker that
 * identifies the comment on the next run.
 */
const COMMENT_LENGTH = 65_000;
/** The smallest useful limit: room for the headline, and for a note that everything else was left out. */
export const SHORTEST_COMMENT = 1000;

/** Limits on a single entry. They apply only when the whole plan does not fit. */
const MAX_TEXT = 1000;
const MAX_PATH = 60;
const MAX_DIFF_LINES = 60;
const MAX_DIFF_WIDTH = 240;

interface Part extends OutlineSection {
  readonly blocks: readonly string[];
  readonly shown: Set<number>;
}

const heading = ({ title }: OutlineSection): string => `\n### ${title}\n\n`;

/** Cuts text to `most` characters, without splitting a surrogate pair. */
const clip = (text: string, most: number): string =>
  text.length > most ? `${text.slice(0, most).replace(/[\ud800-\udbff]$/, '')} (cut short)` : text;

function headOf(path: string, headline: string): string {
  return `## gitmada plan${path === '.' ? '' : ` for ${code(clip(path, MAX_PATH))}`}\n\n**${headline}**\n`;
}

/** The comment to post when no plan could be made, for example because of a merge conflict. */
export function failureMarkdown(message: string, path: string): string {
  return `${headOf(path, 'No plan could be made.')}\n${fenced('text', [clip(message, MAX_TEXT)])}\n`;
}

/** A plan as a pull request's comment, of at most `maxLength` characters. */
export function planMarkdown(plan: Plan, { maxLength = COMMENT_LENGTH, path = '.' } = {}): string {
  const { headline, sections } = outline(plan);
  const head = headOf(path, headline);
  const whole = head + sections.map((section) => heading(section) + section.entries.map(block).join('')).join('');
  if (whole.length <= maxLength) return whole;

  const parts = sections.map((section) => ({
    ...section,
    blocks: section.entries.map(shortened).map(block),
    shown: new Set<number>(),
  }));
  let room = maxLength - head.length - footer(parts).length;
  // Fill in two rounds. First each section gets a small equal allowance, so that a long list of risks cannot push out
  // the later sections. Then the remaining room goes to the sections in order.
  for (const allowance of [room / (3 * parts.length), Infinity]) {
    for (const part of parts) room -= fill(part, Math.min(room, allowance));
  }
  const body = parts
    .filter(({ shown }) => shown.size > 0)
    .map((part) => heading(part) + part.blocks.filter((_, index) => part.shown.has(index)).join(''));
  return head + body.join('') + footer(parts);
}

/** Marks more of a section's entries as shown while they fit in `room`, and returns the number of characters used. */
function fill(part: Part, room: number): number {
  let used = 0;
  for (const [index, { length }] of part.blocks.entries()) {
    const cost = length + (part.shown.size === 0 ? heading(part).length : 0);
    if (part.shown.has(index) || used + cost > room) continue;
    part.shown.add(index);
    used += cost;
  }
  return used;
}

/**
 * Lists the entries that were left out. The footer is longest when no entry is shown, so room reserved for it at that
 * point is always enough.
 */
function footer(parts: readonly Part[]): string {
  const omitted = parts
    .filter(({ shown, blocks }) => shown.size < blocks.length)
    .map(({ title, shown, blocks }) => `${blocks.length - shown.size} of ${blocks.length} under "${title}"`);
  const what = [...omitted, 'the ends of long entries, where marked'].join('; ');
  return `\n---\n\n**Left out to fit:** ${what}. Run ${code('gitmada plan')} for all of it.\n`;
}

function block({ subject, text, diff }: OutlineEntry): string {
  const line = subject === undefined ? prose(text) : `${code(subject)}: ${prose(text)}`;
  return diff ? `\n${line}\n\n${fenced('diff', diff)}\n\n` : `- ${line}\n`;
}

function shortened({ subject, text, diff }: OutlineEntry): OutlineEntry {
  const more = (diff?.length ?? 0) - MAX_DIFF_LINES;
  const lines = diff?.slice(0, MAX_DIFF_LINES).map((line) => clip(line, MAX_DIFF_WIDTH));
  return {
    subject: subject && clip(subject, MAX_TEXT),
    text: clip(text, MAX_TEXT),
    diff: lines && more > 0 ? [...lines, `@@ ${more} more lines left out`] : lines,
  };
}
