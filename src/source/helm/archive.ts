import { gunzipSync, gzipSync } from 'node:zlib';
import { fail } from '../build/failure.js';

const MAX_UNPACKED_BYTES = 100 * 2 ** 20;
const MAX_NESTING = 20;
const BLOCK = 512;

export type NamedFile = readonly [path: string, content: Buffer];

/**
 * Yields each file, unpacking .tgz archives recursively. Nothing is written to disk, so unsafe names and links in an
 * archive do no harm. A file from an archive has the path that the archive gives it.
 */
export function* unpacked(
  files: Iterable<NamedFile>,
  budget = { bytes: MAX_UNPACKED_BYTES },
  depth = 0,
): Generator<NamedFile> {
  for (const [path, content] of files) {
    if (!isArchive(path, content, depth)) yield [path, content];
    else for (const { file } of entriesOf(unzip(content, budget))) yield* unpacked([file], budget, depth + 1);
  }
}

/**
 * The files with each one's content changed, inside archives too. `change` gets the paths that `unpacked` gives, and
 * returns the same buffer to leave a file alone.
 */
export function rewritten(
  files: Iterable<NamedFile>,
  change: (path: string, content: Buffer) => Buffer,
): Map<string, Buffer> {
  const budget = { bytes: MAX_UNPACKED_BYTES };
  const rewrite = ([path, content]: NamedFile, depth: number): Buffer => {
    if (!isArchive(path, content, depth)) return change(path, content);
    const tar = unzip(content, budget);
    const parts: Buffer[] = [];
    let done = 0;
    for (const { file, start, end } of entriesOf(tar)) {
      const changed = rewrite(file, depth + 1);
      if (changed === file[1]) continue;
      const header = withSize(tar.subarray(start, start + BLOCK), changed.length);
      parts.push(tar.subarray(done, start), header, changed, Buffer.alloc(-changed.length & (BLOCK - 1)));
      done = end;
    }
    return done === 0 ? content : gzipSync(Buffer.concat([...parts, tar.subarray(done)]), { level: 1 });
  };
  return new Map([...files].map((file) => [file[0], rewrite(file, 0)]));
}

function withSize(header: Buffer, size: number): Buffer {
  const copy = Buffer.from(header);
  copy.write(`${size.toString(8).padStart(11, '0')}\0`, 124, 'latin1');
  // The checksum is the sum of the header's bytes, with spaces in its own place.
  const sum = copy.fill(' ', 148, 156).reduce((total, byte) => total + byte, 0);
  copy.write(`${sum.toString(8).padStart(6, '0')}\0`, 148, 'latin1');
  return copy;
}

const isArchive = (path: string, content: Buffer, depth: number): boolean =>
  path.endsWith('.tgz') && content[0] === 0x1f && content[1] === 0x8b && depth <= MAX_NESTING;

function unzip(file: Buffer, budget: { bytes: number }): Buffer {
  try {
    const tar = gunzipSync(file, { maxOutputLength: Math.max(1, budget.bytes) });
    budget.bytes -= tar.length;
    return tar;
  } catch {
    return fail(
      undefined,
      'InvalidArchive',
      `The chart has an archive that is damaged, or unpacks to over ${MAX_UNPACKED_BYTES / 2 ** 20} MiB. Replace the archive.`,
    );
  }
}

/** Each file that is not empty, with where its header starts and where its last block ends. */
function* entriesOf(tar: Buffer): Generator<{ file: NamedFile; start: number; end: number }> {
  // A long name comes in an entry of its own, before the file: of type L from GNU tar, and of type x in the PAX format.
  let longName: string | undefined;
  for (let at = 0; at + BLOCK <= tar.length;) {
    const field = (start: number, length: number): string => untilNul(tar.subarray(at + start, at + start + length));
    const size = Math.max(0, parseInt(field(124, 12), 8) || 0);
    const content = tar.subarray(at + BLOCK, at + BLOCK + size);
    const [type, end] = [field(156, 1), at + BLOCK * (1 + Math.ceil(size / BLOCK))];
    if (type === 'L') longName = untilNul(content);
    else if (type === 'x') longName = /^\d+ path=(.*)$/m.exec(content.toString())?.[1];
    else {
      const path = longName ?? [field(345, 155), field(0, 100)].filter(Boolean).join('/');
      if (size > 0) yield { file: [path, content], start: at, end };
      longName = undefined;
    }
    at = end;
  }
}

const untilNul = (bytes: Buffer): string => bytes.toString().split('\0', 1)[0] ?? '';
