import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/**
 * Forces a garbage collection. Call it before allocating hundreds of MiB: V8 may otherwise leave a GiB of dead buffers
 * uncollected, which would exceed a pod's memory limit.
 */
export function collectGarbage(): void {
  setFlagsFromString('--expose-gc');
  (runInNewContext('gc') as () => void)();
}
