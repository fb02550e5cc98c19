import { shortList } from '../../base/words.js';

/** One result in the JSON of `gitmada doctor`. Scripts read it, so fields must not change. */
export interface Finding {
  /** The stable name of the check, such as `git.write`. */
  readonly check: string;
  readonly status: 'ok' | 'skipped' | 'warning' | 'failure';
  readonly message: string;
  /** How to fix the problem. Every finding has this unless its status is `ok`. */
  readonly mend?: string;
}

export const ok = (check: string, message: string): Finding => ({ check, status: 'ok', message });

const withFix =
  (status: Finding['status']) =>
  (check: string, message: string, fix: string): Finding => ({ check, status, message, mend: fix });

export const skipped = withFix('skipped');
export const warning = withFix('warning');
export const failure = withFix('failure');

/** `a, b, c and 57 more`. */
export const listNames = (names: readonly string[]): string => shortList(names, 3, 4);
