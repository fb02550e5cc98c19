// Stores JSON values as files that are named by their content. A value that was interned is written once, however many
// others contain it, so 200 renders of a chart that differ in one object take little more room than one.
import { hash } from 'node:crypto';
import { BUILDS_INDEX, type Builds } from '../../api/source/builds.js';
import { ensure } from '../../base/collections.js';
import { isObject } from '../../base/json.js';
import { LoadCache } from '../load-cache.js';

interface StoredFile {
  readonly name: string;
  readonly data: Buffer;
  /** The interned values that this one contains. */
  readonly parts: readonly object[];
}

const filesByValue = new WeakMap<object, StoredFile>();
const indexes = new WeakMap<Builds, { readonly index: unknown }>();

/** The keys of the objects that stand for an interned value, a big integer, and an object that has such a key itself. */
const MARKS = ['$file', '$bigint', '$entries'];
const HAS_MARK = /"\$(file|bigint|entries)":/;

const nameFor = (data: Buffer): string => `${hash('sha256', data).slice(0, 32)}.json`;

/** The same for two interned values if their content is. */
export const idOf = (value: object | undefined): string | undefined => value && filesByValue.get(value)?.name;

export class StoredValues {
  readonly #byName = new LoadCache<object>();

  /**
   * Returns a copy that is stored in a file of its own. The copy is read back from that file, so that the hub which ran a
   * build and one which finds it in the ledger work with the very same data.
   */
  intern<Value extends object>(value: Value): Value {
    if (filesByValue.has(value)) return value;
    const { data, parts } = encode(value);
    const byName = new Map(parts.map((part) => [idOf(part), part]));
    return this.#valueOf(nameFor(data), data, (name) => byName.get(name) as object) as Value;
  }

  /** The files of `index`, and of every interned value in it. */
  write(index: object): Builds {
    const { data, parts } = encode(index);
    const files = new Map([[BUILDS_INDEX, data]]);
    const queue = new Set(parts);
    for (const value of queue) {
      const file = filesByValue.get(value) as StoredFile;
      files.set(file.name, file.data);
      for (const part of file.parts) queue.add(part);
    }
    const builds = { files };
    indexes.set(builds, { index });
    return builds;
  }

  /** The value that was given to `write`. Undefined if a file is missing or damaged. */
  read(builds: Builds): unknown {
    const resolve = (name: string): object => {
      const data = builds.files.get(name);
      if (!data || (!this.#byName.get(name) && nameFor(data) !== name)) throw new SyntaxError(`${name} is damaged`);
      return this.#valueOf(name, data, resolve);
    };
    return ensure(indexes, builds, () => {
      try {
        return { index: decode(builds.files.get(BUILDS_INDEX) ?? Buffer.of(), resolve) };
      } catch {
        return { index: undefined };
      }
    }).index;
  }

  endLoad(): void {
    this.#byName.endLoad();
  }

  #valueOf(name: string, data: Buffer, resolve: (name: string) => object): object {
    return ensure(this.#byName, name, () => {
      const parts: object[] = [];
      const value = decode(data, (part) => {
        parts.push(resolve(part));
        return parts.at(-1) as object;
      });
      filesByValue.set(value, { name, data, parts });
      return value;
    });
  }
}

function encode(root: object): Pick<StoredFile, 'data' | 'parts'> {
  const parts: object[] = [];
  const text = JSON.stringify(root, (_, value: unknown) => {
    if (typeof value === 'bigint') return { $bigint: value.toString() };
    if (typeof value !== 'object' || value === null) return value;
    const file = filesByValue.get(value);
    if (!file) return MARKS.some((mark) => mark in value) ? { $entries: Object.entries(value) } : value;
    parts.push(value);
    return { $file: file.name };
  });
  return { data: Buffer.from(`${text}\n`), parts };
}

function decode(data: Buffer, resolve: (name: string) => object): object {
  const text = data.toString();
  const revive = (_: string, value: unknown): unknown => {
    if (!isObject(value)) return value;
    if (typeof value.$file === 'string') return resolve(value.$file);
    if (typeof value.$bigint === 'string') return BigInt(value.$bigint);
    return Array.isArray(value.$entries) ? Object.fromEntries(value.$entries as [string, unknown][]) : value;
  };
  // A reviver makes parsing several times slower, and most files are plain manifests.
  return JSON.parse(text, HAS_MARK.test(text) ? revive : undefined) as object;
}
