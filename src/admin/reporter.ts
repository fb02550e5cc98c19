import type { Diagnostic } from '../api/diagnostics.js';

/** Receives the output of a command that edits files, as the command goes along. */
export interface Reporter {
  /** A file in the source was created or changed. */
  wrote(file: string): void;
  /** A line for the user, such as the next step. */
  note(text: string): void;
  warn(diagnostics: readonly Diagnostic[], dir: string): void;
}
