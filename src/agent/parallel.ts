import pMap from 'p-map';
import { MAX_CONCURRENT_REQUESTS } from '../kube/api.js';

/**
 * Runs `task` on several items at a time, and starts no further task once `shouldStop` returns true. It resolves only
 * when all running tasks have ended, so that no write outlives its pass. For that reason `task` must not throw, and
 * p-map gets no abort signal: either would make it return at once.
 */
export async function forEachUntil<Item>(
  items: readonly Item[],
  shouldStop: () => boolean,
  task: (item: Item) => Promise<void>,
): Promise<void> {
  await pMap(items, (item) => (shouldStop() ? undefined : task(item)), { concurrency: MAX_CONCURRENT_REQUESTS });
}
