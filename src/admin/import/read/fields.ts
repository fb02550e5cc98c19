import type { SourceLocation } from '../../../api/diagnostics.js';
import type { LabelSelector } from '../../../api/kubernetes/selectors.js';
import { labelSelector } from '../../../api/source/schemas/selectors.js';
import { type Json, type JsonObject, isObject, valueAt } from '../../../base/json.js';
import type { YamlPath } from '../../../base/yaml/index.js';
import type { Findings } from '../findings.js';

/** An object of the old repository, which knows where each of its fields was written. */
export interface Located {
  readonly value: JsonObject;
  readonly placeOf: (path: YamlPath) => SourceLocation;
}

export function valueAtPath(root: Json | undefined, path: YamlPath): Json | undefined {
  return path.reduce<Json | undefined>(
    (value, step) => (typeof step === 'string' ? valueAt(value, step) : Array.isArray(value) ? value[step] : undefined),
    root,
  );
}

interface Reading {
  readonly object: Located;
  readonly subject: string;
  readonly findings: Findings;
  readonly holds: SourceLocation[];
  /** The paths that were read whole, and the paths above those. */
  readonly read: Set<string>;
  readonly entered: Set<string>;
}

const isBlank = (value: Json | undefined): boolean =>
  value === undefined ||
  value === null ||
  value === '' ||
  (typeof value === 'object' && Object.keys(value).length === 0);

/**
 * Reads the fields of one of the old tool's objects, and remembers which it has read. `finish` lists all the others, so
 * that nothing is dropped silently: not a field that this program has never heard of, nor one of the wrong type.
 */
export class Fields {
  private constructor(
    private readonly reading: Reading,
    private readonly path: YamlPath,
  ) {}

  /** `subject` names the object in messages. */
  static of(object: Located, subject: string, findings: Findings): Fields {
    const reading = { object, subject, findings, holds: [], read: new Set<string>(), entered: new Set(['[]']) };
    return new Fields(reading, []).skip('apiVersion', 'kind', 'metadata', 'status');
  }

  get holds(): SourceLocation[] {
    return this.reading.holds;
  }

  /** The value here, without counting it as read. */
  get value(): Json | undefined {
    return valueAtPath(this.reading.object.value, this.path);
  }

  get place(): SourceLocation {
    return this.reading.object.placeOf(this.path);
  }

  at(...steps: (string | number)[]): Fields {
    const path = [...this.path, ...steps];
    for (let length = this.path.length; length < path.length; length++)
      this.reading.entered.add(JSON.stringify(path.slice(0, length)));
    return new Fields(this.reading, path);
  }

  has(key: string): boolean {
    return !isBlank(valueAt(this.value, key));
  }

  /** Counts fields as read, because they make no difference under gitmada. */
  skip(...keys: string[]): this {
    for (const key of keys) this.at(key).#markRead();
    return this;
  }

  string(key: string): string | undefined {
    return this.#take(key, (value) => typeof value === 'string') || undefined;
  }

  /** A string, or a number where people leave out the quotes. */
  text(key: string): string | undefined {
    return this.#take(key, (value) => typeof value === 'string' || typeof value === 'number')?.toString() || undefined;
  }

  boolean(key: string): boolean | undefined {
    return this.#take(key, (value) => typeof value === 'boolean');
  }

  object(key: string): JsonObject | undefined {
    return this.#take(key, isObject);
  }

  array(key: string): Json[] | undefined {
    return this.#take(key, (value) => Array.isArray(value));
  }

  strings(key: string): string[] {
    const isList = (value: Json): value is string[] =>
      Array.isArray(value) && value.every((item) => typeof item === 'string');
    return this.#take(key, isList) ?? [];
  }

  /** A label selector. A selector that cannot be read holds the object back, since it would go to the wrong clusters. */
  selector(key: string): LabelSelector | undefined {
    const written = this.object(key);
    const { data } = labelSelector.safeParse(written);
    if (written && !data) this.at(key).hold('is not a valid label selector. Correct it, and import again.');
    return data;
  }

  /** The items of a list, each to be read in turn. */
  items(key: string): Fields[] {
    const list = valueAt(this.value, key);
    return Array.isArray(list) ? list.map((_, index) => this.at(key, index)) : [];
  }

  /** Reads another value as if it were written here, such as this one with its templates filled in. */
  async readAs<Result>(value: Json, read: (fields: Fields) => Promise<Result>): Promise<Result> {
    const { object } = this.reading;
    const replace = (parent: Json | undefined, [step, ...rest]: YamlPath): Json => {
      if (step === undefined) return value;
      const child = replace(valueAtPath(parent, [step]), rest);
      return Array.isArray(parent)
        ? parent.with(Number(step), child)
        : { ...(isObject(parent) && parent), [step]: child };
    };
    const changed = { value: replace(object.value, this.path) as JsonObject, placeOf: object.placeOf };
    const fields = new Fields({ ...this.reading, object: changed, read: new Set(), entered: new Set() }, this.path);
    const result = await read(fields);
    fields.finish();
    this.#markRead();
    return result;
  }

  /** Lists this field as not converted. `problem` continues a sentence that starts with the field's name. */
  report(problem: string): void {
    this.#markRead();
    this.warn(problem);
  }

  /** As `report`, for a field that was converted. Anything within it that is not read is still listed. */
  warn(problem: string): void {
    this.reading.findings.add(this.place, this.#sentence(problem));
  }

  /** As `report`, and holds the object back. */
  hold(problem: string): void {
    this.#markRead();
    this.reading.findings.hold(this.holds, this.place, this.#sentence(problem));
  }

  /** Reports those of these fields that are set to anything but false. */
  reportIfSet(problems: Readonly<Record<string, string>>): void {
    for (const [key, problem] of Object.entries(problems))
      if (this.has(key) && this.boolean(key) !== false) this.at(key).report(problem);
  }

  /** Lists every field from here down that was not read. */
  finish(): void {
    const [id, { value }] = [JSON.stringify(this.path), this];
    if (this.reading.read.has(id) || isBlank(value)) return;
    if (typeof value !== 'object' || value === null || !this.reading.entered.has(id))
      return this.report('was not converted. Check whether you need it.');
    for (const step of Array.isArray(value) ? value.keys() : Object.keys(value)) this.at(step).finish();
  }

  #markRead(): void {
    if (this.path.length > 0) this.reading.read.add(JSON.stringify(this.path));
  }

  #take<Value extends Json>(key: string, fits: (value: Json) => value is Value): Value | undefined {
    const field = this.at(key);
    const { value } = field;
    if (value === undefined || !fits(value)) return undefined;
    field.#markRead();
    return value;
  }

  #sentence(problem: string): string {
    const name = this.path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`)).join('');
    return `${this.reading.subject}${name && `: ${name.slice(1)}`} ${problem}`;
  }
}
