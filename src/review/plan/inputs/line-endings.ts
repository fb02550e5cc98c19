import { posix } from 'node:path';
import git from 'isomorphic-git';
import { MAX_FILE_BYTES, type SourceFile } from '../../../source/files/source-file.js';
import type { LocalClone } from './local-clone.js';

const bytesOf = (content: Uint8Array): Buffer => Buffer.from(content.buffer, content.byteOffset, content.length);

/**
 * On Windows, git checks a file out with CRLF and commits it with LF. The hub reads the commit, and a chart whose bytes
 * differ from it would be planned as an upgrade. So a text file gets LF if HEAD has it with LF. `folder` is the files'
 * position in the clone.
 */
export async function withCommittedLineEndings(
  files: readonly SourceFile[],
  clone: LocalClone,
  folder: string,
): Promise<readonly SourceFile[]> {
  const oid = await clone.resolve('HEAD');
  if (oid === undefined) return files;
  const converted = async (file: SourceFile): Promise<SourceFile> => {
    if (file.kind !== 'file' || (file.size ?? 0) > MAX_FILE_BYTES) return file;
    const content = bytesOf(file.read());
    if (!content.includes('\r\n') || content.includes(0)) return file;
    const filepath = posix.join(folder, file.path);
    const committed = await git.readBlob({ ...clone.access, oid, filepath }).catch(() => undefined);
    if (!committed || bytesOf(committed.blob).includes('\r\n')) return file;
    const text = Buffer.from(content.toString('latin1').replaceAll('\r\n', '\n'), 'latin1');
    return { ...file, size: text.length, read: () => text };
  };
  const result: SourceFile[] = [];
  for (const file of files) result.push(await converted(file));
  return result;
}
