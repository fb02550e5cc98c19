import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { MANAGER } from '../apply/managers.js';

/** The options of a server-side dry run. */
export const DRY_RUN_WRITE = { fieldManager: MANAGER, dryRun: true };

/**
 * What the agent would do to an object. `agent --dry-run` prints the details under the action and the object's name.
 */
export interface ChangePreview {
  /**
   * Users' scripts parse these words in the output, so they must not change. `let go` means that the object would be
   * orphaned.
   */
  readonly action:
    | 'create'
    | 'start'
    | 'withdraw'
    | 'replace'
    | 'change'
    | 'adopt'
    | 'conflict'
    | 'skip'
    | 'fail'
    | 'delete'
    | 'let go'
    | 'wait';
  readonly details: readonly string[];
}

export interface DryRunChange extends ChangePreview {
  readonly key: ResourceKey;
}
