import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Shortener } from '../../../src/ui/page/shorten.js';

function shortened(names, room) {
  const shortener = new Shortener(names);
  return names.map((name) => shortener.shorten(name, (text) => text.length <= room));
}

test.each([
  [
    ['web', 'api'],
    ['web', 'api'],
  ],
  [
    ['retail-store-production-7', 'retail-store-production-17'],
    ['retail-store…7', 'retail-store…17'],
  ],
  [
    ['monitoring/prometheus-eu-server-config', 'monitoring/prometheus-us-server-config'],
    ['…prometheus-eu…', '…prometheus-us…'],
  ],
  [
    ['reconciliation-gateway-blue', 'reconciliation-gateway-blue-v2'],
    ['…blue', '…v2'],
  ],
  [
    ['averyveryverylongnamewithoutdashes1', 'averyveryverylongnamewithoutdashes2'],
    ['aver…houtdashes1', 'aver…houtdashes2'],
  ],
])('%j become %j', (names, expected) => {
  expect(shortened(names, 16)).toEqual(expected);
});

test('names that differ in one or two words still differ, and fit', () => {
  const word = fc.constantFrom('eu', 'us', 'api', 'web', '1', '17', '170');
  const shared = fc.array(fc.constantFrom('production', 'payments', 'store'), { maxLength: 3 });
  const pairs = fc.uniqueArray(fc.tuple(word, word), { selector: String, minLength: 2 });
  fc.assert(
    fc.property(shared, shared, shared, pairs, (start, middle, end, words) => {
      const names = words.map(([first, second]) => [...start, first, ...middle, second, ...end].join('-'));
      const short = shortened(names, 16);
      expect(new Set(short).size).toBe(names.length);
      expect(short.filter((text) => text.length > 16)).toEqual([]);
    }),
    { seed: 1, numRuns: 300 },
  );
});
