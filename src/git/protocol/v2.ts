// Requests and answers of gitprotocol-v2(5) and, for pushes, gitprotocol-pack(5).
//
// isomorphic-git's `fetch` and `push` download every ref on each call (137 KB for 2,000 branches, against 377 bytes
// here), never ask for thin packs (454 KB for one changed file of 1,000, against 265 bytes) and push one ref at a time.
import { GitError } from '../errors.js';
import { type Oid, checkOid, isOid } from '../objects/codec.js';
import { checkRefName, refFilter } from '../ref-names.js';
import type { PushResult, RefUpdate } from '../remote.js';
import { DELIMITER, FLUSH, PacketReader, pktLine, unexpectedResponse } from './pkt-line.js';

export const NO_OBJECT = '0'.repeat(40);

/** How one version of the protocol asks for a pack, and where in its answer the pack begins. */
export interface FetchFormat {
  encodeCommits(wants: readonly Oid[], haves: readonly Oid[]): Buffer;
  encodeObjects(oids: readonly Oid[]): Buffer;
  readToPack(answer: Buffer): PacketReader;
}

export const FETCH_V2: FetchFormat = { encodeCommits: encodeFetch, encodeObjects: encodeFetchObjects, readToPack };

function command(name: string, args: readonly string[]): Buffer {
  return Buffer.from(pktLine(`command=${name}`) + DELIMITER + args.map(pktLine).join('') + FLUSH);
}

export function encodeListRefs(names: readonly string[]): Buffer {
  return command(
    'ls-refs',
    names.map((name) => `ref-prefix ${name}`),
  );
}

/** Servers match every name as a prefix, and may ignore them altogether, so the answer is filtered again. */
export function decodeListRefs(answer: Buffer, names: readonly string[]): Map<string, Oid> {
  const isAsked = refFilter(names);
  const reader = new PacketReader(answer);
  const refs = new Map<string, Oid>();
  for (const line of reader.lines(FLUSH)) {
    const [oid = '', ref] = line.split(' ');
    if (/^[0-9a-f]{64}$/.test(oid)) throw sha256Unsupported();
    if (!isOid(oid) || !ref) throw unexpectedResponse();
    if (isAsked(ref)) refs.set(ref, oid);
  }
  reader.checkEnd();
  return refs;
}

export function encodeFetch(wants: readonly Oid[], haves: readonly Oid[]): Buffer {
  return command('fetch', [
    'thin-pack',
    'ofs-delta',
    'no-progress',
    'deepen 1',
    ...wants.map((oid) => `want ${checkOid(oid)}`),
    // Without `shallow` the server assumes we hold a have's history, and sends nothing for a branch that was rewound.
    ...haves.flatMap((oid) => [`shallow ${oid}`, `have ${oid}`]),
    'done',
  ]);
}

/** Asks for files, and for folders with all that they hold. */
function encodeFetchObjects(oids: readonly Oid[]): Buffer {
  return command('fetch', ['ofs-delta', 'no-progress', ...oids.map((oid) => `want ${checkOid(oid)}`), 'done']);
}

/** The pack in a fetch's answer. */
export function decodeFetch(answer: Buffer, format = FETCH_V2): Buffer {
  const reader = format.readToPack(answer);
  const { data } = reader.sideBands();
  reader.checkEnd();
  return data;
}

/** As much of the pack as an answer that was cut off holds. */
export function decodeFetchStart(received: Buffer, format: FetchFormat): Buffer {
  try {
    return format.readToPack(received).dataSoFar();
  } catch {
    return Buffer.alloc(0);
  }
}

function readToPack(answer: Buffer): PacketReader {
  const reader = new PacketReader(answer);
  for (let section = reader.line(); section !== 'packfile'; section = reader.line()) {
    if (section !== 'shallow-info' && section !== 'acknowledgments') throw unexpectedResponse();
    reader.skip(DELIMITER);
  }
  return reader;
}

export function checkUpdates(updates: readonly RefUpdate[]): void {
  const seen = new Set<string>();
  for (const { ref, from, to } of updates) {
    if (seen.has(ref)) throw new GitError('InvalidInput', `One push cannot update ${ref} twice.`);
    seen.add(checkRefName(ref));
    for (const oid of [from, to]) if (oid !== undefined) checkOid(oid);
  }
}

/** What a push may ask for. Every server that speaks version 2 is taken to offer it all. */
export const PUSH_CAPABILITIES: ReadonlySet<string> = new Set(['report-status', 'side-band-64k', 'quiet', 'atomic']);

/** The commands that go before the pack. The side band carries hooks' messages, and keep-alives while they run. */
export function encodePush(updates: readonly RefUpdate[], atomic: boolean, offered = PUSH_CAPABILITIES): Buffer {
  const asked = [...PUSH_CAPABILITIES].filter((name) => offered.has(name) && (atomic || name !== 'atomic'));
  const capabilities = `\0${asked.join(' ')}`;
  const lines = updates.map(({ ref, from = NO_OBJECT, to = NO_OBJECT }, index) =>
    pktLine(`${from} ${to} ${ref}${index === 0 ? capabilities : ''}`),
  );
  return Buffer.from(lines.join('') + FLUSH);
}

function splitReport(answer: Buffer): { data: Buffer; messages: string } {
  const reader = new PacketReader(answer);
  // A server without a side band sends the report alone.
  if (reader.isAt('unpack ')) return { data: answer, messages: '' };
  const bands = reader.sideBands();
  reader.checkEnd();
  return bands;
}

export function decodePush(answer: Buffer, updates: readonly RefUpdate[]): Map<string, PushResult> {
  const { data, messages } = splitReport(answer);
  const lines = new PacketReader(data).lines(FLUSH);
  const unpack = lines.next().value;
  if (!unpack?.startsWith('unpack ')) throw unexpectedResponse();

  const asked = new Set(updates.map(({ ref }) => ref));
  const reported = new Map<string, { ok: boolean; reason: string }>();
  for (const line of lines) {
    const [, status, ref, reason = 'refused'] = /^(ok|ng) ([^ ]+)(?: (.*))?$/s.exec(line) ?? [];
    if (ref === undefined) throw unexpectedResponse();
    if (asked.has(ref)) reported.set(ref, { ok: status === 'ok' && unpack === 'unpack ok', reason });
  }
  const messageLines = messages.split(/[\r\n]+/).filter((line) => line.trim() !== '');
  return new Map(
    updates.map(({ ref }): [string, PushResult] => {
      const result = reported.get(ref);
      if (!result) throw new GitError('Protocol', `The answer does not say what became of ${ref}.`);
      return [ref, result.ok ? { ok: true } : { ok: false, reason: explainRefusal(ref, result.reason, messageLines) }];
    }),
  );
}

/** The report says little more than "hook declined" or "failed to update ref". The cause is in the messages. */
function explainRefusal(ref: string, reason: string, messages: readonly string[]): string {
  const aboutRef = messages.filter((line) => line.includes(`'${ref}'`));
  const details = (aboutRef.length > 0 ? aboutRef : messages).slice(0, 10).join(' ');
  return details ? `${reason} (${details.trim()})` : reason;
}

export function sha256Unsupported(): GitError {
  return new GitError('Unsupported', 'SHA-256 repositories are not supported. Use one with SHA-1 object ids.');
}
