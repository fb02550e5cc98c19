import type { Frame } from './grid-cells.js';
import type { GridLayout } from './grid-layout.js';
import type { GridModel } from './model.js';
import { Shortener } from './shorten.js';

/** The room in a row's label for its padding and its sign. */
const LABEL_MARGIN_PX = 42;
const COUNT_PX = 48;

const ruler = document.createElement('canvas').getContext('2d');
const shorteners = new WeakMap<GridModel, { readonly paths: Shortener; readonly titles: Shortener }>();

/** The names of the grid's rows and columns, shortened to the room that they have. */
export function shortNames(
  model: GridModel,
  layout: GridLayout,
  isPhone: boolean,
): Pick<Frame, 'shortTitle' | 'shortPath'> {
  const { paths, titles } = shorteners.get(model) ?? {
    paths: new Shortener(model.rows.map(({ path }) => path)),
    titles: new Shortener(model.columns.map(({ title }) => title)),
  };
  shorteners.set(model, { paths, titles });
  const { fontFamily } = getComputedStyle(document.body);
  const widthOf = (text: string, font: string): number => {
    if (ruler) ruler.font = `${font} ${fontFamily}`;
    return ruler?.measureText(text).width ?? 0;
  };
  const { isWide, column, head, label } = layout;
  const titleRoom = isWide ? column - 6 : head - 36;
  return {
    shortTitle: ({ title }) =>
      titles.shorten(title, (text) => widthOf(text, isWide ? '600 12px' : '12px') <= titleRoom),
    shortPath: ({ path, kind }) => {
      // On a phone, the kind and the count are on a line of their own.
      const beside = isPhone ? 0 : COUNT_PX + 16 + Math.min(label / 5, widthOf(kind, '11px'));
      return paths.shorten(path, (text) => widthOf(text, '13px') <= label - LABEL_MARGIN_PX - beside);
    },
  };
}
