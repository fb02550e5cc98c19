import { printable } from './table.js';

const oneLine = (text: string): string => printable(text).replace(/[\u2028\u2029]/g, ' ');

function ticksFor(text: string, least: number): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  return '`'.repeat(Math.max(least, longest + 1));
}

/**
 * Wraps text in a Markdown code span, the only place where no git host turns text into HTML, a link, a mention or an
 * emoji.
 */
export function code(text: string): string {
  const line = oneLine(text).trim() || ' ';
  const ticks = ticksFor(line, 1);
  return line.includes('`') ? `${ticks} ${line} ${ticks}` : `${ticks}${line}${ticks}`;
}

/**
 * A word that no git host turns into a link: only letters, or a number of up to six digits, with sentence punctuation.
 * Seven hexadecimal characters could be linked as a commit id.
 */
const HARMLESS = /^\(?(?![a-f]{7})([a-z]+('[a-z]+)?|\d{1,6}(→\d{1,6})?)\)?[,.;:]?$/i;

/**
 * Makes a sentence that may contain users' text safe to put in Markdown. The result must not be placed at the start of
 * a line, where `1.` would begin a list. Each run of words that do not match HARMLESS becomes a code span. Backslash
 * escapes would not work, because git hosts look for mentions and references after they have parsed the Markdown.
 */
export function prose(text: string): string {
  const runs: { harmless: boolean; words: string[] }[] = [];
  for (const word of oneLine(text).split(' ').filter(Boolean)) {
    const harmless = HARMLESS.test(word) && !/^\(?www/i.test(word);
    const last = runs.at(-1);
    if (last?.harmless === harmless) last.words.push(word);
    else runs.push({ harmless, words: [word] });
  }
  return runs
    .map(({ harmless, words }) => {
      const run = words.join(' ');
      if (harmless) return run;
      return /.[,.;:]$/.test(run) ? code(run.slice(0, -1)) + run.slice(-1) : code(run);
    })
    .join(' ');
}

/** A fenced code block. The fence is longer than any run of backticks in the lines, so they cannot close the block. */
export function fenced(language: string, lines: readonly string[]): string {
  const body = lines.map(oneLine).join('\n');
  const fence = ticksFor(body, 3);
  return `${fence}${language}\n${body}\n${fence}`;
}
