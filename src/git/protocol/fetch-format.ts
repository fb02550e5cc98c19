import type { Oid } from '../objects/codec.js';
import type { PacketReader } from './pkt-line.js';

/** How one protocol version requests a pack, and where the pack starts in the response. */
export interface FetchFormat {
  encodeCommits(wants: readonly Oid[], haves: readonly Oid[]): Buffer;
  encodeObjects(oids: readonly Oid[]): Buffer;
  readToPack(response: Buffer): PacketReader;
}

/** Extracts the pack from a complete response. */
export function decodeFetch(response: Buffer, format: FetchFormat): Buffer {
  const reader = format.readToPack(response);
  const { data } = reader.sideBands();
  reader.checkEnd();
  return data;
}

/** Extracts the start of the pack from a truncated response. */
export function decodeFetchStart(received: Buffer, format: FetchFormat): Buffer {
  try {
    return format.readToPack(received).dataSoFar();
  } catch {
    return Buffer.alloc(0);
  }
}
