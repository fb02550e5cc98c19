import { describe, expect, it } from 'vitest';
import { MEASURES, judge } from './flatness.js';

const MiB = 2 ** 20;
/** Twenty minutes, at a sample each ten seconds. */
const series = (valueAt) => Array.from({ length: 120 }, (_, index) => valueAt(index));
const grows = (measure, valueAt) => judge(series(valueAt), MEASURES[measure].allowance).grows;

describe('the rule of the soak', () => {
  it.each([
    ['a heap that fills during warm-up', 'heap', (at) => (20 + Math.min(at, 30)) * MiB],
    ['a sawtooth', 'rss', (at) => (100 + (at % 10) * 10) * MiB],
    ['short peaks under load', 'sockets', (at) => (at > 100 && at % 2 ? 50 : 10)],
    ['memory that is given back', 'rss', (at) => (300 - at) * MiB],
  ])('passes %s', (_, measure, valueAt) => expect(grows(measure, valueAt)).toBe(false));

  it.each([
    ['6 KiB kept per commit', 'heap', (at) => 40 * MiB + at * 20 * 1024],
    ['a leak under a sawtooth', 'rss', (at) => (100 + (at % 10) * 10 + at) * MiB],
    ['a socket per reconnect', 'sockets', (at) => 10 + Math.floor(at / 2)],
    ['a descriptor every two minutes', 'descriptors', (at) => 20 + Math.floor(at / 12)],
    ['a temporary file every five minutes', 'files', (at) => Math.floor(at / 30)],
    ['an inventory entry per Job', 'inventory', (at) => 9000 + at * 200],
    ['a child that is never reaped', 'children', (at) => (at > 70 ? 1 : 0)],
    ['a leak that a late fall hides', 'rss', (at) => (at < 60 ? 300 : 2 * at) * MiB],
  ])('fails %s', (_, measure, valueAt) => expect(grows(measure, valueAt)).toBe(true));

  it('gives no verdict on too few samples, or with one missing', () => {
    expect(() => judge([1, 2, 3], 0)).toThrow('too few');
    expect(() => grows('heap', (at) => (at === 100 ? undefined : 1))).toThrow('missing');
  });
});
