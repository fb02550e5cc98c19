// Helm has no seed and no fake clock. So a copy of the chart is edited to give fixed results where it would draw random
// ones or read the clock. The two draws differ in every character, so they cannot agree by chance as two real runs can.
// Keys, certificates and salted hashes are left alone, since those never agree.
import { hash } from 'node:crypto';
import { parseYamlDocuments } from '../../../base/yaml/index.js';
import { scalarsIn } from '../../build/stderr.js';
import { rewritten, unpacked } from '../archive.js';
import type { HelmRequest } from '../run.js';
import { traitsOf } from '../traits.js';
import { type CallEdit, type CallEdits, editedActions, rewriteCalls } from './calls.js';

export type Draw = 0 | 1;

export interface Pins {
  /** Absent for a real render, in which only the order of a map's keys and values is fixed. */
  readonly draw?: Draw;
  /** Turns off the chart's schemas and its calls of `fail`, for values that are made up. */
  readonly isLenient?: boolean;
}

/** By draw. No letter here can make YAML read a number or a boolean. */
type Alphabet = readonly [string, string];
const LOWER: Alphabet = ['bcdghjk', 'pqrstvwz'];
const UPPER: Alphabet = ['BCDGHJK', 'PQRSTVWZ'];
const DIGITS: Alphabet = ['1234', '5678'];
const HEX: Alphabet = ['abc', 'def'];
const TIMES = ['2014-02-03T04:05:06.111111111Z', '2025-11-28T17:48:59.888888888Z'] as const;

/** Takes from each alphabet in turn, so that the draws still differ after a chart has dropped one sort of character. */
function textFrom(draw: Draw, seed: string, alphabets: readonly Alphabet[]): string {
  return [...hash('sha512', seed, 'buffer')]
    .map((byte, at) => {
      const alphabet = alphabets[at % alphabets.length]?.[draw] ?? '';
      return alphabet[byte % alphabet.length];
    })
    .join('');
}

/** Gives as many characters of `text` as the string that is piped in has. */
const sameLength = (text: string): string => `len | printf "%.[2]*[1]s" "${text.repeat(2)}"`;

const textOf =
  (...alphabets: Alphabet[]) =>
  (draw: Draw, seed: string): CallEdit => ({ result: sameLength(textFrom(draw, seed, alphabets)) });

const DRAWN = new Map<string, (draw: Draw, seed: string) => CallEdit>([
  ['randAlpha', textOf(LOWER, UPPER)],
  ['randAlphaNum', textOf(LOWER, UPPER, DIGITS)],
  ['randAscii', textOf(LOWER, UPPER, DIGITS)],
  ['randNumeric', textOf(DIGITS)],
  ['randBytes', (draw, seed) => ({ result: `b64dec | ${sameLength(textFrom(draw, seed, [LOWER]))} | b64enc` })],
  ['randInt', (draw) => (draw ? { name: 'max', result: 'add -1 | int' } : { name: 'min', result: 'int' })],
  ['shuffle', (draw) => ({ name: 'splitList ""', result: draw ? 'reverse | join ""' : 'join ""' })],
  ['now', (draw) => ({ name: `(toDate "2006-01-02T15:04:05Z07:00" "${TIMES[draw]}")` })],
  ['ago', (draw) => ({ result: `printf "%.0s${draw ? '876h58m59s' : '123h12m34s'}"` })],
  [
    'uuidv4',
    (draw, seed) => ({
      name: textFrom(draw, seed, [HEX]).replace(/(.{8})(.{4})(.{3})(.{3})(.{12}).*/, '(print "$1-$2-4$3-8$4-$5")'),
    }),
  ],
]);

const SORT = 'include "gitmada.sorted"';
/** `include` returns only text, so this passes the sorted list back in a map. The items keep their types and identity. */
const SORT_DEFINITION = [
  '{{define "gitmada.sorted"}}{{$byText := dict}}{{$out := list}}',
  '{{range $at, $each := .in}}{{$_ := set $byText (printf "%s %d" (toJson $each) $at) $each}}{{end}}',
  '{{range $byText}}{{$out = append $out .}}{{end}}{{$_ := set . "out" $out}}out{{end}}',
].join('');
const UNORDERED = new Map<string, CallEdit>([
  ['keys', { result: 'sortAlpha' }],
  ['values', { result: `set ($gitmada := dict) "in" | ${SORT} | get $gitmada` }],
]);

const MAY_DRAW = new RegExp(`(?<![\\w.$])(${[...DRAWN.keys()].join('|')})\\b`);
const MAY_NEED_EDIT = new RegExp(`${MAY_DRAW.source}|(?<![\\w.$])(keys|values|fail|tpl)\\b`);
const isTemplate = (path: string): boolean => /^[^/]+\/(charts\/[^/]+\/)*templates\//.test(path);

/** Each call gets its own text, so that two objects with random names do not get the same one. */
function drawsFor(draw: Draw | undefined, seed: string): CallEdits {
  let calls = 0;
  return (name) => (draw === undefined ? undefined : DRAWN.get(name)?.(draw, `${seed} ${calls++}`));
}

const outsideTemplates = new WeakMap<object, readonly string[]>();

/** The texts in a chart's values and other files that draw something, should the chart pass them to `tpl`. */
function drawingTextsOf({ inputs: { files }, values }: HelmRequest): string[] {
  const mayDraw = (text: string): boolean => text.includes('{{') && MAY_DRAW.test(text);
  const ofChart =
    outsideTemplates.get(files) ??
    [...unpacked(files)].flatMap(([path, content]) => {
      const text = isTemplate(path) || /\/crds\/|\.md$/.test(path) ? '' : content.toString();
      if (!mayDraw(text)) return [];
      if (!path.endsWith('/values.yaml')) return text;
      return parseYamlDocuments(text).documents.flatMap(({ value }) => scalarsIn(value));
    });
  outsideTemplates.set(files, ofChart);
  return [...ofChart, ...scalarsIn(values)].filter(mayDraw);
}

/**
 * The same text can be a template for Helm or for another program, such as Alertmanager. So it is edited only at the
 * moment that the chart passes it to `tpl`.
 */
function tplEditFor(request: HelmRequest, draw: Draw, release: string): CallEdit | undefined {
  const actions = drawingTextsOf(request).flatMap((text) =>
    [...editedActions(text, drawsFor(draw, release))].map(({ start, end }) => text.slice(start, end)),
  );
  const stages = [...new Set(actions)].sort().map((action) => {
    const edited = rewriteCalls(action, drawsFor(draw, `${release} ${action}`));
    return `replace ${JSON.stringify(action)} ${JSON.stringify(edited)}`;
  });
  return stages.length === 0 ? undefined : { firstArgument: stages.join(' | ') };
}

/** The request with an edited copy of its chart. */
export function pinned(request: HelmRequest, { draw, isLenient }: Pins): HelmRequest {
  if (!isLenient && !traitsOf(request.inputs, request.values).mayGenerate) return request;
  const release = `${request.chart.namespace}/${request.chart.releaseName}`;
  const fixed = new Map<string, CallEdit | undefined>(UNORDERED);
  if (draw !== undefined) fixed.set('tpl', tplEditFor(request, draw, release));
  if (isLenient) fixed.set('fail', { name: 'and ""' });
  const files = rewritten(request.inputs.files, (path, content) => {
    if (isLenient && path.endsWith('/values.schema.json')) return Buffer.from('{}');
    // Latin-1 keeps every byte, even in a file that is not valid UTF-8.
    const text = isTemplate(path) ? content.toString('latin1') : '';
    if (!MAY_NEED_EDIT.test(text)) return content;
    // The first folder is left out of the seed, so that a chart draws the same from an archive as from a folder.
    const draws = drawsFor(draw, `${release} ${path.replace(/^.*\/templates\//, '')}`);
    const edited = rewriteCalls(text, (name) => inLatin1(fixed.get(name)) ?? draws(name));
    return edited === text ? content : Buffer.from(edited.includes(SORT) ? edited + SORT_DEFINITION : edited, 'latin1');
  });
  return { ...request, inputs: { ...request.inputs, files } };
}

const inLatin1 = (edit: CallEdit | undefined): CallEdit | undefined =>
  edit?.firstArgument ? { firstArgument: Buffer.from(edit.firstArgument).toString('latin1') } : edit;
