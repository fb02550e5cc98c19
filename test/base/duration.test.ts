import { expect, it } from 'vitest';
import { parseDuration, parseGoDuration } from '../../src/base/duration.js';

it.each([
  ['1h30m', 5_400_000, 5_400_000],
  ['1.5s', 1500, 1500],
  ['500ms', 500, 500],
  ['2d', 172_800_000, undefined],
  ['.5s', undefined, 500],
  ['-1m', undefined, -60_000],
  ['2000us', undefined, 2],
  ['0', undefined, 0],
  ['3000000h', 10_800_000_000_000, undefined],
  ['5', undefined, undefined],
  ['1h 30m', undefined, undefined],
  ['', undefined, undefined],
])('reads "%s" as %s ms in a field, and as %s ms in Go', (text, inField, inGo) => {
  expect(parseDuration(text)).toBe(inField);
  expect(parseGoDuration(text)).toBe(inGo);
});
