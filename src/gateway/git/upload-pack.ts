// The server side of git-upload-pack, in protocol version 2. All clusters share one object store, so every id in a
// request is checked against the commits of the cluster that sent it.
import { ensure } from '../../base/collections.js';
import type { ObjectStore } from '../../git/object-store.js';
import { type Oid, SUBMODULE_MODE, isOid } from '../../git/objects/codec.js';
import { planPack } from '../../git/pack/plan.js';
import { deflate, packObjects, writePack } from '../../git/pack/writer.js';
import { DELIMITER, FLUSH, PacketReader, pktLine } from '../../git/protocol/pkt-line.js';
import { statusRef, workRef } from '../../state/refs.js';
import type { GatewayService } from '../service.js';
import { BadGitRequest, inSideBand, readLines } from './request.js';

/** An agent that resumes a fetch asks for 512 objects at a time, and otherwise sends under 20 lines. */
export const MAX_FETCH_LINES = 1024;
const MAX_CAPABILITIES = 16;

/** The answer to `info/refs?service=git-upload-pack`. */
export const ADVERTISEMENT = Buffer.from(['version 2', 'ls-refs', 'fetch=shallow'].map(pktLine).join('') + FLUSH);

type Reader = Pick<GatewayService, 'store' | 'tipsOf' | 'commitsOf'>;

/** Answers `ls-refs` or `fetch`. Throws BadGitRequest. */
export function serveUploadPack(service: Reader, cluster: string, body: Buffer): Buffer {
  const reader = new PacketReader(body);
  const capabilities = readLines(reader, DELIMITER, MAX_CAPABILITIES);
  const args = readLines(reader, FLUSH, MAX_FETCH_LINES);
  if (capabilities.includes('command=ls-refs')) return listRefs(service, cluster);
  if (capabilities.includes('command=fetch')) return fetch(service, cluster, args);
  throw new BadGitRequest('The gateway knows only the git commands ls-refs and fetch.');
}

/** The protocol lets a server ignore the names that were asked for. */
function listRefs(service: Reader, cluster: string): Buffer {
  const { work, status } = service.tipsOf(cluster);
  const lines = [status && `${status} ${statusRef(cluster)}`, work && `${work} ${workRef(cluster)}`];
  return Buffer.from(lines.flatMap((line) => (line ? pktLine(line) : [])).join('') + FLUSH);
}

function fetch(service: Reader, cluster: string, args: readonly string[]): Buffer {
  const { store } = service;
  const own = new Set(service.commitsOf(cluster));
  const wants = idsAfter('want ', args);
  if (wants.length === 0) throw new BadGitRequest('The fetch asks for nothing.');
  const send = (pack: Buffer): Buffer => inSideBand(pack, pktLine('packfile'));

  if (wants.every((want) => own.has(want))) {
    const from = idsAfter('have ', args).find((have) => own.has(have));
    const updates = wants.map((to) => ({ ref: '', from, to }));
    // No parents: an agent can name any commit as the parent of its report, another cluster's work commit too.
    const { objects, bases, borrowed } = planPack(store, { updates }, { withParents: false });
    return send(packObjects(objects, { bases, borrowed: args.includes('thin-pack') ? borrowed : undefined, compress }));
  }
  // After a download was cut off, an agent asks for the trees and files that it still lacks.
  const readable = store.reachable(own);
  const foreign = wants.find((want) => !readable.has(want));
  if (foreign !== undefined) return Buffer.from(pktLine(`ERR upload-pack: not our ref ${foreign}`));
  return send(writePack(store, withContents(store, wants), compress));
}

function idsAfter(prefix: string, args: readonly string[]): Oid[] {
  const ids = args.flatMap((arg) => (arg.startsWith(prefix) ? arg.slice(prefix.length) : []));
  if (!ids.every(isOid)) throw new BadGitRequest('The fetch has a malformed object id.');
  return [...new Set(ids)];
}

function withContents(store: ObjectStore, wants: readonly Oid[]): Set<Oid> {
  const objects = new Set(wants);
  for (const oid of objects) {
    const { type } = store.read(oid);
    if (type === 'commit') objects.add(store.readCommit(oid).tree);
    for (const entry of type === 'tree' ? store.readTree(oid) : [])
      if (entry.mode !== SUBMODULE_MODE) objects.add(entry.oid);
  }
  return objects;
}

/** Clusters mostly fetch the same Works. Keyed by the object's buffer, so that an entry is freed with the object. */
const compressed = new WeakMap<Buffer, Buffer>();
const compress = (data: Buffer): Buffer => ensure(compressed, data, () => deflate(data));
