// What the hubs remember about notifications. It is stored on one ref, so that a second hub or a restart repeats nothing.
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { NotifierEvent } from '../../api/source/notifier.js';
import type { Problem } from '../events/problem.js';

/** The events that a Notifier can select, and those that come with them. */
export type MessageEvent = NotifierEvent | 'WorkloadRemoved' | 'ClusterRemoved' | 'NotifierReady' | 'Summary';

/** The subjects that share one cause. Long lists are cut, and the counts are of the whole lists. */
export interface MessageItem {
  readonly event: MessageEvent;
  readonly subjects: readonly { readonly kind: string; readonly namespace?: string; readonly name: string }[];
  readonly subjectCount: number;
  readonly clusters: readonly string[];
  readonly clusterCount: number;
  readonly reason: string;
  readonly message: string;
  readonly impact?: string;
}

/** The generic webhook sends this as it is, so fields must not change. */
export interface Message {
  readonly id: string;
  readonly event: MessageEvent;
  readonly time: number;
  readonly title: string;
  readonly items: readonly MessageItem[];
  /** How many more items there were. */
  readonly omitted: number;
  /** The next step. */
  readonly next: string;
  /** The source commit that the fleet was on. */
  readonly commit?: string;
}

/** A problem that a Notifier has been told about, and that has not ended. Times are by the wall clock. */
export interface Incident extends Omit<Problem, 'graceMs'> {
  readonly since: number;
  readonly announcedAt: number;
  /** When a cluster last joined the incident. */
  readonly grewAt: number;
  /** Every reason that it has had, so that a reason that comes back is not news. */
  readonly reasons: readonly string[];
  /** The clusters on which it has been an outage. */
  readonly outage: ClusterSet;
  /** Its cluster, if it began on only one. */
  readonly origin?: string;
  /** It came back soon after it had ended, so it must now stay away for longer. */
  readonly isFlapping?: boolean;
}

/** An incident that has lately ended, on all of its clusters or on some. */
export interface EndedIncident extends Incident {
  readonly endedAt: number;
}

/** A hub's turn to send the outbox. Other hubs leave the outbox alone for `holdMs`. */
export interface Claim {
  readonly id: string;
  readonly at: number;
  readonly holdMs: number;
}

export interface DeliveryFailure {
  /** Made of our own words and status codes, never of the URL or of the receiver's answer. */
  readonly message: string;
  /** Retrying will not help until someone acts. */
  readonly isPermanent?: boolean;
}

export interface NotifierRecord {
  /** The digest of the Notifier that was last greeted, and when that was. */
  readonly digest: string;
  readonly greetedAt: number;
  readonly incidents: readonly Incident[];
  readonly ended: readonly EndedIncident[];
  /** The recent commits that were announced as live, or were live before the Notifier was added. */
  readonly live: readonly string[];
  /** When each event was last announced. */
  readonly announcedAt: Readonly<Partial<Record<string, number>>>;
  readonly outbox: readonly Message[];
  /** What was over the rate limit or did not fit in the outbox: counts by event, and the latest items. */
  readonly overflow?: { readonly counts: Readonly<Record<string, number>>; readonly items: readonly MessageItem[] };
  /** The state of the rate limit's token bucket. */
  readonly fullAt?: number;
  readonly claim?: Claim;
  /** The claims since a message was last delivered. */
  readonly attempts?: number;
  readonly failure?: DeliveryFailure;
}

/** Since when each of some clusters has been in a condition. */
export type Cohorts = readonly { readonly clusters: ClusterSet; readonly since: number }[];

export interface FleetRecord {
  /** Rises with each write, which reveals an old record that was pushed again. */
  readonly serial: number;
  /** The decision that the record was last brought up to. */
  readonly position?: { readonly fleetId: string; readonly epoch: number; readonly sequence: number };
  readonly notifiers: ReadonlyMap<string, NotifierRecord>;
  /** Only `hub --once` stores its timers. A running hub keeps them in memory, which saves pushes. */
  readonly timers?: ReadonlyMap<string, Cohorts>;
}

export const EMPTY_RECORD: FleetRecord = { serial: 0, notifiers: new Map() };
