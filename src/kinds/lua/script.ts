import { messageOf } from '../../api/diagnostics.js';
import type { Manifest } from '../../api/kubernetes/identity.js';
import type { LuaRule, InterpreterOperation } from '../../api/source/rules.js';
import type { Json } from '../../base/json.js';
import type { LuaFailure, LuaMachine, LuaCallResult } from './machine.js';
import type { EmptyRule } from './stack.js';

const FUNCTIONS: Record<InterpreterOperation, string> = {
  replicaResource: 'GetReplicas',
  componentResource: 'GetComponents',
  replicaRevision: 'ReviseReplica',
  retention: 'Retain',
  statusReflection: 'ReflectStatus',
  statusAggregation: 'AggregateStatus',
  healthInterpretation: 'InterpretHealth',
  dependencyInterpretation: 'GetDependencies',
};

/**
 * The `metadata.generation` that a script sees on a template. Karmada's scripts compare generations to spot a stale
 * status, but a manifest in git has none. A constant is enough, because a status that was reported for an older Work is
 * never passed to a script.
 */
export const GENERATION = 1;

type Convert<T> = (...values: (Json | undefined)[]) => T;

/** One Lua rule, ready to be called. Errors from its methods name the kind, the function and the script's line. */
export class LuaScript {
  readonly #name: string;
  readonly #results = new WeakMap<Manifest, { readonly now: number; readonly outcome: LuaCallResult }>();

  constructor(
    private readonly machine: LuaMachine,
    readonly rule: LuaRule,
  ) {
    this.#name = FUNCTIONS[rule.operation];
  }

  /**
   * Why the script can never work: it does not compile, or lacks its function. A runtime error in its top-level code is
   * not reported here, but by each call.
   */
  problem(): { message: string; line?: number } | undefined {
    const outcome = this.machine.run({ script: this.rule.script, name: this.#name, now: 0, results: 0 });
    if (!('failure' in outcome) || !outcome.failure.invalid) return undefined;
    const { message, line } = outcome.failure;
    return { message: `${this.#name} for ${this.rule.kind} is not valid: ${message}.`, line };
  }

  call<T>(args: readonly [Manifest, ...unknown[]], now: number, convert: Convert<T>, empty?: EmptyRule): T {
    return this.#convert(this.#run(args, now, empty), convert);
  }

  /**
   * `call`, cached by the template's identity. If the script read the clock, its result is reused only for the same
   * `now`.
   */
  callCached<T>(template: Manifest, now: number, convert: Convert<T>): T {
    let cached = this.#results.get(template);
    if (!cached || (cached.outcome.readClock && cached.now !== now)) {
      this.#results.set(template, (cached = { now, outcome: this.#run([template], now) }));
    }
    return this.#convert(cached.outcome, convert);
  }

  #run([object, ...rest]: readonly [Manifest, ...unknown[]], now: number, empty?: EmptyRule): LuaCallResult {
    const { script, operation } = this.rule;
    const metadata = { ...object.metadata, generation: object.metadata.generation ?? GENERATION };
    const results = operation === 'replicaResource' ? 2 : 1;
    return this.machine.run({
      script,
      name: this.#name,
      args: [{ ...object, metadata }, ...rest],
      now,
      results,
      empty,
    });
  }

  #convert<T>(outcome: LuaCallResult, convert: Convert<T>): T {
    if ('failure' in outcome) throw this.#error(outcome.failure);
    try {
      return convert(...outcome.values);
    } catch (error) {
      throw this.#error({ message: messageOf(error) });
    }
  }

  #error({ message, line }: Omit<LuaFailure, 'invalid'>): Error {
    const { apiVersion, kind } = this.rule;
    const reason =
      apiVersion === 'v1' && kind === 'Secret' ? 'the reason is withheld, as it could quote a value' : message;
    return new Error(`${this.#name} for ${kind} failed${line ? ` at line ${line} of its script` : ''}: ${reason}`);
  }
}
