import { countLines } from '../../base/yaml/split.js';

const MIB = 2 ** 20;

/**
 * Limits on one object. Within them, every published version of the agent can parse the Work that wraps the object. An
 * agent's YAML reader accepts 200 levels, 3 million tokens and a million lines. A Work nests the object four levels
 * deep, and uses up to ten tokens for each value.
 */
export const OBJECT_LIMITS = {
  depth: 190,
  values: 200_000,
  lines: 900_000,
  /** The total length of all keys and strings. An API server accepts no larger request. */
  contentBytes: 3 * MIB,
  /** The size as YAML. This includes indentation, which a deeply nested object repeats on every line. */
  yamlBytes: 16 * MIB,
} as const;

type Totals = Record<keyof typeof OBJECT_LIMITS, number>;

const EXCESSES: Record<keyof Totals, string> = {
  depth: `nests more than ${OBJECT_LIMITS.depth} levels deep. Flatten it`,
  values: `holds more than ${OBJECT_LIMITS.values} values. Split it up`,
  lines: `holds more than ${OBJECT_LIMITS.lines} lines. Split it up`,
  contentBytes: `is over ${OBJECT_LIMITS.contentBytes / MIB} MiB, which is more than an API server takes. Split it up`,
  yamlBytes: `is over ${OBJECT_LIMITS.yamlBytes / MIB} MiB as YAML. Split it up`,
};
const MEASURES = Object.keys(EXCESSES) as (keyof Totals)[];

export interface ObjectSize {
  /** An estimate of the object's size as YAML, made without serialising it. */
  readonly bytes: number;
  /**
   * Set if the object breaks a limit: the rest of a message that starts with the object's name, such as "holds more
   * than 200000 values. Split it up".
   */
  readonly excess?: string;
}

export function measureObject(object: object): ObjectSize {
  const totals: Totals = { depth: 0, values: 0, lines: 0, contentBytes: 0, yamlBytes: 0 };
  const visit = (value: unknown, depth: number, keyLength: number): void => {
    totals.values++;
    if (typeof value === 'object' && value !== null) {
      totals.depth = Math.max(totals.depth, depth + 1);
      totals.contentBytes += keyLength;
      if (depth === OBJECT_LIMITS.depth) return;
      if (Array.isArray(value)) for (const item of value) visit(item, depth + 1, 0);
      else for (const [key, field] of Object.entries(value)) visit(field, depth + 1, key.length);
      return;
    }
    const text = typeof value === 'string' ? value : '';
    const lineEnds = countLines(text);
    totals.lines += lineEnds;
    totals.contentBytes += keyLength + text.length;
    totals.yamlBytes += 2 * depth * (1 + lineEnds);
  };
  visit(object, 0, 0);
  totals.lines += totals.values;
  totals.yamlBytes += totals.contentBytes;
  const broken = MEASURES.find((measure) => totals[measure] > OBJECT_LIMITS[measure]);
  return { bytes: totals.yamlBytes, excess: broken && EXCESSES[broken] };
}
