import { z } from 'zod';
import { isObject } from '../../../base/json.js';
import { didYouMean, suggest } from '../../../base/suggest.js';
import type { YamlPath } from '../../../base/yaml/index.js';
import type { DiagnosticCode } from '../../diagnostic-codes.js';
import type { SourceLocation } from '../../diagnostics.js';

/** A problem with one field, before its path is resolved to a file and line. Without `severity` it is an error. */
export interface FieldProblem {
  readonly path: YamlPath;
  readonly code: DiagnosticCode;
  readonly message: string;
  readonly severity?: 'warning';
}

/** Gives the file and line of a field, from its path in the object being read. */
export type Locate = (path: YamlPath) => SourceLocation;

/**
 * A parsed object that still needs line numbers for its parts, such as each rule of an OverridePolicy. A zod schema
 * knows no lines, so it returns this function, and the loader calls it with the object's `Locate`.
 */
export type Unlocated<T> = (locate: Locate) => Omit<T, 'location'>;

interface Details {
  code?: DiagnosticCode;
  /** Set on the issue for an unknown field: the field names that are valid in that object. */
  known?: string[];
}

/**
 * A schema for an object that may have only these fields. As in Kubernetes, a null field or an empty string field
 * counts as absent.
 */
export function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const known = Object.keys(shape);
  const takesText = (key: string): boolean =>
    z.safeParse(shape[key] ?? z.never(), '').error?.issues[0]?.code !== 'invalid_type';
  const isSet = ([key, value]: [string, unknown]): boolean =>
    value === null ? !known.includes(key) : value !== '' || !takesText(key);
  // z.strictObject would report unknown fields at the object's path. A catch-all reports each at its own path, and so at
  // its own line, and lets the object's other checks run.
  const unknownField = z.custom(() => false, { params: { known } satisfies Details, abort: false });
  return z.preprocess(
    (value) => (isObject(value) ? Object.fromEntries(Object.entries(value).filter(isSet)) : value),
    z.object(shape).catchall(unknownField),
  );
}

/** Reports a problem. The message is the field's path followed by `phrase`, such as "must be positive." */
export type Reject = (path: YamlPath, phrase: string, code?: DiagnosticCode) => void;

/** Wraps a custom check, such as one that compares two fields, for `schema.check(...)`. */
export function rule<T>(check: (value: T, reject: Reject) => void): z.core.$ZodCheck<T> {
  return z.superRefine<T>((value, context) =>
    check(value, (path, message, code) =>
      context.addIssue({ code: 'custom', path: [...path], message, params: { code } satisfies Details }),
    ),
  );
}

/** The indexes of the items that equal an earlier one. */
export function repeats(items: readonly (string | undefined)[]): number[] {
  const seen = new Set<string>();
  return items.flatMap((item, index) => (item === undefined || seen.size < seen.add(item).size ? [] : [index]));
}

/** A field that a server adds to exported objects, or that only Karmada uses. Any value is accepted. */
export const ignored = z.unknown().optional().describe('Accepted and ignored.');

/** A field of Karmada's that gitmada lacks. Setting it is an error, whose message ends with `fix`. */
export function notImplemented(fix: string): z.ZodOptional<z.ZodUnknown> {
  return z
    .unknown()
    .check(rule((_, reject) => reject([], `is not implemented yet. ${fix}`, 'NotImplemented')))
    .optional()
    .describe(`Not implemented. ${fix}`);
}

/** Validates `input`, and turns zod's issues into problems. No message quotes a value, so this is safe for a Secret. */
export function checkSchema<T>(schema: z.ZodType<T>, input: unknown): { value?: T; problems: FieldProblem[] } {
  const result = schema.safeParse(input, { reportInput: true });
  if (result.success) return { value: result.data, problems: [] };
  const { issues } = result.error;
  // A misspelt required field is both unknown and missing. Report it once, as unknown, with the suggestion.
  const misspelt = new Set(
    issues.flatMap((issue) => {
      const meant = suggest(String(issue.path.at(-1)), detailsOf(issue).known ?? []);
      return meant === undefined ? [] : [formatPath([...pathOf(issue).slice(0, -1), meant])];
    }),
  );
  const problems = issues.map(problemOf);
  return { problems: problems.filter(({ code, path }) => code !== 'MissingField' || !misspelt.has(formatPath(path))) };
}

export function formatPath(path: YamlPath): string {
  const steps = path.map((step) => (/^[A-Za-z]\w*$/.test(String(step)) ? `.${step}` : `[${JSON.stringify(step)}]`));
  return steps.join('').replace(/^\./, '');
}

function detailsOf(issue: z.core.$ZodIssue): Details {
  return issue.code === 'custom' ? (issue.params ?? {}) : {};
}

function pathOf(issue: z.core.$ZodIssue): YamlPath {
  return issue.path.filter((step) => typeof step !== 'symbol');
}

function problemOf(issue: z.core.$ZodIssue): FieldProblem {
  const path = pathOf(issue);
  const [code, phrase] = explain(issue);
  return { path, code, message: `${formatPath(path)} ${phrase}` };
}

const TYPE_NAMES: Record<string, string> = {
  array: 'a list',
  boolean: 'true or false, without quotes',
  int: 'a whole number',
  number: 'a number, without quotes',
  object: 'a mapping',
  record: 'a mapping',
  string: 'a string',
};

function explain(issue: z.core.$ZodIssue): [code: DiagnosticCode, phrase: string] {
  const input: unknown = issue.input;
  const { code = 'InvalidValue', known } = detailsOf(issue);
  if (known) {
    const hint = didYouMean(String(issue.path.at(-1)), known) || ` The fields here are ${known.join(', ')}.`;
    return ['UnknownField', `is not a known field.${hint}`];
  }
  if (input === undefined && issue.code !== 'custom') return ['MissingField', 'is required. Add it.'];
  switch (issue.code) {
    case 'invalid_type':
      return explainWrongType(issue.expected, input);
    case 'invalid_value': {
      const choices = issue.values.map(String);
      return [code, `must be ${choices.join(' or ')}.${typeof input === 'string' ? didYouMean(input, choices) : ''}`];
    }
    case 'too_small':
      return [code, issue.origin === 'array' ? 'needs at least one entry.' : `must be at least ${issue.minimum}.`];
    case 'too_big':
      return [code, `must be at most ${issue.maximum}${issue.origin === 'string' ? ' characters' : ''}.`];
    default:
      return [code, issue.message];
  }
}

function explainWrongType(expected: string, input: unknown): [code: DiagnosticCode, phrase: string] {
  if (expected === 'string' && (input === null || typeof input !== 'object')) {
    return ['WrongType', `must be a string, and YAML reads this as ${scalarName(input)}. Quote it.`];
  }
  // The YAML parser gives a bigint for an integer that a number cannot hold exactly.
  if (expected === 'number' && typeof input === 'bigint') return ['InvalidValue', 'is too large. Lower it.'];
  return ['WrongType', `must be ${TYPE_NAMES[expected] ?? expected}.`];
}

function scalarName(value: unknown): string {
  return value === null ? 'null' : typeof value === 'boolean' ? 'a boolean' : 'a number';
}
