/** An SSH key or signature is unusable. The message never quotes a private key. */
export class KeyError extends Error {
  override readonly name = 'KeyError';
}

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** Encodes values as SSH strings (RFC 4251): each is a 32-bit length followed by the bytes. */
export function strings(...values: (Uint8Array | string)[]): Buffer {
  return Buffer.concat(values.flatMap((value) => [uint32(Buffer.byteLength(value)), Buffer.from(value)]));
}

export class WireReader {
  #offset = 0;

  constructor(private readonly data: Buffer) {}

  get atEnd(): boolean {
    return this.#offset === this.data.length;
  }

  bytes(length: number): Buffer {
    if (length > this.data.length - this.#offset) throw new KeyError('The key is truncated. Copy the whole key again.');
    return this.data.subarray(this.#offset, (this.#offset += length));
  }

  uint32(): number {
    return this.bytes(4).readUInt32BE();
  }

  string(): Buffer {
    return this.bytes(this.uint32());
  }

  text(): string {
    return this.string().toString('latin1');
  }
}

export function armor(label: string, data: Buffer): string {
  return [
    `-----BEGIN ${label}-----`,
    ...(data.toString('base64').match(/.{1,70}/g) ?? []),
    `-----END ${label}-----`,
    '',
  ].join('\n');
}

const LONGEST_ARMOR = 16_384;

export function unarmor(label: string, text: string): Buffer | undefined {
  const [begin, end] = [`-----BEGIN ${label}-----`, `-----END ${label}-----`];
  const trimmed = text.trim();
  if (text.length > LONGEST_ARMOR || !trimmed.startsWith(begin) || !trimmed.endsWith(end)) return undefined;
  return Buffer.from(trimmed.slice(begin.length, -end.length), 'base64');
}
