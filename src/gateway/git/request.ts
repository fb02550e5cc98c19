import { GitError } from '../../git/errors.js';
import { FLUSH, type DELIMITER, PacketReader } from '../../git/protocol/pkt-line.js';

/** The most that one side-band packet carries: git's longest packet, less its length and its band. */
const BAND_BYTES = 65_515;

/** A request that does not follow git's protocol, or asks for too much. The HTTP server answers it with 400. */
export class BadGitRequest extends Error {
  override readonly name = 'BadGitRequest';
}

/** Reads the lines up to `end`, and stops at once if there are more than `limit`. */
export function readLines(reader: PacketReader, end: typeof FLUSH | typeof DELIMITER, limit: number): string[] {
  const lines: string[] = [];
  try {
    for (const line of reader.lines(end))
      if (lines.push(line) > limit) throw new BadGitRequest(`The request has more than ${limit} lines.`);
  } catch (error) {
    // PacketReader words its errors for a client, and may quote the input.
    throw error instanceof GitError ? new BadGitRequest("The request does not follow git's protocol.") : error;
  }
  return lines;
}

/** Wraps data in packets of git's first side band, after `before` and with a flush at the end. */
export function inSideBand(data: Buffer, before = ''): Buffer {
  const parts: Buffer[] = [Buffer.from(before)];
  for (let at = 0; at < data.length; at += BAND_BYTES) {
    const part = data.subarray(at, at + BAND_BYTES);
    parts.push(Buffer.from(`${(part.length + 5).toString(16).padStart(4, '0')}\x01`), part);
  }
  return Buffer.concat([...parts, Buffer.from(FLUSH)]);
}
