import type { LuaRule } from '../../api/source/rules.js';
import { digest } from '../../base/json.js';
import { builtinInterpreter } from '../../kinds/builtin.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import { loadInterpreter } from '../../kinds/load.js';
import type { Clock } from '../../runtime/clock.js';

/**
 * The health, status and retention rules for each kind: the built-in ones, and the Lua rules of the enforced commit.
 */
export class KindRules {
  #loaded: Interpreter = builtinInterpreter;
  #digest = digest([]);

  constructor(private readonly clock: Clock) {}

  get interpreter(): Interpreter {
    return this.#loaded.at(this.clock.now());
  }

  /** Returns whether the rules have changed. A script that does not compile throws when it is used, not here. */
  async load(rules: readonly LuaRule[] = []): Promise<boolean> {
    const next = digest(rules);
    if (next === this.#digest) return false;
    this.#loaded = (await loadInterpreter(rules)).interpreter;
    this.#digest = next;
    return true;
  }
}
