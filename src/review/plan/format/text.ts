import { printable } from '../../../base/table.js';
import type { Plan } from '../types.js';
import { type OutlineEntry, outline } from './outline.js';

const STYLES = { bold: '1', red: '31', green: '32', cyan: '36', alarm: '1;31' } as const;
const DIFF_STYLES: Partial<Record<string, keyof typeof STYLES>> = { '+': 'green', '-': 'red', '@': 'cyan' };

/** A plan for a terminal or a log. */
export function planText(plan: Plan, { color = false } = {}): string {
  const paint = (text: string, style?: keyof typeof STYLES): string =>
    color && style ? `\x1b[${STYLES[style]}m${printable(text)}\x1b[0m` : printable(text);
  const linesOf = ({ subject, text, diff = [] }: OutlineEntry): string[] => [
    `  ${subject === undefined ? '' : `${paint(subject, 'bold')}: `}${paint(text)}`,
    ...diff.map((line) => `    ${paint(line, DIFF_STYLES[line.charAt(0)])}`),
  ];
  const { headline, sections } = outline(plan);
  const blocks = sections.map(({ title, alarming, entries }) =>
    [paint(title, alarming ? 'alarm' : 'bold'), ...entries.flatMap(linesOf)].join('\n'),
  );
  return `${[paint(headline, 'bold'), ...blocks].join('\n\n')}\n`;
}
