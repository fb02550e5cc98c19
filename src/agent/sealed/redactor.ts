// Keeps the values of a sealed Work out of what the agent says about its object. A secret is often only a part of a
// sealed field, as in a URL or a configuration file, and text gets cut and encoded. So a text that shares even a few
// characters with a sealed field is left out whole.
import type { Manifest } from '../../api/kubernetes/identity.js';
import { WORK_REASONS } from '../../api/protocol/reasons.js';
import type { WorkReport } from '../../api/protocol/report.js';
import { SEALED_FIELD } from '../../api/protocol/secrets.js';
import { type Json, type JsonObject, canonicalJson, isObject } from '../../base/json.js';
import { builtInScope } from '../../kinds/scope.js';

const HIDDEN = '(hidden)';
const WITHHELD =
  'The details are withheld, because they may quote a generated or encrypted value. See "kubectl describe".';
/** A shorter value would also match ordinary words and counts. */
const SHORTEST_VALUE = 4;
/** A text that shares this many characters in a row with a value counts as quoting it. */
const SHARED_RUN = 6;

const FIXED_WORDS = ['type', 'status', 'reason', 'phase'];

type Leaf = Exclude<Json, object>;

export class Redactor {
  /** Longest first, so that a value that contains another is replaced whole. */
  readonly #values: string[];
  #forms: string | undefined;
  #public: string | undefined;

  /** `sealed` is the manifest as the work branch has it. What that shows is no secret. */
  constructor(
    private readonly sealed: Manifest,
    values: readonly Json[],
  ) {
    const texts = values.flatMap(leavesOf).map(String);
    this.#values = [...new Set([...texts, ...texts.flatMap(decoded)])]
      .filter(({ length }) => length >= SHORTEST_VALUE)
      .sort((a, b) => b.length - a.length);
  }

  report<Report extends WorkReport>(report: Report): Report {
    const { reason = '', message, status } = report;
    // The agent's own messages quote no one, but may name a value of the manifest, such as a cluster IP.
    const isOwn = Object.hasOwn(WORK_REASONS, reason);
    const safe = message && (isOwn ? this.withoutValues(message) : this.foreignText(message));
    return { ...report, message: safe, status: this.status(status) };
  }

  /** For a message that may quote a controller, a kubelet or the object itself. */
  foreignText(message: string): string {
    return this.#quotes(message) ? WITHHELD : message;
  }

  status(status: JsonObject | undefined): JsonObject | undefined {
    const isCustom = !builtInScope(this.sealed);
    const isSafe = (leaf: Leaf, field: string): boolean => {
      // Kubernetes' own field names, counts and conditions come from no manifest, and the hub decides by them.
      if (!isCustom && (typeof leaf !== 'string' || FIXED_WORDS.includes(field))) return true;
      if (this.withoutValues(field) !== field) return false;
      return typeof leaf === 'string'
        ? !this.#quotes(leaf)
        : typeof leaf === 'boolean' || !this.#values.includes(String(leaf));
    };
    return status && withLeaves(status, isSafe);
  }

  withoutValues(text: string): string {
    const secrets = this.#values.filter((value) => text.includes(value) && !this.#isPublic(value));
    return secrets.reduce((rest, value) => rest.replaceAll(value, HIDDEN), text);
  }

  #quotes(text: string): boolean {
    if (this.withoutValues(text) !== text) return true;
    this.#forms ??= this.#values.flatMap((value) => [value, ...encoded(value)]).join('\0');
    for (let at = 0; at + SHARED_RUN <= text.length; at++) {
      const run = text.slice(at, at + SHARED_RUN);
      if (this.#forms.includes(run) && !this.#isPublic(run)) return true;
    }
    return false;
  }

  #isPublic(text: string): boolean {
    return (this.#public ??= canonicalJson({ ...this.sealed, [SEALED_FIELD]: undefined })).includes(text);
  }
}

const WORD_OR_TIME = /^(?:[A-Za-z][A-Za-z ]{0,63}|\d{4}-\d\d-\d\dT[\d:.]+Z)$/;

/**
 * An operator may put anything in its status, even a hash of the spec, which no search for the values would find. So of
 * a custom kind's strings, only plain words and times are kept.
 */
export function withoutFreeText(status: JsonObject | undefined, object: Manifest): JsonObject | undefined {
  if (!status || builtInScope(object)) return status;
  return withLeaves(status, (leaf) => typeof leaf !== 'string' || WORD_OR_TIME.test(leaf));
}

export function leavesOf(value: Json | undefined): Leaf[] {
  if (value === undefined) return [];
  return isObject(value) || Array.isArray(value) ? Object.values(value).flatMap(leavesOf) : [value];
}

/** `field` is the key that a leaf, or its list, is under. */
function withLeaves(object: JsonObject, isKept: (leaf: Leaf, field: string) => boolean): JsonObject {
  const visit = (value: Json | undefined, field: string): Json[] => {
    if (Array.isArray(value)) return [value.flatMap((item) => visit(item, field))];
    if (isObject(value)) return isKept(null, field) ? [withLeaves(value, isKept)] : [];
    return value !== undefined && isKept(value, field) ? [value] : [];
  };
  return Object.fromEntries(
    Object.entries(object).flatMap(([key, value]) => visit(value, key).map((kept) => [key, kept])),
  );
}

function decoded(text: string): string[] {
  const plain = Buffer.from(text, 'base64').toString();
  return Buffer.from(plain).toString('base64') === text ? [plain] : [];
}

/** Base64 has three forms of a text, by its offset within the encoded data. */
function encoded(text: string): string[] {
  return [0, 1, 2].map((offset) => Buffer.from(text).subarray(offset).toString('base64'));
}
