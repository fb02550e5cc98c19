import { scalarsIn } from '../../build/stderr.js';
import { unpacked } from '../archive.js';
import type { HelmRequest } from '../run.js';

/** A choice such as "ClusterIP" is no longer than this. */
const LONGEST_CHOICE = 40;

/** Whether `text` has `part` between characters that are neither letters nor digits. */
export function hasWord(text: string, part: string): boolean {
  const isBoundary = (at: number): boolean => !/[a-z\d]/i.test(text[at] ?? '');
  for (let at = text.indexOf(part); at >= 0 && part !== ''; at = text.indexOf(part, at + 1))
    if (isBoundary(at - 1) && isBoundary(at + part.length)) return true;
  return false;
}

/** What anyone who reads the source knows: the chart's files, the release's name, and the plain values. */
export class PublicText {
  readonly #text: string;

  constructor({ chart, inputs, values }: HelmRequest) {
    const files = [...unpacked(inputs.files)].map(([, content]) => content.toString());
    const own = [chart.releaseName, chart.namespace, ...scalarsIn(values), ...keysIn(values)];
    this.#text = [...files, ...own].join('\n').toLowerCase();
  }

  /** The value is one that the chart itself names, so seeing which of its branches was taken gives away no more. */
  isChoice(value: string): boolean {
    return value.length <= LONGEST_CHOICE && hasWord(this.#text, value.toLowerCase());
  }

  /** Whether the name could have been put together from public words. */
  explains(name: string): boolean {
    return (name.toLowerCase().match(/[a-z\d]+/g) ?? []).every((word) => hasWord(this.#text, word));
  }
}

export function keysIn(value: unknown): string[] {
  if (typeof value !== 'object' || value === null) return [];
  return [...(Array.isArray(value) ? [] : Object.keys(value)), ...Object.values(value).flatMap(keysIn)];
}
