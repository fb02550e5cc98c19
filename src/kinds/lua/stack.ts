import { type Json, type JsonObject, compareText, isObject } from '../../base/json.js';
import type { Arena } from './arena.js';
import { type InstructionBudget, LimitExceeded } from './budget.js';
import { type CApi, type Pointer, REGISTRY, TYPE } from './c-api.js';

const MAX_DEPTH = 200;
/** The limit on a script's result: several times the size of the largest object that an API server stores. */
const MAX_RESULT_BYTES = 8 * 1024 * 1024;
const BYTES_PER_VALUE = 16;
const COST_PER_VALUE = 8;

/**
 * Decides whether a nested empty Lua table becomes `{}` or `[]`, given its path and the input value that it came from,
 * if any. Returning undefined drops the field.
 */
export type EmptyRule = (path: readonly string[], origin: Json | undefined) => Json | undefined;

interface Reading {
  readonly empty?: EmptyRule;
  readonly open: Set<Pointer>;
  room: number;
}

/** Moves JSON on and off the stack of one Lua thread. */
export class LuaStack {
  /**
   * A Lua table cannot hold a null, and an empty one does not say whether it was `{}` or `[]`. This maps the address of
   * each such table to the JSON that it was made from, so that `read` can restore those details.
   */
  readonly #origins = new Map<Pointer, Json[] | JsonObject>();
  readonly #sizeSlot: Pointer;

  constructor(
    private readonly api: CApi,
    private readonly state: Pointer,
    private readonly arena: Arena,
    private readonly budget: InstructionBudget,
  ) {
    this.#sizeSlot = arena.resize(0, 0, 4);
  }

  reset(): void {
    this.#origins.clear();
  }

  get height(): number {
    return this.api._lua_gettop(this.state);
  }

  typeAt(index: number): number {
    return this.api._lua_type(this.state, index);
  }

  /** A view of the bytes of a Lua string. The view is valid only while the string is on the stack. */
  bytesAt(index: number): Buffer {
    const start = this.api._lua_tolstring(this.state, index, this.#sizeSlot);
    return this.arena.bytes.subarray(start, start + (this.arena.words[this.#sizeSlot / 4] ?? 0));
  }

  numberAt(index: number): number {
    return this.api._lua_tonumberx(this.state, index, 0);
  }

  /** Pushes a string, and returns the address of Lua's NUL-terminated copy. */
  pushText(text: string): Pointer {
    const size = Buffer.byteLength(text);
    const block = this.arena.resize(0, 0, size + 1);
    this.arena.bytes.write(text, block, size);
    const copy = this.api._lua_pushlstring(this.state, block, size);
    this.arena.resize(block, size + 1, 0);
    return copy;
  }

  /** Pushes a string whose bytes are already in the VM's memory, such as a slice of a result of `bytesAt`. */
  pushBytes(bytes: Uint8Array): void {
    this.api._lua_pushlstring(this.state, bytes.byteOffset, bytes.length);
  }

  /** Numbers become floats, as in Lua 5.1. Only an int64 that a float would round becomes an integer. */
  push(value: unknown, depth = 0): void {
    const { api, state } = this;
    if (typeof value === 'string') this.pushText(value);
    else if (typeof value === 'boolean') api._lua_pushboolean(state, Number(value));
    else if (typeof value === 'bigint' && BigInt.asIntN(64, value) === value) api._lua_pushinteger(state, value);
    else if (typeof value === 'number' || typeof value === 'bigint') api._lua_pushnumber(state, Number(value));
    else if (Array.isArray(value) || isObject(value)) this.#pushTable(value as Json[] | JsonObject, depth);
    else api._lua_pushnil(state);
  }

  /**
   * Reads a Lua value as JSON; nil becomes undefined. An empty table becomes `{}` at the top level. A nested empty
   * table is dropped, unless `empty` gives it a type.
   */
  read(index: number, empty?: EmptyRule): Json | undefined {
    return this.#read(index, [], { empty, open: new Set(), room: MAX_RESULT_BYTES });
  }

  #pushTable(value: Json[] | JsonObject, depth: number): void {
    const { api, state } = this;
    this.#descend(depth);
    const entries = Array.isArray(value)
      ? value.map((element, index) => [index + 1, element] as const)
      : Object.entries(value)
          .filter(([, field]) => field !== undefined)
          .sort(([a], [b]) => compareText(a, b));
    if (Array.isArray(value)) api._lua_createtable(state, entries.length, 0);
    else api._lua_createtable(state, 0, entries.length);
    for (const [key, field] of entries) {
      this.push(key);
      this.push(field, depth + 1);
      api._lua_rawset(state, -3);
    }
    if (entries.length > 0 && entries.every(([, field]) => field !== null)) return;
    // Anchor the table in Lua's registry, so that it is not garbage-collected and its address is not reused by another
    // table.
    const address = api._lua_topointer(state, -1);
    api._lua_pushvalue(state, -1);
    api._lua_rawsetp(state, REGISTRY, address);
    this.#origins.set(address, value);
  }

  #descend(depth: number): void {
    if (depth > MAX_DEPTH || !this.api._lua_checkstack(this.state, 4)) {
      throw new LimitExceeded(`a value is nested more than ${MAX_DEPTH} deep`);
    }
  }

  #read(index: number, path: readonly string[], reading: Reading): Json | undefined {
    this.#count(BYTES_PER_VALUE, reading);
    switch (this.typeAt(index)) {
      case TYPE.none:
      case TYPE.nil:
        return undefined;
      case TYPE.boolean:
        return this.api._lua_toboolean(this.state, index) !== 0;
      case TYPE.number:
        return this.#readNumber(index, path);
      case TYPE.string: {
        const bytes = this.bytesAt(index);
        this.#count(bytes.length, reading);
        return bytes.toString();
      }
      case TYPE.table:
        return this.#readTable(index, path, reading);
      default:
        throw new Error(`${describe(path)} is a function, which JSON cannot hold`);
    }
  }

  #count(bytes: number, reading: Reading): void {
    this.budget.spend((bytes / BYTES_PER_VALUE) * COST_PER_VALUE);
    reading.room -= bytes;
    if (reading.room < 0) throw new LimitExceeded(`a value is larger than ${MAX_RESULT_BYTES / 2 ** 20} MiB`);
  }

  #readNumber(index: number, path: readonly string[]): number | bigint {
    const value = this.numberAt(index);
    if (!Number.isFinite(value)) throw new Error(`${describe(path)} is ${value}, which JSON cannot hold`);
    const exact = !Number.isSafeInteger(value) && this.api._lua_isinteger(this.state, index);
    // Adding 0 turns -0 into 0.
    return exact ? this.api._lua_tointegerx(this.state, index, 0) : value + 0;
  }

  #readTable(index: number, path: readonly string[], reading: Reading): Json | undefined {
    const { api, state } = this;
    const address = api._lua_topointer(state, index);
    if (reading.open.has(address)) throw new Error(`${describe(path)} contains itself`);
    this.#descend(path.length);
    reading.open.add(address);
    const fields = new Map<string, Json | undefined>();
    const elements = new Map<number, Json | undefined>();
    const keyAt = this.height + 1;
    for (api._lua_pushnil(state); api._lua_next(state, index); api._lua_settop(state, keyAt)) {
      const key = this.#read(keyAt, path, reading);
      if (typeof key === 'string') fields.set(key, this.#read(keyAt + 1, [...path, key], reading));
      else if (isPosition(key)) elements.set(key, this.#read(keyAt + 1, [...path, '[]'], reading));
      else throw new Error(`${describe(path)} has a key that is neither a string nor a position in a list`);
    }
    reading.open.delete(address);

    const origin = this.#origins.get(address);
    for (const [key, value] of Object.entries(origin ?? {})) {
      if (value !== null) continue;
      if (!Array.isArray(origin)) fields.set(key, fields.get(key) ?? null);
      else elements.set(Number(key) + 1, elements.get(Number(key) + 1) ?? null);
    }
    if (elements.size > 0) return listOf(elements, fields.size, path);
    if (fields.size === 0) return path.length === 0 ? {} : reading.empty?.(path, origin);
    return Object.fromEntries(
      [...fields].filter(([, field]) => field !== undefined).sort(([a], [b]) => compareText(a, b)),
    );
  }
}

function isPosition(key: unknown): key is number {
  return typeof key === 'number' && Number.isInteger(key) && key >= 1;
}

function listOf(elements: ReadonlyMap<number, Json | undefined>, fields: number, path: readonly string[]): Json[] {
  if (fields > 0) throw new Error(`${describe(path)} mixes list elements with named fields`);
  const list: Json[] = [];
  for (let position = 1; position <= elements.size; position++) {
    if (!elements.has(position)) throw new Error(`${describe(path)} is a list with no element ${position}`);
    const element = elements.get(position);
    if (element !== undefined) list.push(element);
  }
  return list;
}

function describe(path: readonly string[]): string {
  return path.length === 0 ? 'the value' : path.join('.').replaceAll('.[]', '[]');
}
