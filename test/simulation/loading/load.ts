import { register } from 'node:module';
import type { Runner } from '../campaign.js';
import { MUTANTS } from '../mutants.js';
import { LightAbortController } from './abort.js';
import { instrumentedSources } from './markers.js';

/**
 * Loads the simulation, and with it the product. Nothing may have imported either before. The result gives the
 * function that runs a history, on the product as it is or as one of `mutants`.
 */
export async function loadSimulation(mutants: readonly string[] = []): Promise<(mutant?: string) => Runner> {
  const patched = await instrumentedSources(Object.fromEntries(mutants.map((name) => [name, MUTANTS[name]])));
  register('./hooks.js', import.meta.url, { data: { patched } });
  // The product imports age on first use, which takes a turn of the event loop.
  await (await import('../../../src/crypto/age.js')).recipientOf('');
  const { runHistory } = await import('../run.js');
  Object.assign(globalThis, { AbortController: LightAbortController });
  return (mutant) => (history, onTrace) => {
    Object.assign(globalThis, { mutant });
    return runHistory(history, onTrace);
  };
}
