import type { Diagnostic } from '../api/diagnostics.js';

/** A command refuses to edit a source that has errors. The command line prints the diagnostics before the message. */
export class SourceErrors extends Error {
  constructor(
    message: string,
    readonly dir: string,
    readonly diagnostics: readonly Diagnostic[],
  ) {
    super(message);
  }
}
