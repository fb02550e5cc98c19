/** This is the JSON of `gitmada doctor`, so its shape is public. */
export interface Finding {
  /** A stable name, such as `git.write`. */
  readonly check: string;
  readonly status: 'ok' | 'skipped' | 'warning' | 'failure';
  readonly message: string;
  /** What to do about it. Every warning and failure has one. */
  readonly mend?: string;
}

export const ok = (check: string, message: string): Finding => ({ check, status: 'ok', message });

const withMend =
  (status: Finding['status']) =>
  (check: string, message: string, mend: string): Finding => ({ check, status, message, mend });

export const skipped = withMend('skipped');
export const warning = withMend('warning');
export const failure = withMend('failure');

/** `a, b, c and 57 more`. */
export function some(names: readonly string[]): string {
  return names.length > 4 ? `${names.slice(0, 3).join(', ')} and ${names.length - 3} more` : names.join(', ');
}
