import { gunzipSync } from 'node:zlib';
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
    const isArchive = path.endsWith('.tgz') && content[0] === 0x1f && content[1] === 0x8b && depth <= MAX_NESTING;
    if (isArchive) yield* unpacked(entriesOf(unzip(content, budget)), budget, depth + 1);
    else yield [path, content];
  }
}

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

function* entriesOf(tar: Buffer): Generator<NamedFile> {
  // A long name comes in an entry of its own, before the file: of type L from GNU tar, and of type x in the PAX format.
  let longName: string | undefined;
  for (let at = 0; at + BLOCK <= tar.length;) {
    const field = (start: number, length: number): string => untilNul(tar.subarray(at + start, at + start + length));
    const size = Math.max(0, parseInt(field(124, 12), 8) || 0);
    const content = tar.subarray(at + BLOCK, at + BLOCK + size);
    const type = field(156, 1);
    if (type === 'L') longName = untilNul(content);
    else if (type === 'x') longName = /^\d+ path=(.*)$/m.exec(content.toString())?.[1];
    else {
      if (size > 0) yield [longName ?? [field(345, 155), field(0, 100)].filter(Boolean).join('/'), content];
      longName = undefined;
    }
    at += BLOCK * (1 + Math.ceil(size / BLOCK));
  }
}

const untilNul = (bytes: Buffer): string => bytes.toString().split('\0', 1)[0] ?? '';
