// The product imports its Lua VM on first use, which takes turns of the event loop. A history has none.
import type { Patch } from '../mutants.js';

export const LUA_PATCH: Patch = ['kinds/load.ts', "await import('./lua/interpreter.js')", 'globalThis.loadedLua'];

/** Call before a history that has a Lua rule. */
export async function loadLua(): Promise<void> {
  const loadedLua = await import('../../../src/kinds/lua/interpreter.js');
  await loadedLua.loadLua([]);
  Object.assign(globalThis, { loadedLua });
}
