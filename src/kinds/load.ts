import type { LuaRule } from '../api/source/rules.js';
import { builtinInterpreter } from './builtin.js';
import type { LoadedInterpreter } from './interpreter.js';

/**
 * An interpreter in which these Lua rules replace the built-in ones for their kinds. The Lua VM is loaded only if there
 * is a rule.
 */
export async function loadInterpreter(rules: readonly LuaRule[]): Promise<LoadedInterpreter> {
  if (rules.length === 0) return { interpreter: builtinInterpreter, problems: [] };
  const { loadLua } = await import('./lua/interpreter.js');
  return loadLua(rules);
}
