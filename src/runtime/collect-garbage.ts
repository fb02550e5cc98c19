import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** For the rare step that is about to allocate hundreds of MiB. V8 lets a GiB of dead buffers lie, which a pod cannot afford. */
export function collectGarbage(): void {
  setFlagsFromString('--expose-gc');
  (runInNewContext('gc') as () => void)();
}
