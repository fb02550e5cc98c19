import { linesOf } from '../../base/sorted-lines.js';
import type { ShareReport } from './jobs.js';

/** An agent keeps the shares that it has started in so many pages of so many, and reuses the oldest page. */
export const STARTED_PAGES = 21;
export const SHARES_PER_PAGE = 500;

/** Pages by number. Each is sorted lines of a share's id, its last state and its successes. */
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
