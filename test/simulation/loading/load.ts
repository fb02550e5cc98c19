import { register } from 'node:module';
import { LightAbortController } from './abort.js';
import { type Patches, patchedSources } from './markers.js';

/** Loads the simulation, and with it the product. Nothing may have imported either before. */
export async function loadSimulation(patches: Patches = {}) {
  register('./hooks.js', import.meta.url, { data: { patched: await patchedSources(patches) } });
  // The product imports age on first use, which takes a turn of the event loop.
  await (await import('../../../src/crypto/age.js')).recipientOf('');
  const simulation = await import('../run.js');
  Object.assign(globalThis, { AbortController: LightAbortController });
  return simulation;
}
