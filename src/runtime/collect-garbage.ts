import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/**
 * Forces a garbage collection. Call it before allocating hundreds of MiB: V8 may otherwise leave a GiB of dead buffers
 * uncollected, which would exceed a pod's memory limit.
 */
export function collectGarbage(): void {
  setFlagsFromString('--expose-gc');
  (runInNewContext('gc') as () => void)();
}

/** From about this size, V8 allocates a string apart from other objects, and is slow to notice when it is garbage. */
const LARGE_BYTES = 128 * 1024;
const MOST_GROWTH_BYTES = 8 * 2 ** 20;
/** The memory in use after the last collection. */
let liveBytes = 0;

/**
 * Call before handling a payload of this size. Each step on a large object leaves a dead copy of it, and V8 lets those
 * pile up to several times the live data. So this collects them once memory has grown enough to be worth it.
 */
export function makeRoomFor(bytes: number): void {
  if (bytes < LARGE_BYTES) return;
  const used = usedBytes();
  liveBytes = Math.min(liveBytes, used);
  if (used - liveBytes < Math.max(MOST_GROWTH_BYTES, liveBytes / 10)) return;
  collectGarbage();
  liveBytes = usedBytes();
}

function usedBytes(): number {
  const { used_heap_size: heap, external_memory: buffers } = getHeapStatistics();
  return heap + buffers;
}
