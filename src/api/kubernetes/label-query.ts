import { type Requirement, matchesLabels } from './selectors.js';

interface Comparison {
  readonly key: string;
  readonly operator: '>' | '<';
  readonly bound: bigint;
}

/** A selector as kubectl's `-l` takes it. All of its terms must hold. */
export type LabelQuery = readonly (Requirement | Comparison)[];

const LENGTH_LIMIT = 10_000;
const WORD = '[A-Za-z\\d](?:[-\\w.]{0,61}[A-Za-z\\d])?';
const KEY = `((?:[a-z\\d][-a-z\\d.]{0,252}/)?${WORD})`;
const EXISTS = new RegExp(`^(!?) ?${KEY}$`);
const EQUALS = new RegExp(`^${KEY} ?(==?|!=) ?(${WORD})?$`);
const COMPARES = new RegExp(`^${KEY} ?([<>]) ?(\\d{1,19})$`);
const AMONG = new RegExp(`^${KEY} (in|notin) ?\\(([^()]*)\\)$`);
const VALUE = new RegExp(`^(${WORD})?$`);

/** Throws an Error that quotes the first term that is not valid. */
export function parseLabelQuery(text: string): LabelQuery {
  if (text.length > LENGTH_LIMIT) throw new Error(`A selector has at most ${LENGTH_LIMIT} characters.`);
  if (text.trim() === '') return [];
  // Split at the commas between terms, but not at those in a list of values such as `env in (a,b)`.
  return text.split(/,(?![^()]*\))/).map((term) => parseTerm(term.replace(/\s+/g, ' ').trim()));
}

function parseTerm(term: string): Requirement | Comparison {
  const [, not, name] = EXISTS.exec(term) ?? [];
  if (name) return { key: name, operator: not ? 'DoesNotExist' : 'Exists' };
  const [, key, operator, operand = ''] = EQUALS.exec(term) ?? COMPARES.exec(term) ?? AMONG.exec(term) ?? [];
  const values = operand.split(',').map((value) => value.trim());
  if (key === undefined || !values.every((value) => VALUE.test(value)))
    throw new Error(
      `"${term}" is not a selector. Write key=value, key!=value, key in (a,b), key notin (a,b), key, !key, key>1 or key<1.`,
    );
  if (operator === '>' || operator === '<') return { key, operator, bound: BigInt(operand) };
  return { key, operator: operator === '!=' || operator === 'notin' ? 'NotIn' : 'In', values };
}

export function matchesQuery(query: LabelQuery, labels: Readonly<Record<string, string>> = {}): boolean {
  return query.every((term) => {
    if (!('bound' in term)) return matchesLabels({ matchExpressions: [term] }, labels);
    const value = labels[term.key] ?? '';
    return /^\d+$/.test(value) && (term.operator === '>' ? BigInt(value) > term.bound : BigInt(value) < term.bound);
  });
}
