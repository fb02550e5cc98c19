import { clamp } from './cursor.js';

/** The sizes of the grid's parts, in pixels. */
export interface GridLayout {
  readonly row: number;
  readonly column: number;
  readonly label: number;
  readonly head: number;
  /** The columns are wide enough for numbers in the cells, and for horizontal headings. */
  readonly isWide: boolean;
}

const WIDE_PX = 64;
const WIDEST_PX = 150;
const CHARACTER_PX = 6.5;
/** The size of a cell for a mouse, and for a finger. */
const SIZES = { mouse: { row: 30, narrowest: 26, head: 170 }, finger: { row: 44, narrowest: 40, head: 130 } };

export function layoutOf(width: number, titles: readonly string[], isPhone: boolean): GridLayout {
  const { row, narrowest, head } = isPhone ? SIZES.finger : SIZES.mouse;
  const isFew = isPhone && titles.length <= 3;
  const label = Math.min(400, Math.round(width * (isPhone && !isFew ? 0.55 : 0.44)));
  const fit = Math.floor((width - label - 4) / Math.max(1, titles.length));
  const isWide = fit >= WIDE_PX;
  const longest = titles.reduce((most, title) => Math.max(most, title.length), 0);
  return {
    row,
    label,
    isWide,
    column: clamp(fit, narrowest, isWide ? WIDEST_PX : 44),
    head: isWide ? 66 : Math.min(head, Math.round(44 + longest * CHARACTER_PX)),
  };
}
