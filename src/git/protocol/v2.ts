// Listing and fetching in git's protocol version 2, gitprotocol-v2(5).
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

/** Servers treat every name as a prefix, and may ignore the names altogether, so the refs are filtered again here. */
export function decodeListRefs(response: Buffer, names: readonly string[]): Map<string, Oid> {
  const isRequested = refFilter(names);
  const reader = new PacketReader(response);
  const refs = new Map<string, Oid>();
  for (const line of reader.lines(FLUSH)) {
    const [oid = '', ref] = line.split(' ');
    if (/^[0-9a-f]{64}$/.test(oid)) throw sha256Unsupported();
    if (!isOid(oid) || !ref) throw unexpectedResponse();
    if (isRequested(ref)) refs.set(ref, oid);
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
    // `have` names a commit that we hold, and `shallow` says that we lack its ancestors. Without `shallow`, the server
    // would send nothing for a branch that was reset to one of those ancestors.
    ...haves.flatMap((oid) => [`shallow ${oid}`, `have ${oid}`]),
    'done',
  ]);
}

/** Requests blobs and trees by id. The server sends a tree with everything under it. */
function encodeFetchObjects(oids: readonly Oid[]): Buffer {
  return command('fetch', ['ofs-delta', 'no-progress', ...oids.map((oid) => `want ${checkOid(oid)}`), 'done']);
}

function readToPack(response: Buffer): PacketReader {
  const reader = new PacketReader(response);
  for (let section = reader.line(); section !== 'packfile'; section = reader.line()) {
    if (section !== 'shallow-info' && section !== 'acknowledgments') throw unexpectedResponse();
    reader.skip(DELIMITER);
  }
  return reader;
}
