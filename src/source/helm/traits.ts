import { createHash } from 'node:crypto';
import { ensure } from '../../base/collections.js';
import type { JsonObject } from '../../base/json.js';
import { parseYamlDocuments } from '../../base/yaml/index.js';
import { scalarsIn } from '../build/stderr.js';
import { unpacked } from './archive.js';
import { type ApiQuestions, apisDefinedBy, domainOf } from './capabilities.js';
import type { ChartInputs } from './contents.js';

/** What a chart's text, its dependencies and its values mention. Each trait errs towards true. Plain JSON. */
export interface ChartTraits {
  /** Two runs with the same inputs may differ. */
  readonly mayGenerate: boolean;
  readonly readsClock: boolean;
  readonly usesLookup: boolean;
  /** An upgrade may render differently from an install. */
  readonly readsReleaseState: boolean;
  /** The chart may depend on the cluster's version or APIs. `relevantCapabilities` tells on which. */
  readonly readsCapabilities: boolean;
  readonly readsVersion: boolean;
  readonly asksFor: ApiQuestions;
  /** A schema refers to a URL or another file, so Helm must not check the values. */
  readonly hasRemoteSchema: boolean;
}

const CLOCK = 'now|ago|date|dateInZone|date_in_zone|htmlDate|htmlDateInZone|durationRound';
const RANDOM = 'rand[A-Z]\\w*|gen[A-Z]\\w*|uuidv4|shuffle|htpasswd|bcrypt|encryptAES';
const calls = (functions: string): RegExp => new RegExp(`(?<![\\w.$])(?:${functions})(?!\\w)`);

/** The signs that are looked for in each template action's code, without its strings. */
const IN_CODE = {
  random: calls(RANDOM),
  clock: calls(CLOCK),
  // These give a map's keys and values in a different order each time.
  unordered: new RegExp(`^(?![^]*sortAlpha)[^]*?${calls('keys|values').source}`),
  lookup: calls('lookup'),
};

/** The signs that count in a string too, as in `index .Release "IsUpgrade"`. */
const IN_ACTION = {
  releaseState: /IsUpgrade|IsInstall|to(Yaml|\w*Json) +\$?\.Release(?![\w.])|\.Release *\| *to/,
  version: /KubeVersion/,
  computedApi: /\bAPIVersions(?!\.Has +"[^"\\]*")/,
  // All of the APIs are read, or a group's name ends in a variable.
  anyApi: /\bAPIVersions(?!\.Has)|"[\w%.-]*\.%[sv]\/(v\d|%)/,
  allCapabilities: /to(Yaml|\w*Json) +[\w$.]*\.Capabilities(?![\w.])|\.Capabilities *\| *to/,
};

type Sign = keyof typeof IN_CODE | keyof typeof IN_ACTION | 'remoteSchema';

interface Mentions {
  readonly signs: Set<Sign>;
  readonly apis: Set<string>;
  readonly domains: Set<string>;
}

export function traitsOf(inputs: ChartInputs, values: JsonObject): ChartTraits {
  const ofChart = factsOf(inputs).mentions;
  const mentions = { signs: new Set(ofChart.signs), apis: new Set(ofChart.apis), domains: new Set(ofChart.domains) };
  // A chart may pass any value to `tpl`.
  for (const text of [...scalarsIn(values), ...keysIn(values)]) scan(text, mentions, true);
  const has = (...signs: Sign[]): boolean => signs.some((sign) => mentions.signs.has(sign));
  const readsVersion = has('version', 'allCapabilities');
  const isComputed = has('computedApi', 'allCapabilities');
  const domains = has('anyApi', 'allCapabilities') ? 'any' : [...mentions.domains].sort();
  return {
    mayGenerate: has('random', 'clock', 'unordered'),
    readsClock: has('clock'),
    usesLookup: has('lookup'),
    readsReleaseState: has('releaseState'),
    readsCapabilities: readsVersion || isComputed || mentions.apis.size > 0,
    readsVersion,
    asksFor: { exact: [...mentions.apis].sort(), ...(isComputed && { domains }) },
    hasRemoteSchema: has('remoteSchema'),
  };
}

/** The APIs that the `crds/` folders of a chart and of all its dependencies define, even of disabled ones. */
export function crdApisOf(inputs: ChartInputs): readonly string[] {
  const facts = factsOf(inputs);
  return (facts.crdApis ??= [...unpacked(inputs.files)]
    .filter(([path]) => IN_CRDS.test(path))
    .flatMap(([, content]) => parseYamlDocuments(content.toString()).documents)
    .flatMap(({ value }) => apisDefinedBy(value)));
}

/**
 * The kinds that a chart is expected to render, as GROUP/VERSION/KIND: at first, those that its templates spell out.
 * Whoever finds another adds it, which saves later runs a failed attempt.
 */
export const renderedKindsOf = (inputs: ChartInputs): Set<string> => factsOf(inputs).kinds;

const IN_CRDS = /^[^/]+\/(charts\/[^/]+\/)*crds\/.*\.(ya?ml|json)$/;
const CHARTS_REMEMBERED = 500;

interface ChartFacts {
  readonly mentions: Mentions;
  readonly kinds: Set<string>;
  crdApis?: readonly string[];
}

/** By a hash of the files. Reading a large chart takes longer than Helm takes to render it, and the result is small. */
const factsByHash = new Map<string, ChartFacts>();

const factsByFiles = new WeakMap<ChartInputs['files'], ChartFacts>();

const factsOf = ({ files }: ChartInputs): ChartFacts => ensure(factsByFiles, files, () => readFacts(files));

function readFacts(files: ChartInputs['files']): ChartFacts {
  const hash = createHash('sha256');
  for (const [path, content] of files) hash.update(`${path}\0${content.length}\0`).update(content);
  if (factsByHash.size > CHARTS_REMEMBERED) factsByHash.clear();
  return ensure(factsByHash, hash.digest('hex'), () => {
    const mentions: Mentions = { signs: new Set(), apis: new Set(), domains: new Set() };
    const kinds = new Set<string>();
    for (const [path, content] of unpacked(files)) {
      if (/\/(README|CHANGELOG|UPGRAD\w+)\.md(\.gotmpl)?$/.test(path) && !path.includes('/templates/')) continue;
      const text = content.toString();
      if (path.endsWith('/Chart.yaml') && /kubeVersion["']? *:/.test(text)) mentions.signs.add('version');
      if (path.endsWith('/values.schema.json') && refersOutside(text)) mentions.signs.add('remoteSchema');
      scan(text, mentions, path.endsWith('/values.yaml'));
      for (const [, apiVersion, kind] of text.matchAll(/apiVersion: "?([\w./-]+)"?\s+kind: "?([A-Z]\w*)/g))
        kinds.add(`${apiVersion}/${kind}`);
    }
    return { mentions, kinds };
  });
}

function keysIn(value: unknown): string[] {
  if (typeof value !== 'object' || value === null) return [];
  return [...(Array.isArray(value) ? [] : Object.keys(value)), ...Object.values(value).flatMap(keysIn)];
}

const STRING = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"/.source;
const STRINGS = new RegExp(`\\\\.|${STRING}`, 'g');
/** A template's comment, or an action and its text. A `}}` inside a string does not end the action. */
const ACTIONS = new RegExp(
  `\\{\\{(?:- )?/\\*[^]*?(?:\\*/|$)|\\{\\{((?:[^"\`}\\\\]+|\\\\.|${STRING}|\`[^\`]*\`|\\}(?!\\})|["\`\\\\])*)`,
  'g',
);

function scan(text: string, { signs, apis, domains }: Mentions, isValues: boolean): void {
  // A helper's text, such as that of `{{ define "group" }}example.com{{ end }}`, can become an argument too.
  if (isValues || text.includes('{{'))
    for (const [name] of text.matchAll(/[\w$.-]+/g))
      if (/^[a-z\d.-]*[a-z\d]\.[a-z]+$/.test(name.slice(-100))) domains.add(domainOf(name));
  for (const [, action = ''] of text.matchAll(ACTIONS)) {
    // A string that holds an action of its own may be passed to `tpl`.
    const code = action.replace(STRINGS, (string) => (string.includes('{{') ? string : '""'));
    for (const [sign, pattern] of Object.entries(IN_CODE)) if (pattern.test(code)) signs.add(sign as Sign);
    for (const [sign, pattern] of Object.entries(IN_ACTION)) if (pattern.test(action)) signs.add(sign as Sign);
    for (const [, api = ''] of action.matchAll(/APIVersions\.Has +"([^"\\]*)"/g)) apis.add(api);
  }
}

/** Whether the text is a JSON schema with a `$ref` or `$schema` that would make Helm fetch a URL or read a file. */
function refersOutside(text: string): boolean {
  if (!/^\s*\{/.test(text)) return false;
  let found = false;
  try {
    JSON.parse(text.trim(), (key, value: unknown) => {
      if (typeof value !== 'string') return value;
      if (/^\$(ref|dynamicRef|recursiveRef)$/.test(key) && !value.startsWith('#')) found = true;
      if (
        key === '$schema' &&
        !/^https?:\/\/json-schema\.org\/(draft-0[467]\/|draft\/20(19-09|20-12)\/)?schema#?$/.test(value)
      )
        found = true;
      return value;
    });
  } catch {
    return false;
  }
  return found;
}
