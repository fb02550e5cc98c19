import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';

export const LINE_END = /\r\n?|\n/;

export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split(LINE_END).length;
}

/** A file's text without its byte order mark, plus the encoding, so that the file can be written back as it was. */
export interface EncodedText {
  readonly text: string;
  /** The encoding that the file's byte order mark names. A file without a mark is UTF-8. */
  readonly mark?: 'utf-8' | 'utf-16le' | 'utf-16be';
}

/**
 * The message quotes nothing from the file, which may hold a secret. It has no final full stop, so that a caller can
 * extend it.
 */
export class EncodingError extends Error {
  override readonly name = 'EncodingError';

  constructor(
    message: string,
    readonly line: number,
  ) {
    super(message);
  }
}

const NOT_TEXT = 'The file is not UTF-8 or UTF-16 text. Save it as UTF-8';
const NO_MARK = 'The file contains NUL bytes, so it is probably UTF-16 without a byte order mark. Save it as UTF-8';

/**
 * Detects UTF-16 without a byte order mark. ASCII text in UTF-16 decodes as valid UTF-8, with a zero after each
 * character.
 */
const LONE_ZERO = /[^\0]\0[^\0]/;

/**
 * Decodes a file that a person saved, as UTF-8 or as its byte order mark says. Throws an EncodingError on invalid
 * bytes, unless `fatal` is false, which turns them into U+FFFD.
 */
export function decodeText(bytes: Uint8Array, { fatal = true } = {}): EncodedText {
  const mark = getBOMEncoding(bytes) ?? undefined;
  let text: string;
  try {
    text = new TextDecoder(mark, { fatal }).decode(bytes);
  } catch {
    const lossy = new TextDecoder(mark).decode(bytes);
    throw new EncodingError(
      lossy.search(LONE_ZERO) < 0 ? NOT_TEXT : NO_MARK,
      lineAt(lossy, lossy.search(/[\0\uFFFD]/)),
    );
  }
  const zero = text.includes('\0') ? text.search(LONE_ZERO) : -1;
  if (zero >= 0) throw new EncodingError(NO_MARK, lineAt(text, zero));
  return { text, mark };
}

export function encodeText({ text, mark }: EncodedText): Buffer {
  const bytes = Buffer.from(mark ? `\uFEFF${text}` : text, mark?.startsWith('utf-16') ? 'utf16le' : 'utf8');
  return mark === 'utf-16be' ? bytes.swap16() : bytes;
}
