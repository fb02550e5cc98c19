import { register } from 'node:module';
import type { Patch } from '../mutants.js';
import { LightAbortController } from './abort.js';
import { LUA_PATCH } from './lua.js';

/** Loads the simulation, and with it the product. Nothing may have imported either before. */
export async function loadSimulation(patches: readonly Patch[] = []) {
  register('./hooks.js', import.meta.url, { data: { patches: [LUA_PATCH, ...patches] } });
  // A patch of a file that has been moved must not pass unnoticed.
  for (const [file] of patches) await import(`../../../src/${file}`);
  // The product imports age on first use, which takes a turn of the event loop.
  await (await import('../../../src/crypto/age.js')).recipientOf('');
  const simulation = await import('../run.js');
  Object.assign(globalThis, { AbortController: LightAbortController });
  return simulation;
}
