import type { Allowance } from './allowances.js';

/** The invariants that the simulation checks. */
export type Invariant =
  | 'jobs'
  | 'deletions'
  | 'failover'
  | 'overrides'
  | 'ordering'
  | 'foreign'
  | 'isolation'
  | 'status'
  | 'sequences'
  | 'agents'
  | 'secrets'
  | 'values'
  | 'restarts'
  | 'pushes'
  | 'durability'
  | 'notifications'
  | 'convergence'
  | 'quiet'
  | 'crash';

export interface Violation {
  readonly invariant: Invariant;
  readonly message: string;
  readonly seconds: number;
}

/** The situations that the histories must reach, since a check proves nothing about a situation that never occurs. */
export const MILESTONES = [
  'crashes between two I/O steps',
  'pushes whose answer was lost',
  'pushes that lost a race',
  'pushes that hung',
  'pushes declined in an outage',
  'pushes declined by a rule',
  'calls cut off by a partition',
  'stale listings of refs',
  'watch events missed',
  'objects swapped under a request',
  'changes beside a hanging webhook',
  'decisions',
  'decisions by a second hub',
  'slow loads',
  'Leases taken by a second pod',
  'Leases taken by a flawed pod',
  'agents replaced by a rolling update',
  'refusals reported by a misplaced agent',
  'writes of the fallback lock',
  'writes of the fallback records',
  'fallback records moved back',
  'broken commits refused',
  'older work commits refused',
  'hubs that stopped for a recovery',
  'ledgers recovered',
  'generated values kept through a move or a recovery',
  'completions',
  'runs completed',
  'Job handovers completed',
  'shares lost',
  'shares forced',
  'deletions',
  'deletions held',
  'deletions that needed an approval',
  'objects replaced',
  'claims replaced with an approval',
  'objects orphaned',
  'objects kept for the mark of another tool',
  'conflicts with foreign objects',
  'foreign objects adopted',
  'writes that kept ignored fields',
  'pods rolled for new data',
  'clusters that fell silent',
  'evictions from a silent cluster',
  'evictions from a drained cluster',
  'evictions of an unhealthy workload',
  'old copies kept under Never',
  'new copies that waited under Directly',
  'dead clusters that were left',
  'moves over the budget',
  'removals over the budget',
  'batches over the default budget',
  'deletions held while in use',
  'deletions held while in use from another namespace',
  'dependencies applied',
  'writes after a dependency',
  'waits for a dependency that lasted',
  'deletions after those of the dependents',
  'changes after a PreSync hook',
  'overrides applied',
  'replicas that overflowed',
  'clusters that joined again',
  'rollouts halted',
  'Secrets applied',
  'plain Secrets sealed',
  'Secrets held for a cluster without a key',
  'workloads shown as flapping',
  'crash loops reported',
  'other causes reported',
  'failures announced',
  'recoveries announced',
  'healthy placements checked',
  'commits live after a later one arrived',
  'histories with a gateway',
  'fleets partly on the gateway',
  'acknowledged reports lost with their hub',
  'lost reports sent again',
  'Rollouts that waited for a lost report',
  'decisions that took a report to the host',
  'pushes of the state whose answer was lost',
  'pushes of the state that landed late',
  'pushes by a second active hub',
  'reports taken by a second active hub',
  'changes of leader during a Job handover',
  'requests refused by a host that is down',
  'pushes refused by a rate limit',
  'Job records held during an outage',
  'requests that did not reach a running hub',
  'clusters that fell silent at the gateway',
  'moves to the gateway',
  'moves from the gateway',
  'moves with an open share',
  'moves of a wiped cluster',
  'removed keys refused',
  'state branches lost or restored',
  'ledgers pushed apart from the state branch',
  'pushes that took the last of the budget',
  'pushes within a minute of a restart',
  'signs of life',
  'histories that ended on target',
  'histories that ended waiting',
] as const;

/** A coverage counter: a milestone, a kind of step that had an effect, or the use of an allowance. */
export type Milestone = (typeof MILESTONES)[number] | `step: ${string}` | `allowed: ${Allowance}`;

export interface Outcome {
  readonly violation?: Violation;
  /** A hash of the whole trace. A replay of the history has the same digest. */
  readonly digest: string;
  readonly events: number;
  readonly reached: ReadonlyMap<Milestone, number>;
}
