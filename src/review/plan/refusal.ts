import type { Diagnostic } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { shortCommit } from '../../base/words.js';
import type { BranchRefusal, Risk } from './types.js';

interface BranchTip {
  readonly branch: string;
  readonly tip: string;
  /** The diagnostics from loading the tip in this process. Empty if it loads. */
  readonly errors: readonly Diagnostic[];
}

const MOST_DIAGNOSTICS = 20;

/**
 * Whether the hub refuses the source branch, or will refuse it on its next poll. The hub has keys and tools that this
 * process may lack, so a refusal in the ledger counts even if the tip loads here.
 */
export function refusalOf({ branch, tip, errors }: BranchTip, recorded: Ledger['refused']): BranchRefusal | undefined {
  const own = errors.filter(({ severity }) => severity === 'error').slice(0, MOST_DIAGNOSTICS);
  if (recorded && (recorded.commit === tip || own.length === 0)) {
    const codes = new Set(own.map(({ code }) => code));
    return { branch, ...recorded, onlyHubKnows: recorded.diagnostics.some(({ code }) => !codes.has(code)) };
  }
  return own.length > 0 ? { branch, commit: tip, diagnostics: own, onlyHubKnows: false } : undefined;
}

/**
 * Warns if the hub refuses the branch for a cause that a plan cannot check. Merging a valid source may then have no
 * effect.
 */
export function refusalRisks(refusal: BranchRefusal | undefined): Risk[] {
  if (!refusal?.onlyHubKnows) return [];
  const { branch, commit } = refusal;
  const at = commit === undefined ? '' : ` at ${shortCommit(commit)}`;
  const message = `The hub refused ${branch}${at}, for a cause that a plan cannot check. Nothing in this plan is applied until the hub accepts a commit. See "gitmada status"`;
  return [{ clusters: [], reason: 'SourceRefused', message }];
}
