import type { Clock } from './clock.js';

/** A random duration within 20% of `ms`, so that agents that started together do not all poll at the same moment. */
export function jitter(ms: number, clock: Pick<Clock, 'random'>): number {
  return ms * (0.8 + 0.4 * clock.random());
}

/** Exponential backoff: `firstMs` after the first failure, doubling with each consecutive failure up to `maxMs`. */
export function backoff(failures: number, firstMs: number, maxMs: number): number {
  return Math.min(maxMs, firstMs * 2 ** (failures - 1));
}
