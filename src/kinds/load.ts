import type { LuaRule } from '../api/source/rules.js';
import { builtinInterpreter } from './builtin.js';
import type { LoadedInterpreter } from './interpreter.js';

/** The built-in rules, with these scripts in place of some. The Lua VM is loaded only if there is a script. */
export async function loadInterpreter(rules: readonly LuaRule[]): Promise<LoadedInterpreter> {
  if (rules.length === 0) return { interpreter: builtinInterpreter, problems: [] };
  const { loadLua } = await import('./lua/interpreter.js');
  return loadLua(rules);
}
