import type { Manifest } from '../kubernetes/identity.js';
import type { ConflictResolution } from '../source/policy.js';
import type { LuaRule } from '../source/rules.js';
import type { HeartbeatSettings } from './heartbeat-period.js';
import type { ShareSpec } from './jobs.js';

/** The git blob id of a Work's file. Equal Works have equal ids, on every cluster. */
export type WorkId = string;

/**
 * One object that a cluster must run. So that clusters can share the file, a Work holds no cluster name, no commit id,
 * and no time other than a Job's deadline.
 */
export interface Work {
  readonly manifest: Manifest;
  readonly conflictResolution: ConflictResolution;
  /**
   * When the Work is deleted, the agent orphans the object: it removes the fleet label and leaves the object in place.
   */
  readonly preserveOnDeletion: boolean;
  /** The agent reports on the object but neither applies nor repairs it. */
  readonly suspended: boolean;
  /** Set if the manifest is a Job. It says which share of which run the Job carries out. */
  readonly share?: ShareSpec;
}

/** A Work with the text and id of its file. `JSON.stringify` writes only the id. */
export interface WorkFile {
  readonly id: WorkId;
  readonly text: string;
  readonly work: Work;
  toJSON(): WorkId;
}

/** The `settings.json` of a work branch. */
export interface WorkSettings extends HeartbeatSettings {
  /** The cluster is leaving the fleet and keeps its workloads: the agent orphans objects instead of deleting them. */
  readonly keepWorkloads?: boolean;
  /** The Lua rules that an agent runs. */
  readonly rules?: readonly LuaRule[];
  readonly recreate?: readonly ApprovedRecreation[];
  /** The public URL of the gateway, if the cluster uses it. */
  readonly gateway?: string;
  /** The keys that may sign in there. Only a recovery reads them, for a cluster that has left the source. */
  readonly agentKeys?: readonly string[];
  /** The state repository that the cluster is about to move to. The agent tries it, and watches it for a work branch. */
  readonly moveTo?: string;
  /**
   * The hub has moved the cluster here in decision `sequence` without hearing from its agent. Its history is in the old
   * repository, so the agent cannot walk back to the commit that it had accepted, and compares `lastAccepted` instead.
   */
  readonly movedAfter?: { readonly sequence: number; readonly lastAccepted: readonly string[] };
}

/** Lets the agent recreate an object that holds data, from this Work alone. See `RecreateGrant`. */
export interface ApprovedRecreation {
  readonly work: WorkId;
  readonly uid?: string;
}

/** The position of one decision in the ledger's history. */
export interface LedgerPosition {
  /** Goes up by one each time that the hub recovers a lost or rewound ledger. */
  readonly epoch: number;
  readonly sequence: number;
}

export function comparePositions(a: LedgerPosition, b: LedgerPosition): number {
  return a.epoch - b.epoch || a.sequence - b.sequence;
}

/** A position as messages show it: `<epoch>.<sequence>`. */
export function formatPosition({ epoch, sequence }: LedgerPosition): string {
  return `${epoch}.${sequence}`;
}

/** The trailers of a work commit: which fleet and cluster the commit is for, and which decision it comes from. */
export interface WorkStamp extends LedgerPosition {
  readonly fleetId: string;
  readonly cluster: string;
  /** Changes when a cluster of this name leaves the fleet and joins again. */
  readonly membershipId: string;
  readonly ledgerCommit: string;
}
