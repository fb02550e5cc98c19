import { compareText } from '../base/json.js';

/** A place in the source. `file` is relative to the source's root, with forward slashes; `line` counts from 1. */
export interface SourceLocation {
  readonly file: string;
  readonly line: number;
}

/** A problem with the user's input. The message says what is wrong and how to mend it; `code` is stable. */
export interface Diagnostic extends Partial<SourceLocation> {
  readonly severity: 'error' | 'warning';
  readonly code: string;
  readonly message: string;
  /** The cause is outside the source, such as a server that is down, so the same files may load later. */
  readonly transient?: true;
}

export function errorAt(location: Partial<SourceLocation> | undefined, code: string, message: string): Diagnostic {
  return { severity: 'error', code, message, file: location?.file, line: location?.line };
}

export function warningAt(location: Partial<SourceLocation> | undefined, code: string, message: string): Diagnostic {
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
