import { UsageError } from '../../base/usage-error.js';
import type { ForgeKind } from '../address.js';
import { actionsWorkflows } from './actions.js';
import { gitlabWorkflows } from './gitlab.js';
import type { WorkflowFiles, WorkflowSettings } from './settings.js';

/** The CI files for a forge. */
export function workflowFiles(forge: ForgeKind, settings: WorkflowSettings): WorkflowFiles {
  checkWorkflowSettings(settings);
  return forge === 'gitlab' ? gitlabWorkflows(settings) : actionsWorkflows(forge, settings);
}

/** Throws for settings that the CI system would interpret as a pattern or a variable. */
export function checkWorkflowSettings({ branch, path, installFrom }: WorkflowSettings): void {
  if (!/^\w[\w./-]*$/.test(branch) || /^(gitmada|refs)\//.test(branch))
    throw new UsageError('--branch: give the source branch, in letters, digits, ".", "_", "-" and "/".');
  if (/[$\p{Cc}]/u.test(path))
    throw new UsageError('A workflow cannot name a folder with a "$" or a control character. Rename the folder.');
  if (
    installFrom !== undefined &&
    !/^(git\+)?(https?:\/\/|ssh:\/\/(\w+@)?)[\w.:-]+\/[\w./~%+#@=:-]+$/.test(installFrom)
  ) {
    throw new UsageError(
      '--install-from: give a URL with no password, such as git+https://git.example.com/tools/gitmada.git#v1.',
    );
  }
}
