import { expect, test } from 'vitest';
import { moveCursor, scrollToShow } from '../../../src/ui/page/cursor.js';

const SIZE = { rows: 50, columns: 300, page: 20 };

test.each([
  ['ArrowRight', [3, -1], [3, 0]],
  ['ArrowRight', [3, 299], [3, 299]],
  ['ArrowLeft', [3, 0], [3, -1]],
  ['ArrowLeft', [-1, 0], [-1, 0]],
  ['ArrowUp', [0, 5], [-1, 5]],
  ['ArrowUp', [0, -1], [0, -1]],
  ['ArrowDown', [49, 5], [49, 5]],
  ['PageDown', [40, 5], [49, 5]],
  ['PageUp', [10, -1], [0, -1]],
  ['Home', [3, 200], [3, -1]],
  ['Home', [-1, 200], [-1, 0]],
  ['End', [3, 0], [3, 299]],
  ['Control+Home', [30, 200], [0, -1]],
  ['Control+End', [0, 0], [49, 299]],
])('%s moves from %j to %j', (keys, [row, column], [toRow, toColumn]) => {
  const event = { key: keys.replace('Control+', ''), ctrlKey: keys.startsWith('Control') };
  expect(moveCursor({ row, column }, event, SIZE)).toEqual({ row: toRow, column: toColumn });
});

test('other keys are left to the browser', () => {
  expect(moveCursor({ row: 0, column: 0 }, { key: 'Tab' }, SIZE)).toBeUndefined();
});

test('the grid scrolls as little as it can, and not at all for a heading', () => {
  expect([-1, 5, 10, 19, 20].map((index) => scrollToShow(index, 10, 10))).toEqual([10, 5, 10, 10, 11]);
});
