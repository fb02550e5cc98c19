import type { Oid } from '../objects/codec.js';
import type { PacketReader } from './pkt-line.js';

/** How one version of the protocol asks for a pack, and where in its answer the pack begins. */
export interface FetchFormat {
  encodeCommits(wants: readonly Oid[], haves: readonly Oid[]): Buffer;
  encodeObjects(oids: readonly Oid[]): Buffer;
  readToPack(answer: Buffer): PacketReader;
}

/** The pack in a fetch's answer. */
export function decodeFetch(answer: Buffer, format: FetchFormat): Buffer {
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
