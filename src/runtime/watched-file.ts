import { readFileSync, statSync } from 'node:fs';
import { decodeText } from '../base/text.js';

const RECHECK_MS = 1000;

/**
 * Parses a file now, and returns a function that gives its current value. The file is parsed again when it changes.
 * The first read throws if it fails. A later failure, such as a half-written file, goes to `onError` and keeps the last
 * good value.
 */
export function watchFile<Value>(
  file: string,
  parse: (text: string) => Value,
  onError: (error: unknown) => void,
): () => Value {
  const read = (): Value => parse(decodeText(readFileSync(file)).text);
  const versionOf = (): string => {
    const stats = statSync(file, { throwIfNoEntry: false });
    // ctime, unlike mtime, also changes on chmod, which may have made an unreadable file readable.
    return `${stats?.ino} ${stats?.ctimeMs} ${stats?.size}`;
  };
  let [version, checkedAt] = [versionOf(), performance.now()];
  let value = read();
  return () => {
    if (performance.now() - checkedAt < RECHECK_MS) return value;
    checkedAt = performance.now();
    try {
      const previous = version;
      version = versionOf();
      if (version !== previous) value = read();
    } catch (error) {
      onError(error);
    }
    return value;
  };
}
