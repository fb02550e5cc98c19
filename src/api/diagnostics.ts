import { compareText } from '../base/json.js';
import type { DiagnosticCode } from './diagnostic-codes.js';

/** A place in the source. `file` is relative to the source's root, with forward slashes; `line` counts from 1. */
export interface SourceLocation {
  readonly file: string;
  readonly line: number;
}

/** An error or a warning for the user. The message says what is wrong and how to fix it. Make one with `errorAt` or `warningAt`. */
export interface Diagnostic extends Partial<SourceLocation> {
  readonly severity: 'error' | 'warning';
  /** A `DiagnosticCode`. The type is wider because the ledger stores diagnostics, and a newer hub may have written them. */
  readonly code: string;
  readonly message: string;
  /** The cause is outside the source, such as a server that is down, so the same files may load later. */
  readonly transient?: true;
}

/** A chart's token, or as much of one as a message quotes. It means nothing to a reader. */
const QUOTED_TOKEN = /ENC\[gitmada:(generated|encrypted):[\da-f:]*\]?/g;

export function errorAt(
  location: Partial<SourceLocation> | undefined,
  code: DiagnosticCode,
  message: string,
): Diagnostic {
  const text = message.replace(QUOTED_TOKEN, '($1)');
  return { severity: 'error', code, message: text, file: location?.file, line: location?.line };
}

export function warningAt(
  location: Partial<SourceLocation> | undefined,
  code: DiagnosticCode,
  message: string,
): Diagnostic {
  return { ...errorAt(location, code, message), severity: 'warning' };
}

export function hasErrors(diagnostics: readonly Diagnostic[]): boolean {
  return diagnostics.some(({ severity }) => severity === 'error');
}

export function sortDiagnostics(diagnostics: readonly Diagnostic[]): Diagnostic[] {
  return diagnostics.toSorted(
    (a, b) =>
      compareText(a.file ?? '', b.file ?? '') || (a.line ?? 0) - (b.line ?? 0) || compareText(a.message, b.message),
  );
}

/** `file:line: error: message [Code]`, the form that editors and CI logs link. */
export function formatDiagnostic({ file, line, severity, message, code }: Diagnostic): string {
  const place = file === undefined ? '' : `${file}${line === undefined ? '' : `:${line}`}: `;
  return `${place}${severity}: ${message} [${code}]`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
