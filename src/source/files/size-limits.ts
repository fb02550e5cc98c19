import { type Diagnostic, errorAt } from '../../api/diagnostics.js';
import { sum } from '../../base/collections.js';
import { OR_IGNORE } from './read.js';
import { MAX_FILE_BYTES, MAX_FILES, type SourceFile } from './source-file.js';
import type { SourceTree } from './tree.js';

const MIB = 2 ** 20;

/**
 * The limit on the total size of the files that are read. The hub holds them as text, objects and Works, and stores
 * them in the ledger.
 */
export const MAX_SOURCE_BYTES = 128 * MIB;
/** The limits of one git fetch. They apply to ignored files too, because git sends the whole commit. */
export const MAX_FETCHED_BYTES = { file: 256 * MIB, total: 1024 * MIB } as const;

const sizeOf = ({ size = 0 }: SourceFile): number => size;
const largestOf = (files: readonly SourceFile[]): SourceFile | undefined =>
  files.length > 0 ? files.reduce((largest, each) => (sizeOf(each) > sizeOf(largest) ? each : largest)) : undefined;

/** An error if the files, including ignored ones, are too many or too large for a hub to fetch. */
export function checkAllFiles(files: readonly SourceFile[]): Diagnostic | undefined {
  if (files.length > MAX_FILES) {
    const message = `The source has more than ${MAX_FILES} files. Keep the manifests in a folder of their own, and use that folder as the source.`;
    return errorAt(undefined, 'TooManyFiles', message);
  }
  const largest = largestOf(files);
  if (!largest) return undefined;
  const excess =
    sizeOf(largest) > MAX_FETCHED_BYTES.file
      ? `The file is larger than ${MAX_FETCHED_BYTES.file / MIB} MiB`
      : sum(files.map(sizeOf)) > MAX_FETCHED_BYTES.total &&
        `The source's files come to more than ${MAX_FETCHED_BYTES.total / MIB} MiB, and this is the largest`;
  const message = `${excess}. The hub fetches ignored files too, so move it to another repository, or to Git LFS.`;
  return excess ? errorAt({ file: largest.path, line: 1 }, 'SourceTooLarge', message) : undefined;
}

/**
 * An error if the files that are read exceed MAX_SOURCE_BYTES together. Files larger than `upTo` are not counted, so
 * that one oversized file gets the more specific FileTooLarge error.
 */
export function checkUsedFiles({ all, used }: SourceTree, upTo = MAX_FILE_BYTES): Diagnostic | undefined {
  const files = all.filter((file) => used.files.has(file.path) && sizeOf(file) <= upTo);
  if (sum(files.map(sizeOf)) <= MAX_SOURCE_BYTES) return undefined;
  const message = `The source's manifests and build inputs come to more than ${MAX_SOURCE_BYTES / MIB} MiB, and this is the largest. Remove it, ${OR_IGNORE}.`;
  return errorAt({ file: largestOf(files)?.path, line: 1 }, 'SourceTooLarge', message);
}
