import { join } from 'node:path';
import { type Diagnostic, formatDiagnostic } from '../api/diagnostics.js';
import { canonicalJson } from '../base/json.js';
import { printable } from '../base/table.js';
import { stringifyYaml } from '../base/yaml/index.js';

export function printData(value: object, format: string): void {
  process.stdout.write(format === 'json' ? `${canonicalJson(value, '  ')}\n` : stringifyYaml(value));
}

/** Progress and notes, which are no part of the result. */
export function say(message: string): void {
  process.stderr.write(`${printable(message)}\n`);
}

/** With paths that lead from the working directory to the files, so that an editor can open them. */
export function formatDiagnostics(diagnostics: readonly Diagnostic[], dir: string): string {
  return diagnostics
    .map((each) => `${printable(formatDiagnostic({ ...each, file: each.file && join(dir, each.file) }))}\n`)
    .join('');
}
