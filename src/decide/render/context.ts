import type { Claim } from '../../api/ledger/ledger.js';
import type { Work } from '../../api/protocol/work.js';
import type { Source } from '../../api/source/source.js';
import type { PassContext } from '../model/context.js';
import type { SizeBudget } from './size-budget.js';

/**
 * What rendering reads. `source` may also be an earlier source, to render the revision that some clusters are kept on.
 */
export interface RenderContext extends Pick<PassContext, 'fleet' | 'interpreter' | 'cache'> {
  readonly source: Source;
  /** Counts the size of all Works while the targets are rendered. Without it, each resource may use the whole limit. */
  readonly sizes?: SizeBudget;
}

/** The fields of a Work that come from the policy. */
export type WorkOptions = Pick<Work, 'conflictResolution' | 'preserveOnDeletion'>;

/**
 * The Work options that the given policies (claims) ask for. A dependency without a policy of its own passes the
 * policies of all resources that need it, and an option is on if any one of them switches it on.
 */
export function workOptionsOf(claims: readonly (Claim | undefined)[]): WorkOptions {
  return {
    conflictResolution: claims.some((claim) => claim?.spec.conflictResolution === 'Overwrite') ? 'Overwrite' : 'Abort',
    preserveOnDeletion: claims.some((claim) => claim?.spec.preserveResourcesOnDeletion),
  };
}
