import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { EncodingError, decodeText } from '../../base/text.js';
import { CredentialError, type HubFiles } from './credentials.js';

const MAX_FILE_BYTES = 16 * 1024;

/** The schema allows only a DNS label in `hubFiles`, and the endings are ours, so no name leads out of the folder. */
export function hubFilesIn(folder: string): HubFiles {
  return async (name) => {
    const [path, subject] = [join(folder, name), `The file ${name} in --notifier-dir`];
    try {
      // Reading a pipe would never end.
      const stats = await stat(path);
      if (stats.isFile() && stats.size <= MAX_FILE_BYTES) return decodeText(await readFile(path)).text;
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === 'ENOENT') return undefined;
      throw new CredentialError(`${subject} cannot be read: ${error instanceof EncodingError ? error.message : code}`);
    }
    throw new CredentialError(`${subject} is not a plain file of at most 16 KiB. Put only the value in it`);
  };
}
