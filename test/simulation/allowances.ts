/**
 * The known exceptions to the invariants, as docs/internals/testing.md lists them. Each number is the most histories in
 * a thousand that may need the exception, so CI fails if a change makes one more frequent.
 */
export const ALLOWANCES = {
  'completions repeated under Force': 35,
  'completions of a Job that came back with a backup': 20,
  'completions repeated after every record of them was lost': 10,
  'shares lost with their Job, cluster or ledger': 55,
  'runs that failed after their Job was deleted or restored': 10,
  'Jobs deleted by hand that came back with a backup': 10,
  'objects being made or removed as their cluster was reset': 10,
  'objects orphaned after their work branch or ledger was set back': 35,
  'objects orphaned that a backup brought back from an earlier join': 10,
  'dependencies that stay since the ledger was recovered': 10,
  'deletions that rest on a commit which was since replaced': 10,
  'approvals that came before their Job had ended': 10,
  'workloads that stay on the term of a cluster that has left': 10,
  'halts that outlast a failover': 10,
  'clusters that keep leaving while a share is in conflict': 10,
  'clusters whose departure a backup undid': 10,
  'leaving clusters whose state repository a lost ledger named': 10,
  'clusters of a fleet whose every trace was lost': 10,
} as const;

export type Allowance = keyof typeof ALLOWANCES;
