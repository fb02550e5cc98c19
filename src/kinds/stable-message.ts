// Text from a controller or a kubelet goes into reports, which are stored in git and compared across clusters. So it
// must hold no credential, and nothing that differs between two attempts or two clusters with the same problem.

export const MESSAGE_LIMIT = 300;
/** Only this much of the input is read, which bounds the time that the patterns take. */
const READ_LIMIT = 3000;

type Rewrite = readonly [pattern: RegExp, replacement: string | ((match: string, ...groups: string[]) => string)];

const SECRET_KEY = String.raw`(?:pass(?:word|wd|phrase)|pwd|secret|token|credentials?|signature|(?:api|access|account|private|secret)[-_]?key)`;
const VALUE = String.raw`(?:\\?"[^"]*"?|'[^']*'?|[^\s,;&]+)`;
const QUOTED = String.raw`"(?:[^"\\]|\\.)*"?`;

const CREDENTIALS: readonly Rewrite[] = [
  [/-----BEGIN [A-Z ]{1,40}-----.*?(?:-----END [A-Z ]{1,40}-----|$)/g, '<redacted>'],
  // A password may itself hold "@" or "/". The "@" of an image digest is followed by its algorithm.
  [/:\/\/(?:[^\s/:@"]*:(?!\d+\/)\S*|[^\s/"]*)@(?!sha\d+:)/g, '://'],
  [/(?<![^\s"'(=])[\w.-]{1,64}:[^\s/]+@(?!sha\d+:)(?=[a-z\d])/gi, ''],
  [/(:\/\/[^\s?"']{1,500})\?[^\s"']*?(?=[:,.)]?(?:[\s"']|$))/g, '$1'],
  [/(hooks\.slack\.com|webhook\.office\.com|discord(?:app)?\.com\/api\/webhooks|api\.telegram\.org)\/[^\s"']*/g, '$1'],
  [
    /\b(Authorization\\?"?[:=] ?\[?\\?"?)(?:Bearer |Basic |Token )?(?!(?:failed|denied)\b)[\w.~+/=-]{6,}/gi,
    '$1<redacted>',
  ],
  [/\b(Bearer|Basic) (?![a-z]{1,15}\b(?![\d=+/_-]|\.\w))[\w.~+/=-]{6,}/g, '$1 <redacted>'],
  [/\bbearer (?=[\w.~+/=-]*\d)[\w.~+/=-]{8,}/g, 'bearer <redacted>'],
  [new RegExp(String.raw`(${SECRET_KEY}(?: ?= ?|\\?["']: ?))${VALUE}`, 'gi'), '$1<redacted>'],
  [new RegExp(String.raw`(pass(?:word|wd|phrase): ?)${VALUE}`, 'gi'), '$1<redacted>'],
  [
    new RegExp(
      String.raw`(\b(?:[A-Z\d]{1,30}_){0,5}(?:PASS|SECRET|TOKEN|PASSWORD)(?:_[A-Z\d]{1,30}){0,5}=)${VALUE}`,
      'g',
    ),
    '$1<redacted>',
  ],
  [new RegExp(String.raw`(--[a-z-]{0,30}${SECRET_KEY} )(?!-|(?:is|or|and|must|flag)\b)[^\s\]]+`, 'g'), '$1<redacted>'],
  [/(\bpass(?:word|phrase) )(?:"[^"]*"?|'[^']*'?)/gi, '$1<redacted>'],
  // The API server and webhooks quote the value that they refuse, or the whole variable.
  [
    new RegExp(String.raw`(\b(?:env|args|command|data|stringData)[[.]\S{0,300} \w+ value: )${QUOTED}`, 'g'),
    '$1<redacted>',
  ],
  [
    new RegExp(String.raw`(\bName:"[^"]{0,300}", Value:|"name": ?"[^"]{0,300}", ?"value": ?)${QUOTED}`, 'g'),
    '$1<redacted>',
  ],
  [/(?<![\w+/-])[\w+/-]{40,}={0,2}/g, (word) => (isRandom(word) ? '<redacted>' : word)],
  // In "cannot get token: unauthorized", what follows the colon is the error and not the token.
  [/((?:token|key|secret): ?)[\w.+/=-]{12,}/gi, redactIfRandom],
  [
    /\b(?:eyJ[\w-]{8,}\.[\w.-]+|(?:gh[opsur]_|github_pat_|glpat-|xox[a-z]-|hv[sb]\.)[\w-]{10,}|A[KS]IA[A-Z\d]{16})/g,
    '<redacted>',
  ],
];

const CLOCK = String.raw`\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d)?(?: (?:[A-Z]{1,3}T|UTC)\b)?`;
const MONTH = '(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)';
const WEEKDAY = '(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?';
/** What comes before a word of its own, as opposed to a part of a name, a path or an image tag. */
const WORD_START = String.raw`(?<![\w.:/-])`;

const TIMES: readonly Rewrite[] = [
  [new RegExp(String.raw`\b\d{4}[-/]\d\d[-/]\d\d[T ]${CLOCK}(?: m=[+-][\d.]+)?`, 'g'), '<time>'],
  [new RegExp(String.raw`\b${WEEKDAY}(?:\d\d? ${MONTH} \d{4}|${MONTH} \d\d?) ${CLOCK}(?: \d{4}\b)?`, 'g'), '<time>'],
  [new RegExp(String.raw`${WORD_START}${CLOCK}(?![\w:])`, 'g'), '<time>'],
  // "500m" alone is an amount of CPU.
  [
    new RegExp(String.raw`${WORD_START}(?:\d+[dhm]){0,3}\d+(?:\.\d+)?(?:[nuµm]?s|h|(?<=[dh]\d+)m)(?![\w-])`, 'g'),
    '<duration>',
  ],
  [
    /\b(after|for|in|since|over) \d+[md]\b|\b\d+[md](?= ago\b)/g,
    (_, word) => (word ? `${word} <duration>` : '<duration>'),
  ],
  [
    new RegExp(String.raw`${WORD_START}\d+(?:\.\d+)? (?:(?:milli)?second|sec|minute|min|hour|day)s?\b`, 'g'),
    '<duration>',
  ],
];

const IDS: readonly Rewrite[] = [
  [/(?<![\da-f])[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}(?![\da-f])/gi, '<id>'],
  [
    /((?:request|trace|correlation|operation|host|span)[-_ ]?id\\?"?(?:[:=] ?| (?=\S*\d))\\?["']?)[\w+/=:.-]*[\w+/=]/gi,
    '$1<id>',
  ],
  // Containers and sandboxes. A digest or a revision says what is deployed, and stays.
  [/(?<![\w:@-])(?:[\da-f]{64}|[\da-f]{32})\b|\b0xc[\da-f]{9}\b/g, '<id>'],
  [/\b(resourceVersion:? ?"?)\d+/gi, '$1<n>'],
  [/ ?\(x\d+ over [^)]{1,30}\)/g, ''],
  [
    /\b(attempts?|retry|retries|try|restarts?|(?:retry|restart|failure) ?count)([:=]? ?#?)\d+(?:(?:\/| of )\d+)?\b/gi,
    '$1$2<n>',
  ],
  [/(?<![\w.:/-])(?<!(?:code|status):? )\d+(?= (?:times?|attempts?|retries|tries|restarts?|consecutive)\b)/g, '<n>'],
];

const ADDRESSES: readonly Rewrite[] = [
  [/(?<![\w.-])\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)/g, '\0$&\0'],
  // A tag such as app:1.2.3.4, a registry such as 10.0.0.5:5000/app, and a CIDR range were written by a person.
  [/(?<=\w:)\0((?!10\.|172\.|192\.168\.)[\d.]+)\0(?!:\d)|(?<!\/)\0([\d.]+)\0(?=(?::\d+)?\/\w)/g, '$1$2'],
  [/\0[\d.]+\0/g, '<ip>'],
  [/\[[\da-f]{0,4}(?::[\da-f.]{0,15}){2,7}(?:%\w+)?\]/gi, '<ip>'],
  [/(?<![\w:])(?:(?:[\da-f]{1,4}:){7}|(?:[\da-f]{1,4}:){1,6}:(?:[\da-f]{1,4}:){0,5})[\da-f]{1,4}(?!\w)/gi, '<ip>'],
  [/<ip>:\d+->/g, '<ip>->'],
];

/** Kubernetes makes names from these characters, and a ReplicaSet's hash from ten of them. */
const SUFFIX = '[bcdfghj-np-tv-xz24-9]{5}';
const NAME_END = String.raw`(?![a-z\d-]|[:/]\w)`;
const NAMES: readonly Rewrite[] = [
  [
    new RegExp(String.raw`(?<=(?<![\w:.-])[a-z\d][a-z\d.-]{0,62})-[4-9bcdf]{6,10}(?:-(?:${SUFFIX})?)?${NAME_END}`, 'g'),
    '-*',
  ],
  [
    new RegExp(
      String.raw`(\b[Pp]ods?[ /:="'\\]{1,4}(?:[a-z\d-]{1,63}/)?[a-z\d.-]{1,63}?)(?:-\d{8})?-${SUFFIX}${NAME_END}`,
      'g',
    ),
    '$1-*',
  ],
];

const REWRITES = [...CREDENTIALS, ...TIMES, ...IDS, ...ADDRESSES, ...NAMES];

/**
 * One line of at most `limit` characters, without credentials, times, durations, ids, IP addresses, generated names and
 * retry counters. Exit codes, HTTP statuses, images, the names that people chose and destination ports stay.
 */
export function stableMessage(text: string, limit = MESSAGE_LIMIT): string {
  // A word that is cut in two may be a credential that no pattern would know.
  const read = text.length > READ_LIMIT ? `${text.slice(0, Math.max(0, text.lastIndexOf(' ', READ_LIMIT)))}…` : text;
  let line = oneLine(read);
  for (const [pattern, replacement] of REWRITES)
    line = typeof replacement === 'string' ? line.replace(pattern, replacement) : line.replace(pattern, replacement);
  return shorten(line, limit);
}

/** The text without line breaks, terminal escapes, and characters that are invisible or reorder others. */
export function oneLine(text: string): string {
  return text
    .replace(/\p{Cc}\[[\d;]{0,20}m|[\p{Cf}\p{Cs}]/gu, '')
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim();
}

export function shorten(line: string, limit: number): string {
  if (line.length <= limit) return line;
  const space = line.lastIndexOf(' ', limit - 1);
  return `${line.slice(0, space > limit / 2 ? space : limit - 1).replace(/\p{Cs}$/u, '')}…`;
}

/** Base64 changes between cases and digits far more often than a path or a name in camel case does. */
function isRandom(word: string): boolean {
  const [upperRuns, syllables] = [word.match(/[A-Z]+/g) ?? [], word.match(/[a-z]{3,}/g) ?? []];
  const isMixed = /\d/.test(word) && /[a-z]/.test(word) && upperRuns.length > word.length / 8;
  return isMixed && syllables.join('').length < word.length / 2;
}

function redactIfRandom(match: string, key: string): string {
  const value = match.slice(key.length);
  const isName = /^[a-z\d]{1,15}(?:[./-][a-z\d]{1,15})+\.?$/.test(value);
  return /\d/.test(value) && !isName ? `${key}<redacted>` : match;
}
