import { messageOf } from '../../api/diagnostics.js';
import type { Json } from '../../base/json.js';
import { Arena } from './arena.js';
import { InstructionBudget, LimitExceeded } from './budget.js';
import { ALL_RESULTS, type CApi, COUNT_HOOK, DEBUG_RECORD, FIRST_UPVALUE, type Pointer, TYPE } from './c-api.js';
import { KUBE } from './kube.js';
import { LIBRARY, withoutUnknownEscapes } from './library.js';
import { Matcher } from './patterns.js';
import { type EmptyRule, LuaStack } from './stack.js';

const MAX_SCRIPT_BYTES = 256 * 1024;
const MAX_MESSAGE_BYTES = 500;
const HOOK_PERIOD = 100;
const HOST_CALL_COST = 10;
const KUBE_CALL_COST = 200;
/** If a limit ends a call while its stack is deeper than this, the error is reported as endless recursion. */
const DEEP_STACK = 1000;
const SCRIPT = '=script';

export interface LuaCall {
  readonly script: string;
  readonly name: string;
  /**
   * The function's arguments. If absent, the function is not called, and the call only checks that the script defines
   * it.
   */
  readonly args?: readonly unknown[];
  /** Milliseconds since 1970. */
  readonly now: number;
  readonly results: number;
  readonly empty?: EmptyRule;
}

export interface LuaFailure {
  /** The script does not compile or lacks the function, so every call fails, whatever its arguments. */
  readonly invalid: boolean;
  readonly message: string;
  readonly line?: number;
}

type Result = { readonly values: readonly (Json | undefined)[] } | { readonly failure: LuaFailure };
export type LuaCallResult = Result & { readonly readClock: boolean };

/** One Lua VM. Every call starts from the same snapshot of its memory, so no call can affect another. */
export class LuaMachine {
  readonly #budget = new InstructionBudget();
  readonly #arena: Arena;
  readonly #stack: LuaStack;
  /**
   * Two Lua threads. Scripts run on `#thread`. An exceeded limit throws a JavaScript exception through the VM, which
   * leaves the WebAssembly C stack pointer unrestored. So each run is wrapped in `#guard`, a function called on `#main`
   * that catches the exception and returns normally. That return resets the C stack.
   */
  readonly #main: Pointer;
  readonly #thread: Pointer;
  readonly #guard: Pointer;
  readonly #onError: Pointer;
  readonly #record: Pointer;
  readonly #texts: Record<'script' | 'textOnly' | 'sourceAndLine', Pointer>;
  #guarded = (): void => undefined;
  #now = 0;
  #readClock = false;
  #errorLine: number | undefined;

  constructor(private readonly api: CApi) {
    const arena = (this.#arena = new Arena(api));
    printWholeFloatsPlainly(arena.bytes);
    const allocate = (_: number, block: Pointer, oldSize: number, size: number): Pointer => {
      // For a new block, Lua passes its type in place of the old size.
      if (size !== 0) this.#budget.allocated(size >>> 0, block === 0 && oldSize === TYPE.string);
      return arena.resize(block, oldSize, size >>> 0);
    };
    this.#main = atTimeZero(() => api._lua_newstate(api.addFunction(allocate, 'iiiii'), 0));
    this.#thread = api._lua_newthread(this.#main);
    const stack = (this.#stack = new LuaStack(api, this.#thread, arena, this.#budget));
    this.#record = arena.resize(0, 0, DEBUG_RECORD.size);
    this.#texts = {
      script: stack.pushText(SCRIPT),
      textOnly: stack.pushText('t'),
      sourceAndLine: stack.pushText('Sl'),
    };
    this.#guard = api.addFunction(() => (this.#guarded(), 0), 'ii');
    this.#onError = api.addFunction(() => ((this.#errorLine = this.#scriptLine()), 1), 'ii');
    this.#openLibrary();
    const hook = (): void => {
      arena.check();
      this.#budget.executed(HOOK_PERIOD);
    };
    api._lua_sethook(this.#thread, api.addFunction(hook, 'vii'), COUNT_HOOK, HOOK_PERIOD);
    arena.save();
  }

  run(call: LuaCall): LuaCallResult {
    let result: Result = { failure: { invalid: false, message: 'the Lua VM did not start' } };
    let cutShort = false;
    this.#now = call.now;
    this.#readClock = false;
    this.#errorLine = undefined;
    this.#budget.reset();
    this.#guarded = () => {
      try {
        result = this.#execute(call);
      } catch (error) {
        cutShort = true;
        const deep = this.api._lua_getstack(this.#thread, DEEP_STACK, this.#record);
        const message = deep ? 'stack overflow. Look for endless recursion' : messageOf(error);
        result = { failure: { invalid: false, message, line: this.#scriptLine() } };
      }
    };
    try {
      this.api._lua_pushcclosure(this.#main, this.#guard, 0);
      this.api._lua_pcallk(this.#main, 0, 0, 0, 0, 0);
    } finally {
      this.#arena.rewind(cutShort);
      this.#stack.reset();
    }
    return { ...result, readClock: this.#readClock };
  }

  #execute({ script, name, args, results, empty }: LuaCall): Result {
    const { api } = this;
    const [thread, stack] = [this.#thread, this.#stack];
    if (Buffer.byteLength(script) > MAX_SCRIPT_BYTES) {
      return { failure: { invalid: true, message: `the script is longer than ${MAX_SCRIPT_BYTES / 1024} KiB` } };
    }
    api._lua_pushcclosure(thread, this.#onError, 0);
    const handler = stack.height;
    if (!this.#compile(withoutUnknownEscapes(script), this.#texts.script)) return this.#failure(true);
    if (api._lua_pcallk(thread, 0, 0, handler, 0, 0) !== 0) return this.#failure(false);
    if (api._lua_getglobal(thread, stack.pushText(name)) !== TYPE.function) {
      return {
        failure: { invalid: true, message: `the script does not define the function. Add a global "function ${name}"` },
      };
    }
    if (!args) return { values: [] };
    const first = stack.height;
    for (const argument of args) stack.push(argument);
    if (api._lua_pcallk(thread, args.length, results, handler, 0, 0) !== 0) return this.#failure(false);
    return { values: Array.from({ length: results }, (_, offset) => stack.read(first + offset, empty)) };
  }

  /**
   * Compiles Lua source, and leaves the compiled chunk or the error message on the stack. Returns whether it compiled.
   */
  #compile(text: string, name: Pointer): boolean {
    const size = Buffer.byteLength(text);
    const block = this.#arena.resize(0, 0, size + 1);
    this.#arena.bytes.write(text, block, size);
    const status = this.api._luaL_loadbufferx(this.#thread, block, size, name, this.#texts.textOnly);
    this.#arena.resize(block, size + 1, 0);
    return status === 0;
  }

  #failure(invalid: boolean): { failure: LuaFailure } {
    const type = this.#stack.typeAt(-1);
    const text =
      type === TYPE.string || type === TYPE.number
        ? this.#stack.bytesAt(-1).toString('utf8', 0, MAX_MESSAGE_BYTES)
        : 'the script raised an error that is not a string';
    const [prefix = '', chunk, line] = /^(script|library):(\d+): /.exec(text) ?? [];
    const message = text.slice(prefix.length);
    return { failure: { invalid, message, line: chunk === 'script' ? Number(line) : this.#errorLine } };
  }

  /** The script's line in the innermost stack frame that belongs to the script and not to the library. */
  #scriptLine(): number | undefined {
    const { bytes, words } = this.#arena;
    for (let level = 0; level < DEEP_STACK && this.api._lua_getstack(this.#thread, level, this.#record); level++) {
      this.api._lua_getinfo(this.#thread, this.#texts.sourceAndLine, this.#record);
      const source = words[(this.#record + DEBUG_RECORD.source) / 4] ?? 0;
      if (bytes.toString('latin1', source, source + SCRIPT.length) === SCRIPT) {
        return words[(this.#record + DEBUG_RECORD.currentLine) / 4];
      }
    }
    return undefined;
  }

  #openLibrary(): void {
    const { api } = this;
    const [thread, stack] = [this.#thread, this.#stack];
    const forward = api.addFunction(() => {
      api._lua_pushvalue(thread, FIRST_UPVALUE);
      api._lua_rotate(thread, 1, 1);
      this.#budget.spend(HOST_CALL_COST);
      api._lua_callk(thread, stack.height - 1, ALL_RESULTS, 0, 0);
      return stack.height;
    }, 'ii');
    const all = (): (Json | undefined)[] => Array.from({ length: stack.height }, (_, index) => stack.read(index + 1));

    api._luaL_openlibs(thread);
    const compiled = this.#compile(LIBRARY, stack.pushText('=library'));
    this.#pushFunctions('', {
      native: () => api._lua_pushcclosure(thread, forward, 1),
      charge: () => {
        this.#budget.executed(Math.max(0, stack.numberAt(1)) || 0);
        stack.push(undefined);
      },
      now: () => {
        this.#readClock = true;
        stack.push(Math.floor(this.#now / 1000));
      },
      utc: () => {
        const [year = 0, month = 0, ...rest] = all().map(Number);
        stack.push(Date.UTC(year, month - 1, ...rest) / 1000);
      },
      search: () => this.#search(),
    });
    const helpers = Object.entries(KUBE).map(([name, helper]) => {
      const body = (): void => {
        this.#budget.spend(KUBE_CALL_COST);
        stack.push(helper(...all()));
      };
      return [name, body] as const;
    });
    this.#pushFunctions('kube.', Object.fromEntries(helpers));
    if (!compiled || api._lua_pcallk(thread, 2, 0, 0, 0, 0) !== 0) {
      throw new Error(
        `gitmada's built-in Lua library did not load, which is a bug in gitmada: ${stack.bytesAt(-1).toString()}`,
      );
    }
  }

  /**
   * Pushes a Lua table of JavaScript functions that Lua code can call. Each function pushes its results onto the Lua
   * stack and returns their number. If it returns undefined, it has pushed one result.
   */
  #pushFunctions(prefix: string, functions: Record<string, () => number | void>): void {
    const { api } = this;
    api._lua_createtable(this.#thread, 0, 0);
    for (const [name, body] of Object.entries(functions)) {
      const guarded = (): number => {
        try {
          this.#budget.spend(HOST_CALL_COST);
          return body() ?? 1;
        } catch (error) {
          if (error instanceof LimitExceeded || !(error instanceof Error)) throw error;
          this.#budget.spend(KUBE_CALL_COST);
          this.#stack.push(prefix ? `${prefix}${name}: ${error.message}` : error.message);
          return api._lua_error(this.#thread);
        }
      };
      this.#stack.push(name);
      api._lua_pushcclosure(this.#thread, api.addFunction(guarded, 'ii'), 0);
      api._lua_rawset(this.#thread, -3);
    }
  }

  /**
   * The JavaScript function behind `string.find`, `match` and `gmatch`. Its Lua arguments are the text to search, the
   * pattern, a start offset, and 1 for a plain-text search.
   */
  #search(): number {
    const stack = this.#stack;
    const pattern = stack.bytesAt(2).toString('latin1');
    this.#budget.spend(HOST_CALL_COST + pattern.length / 16);
    const match = new Matcher(stack.bytesAt(1), pattern, this.#budget).find(stack.numberAt(3), stack.numberAt(4) === 1);
    const values = match ? [match.start + 1, match.end, ...match.captures] : [undefined];
    if (!this.api._lua_checkstack(this.#thread, values.length)) throw new Error('stack overflow');
    for (const value of values) {
      if (typeof value === 'object') stack.pushBytes(value);
      else stack.push(value);
    }
    return values.length;
  }
}

/**
 * Lua seeds its string hashes from the clock, which changes the order in which `next` visits keys. Creating the VM with
 * a fixed clock makes that order the same in every process.
 */
function atTimeZero<T>(create: () => T): T {
  const original: unknown = Reflect.get(Date, 'now');
  Date.now = () => 0;
  try {
    return create();
  } finally {
    Reflect.set(Date, 'now', original);
  }
}

/**
 * Lua 5.4 prints 6/2 as "3.0", where Karmada's Lua 5.1 prints "3", and no metamethod can change how a number is
 * concatenated. So this patches two constants in the VM's memory: the set of characters that makes Lua append ".0", and
 * the precision, which would print large whole numbers with an exponent.
 */
function printWholeFloatsPlainly(memory: Buffer): void {
  const edits = { '-0123456789\0': '\0', '%.14g\0': '%.16g' };
  for (const [constant, replacement] of Object.entries(edits)) {
    const at = memory.indexOf(constant, 0, 'latin1');
    if (at < 0) throw new Error('This version of wasmoon is not supported. Install the one in package.json.');
    memory.write(replacement, at, 'latin1');
  }
}
