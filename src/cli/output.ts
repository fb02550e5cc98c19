import { join } from 'node:path';
import type { Reporter } from '../admin/reporter.js';
import { type Diagnostic, formatDiagnostic } from '../api/diagnostics.js';
import { canonicalJson } from '../base/json.js';
import { printable } from '../base/table.js';
import { stringifyYaml } from '../base/yaml/index.js';

export function printData(value: object, format: string): void {
  process.stdout.write(format === 'json' ? `${canonicalJson(value, '  ')}\n` : stringifyYaml(value));
}

/** Prints progress or a note to stderr, so that stdout holds only the result. */
export function say(message: string): void {
  process.stderr.write(`${printable(message)}\n`);
}

/**
 * One line for each diagnostic. File paths are prefixed with `dir`, so that an editor can open them from the working
 * directory.
 */
export function formatDiagnostics(diagnostics: readonly Diagnostic[], dir: string): string {
  return diagnostics
    .map((each) => `${printable(formatDiagnostic({ ...each, file: each.file && join(dir, each.file) }))}\n`)
    .join('');
}

/** Prints the path of each changed file to stdout, and everything else to stderr. */
export const terminal: Reporter = {
  wrote: (file) => void process.stdout.write(`${file}\n`),
  note: say,
  warn: (diagnostics, dir) => void process.stderr.write(formatDiagnostics(diagnostics, dir)),
};
