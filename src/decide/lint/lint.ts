import type { Diagnostic } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { Source } from '../../api/source/source.js';
import { concatenated } from '../../base/collections.js';
import type { ResourcePlacement } from '../model/placement.js';
import type { StageEffects } from '../model/stage.js';

export interface LintInputs {
  /** The source as it was committed. */
  readonly source: Source;
  readonly placements: readonly ResourcePlacement[];
  /** The ledger that the pass has just decided. */
  readonly ledger: Ledger;
}

/** Finds things that the author of a commit should hear about. `LINT_CHECKS` in pipeline.ts lists all checks. */
export type LintCheck = (inputs: LintInputs) => readonly Diagnostic[];

export function lint(inputs: LintInputs, checks: readonly LintCheck[]): StageEffects {
  return { diagnostics: concatenated(checks, (check) => check(inputs)) };
}
