import type { Diagnostic } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { BranchRefusal, Risk } from './types.js';

interface BranchTip {
  readonly branch: string;
  readonly tip: string;
  /** What this process finds when it loads the tip. Empty if it loads. */
  readonly errors: readonly Diagnostic[];
}

const MOST_DIAGNOSTICS = 20;

/**
 * Whether the hub refuses the branch, or will when it next looks. It has keys and programs of its own, so what its
 * ledger records counts even where the tip loads here.
 */
export function refusalOf({ branch, tip, errors }: BranchTip, recorded: Ledger['refused']): BranchRefusal | undefined {
  const own = errors.filter(({ severity }) => severity === 'error').slice(0, MOST_DIAGNOSTICS);
  if (recorded && (recorded.commit === tip || own.length === 0)) {
    const codes = new Set(own.map(({ code }) => code));
    return { branch, ...recorded, onlyHubKnows: recorded.diagnostics.some(({ code }) => !codes.has(code)) };
  }
  return own.length > 0 ? { branch, commit: tip, diagnostics: own, onlyHubKnows: false } : undefined;
}

/** For a proposed source that loads. Merging it may change nothing at all. */
export function refusalRisks(refusal: BranchRefusal | undefined): Risk[] {
  if (!refusal?.onlyHubKnows) return [];
  const { branch, commit } = refusal;
  const at = commit === undefined ? '' : ` at ${commit.slice(0, 10)}`;
  const message = `The hub refused ${branch}${at}, for a cause that a plan cannot check. Nothing in this plan is applied until the hub accepts a commit. See "gitmada status"`;
  return [{ clusters: [], reason: 'SourceRefused', message }];
}
