import fc from 'fast-check';
import { expect, it } from 'vitest';
import { sum } from '../../src/base/collections.js';
import { tieBreakFor, webster } from '../../src/scheduler/webster.js';

function oneSeatAtATime(total, votes, tieBreak) {
  const seats = new Map([...votes.keys()].map((name) => [name, 0]));
  const quotient = (name) => votes.get(name) / (2 * seats.get(name) + 1);
  for (let given = 0; given < total; given++) {
    const [next] = [...votes.keys()].sort(
      (a, b) => quotient(b) - quotient(a) || seats.get(a) - seats.get(b) || tieBreak(a, b),
    );
    seats.set(next, seats.get(next) + 1);
  }
  return new Map([...seats].filter(([, count]) => count > 0));
}

it('gives what handing out one seat at a time gives', () => {
  const weights = fc.array(fc.oneof(fc.integer({ min: 1, max: 5 }), fc.integer({ min: 1, max: 1e6 })), {
    minLength: 1,
  });
  fc.assert(
    fc.property(fc.nat(200), weights, fc.string(), (total, counts, resource) => {
      const votes = new Map(counts.map((count, index) => [`c${index}`, count]));
      const tieBreak = tieBreakFor(resource);
      expect(webster(total, votes, tieBreak)).toEqual(oneSeatAtATime(total, votes, tieBreak));
    }),
    { seed: 1, numRuns: 500 },
  );
});

it('divides the largest replica count over a thousand clusters', () => {
  const votes = new Map(Array.from({ length: 1000 }, (_, index) => [`c${index}`, 1 + (index % 7)]));
  expect(sum(webster(2 ** 31 - 1, votes, tieBreakFor('web')).values())).toBe(2 ** 31 - 1);
});
