import { expect, it } from 'vitest';
import { plural, shortCommit, shortList } from '../../src/base/words.js';

it.each([
  [0, '0 clusters'],
  [1, '1 cluster'],
  [2, '2 clusters'],
])('counts %i of a noun', (count, text) => expect(plural(count, 'cluster')).toBe(text));

it('takes an irregular plural', () => expect(plural(2, 'policy', 'policies')).toBe('2 policies'));

it.each([
  ['', 3, undefined, ''],
  ['abc', 3, undefined, 'a, b, c'],
  ['abcd', 3, undefined, 'a, b, c and 1 more'],
  ['abcd', 3, 4, 'a, b, c, d'],
  ['abcde', 3, 4, 'a, b, c and 2 more'],
])('lists "%s", showing %i and whole up to %s', (letters, shown, wholeUpTo, text) => {
  expect(shortList([...letters], shown, wholeUpTo)).toBe(text);
});

it('shortens a commit id, and says when there is none', () => {
  expect(shortCommit('0123456789abcdef')).toBe('0123456789');
  expect(shortCommit(undefined)).toBe('(none)');
});
