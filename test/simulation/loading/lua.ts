/** Call before a history that has a Lua rule. hooks.js has the product take the VM from here. */
export async function loadLua(): Promise<void> {
  const loadedLua = await import('../../../src/kinds/lua/interpreter.js');
  await loadedLua.loadLua([]);
  Object.assign(globalThis, { loadedLua });
}
