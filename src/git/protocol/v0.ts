// Listing and fetching in git's original protocol, gitprotocol-pack(5), for hosts without version 2 such as Azure Repos.
//
// isomorphic-git speaks it, but takes a list of refs that was cut off for a whole one, downloads the whole tree for one
// changed file, fetches only refs and only to disk, and has no ssh.
import { GitError, sha256Unsupported } from '../errors.js';
import { NULL_OID, type Oid, checkOid, isOid } from '../objects/codec.js';
import type { FetchFormat } from './fetch-format.js';
import { FLUSH, PacketReader, pktLine, unexpectedResponse } from './pkt-line.js';

/** What a server says before it is asked anything. In version 2 that includes no refs. */
export interface Advertisement {
  readonly version: 0 | 2;
  readonly capabilities: ReadonlySet<string>;
  readonly refs: ReadonlyMap<string, Oid>;
}

/** Azure Repos refuses a client that asks for neither form of `multi_ack`. Of each row, the first on offer is taken. */
const FETCH_CAPABILITIES = [
  ['multi_ack_detailed', 'multi_ack'],
  ['side-band-64k', 'side-band'],
  ['thin-pack'],
  ['ofs-delta'],
  ['no-progress'],
  ['shallow'],
];

/** Throws unless the closing flush is there, so that an answer that was cut off never looks like fewer refs. */
export function decodeAdvertisement(answer: Buffer): Advertisement {
  const reader = new PacketReader(answer);
  // Over HTTP, a section that names the service comes first.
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
    // A server that is a shallow clone says where its history ends.
    if (oid === 'shallow') continue;
    if (/^[0-9a-f]{64}$/.test(oid)) throw sha256Unsupported();
    if (!isOid(oid) || !ref) throw unexpectedResponse();
    // "^{}" marks what a tag points to, and the line that carries the capabilities of an empty repository.
    if (oid !== NULL_OID && !ref.endsWith('^{}')) refs.set(ref, oid);
  }
  return { version: 0, capabilities: capabilities ?? new Set(), refs };
}

/** Each fetch is one request that ends in `done`, which HTTP and ssh take alike. */
export function fetchFormatV0(offered: ReadonlySet<string>, depth = 1): FetchFormat {
  const chosen = FETCH_CAPABILITIES.flatMap((row) => row.find((name) => offered.has(name)) ?? []);
  if (!chosen.includes('shallow') || !chosen.some((name) => name.startsWith('side-band'))) {
    throw new GitError(
      'Unsupported',
      'The server offers neither git protocol version 2 nor the capabilities "shallow" and "side-band". Upgrade it.',
    );
  }
  const wanting = (oids: readonly Oid[]): string[] =>
    oids.map((oid, index) => ['want', checkOid(oid), ...(index === 0 ? chosen : [])].join(' '));
  const request = (asked: readonly string[], held: readonly string[]): Buffer =>
    Buffer.from(asked.map(pktLine).join('') + FLUSH + [...held, 'done'].map(pktLine).join(''));
  return {
    encodeCommits: (wants, haves) =>
      request(
        [...wanting(wants), ...haves.map((oid) => `shallow ${oid}`), `deepen ${depth}`],
        haves.map((oid) => `have ${oid}`),
      ),
    encodeObjects: (oids) => request(wanting(oids), []),
    readToPack,
  };
}

function readToPack(answer: Buffer): PacketReader {
  const reader = new PacketReader(answer);
  const isAcknowledgment = (): boolean => reader.isAt('ACK ') || reader.isAt('NAK');
  // A request for commits is first told where their history ends, in a section that may be empty.
  if (!isAcknowledgment()) reader.skip(FLUSH);
  if (!/^(ACK |NAK)/.test(reader.line())) throw unexpectedResponse();
  while (isAcknowledgment()) reader.line();
  return reader;
}
