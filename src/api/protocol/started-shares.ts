import { linesOf } from '../../base/sorted-lines.js';
import type { ShareReport } from './jobs.js';

/** An agent logs each Job share that it starts in a ring of pages. When all are full, it overwrites the oldest page. */
export const STARTED_PAGES = 21;
export const SHARES_PER_PAGE = 500;

/** The text of each page, by page number. A page is sorted lines of `<share id> <last state> <succeeded pods>`. */
export type StartedShares = ReadonlyMap<number, string>;

export type StartedShare = Required<Pick<ShareReport, 'id' | 'state' | 'succeeded'>>;

const LINE = /^[0-9a-f]{20}-\d{1,9} (?:Claimed|Complete|Failed|Withdrawn|Lost) \d{1,10}$/;

export const isStartedLine = (line: string): boolean => LINE.test(line);

export function isStartedPage(text: string): boolean {
  if (text.length > SHARES_PER_PAGE * 64 || !(text === '' || text.endsWith('\n'))) return false;
  const lines = linesOf(text);
  const isInOrder = (line: string, index: number): boolean => line > (lines[index - 1] ?? '');
  return lines.length <= SHARES_PER_PAGE && lines.every(isStartedLine) && lines.every(isInOrder);
}

export const startedLine = ({ id, state, succeeded }: StartedShare): string => `${id} ${state} ${succeeded}`;

export function parseStartedLine(line: string): StartedShare {
  const [id = '', state, succeeded] = line.split(' ');
  return { id, state: state as StartedShare['state'], succeeded: Number(succeeded) };
}
