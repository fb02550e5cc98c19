import { type Diagnostic, type SourceLocation, sortDiagnostics, warningAt } from '../../api/diagnostics.js';

/** All that an import could not convert. Clusters that share a file find the same things, which are listed once. */
export class Findings {
  readonly #found = new Map<string, Diagnostic>();

  /** Something was left out, or behaves differently. */
  add(place: SourceLocation | undefined, message: string): void {
    this.#keep(warningAt(place, 'NotConverted', message));
  }

  /** Something would deploy wrongly as it is, so its App is held back. */
  hold(holds: SourceLocation[], place: SourceLocation, message: string): void {
    holds.push(place);
    this.#keep(warningAt(place, 'ImportHeld', message));
  }

  get all(): Diagnostic[] {
    return sortDiagnostics([...this.#found.values()]);
  }

  #keep(finding: Diagnostic): void {
    this.#found.set(`${finding.file}:${finding.line} ${finding.message}`, finding);
  }
}
