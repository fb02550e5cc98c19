import { setMaxListeners } from 'node:events';
import type { ApiClient } from '../../../src/sandbox/api-client.js';
import { waitUntilIdle } from './processes.js';
import { LABEL, collectionOf, fulfils, pathOf } from './workload.js';

const LONGEST_SYNC_MS = 900_000;

/** Returns when `act` began and ended, and when watches had shown all of `wanted`. Every tool is timed this way. */
export async function timeUntilApplied(api: ApiClient, wanted: readonly any[], act: () => Promise<unknown>) {
  const missing = new Map(wanted.map((manifest) => [pathOf(manifest), manifest]));
  const versions = new Map<string, string>();
  for (const collection of new Set(wanted.map((manifest) => collectionOf(manifest)))) {
    const { metadata }: any = await api.expect('GET', `${collection}?limit=1`);
    versions.set(collection, metadata.resourceVersion);
  }

  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  let timer;
  const applied = new Promise<number>((resolve, reject) => {
    const fail = (why) => reject(new Error(`${missing.size} objects were not applied: ${why}`));
    const follow = async (collection: string) => {
      const see = ({ type, object }: any) => {
        if (type === 'ERROR') return fail(object.message);
        versions.set(collection, object.metadata.resourceVersion);
        const path = pathOf(object);
        if (missing.has(path) && fulfils(object, missing.get(path))) missing.delete(path);
        if (missing.size === 0) resolve(performance.now());
      };
      // The server ends a watch that falls behind in a burst.
      while (!stop.signal.aborted) {
        const query = `watch=1&allowWatchBookmarks=1&labelSelector=${LABEL}&resourceVersion=${versions.get(collection)}`;
        await api.watch(`${collection}?timeoutSeconds=60&${query}`, stop.signal, see);
      }
    };
    for (const collection of versions.keys()) follow(collection).catch(fail);
    timer = setTimeout(fail, LONGEST_SYNC_MS, 'time is up');
  });
  try {
    const acting = waitUntilIdle().then(async () => {
      const start = performance.now();
      await act();
      return [start, performance.now()];
    });
    const [[start, returnedAt], appliedAt] = await Promise.all([acting, applied]);
    return { start, returnedAt, appliedAt };
  } finally {
    clearTimeout(timer);
    stop.abort();
  }
}
