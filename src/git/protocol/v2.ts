// Requests and answers of gitprotocol-v2(5) and, for pushes, gitprotocol-pack(5).
//
// isomorphic-git's `fetch` and `push` download every ref on each call (137 KB for 2,000 branches, against 377 bytes
// here), never ask for thin packs (454 KB for one changed file of 1,000, against 265 bytes) and push one ref at a time.
import { sha256Unsupported } from '../errors.js';
import { type Oid, checkOid, isOid } from '../objects/codec.js';
import { refFilter } from '../ref-names.js';
import type { FetchFormat } from './fetch-format.js';
import { DELIMITER, FLUSH, PacketReader, pktLine, unexpectedResponse } from './pkt-line.js';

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

function readToPack(answer: Buffer): PacketReader {
  const reader = new PacketReader(answer);
  for (let section = reader.line(); section !== 'packfile'; section = reader.line()) {
    if (section !== 'shallow-info' && section !== 'acknowledgments') throw unexpectedResponse();
    reader.skip(DELIMITER);
  }
  return reader;
}
