import type { DiagnosticCode } from '../../api/diagnostic-codes.js';
import { errorAt, messageOf, type Diagnostic } from '../../api/diagnostics.js';
import { EncodingError, decodeText } from '../../base/text.js';
import { MAX_FILE_BYTES, type SourceFile } from './source-file.js';

export const OR_IGNORE = 'or list it in .gitmadaignore';

/** The text of a UTF-8 or UTF-16 file, or a diagnostic that says why the file cannot be read. */
export function readText(file: SourceFile): string | Diagnostic {
  const bytes = readBytes(file);
  return bytes instanceof Uint8Array ? decodeFile(file.path, bytes) : bytes;
}

export function readBytes(file: SourceFile): Uint8Array | Diagnostic {
  const refuse = (code: DiagnosticCode, message: string): Diagnostic =>
    errorAt({ file: file.path, line: 1 }, code, message);
  let bytes: Uint8Array;
  try {
    bytes = file.read();
  } catch (error) {
    return refuse('UnreadableFile', `The file cannot be read: ${messageOf(error)}`);
  }
  if (bytes.length <= MAX_FILE_BYTES) return bytes;
  return refuse('FileTooLarge', `The file is larger than ${MAX_FILE_BYTES / 2 ** 20} MiB. Split it, ${OR_IGNORE}.`);
}

export function decodeFile(file: string, bytes: Uint8Array): string | Diagnostic {
  try {
    return decodeText(bytes).text;
  } catch (error) {
    if (!(error instanceof EncodingError)) throw error;
    return errorAt({ file, line: error.line }, 'InvalidEncoding', `${error.message}, ${OR_IGNORE}.`);
  }
}
