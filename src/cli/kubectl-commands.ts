// kubectl's, Flux's and Argo CD's commands that gitmada lacks, with what to do instead.

const NO_ACCESS = 'gitmada has no connection into the clusters';
const CAUSE = 'For the cause of a failure, run "gitmada get pods" or "gitmada explain KIND/NAME".';
const BY_COMMIT = 'Clusters change only through git. Commit and push the change, and then run "gitmada wait".';
const REVERT = 'To undo a release, run "git revert" and push. "gitmada status" shows its progress.';

const ADVICE: readonly (readonly [commands: readonly string[], advice: string])[] = [
  [['logs', 'log'], `${NO_ACCESS}, and agents do not report logs. ${CAUSE}`],
  [['exec', 'attach', 'debug', 'port-forward', 'cp'], `${NO_ACCESS}. ${CAUSE}`],
  [['describe'], 'Run "gitmada explain KIND/NAME" for the state and its cause, or "gitmada get KIND NAME -o yaml".'],
  [['events'], 'Run "gitmada get events" for failures, waits and recent decisions.'],
  [['top'], 'Agents do not report usage. "gitmada get clusters -o yaml" has what pods request in each cluster.'],
  [['rollout'], `Run "gitmada wait" or "gitmada get rollouts" to follow a release. ${REVERT}`],
  [['rollback', 'revert', 'undo'], REVERT],
  [['apply', 'create', 'edit', 'patch', 'set', 'scale', 'delete', 'sync', 'reconcile'], BY_COMMIT],
  [['diff'], 'Run "gitmada plan" to see what a change would do.'],
];

export function adviceFor(command: string): string | undefined {
  return ADVICE.find(([commands]) => commands.includes(command))?.[1];
}
