import { median } from '../support/figures.js';

/** What a suite is given. */
export interface Setting {
  /** How many times to repeat each measurement. */
  readonly runs: number;
  /** 1 is the size that the targets are stated for. A smaller one only shows that the suite works. */
  readonly scale: number;
  /** An empty folder, removed afterwards. */
  readonly dir: string;
  readonly progress: (text: string) => void;
}

/** One thing measured, once in each run. */
export interface Series {
  readonly name: string;
  readonly unit: 's' | 'MB' | 'B' | '/s' | '/min' | 'MB/day' | 'cores' | 'ms' | '';
  readonly values: readonly number[];
}

/**
 * Without a peer, `atMost` and `atLeast` bound gitmada's median. With one, they bound its ratio to the peer's median.
 */
export interface Row {
  readonly work: string;
  readonly ours: Series;
  readonly peer?: Series;
  readonly atMost?: number;
  readonly atLeast?: number;
}

const figureOf = ({ ours, peer }: Row) => median(ours.values) / (peer ? median(peer.values) : 1);

export function verdictOf(row: Row): 'met' | 'MISSED' | '' {
  const { atMost, atLeast } = row;
  if (atMost === undefined && atLeast === undefined) return '';
  const figure = figureOf(row);
  return figure <= (atMost ?? Infinity) && figure >= (atLeast ?? -Infinity) ? 'met' : 'MISSED';
}

const rounded = (value: number) => Number(value.toPrecision(3)).toLocaleString('en-US', { maximumFractionDigits: 4 });

function cell({ name, unit, values }: Series) {
  const [least, most] = [Math.min(...values), Math.max(...values)].map(rounded);
  const figure = `${rounded(median(values))} ${unit}`.trim() + (least === most ? '' : ` (${least}–${most})`);
  return name === 'gitmada' ? figure : `${name}: ${figure}`;
}

/** A Markdown table of medians, each with its range. */
export function table(rows: readonly Row[]): string {
  const lines = rows.map((row) => {
    const { work, ours, peer, atMost, atLeast } = row;
    const bounds = [atLeast !== undefined && `≥ ${rounded(atLeast)}`, atMost !== undefined && `≤ ${rounded(atMost)}`];
    const target = bounds.filter(Boolean).join(', ');
    const ratio = peer ? rounded(figureOf(row)) : '';
    return [work, cell(ours), peer ? cell(peer) : '', ratio, target && `${target}: ${verdictOf(row)}`];
  });
  return [['Work', 'gitmada', 'Against', 'Ratio', 'Target'], Array(5).fill('---'), ...lines]
    .map((cells) => `| ${cells.join(' | ')} |`)
    .join('\n');
}

export function seriesOf<Run>(name: string, unit: Series['unit'], runs: readonly Run[], figure: (run: Run) => number) {
  return { name, unit, values: runs.map(figure) };
}
