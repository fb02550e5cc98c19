// Listing and fetching in git's original protocol, gitprotocol-pack(5), for hosts without version 2, such as Azure
// Repos.
//
// isomorphic-git speaks this protocol, but accepts a truncated ref list as complete, downloads the whole tree for one
// changed file, fetches only refs and only to disk, and has no ssh.
import { GitError, sha256Unsupported } from '../errors.js';
import { NULL_OID, type Oid, checkOid, isOid } from '../objects/codec.js';
import type { FetchFormat } from './fetch-format.js';
import { FLUSH, PacketReader, pktLine, unexpectedResponse } from './pkt-line.js';

/** The capabilities and refs that a server sends first. In version 2 there are no refs. */
export interface Advertisement {
  readonly version: 0 | 2;
  readonly capabilities: ReadonlySet<string>;
  readonly refs: ReadonlyMap<string, Oid>;
}

/**
 * The capabilities that a fetch asks for. Each row lists alternatives, best first, and the first that the server offers
 * is requested. Azure Repos requires one form of `multi_ack`.
 */
const FETCH_CAPABILITIES = [
  ['multi_ack_detailed', 'multi_ack'],
  ['side-band-64k', 'side-band'],
  ['thin-pack'],
  ['ofs-delta'],
  ['no-progress'],
  ['shallow'],
];

/** Throws if the final flush is missing, so that a truncated response is never mistaken for a shorter list of refs. */
export function decodeAdvertisement(response: Buffer): Advertisement {
  const reader = new PacketReader(response);
  // Over HTTP, the advertisement is preceded by a section that names the service.
  if (reader.isAt('# service=')) reader.skip(FLUSH);
  const isV2 = reader.isAt('version 2');
  if (isV2 || reader.isAt('version 1')) reader.line();
  const lines = reader.lines(FLUSH);
  const advertisement: Advertisement = isV2
    ? { version: 2, capabilities: new Set(lines), refs: new Map() }
    : readRefs(lines);
  reader.checkEnd();
  if (advertisement.capabilities.has('object-format=sha256')) throw sha256Unsupported();
  return advertisement;
}

function readRefs(lines: Iterable<string>): Advertisement {
  const refs = new Map<string, Oid>();
  let capabilities: Set<string> | undefined;
  for (const line of lines) {
    const [entry = '', offered = ''] = line.split('\0', 2);
    capabilities ??= new Set(offered.split(' '));
    const [oid = '', ref] = entry.split(' ', 2);
    // A server whose repository is a shallow clone also lists the commits where its history ends.
    if (oid === 'shallow') continue;
    if (/^[0-9a-f]{64}$/.test(oid)) throw sha256Unsupported();
    if (!isOid(oid) || !ref) throw unexpectedResponse();
    // Skip the targets of annotated tags, and the placeholder line on which an empty repository sends its capabilities.
    if (oid !== NULL_OID && !ref.endsWith('^{}')) refs.set(ref, oid);
  }
  return { version: 0, capabilities: capabilities ?? new Set(), refs };
}

/** Each fetch is a single request that ends in `done`, with no negotiation, so it works over both HTTP and ssh. */
export function fetchFormatV0(offered: ReadonlySet<string>, depth = 1): FetchFormat {
  const chosen = FETCH_CAPABILITIES.flatMap((row) => row.find((name) => offered.has(name)) ?? []);
  if (!chosen.includes('shallow') || !chosen.some((name) => name.startsWith('side-band'))) {
    throw new GitError(
      'Unsupported',
      'The server offers neither git protocol version 2 nor the capabilities "shallow" and "side-band". Upgrade the git server.',
    );
  }
  const wantLinesFor = (oids: readonly Oid[]): string[] =>
    oids.map((oid, index) => ['want', checkOid(oid), ...(index === 0 ? chosen : [])].join(' '));
  const request = (wantLines: readonly string[], haveLines: readonly string[]): Buffer =>
    Buffer.from(wantLines.map(pktLine).join('') + FLUSH + [...haveLines, 'done'].map(pktLine).join(''));
  return {
    encodeCommits: (wants, haves) =>
      request(
        [...wantLinesFor(wants), ...haves.map((oid) => `shallow ${oid}`), `deepen ${depth}`],
        haves.map((oid) => `have ${oid}`),
      ),
    encodeObjects: (oids) => request(wantLinesFor(oids), []),
    readToPack,
  };
}

function readToPack(response: Buffer): PacketReader {
  const reader = new PacketReader(response);
  const isAcknowledgment = (): boolean => reader.isAt('ACK ') || reader.isAt('NAK');
  // The response to a request for commits starts with a section of `shallow` lines, which may be empty.
  if (!isAcknowledgment()) reader.skip(FLUSH);
  if (!/^(ACK |NAK)/.test(reader.line())) throw unexpectedResponse();
  while (isAcknowledgment()) reader.line();
  return reader;
}
