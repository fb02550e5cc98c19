import { printable } from './table.js';

const oneLine = (text: string): string => printable(text).replace(/[\u2028\u2029]/g, ' ');

function ticksFor(text: string, least: number): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  return '`'.repeat(Math.max(least, longest + 1));
}

/** A code span: the one place where no forge makes HTML, a link, a mention or an emoji. */
export function code(text: string): string {
  const line = oneLine(text).trim() || ' ';
  const ticks = ticksFor(line, 1);
  return line.includes('`') ? `${ticks} ${line} ${ticks}` : `${ticks}${line}${ticks}`;
}

/** Letters alone, or a small number, with the punctuation of a sentence. Seven hexadecimal digits would name a commit. */
const HARMLESS = /^\(?(?![a-f]{7})([a-z]+('[a-z]+)?|\d{1,6}(→\d{1,6})?)\)?[,.;:]?$/i;

/**
 * A sentence that may hold users' text, for use after the start of a line. Backslashes would not do: forges find
 * mentions and references after parsing. So each run of words that is not plainly harmless becomes a code span.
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

/** A block whose fence is longer than any that its lines hold. */
export function fenced(language: string, lines: readonly string[]): string {
  const body = lines.map(oneLine).join('\n');
  const fence = ticksFor(body, 3);
  return `${fence}${language}\n${body}\n${fence}`;
}
