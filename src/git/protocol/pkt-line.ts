import { GitError } from '../errors.js';

export const FLUSH = '0000';
export const DELIMITER = '0001';

const LENGTH_DIGITS = 4;
const LONGEST_PACKET = 65_520;
/** The limit on server messages kept from one response. Far more than hooks print for a push. */
const MAX_MESSAGE_BYTES = 2 ** 20;

export function pktLine(text: string): string {
  const length = Buffer.byteLength(text) + LENGTH_DIGITS + 1;
  if (length > LONGEST_PACKET) throw new GitError('InvalidInput', 'A line is too long for the git protocol.');
  return `${length.toString(16).padStart(LENGTH_DIGITS, '0')}${text}\n`;
}

/**
 * Reads the packets of a response. Running out of bytes is an error, so a truncated response is never mistaken for a
 * short one. Packets are read one at a time, because a Buffer for each tiny packet would take twenty times the memory
 * of the response.
 */
export class PacketReader {
  #offset = 0;

  constructor(private readonly data: Buffer) {}

  /** Yields the text of each packet up to the next `end` marker. */
  *lines(end: typeof FLUSH | typeof DELIMITER): Generator<string, undefined> {
    for (const packet of this.#until(end)) yield textOf(packet);
  }

  skip(end: typeof FLUSH | typeof DELIMITER): void {
    for (const packets = this.#until(end); !packets.next().done;);
  }

  line(): string {
    const packet = this.#next();
    if (typeof packet === 'string') throw unexpectedResponse();
    return textOf(packet);
  }

  /** Whether the next packet begins with this text. */
  isAt(text: string): boolean {
    const start = this.#offset + LENGTH_DIGITS;
    const isLongEnough = lengthAt(this.data, this.#offset) >= LENGTH_DIGITS + text.length;
    return isLongEnough && this.data.toString('latin1', start, start + text.length) === text;
  }

  /**
   * Splits the packets up to the next flush by their first byte, git's "side band": 1 is data, 2 a message from the
   * server, and 3 a fatal error. The data is compacted in place, which overwrites the response, because a copy would
   * double the memory of a large fetch.
   */
  sideBands(): { data: Buffer; messages: string } {
    const data = this.rest();
    let [size, messages] = [0, ''];
    const decodedMessages = (): string => Buffer.from(messages, 'latin1').toString();
    for (const packet of this.#until(FLUSH)) {
      if (packet[0] === 1) size += packet.copy(data, size, 1);
      else if (packet[0] === 2) messages += messages.length < MAX_MESSAGE_BYTES ? packet.toString('latin1', 1) : '';
      else if (packet[0] === 3) throw remoteError(decodedMessages() + packet.toString('utf8', 1));
      else throw unexpectedResponse();
    }
    return { data: data.subarray(0, size), messages: decodedMessages() };
  }

  /** Like `sideBands`, for a truncated response: returns the data that arrived. Also overwrites the response. */
  dataSoFar(): Buffer {
    const data = this.rest();
    for (let [rest, size] = [this.rest(), 0]; ;) {
      const length = lengthAt(rest, 0);
      if (!(length > LENGTH_DIGITS)) return data.subarray(0, size);
      if (rest[LENGTH_DIGITS] === 1) size += rest.copy(data, size, LENGTH_DIGITS + 1, length);
      rest = rest.subarray(length);
    }
  }

  rest(): Buffer {
    return this.data.subarray(this.#offset);
  }

  checkEnd(): void {
    if (this.#offset < this.data.length) throw unexpectedResponse();
  }

  *#until(end: string): Generator<Buffer, undefined> {
    for (let packet = this.#next(); packet !== end; packet = this.#next()) {
      if (typeof packet === 'string') throw unexpectedResponse();
      yield packet;
    }
  }

  #next(): Buffer | typeof FLUSH | typeof DELIMITER {
    const length = lengthAt(this.data, this.#advance(LENGTH_DIGITS));
    if (length === 0 || length === 1) return length === 0 ? FLUSH : DELIMITER;
    if (!(length >= LENGTH_DIGITS)) throw unexpectedResponse();
    const payload = this.data.subarray(this.#advance(length - LENGTH_DIGITS), this.#offset);
    if (payload.length >= 4 && payload.toString('latin1', 0, 4) === 'ERR ')
      throw remoteError(payload.toString('utf8', 4));
    return payload;
  }

  /** Skips `bytes` bytes, and returns the offset where they start. */
  #advance(bytes: number): number {
    if (this.#offset + bytes > this.data.length)
      throw new GitError(
        'Protocol',
        "The server's response was cut off. If this repeats, check the timeouts of the git server and of any proxy in front of it.",
      );
    return (this.#offset += bytes) - bytes;
  }
}

const HEX_VALUES = Array.from({ length: 256 }, (_, byte) => parseInt(String.fromCharCode(byte), 16));

/**
 * Parses a packet's four hex digits of length, or returns NaN. Parsing through a string took over 5 s for 8 million
 * tiny packets.
 */
function lengthAt(data: Buffer, offset: number): number {
  let length = 0;
  for (let at = offset; at < offset + LENGTH_DIGITS; at++) length = length * 16 + (HEX_VALUES[data[at] ?? 0] ?? NaN);
  return length;
}

function textOf(packet: Buffer): string {
  return packet.toString('utf8', 0, packet.at(-1) === 0x0a ? packet.length - 1 : packet.length);
}

export function unexpectedResponse(): GitError {
  return new GitError(
    'Protocol',
    "The git server's response does not follow git's protocol. Check that the URL is a git repository's, and that no proxy or login page answers in its place.",
  );
}

/** Wraps an error message that the server sent. */
export function remoteError(text: string): GitError {
  return new GitError(namesMissingObject(text) ? 'MissingObject' : 'Protocol', `The remote says: ${text.trim()}`);
}

/**
 * Whether a server's error means that a requested object does not exist. Matches the texts of git, JGit and Azure
 * Repos.
 */
export function namesMissingObject(text: string): boolean {
  return /not our ref|want \w+ not valid|TF401035/.test(text);
}
