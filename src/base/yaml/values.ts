import { isAlias, isMap, isScalar, isSeq, type ParsedNode, type Scalar, type YAMLMap } from 'yaml';
import { isObject, type Json, type JsonObject } from '../json.js';
import { tooDeep, YamlError } from './error.js';
import { keyText, narrow, resolvePlain, type ScalarValue } from './scalars.js';

export type YamlPath = readonly (string | number)[];

/** The limits that all documents of one text share. Reading a document subtracts from `aliases` and `tokens`. */
export interface YamlBudget {
  /** How many more characters the expansion of aliases may add. */
  aliases: number;
  /** How many more tokens (words, punctuation and runs of spaces) the parser may read. */
  tokens: number;
  readonly depth: number;
}

const NODE_WEIGHT = 10;
const TAG_PREFIX = 'tag:yaml.org,2002:';
const TAG_TYPES = new Map([
  ['bool', ['boolean']],
  ['int', ['bigint']],
  ['float', ['number', 'bigint']],
  ['null', ['object']],
]);

/** Turns one document's nodes into JSON, with kubectl's rules for scalars, tags, merge keys and repeated keys. */
export class ValueReader {
  readonly duplicateKeys: { path: YamlPath; line: number }[] = [];
  /**
   * The anchors (`&name`) seen so far. `value` is set only once the anchored node has been read to its end, so an alias
   * (`*name`) that finds no `value` is inside the node that it refers to.
   */
  readonly #anchors = new Map<string, { node: ParsedNode; value?: Json }>();
  readonly #keys = new Map<unknown, string>();
  readonly #path: (string | number)[] = [];
  readonly #lineAt: (offset: number) => number;
  readonly #budget: YamlBudget;

  constructor(lineAt: (offset: number) => number, budget: YamlBudget) {
    this.#lineAt = lineAt;
    this.#budget = budget;
  }

  read(node: ParsedNode | null): Json {
    if (node === null) return null;
    if (this.#path.length > this.#budget.depth) throw tooDeep(this.#line(node), this.#budget.depth);
    if (isAlias(node)) return this.#copy(this.#anchored(node).value, this.#path.length, node);
    if (node.anchor === undefined) return this.#readContent(node);
    const anchor: { node: ParsedNode; value?: Json } = { node };
    this.#anchors.set(node.anchor, anchor);
    return (anchor.value = this.#readContent(node));
  }

  /** The line of the deepest part of the path that exists in the document. */
  lineOf(root: ParsedNode, path: YamlPath): number {
    let [node, place]: [ParsedNode | null | undefined, ParsedNode] = [root, root];
    for (const step of path) {
      if (isSeq(node) && typeof step === 'number') {
        node = node.items[step];
        place = node ?? place;
      } else if (isMap(node)) {
        const pair: YAMLMap.Parsed['items'][number] | undefined = node.items.findLast(
          ({ key }) => this.#keys.get(key) === step,
        );
        node = pair?.value;
        place = pair?.key ?? place;
      } else break;
    }
    return this.#line(place);
  }

  #readContent(node: ParsedNode): Json {
    if (isMap(node)) return this.#readMap(node);
    if (isSeq(node)) return node.items.map((item, index) => this.#readChild(index, item));
    const value = isScalar(node) ? narrow(this.#resolve(node)) : null;
    if (typeof value === 'number' && !Number.isFinite(value)) {
      throw this.#error(node, 'Kubernetes has no infinity or NaN. Quote the value if it is text.');
    }
    return value;
  }

  #readChild(step: string | number, node: ParsedNode | null): Json {
    this.#path.push(step);
    const value = this.read(node);
    this.#path.pop();
    return value;
  }

  #readMap(node: YAMLMap.Parsed): JsonObject {
    const object: JsonObject = {};
    const written = new Set<string>();
    for (const { key, value } of node.items) {
      if (isScalar(key) && key.source === '<<' && (key.tag ? key.tag === `${TAG_PREFIX}merge` : key.type === 'PLAIN')) {
        this.#merge(object, this.read(value), key);
        continue;
      }
      const name = this.#readKey(key);
      if (written.has(name)) this.duplicateKeys.push({ path: [...this.#path, name], line: this.#line(key) });
      written.add(name);
      setField(object, name, this.#readChild(name, value));
    }
    return object;
  }

  /** Unlike the YAML specification, kubectl lets a merge replace the keys that are written above it. */
  #merge(object: JsonObject, merged: Json, key: ParsedNode): void {
    for (const source of Array.isArray(merged) ? merged.toReversed() : [merged]) {
      if (!isObject(source))
        throw this.#error(key, 'The merge key << takes a mapping or a list of mappings. Correct its value.');
      for (const [name, field] of Object.entries(source)) setField(object, name, field);
    }
  }

  #readKey(key: ParsedNode): string {
    const node = isAlias(key) ? this.#anchored(key).node : key;
    if (!isScalar(node)) {
      throw this.#error(key, 'A key is a mapping or a list. Fill in {{ }} placeholders, or quote the value.');
    }
    if (isAlias(key) || key.anchor !== undefined) this.read(key);
    const name = keyText(this.#resolve(node));
    if (name === undefined) throw this.#error(key, 'A key is null or too large a number. Quote the key.');
    this.#keys.set(key, name);
    return name;
  }

  #resolve(node: Scalar.Parsed): ScalarValue {
    const { source, tag } = node;
    if (tag === undefined) return node.type === 'PLAIN' ? resolvePlain(source) : source;
    const name = tag.startsWith(TAG_PREFIX) ? tag.slice(TAG_PREFIX.length) : '';
    if (name === 'binary') {
      const encoded = source.replaceAll('\n', '');
      if (encoded.length % 4 !== 0 || !/^[A-Za-z\d+/]*={0,2}$/.test(encoded)) {
        throw this.#error(node, 'A !!binary value must be base64. Encode the value, or remove the tag.');
      }
      return Buffer.from(encoded, 'base64').toString();
    }
    const types = TAG_TYPES.get(name);
    if (types === undefined) return source;
    const value = resolvePlain(source);
    if (!types.includes(typeof value)) throw this.#error(node, `The value is not a !!${name}. Remove the tag.`);
    return name === 'float' ? Number(value) : value;
  }

  #anchored(alias: ParsedNode & { source: string }): { node: ParsedNode; value: Json } {
    const { node, value } = this.#anchors.get(alias.source) ?? {};
    if (node === undefined) {
      throw this.#error(alias, 'No anchor above in this document matches the alias. Quote a value that starts with *.');
    }
    if (value === undefined) throw this.#error(alias, 'An anchor contains an alias of itself. Remove the alias.');
    return { node, value };
  }

  #copy(value: Json, depth: number, alias: ParsedNode): Json {
    if (depth > this.#budget.depth) throw tooDeep(this.#line(alias), this.#budget.depth);
    this.#budget.aliases -= NODE_WEIGHT + (typeof value === 'string' ? value.length : 0);
    if (this.#budget.aliases < 0) {
      throw new YamlError(
        'YAML aliases (*name) expand to too much text. Use fewer of them.',
        this.#line(alias),
        'TooManyAliases',
      );
    }
    if (Array.isArray(value)) return value.map((item) => this.#copy(item, depth + 1, alias));
    if (!isObject(value)) return value;
    const copy: JsonObject = {};
    for (const [name, field = null] of Object.entries(value)) {
      this.#budget.aliases -= name.length;
      setField(copy, name, this.#copy(field, depth + 1, alias));
    }
    return copy;
  }

  #line(node: ParsedNode): number {
    return this.#lineAt(node.range[0]);
  }

  #error(node: ParsedNode, reason: string): YamlError {
    return new YamlError(reason, this.#line(node));
  }
}

function setField(object: JsonObject, name: string, value: Json | undefined): void {
  // Assigning to `__proto__` would set the prototype.
  if (name !== '__proto__') object[name] = value;
  else Object.defineProperty(object, name, { value, enumerable: true, writable: true, configurable: true });
}
