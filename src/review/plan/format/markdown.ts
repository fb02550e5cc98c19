import { code, fenced, prose } from '../../../base/markdown.js';
import type { Plan } from '../types.js';
import { type OutlineEntry, type OutlineSection, outline } from './outline.js';

/** GitHub allows 65,536, the least of the forges. The rest is for the mark by which the comment is found again. */
const COMMENT_LENGTH = 65_000;
/** Enough for the headline and for saying that all else was left out. */
export const SHORTEST_COMMENT = 1000;

/** Limits on one entry, for when the whole plan does not fit. */
const MAX_TEXT = 1000;
const MAX_PATH = 60;
const MAX_DIFF_LINES = 60;
const MAX_DIFF_WIDTH = 240;

interface Part extends OutlineSection {
  readonly blocks: readonly string[];
  readonly shown: Set<number>;
}

const heading = ({ title }: OutlineSection): string => `\n### ${title}\n\n`;

const clip = (text: string, most: number): string =>
  text.length > most ? `${text.slice(0, most).replace(/[\ud800-\udbff]$/, '')} (cut short)` : text;

function headOf(path: string, headline: string): string {
  return `## gitmada plan${path === '.' ? '' : ` for ${code(clip(path, MAX_PATH))}`}\n\n**${headline}**\n`;
}

/** The comment for when there is no plan, as after a conflict. */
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
  // Every section gets a little, so that many risks cannot hide what was not evaluated. The rest goes in order.
  for (const allowance of [room / (3 * parts.length), Infinity]) {
    for (const part of parts) room -= fill(part, Math.min(room, allowance));
  }
  const body = parts
    .filter(({ shown }) => shown.size > 0)
    .map((part) => heading(part) + part.blocks.filter((_, index) => part.shown.has(index)).join(''));
  return head + body.join('') + footer(parts);
}

/** Shows further entries while they fit, and returns the characters that they take. */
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

/** It is longest while nothing is shown, so the room that is kept for it then is enough. */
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
