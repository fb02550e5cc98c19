/**
 * `Degraded` is a failure that the controller does not retry, which halts a Rollout at once. `Impaired` is a problem
 * of configuration, or of an object that still serves, and starts no failover.
 */
export type Outcome = 'Healthy' | 'Reconciling' | 'Paused' | 'Impaired' | 'NotReady' | 'Degraded';

/**
 * The outcome of each value at a path, such as `status.phase`, `status.conditions[Ready].reason` or
 * `status.byPod[*].enforced`. If the path has several values, the gravest outcome counts.
 */
interface Lookup extends Partial<Record<Outcome, readonly (string | number | boolean)[]>> {
  readonly path: string;
  /** The outcome of a value that is not listed. Without one, such a value decides nothing. */
  readonly otherwise?: Outcome;
  /** The path of a text that explains the value, if it is not a `message` or `reason` beside it. */
  readonly detail?: string;
}

interface Comparison {
  readonly path: string;
  readonly is: 'less' | 'other';
  readonly than: string;
  readonly then: Outcome;
  readonly message: string;
}

export type Check = Lookup | Comparison;

/** What the conventions cannot know about some kinds of an API group. */
export interface HealthRow {
  /** API groups, separated by spaces. `*.example.com` stands for every group below that domain. */
  readonly groups: string;
  /** Kinds, separated by spaces. A row without any is for each kind of the group that has no row of its own. */
  readonly kinds?: string;
  /** Whether a healthy object always has a status that says so. Without this, the kind's definition and name decide. */
  readonly status?: 'Required' | 'Optional';
  /** The objects for which the controller writes no status, whatever the rest of the row says. */
  readonly staticIf?: Lookup;
  /** The first check with an outcome decides. If none has one, the conventions do. */
  readonly checks?: readonly Check[];
}
