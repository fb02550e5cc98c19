import { setFlagsFromString } from 'node:v8';

/**
 * Makes V8 favour memory over speed. Call this before any large import.
 *
 * In an agent with 1,000 objects, the first flag keeps the young generation at 2 MB instead of 34 MB. The second cut
 * resident memory from 130 MB to 92 MB after a list of 2,500 pods, for 25% more CPU time. Hard limits such as
 * --max-semi-space-size cannot be used here, because V8 reads them only at startup.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--optimize-for-size');
}
