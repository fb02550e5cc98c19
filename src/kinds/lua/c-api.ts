import wasmoon from 'wasmoon';

/** An address in WebAssembly memory. */
export type Pointer = number;

/**
 * The part of Lua's C API that gitmada uses, as wasmoon's WebAssembly module exports it. wasmoon's own wrappers do not
 * fit: they cut strings at a NUL byte, round 64-bit integers, and limit scripts by wall-clock time.
 */
export interface CApi {
  readonly HEAPU8: Uint8Array;
  addFunction(body: (...args: number[]) => number | void, signature: string): Pointer;
  _malloc(size: number): Pointer;
  _free(block: Pointer): void;
  _luaL_loadbufferx(state: Pointer, text: Pointer, size: number, name: Pointer, mode: Pointer): number;
  _luaL_openlibs(state: Pointer): void;
  _lua_callk(state: Pointer, args: number, results: number, context: 0, continuation: 0): void;
  _lua_checkstack(state: Pointer, slots: number): number;
  _lua_createtable(state: Pointer, elements: number, fields: number): void;
  _lua_error(state: Pointer): number;
  _lua_getglobal(state: Pointer, name: Pointer): number;
  _lua_getinfo(state: Pointer, what: Pointer, record: Pointer): number;
  _lua_getstack(state: Pointer, level: number, record: Pointer): number;
  _lua_gettop(state: Pointer): number;
  _lua_isinteger(state: Pointer, index: number): number;
  _lua_newstate(allocator: Pointer, data: 0): Pointer;
  _lua_newthread(state: Pointer): Pointer;
  _lua_next(state: Pointer, index: number): number;
  _lua_pcallk(state: Pointer, args: number, results: number, handler: number, context: 0, continuation: 0): number;
  _lua_pushboolean(state: Pointer, value: number): void;
  _lua_pushcclosure(state: Pointer, body: Pointer, upvalues: number): void;
  _lua_pushinteger(state: Pointer, value: bigint): void;
  _lua_pushlstring(state: Pointer, bytes: Pointer, size: number): Pointer;
  _lua_pushnil(state: Pointer): void;
  _lua_pushnumber(state: Pointer, value: number): void;
  _lua_pushvalue(state: Pointer, index: number): void;
  _lua_rawset(state: Pointer, index: number): void;
  _lua_rawsetp(state: Pointer, index: number, key: Pointer): void;
  _lua_rotate(state: Pointer, index: number, by: number): void;
  _lua_sethook(state: Pointer, hook: Pointer, mask: number, count: number): void;
  _lua_settop(state: Pointer, index: number): void;
  _lua_toboolean(state: Pointer, index: number): number;
  _lua_tointegerx(state: Pointer, index: number, valid: 0): bigint;
  _lua_tolstring(state: Pointer, index: number, size: Pointer): Pointer;
  _lua_tonumberx(state: Pointer, index: number, valid: 0): number;
  _lua_topointer(state: Pointer, index: number): Pointer;
  _lua_type(state: Pointer, index: number): number;
}

export const TYPE = { none: -1, nil: 0, boolean: 1, number: 3, string: 4, table: 5, function: 6 } as const;
export const REGISTRY = -1_001_000;
export const FIRST_UPVALUE = REGISTRY - 1;
export const ALL_RESULTS = -1;
export const COUNT_HOOK = 8;
/** The size of a `lua_Debug`, and the offsets of two of its fields. */
export const DEBUG_RECORD = { size: 128, source: 16, currentLine: 24 } as const;

export async function loadCApi(): Promise<CApi> {
  return (await wasmoon.LuaWasm.initialize()).module as unknown as CApi;
}
