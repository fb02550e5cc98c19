import { expect, test } from 'vitest';
import { TokenBucket } from '../../src/base/token-bucket.js';

const takeAll = (bucket, now) => Array.from({ length: 10 }, () => bucket.take(now)).filter(Boolean).length;

test('a bucket allows a burst, then one token for each refill, and never saves up more than a burst', () => {
  const bucket = new TokenBucket(100, 300);
  expect(takeAll(bucket, 0)).toBe(3);
  expect(bucket.nextTokenAt(0)).toBe(100);
  expect(takeAll(bucket, 99)).toBe(0);
  expect(takeAll(bucket, 100)).toBe(1);
  expect(takeAll(bucket, 60_000)).toBe(3);
});

test('a bucket that is restored from `fullAt` has the tokens that were left', () => {
  const bucket = new TokenBucket(100, 300);
  bucket.take(0);
  expect(takeAll(new TokenBucket(100, 300, bucket.fullAt), 0)).toBe(2);
});
