/**
 * Each way in which a check is lenient, as docs/testing.md lists them. The number is the most histories in a thousand
 * that may use it, so that a change which leans on one more often fails CI.
 */
export const ALLOWANCES = {
  'completions repeated under Force': 1000,
  'completions of a Job that came back with a backup': 1000,
  'completions repeated after every record of them was lost': 1000,
  'shares lost with their Job, cluster or ledger': 1000,
  'runs that failed after their Job was deleted or restored': 1000,
  'Jobs deleted by hand that came back with a backup': 1000,
  'objects being made or removed as their cluster was reset': 1000,
  'objects let go after their work branch or ledger was set back': 1000,
  'objects let go that a backup brought back from an earlier join': 1000,
  'dependencies that stay since the ledger was recovered': 1000,
  'deletions that rest on a commit which was since replaced': 1000,
  'approvals that came before their Job had ended': 1000,
  'halts that outlast a failover': 1000,
  'clusters that keep leaving while a share is in conflict': 1000,
  'clusters whose departure a backup undid': 1000,
  'leaving clusters whose state repository a lost ledger named': 1000,
  'clusters of a fleet whose every trace was lost': 1000,
} as const;

export type Allowance = keyof typeof ALLOWANCES;
