import type { Manifest } from '../kubernetes/identity.js';
import type { ConflictResolution } from '../source/policy.js';
import type { LuaRule } from '../source/rules.js';
import type { HeartbeatSettings } from './heartbeat-period.js';
import type { ShareSpec } from './jobs.js';

/** The git blob id of a Work's file. Equal Works have equal ids, on every cluster. */
export type WorkId = string;

/** One object that a cluster must run. It never holds the cluster's name or a commit, and no time but a Job's deadline. */
export interface Work {
  readonly manifest: Manifest;
  readonly conflictResolution: ConflictResolution;
  /** When the Work goes, the object stays, without our label. */
  readonly preserveOnDeletion: boolean;
  /** The agent reports on the object but neither applies nor repairs it. */
  readonly suspended: boolean;
  /** Set on every Job. */
  readonly share?: ShareSpec;
}

/** A Work together with the file that holds it. In JSON it stands as its id. */
export interface WorkFile {
  readonly id: WorkId;
  readonly text: string;
  readonly work: Work;
  toJSON(): WorkId;
}

/** What an agent needs to know beside its Works. */
export interface WorkSettings extends HeartbeatSettings {
  /** The cluster is leaving with its workloads: whatever is no longer listed is let go, not deleted. */
  readonly keepWorkloads?: boolean;
  /** The Lua rules that an agent runs. */
  readonly rules?: readonly LuaRule[];
}

/** A place in the ledger's history. */
export interface LedgerPosition {
  /** Raised by each recovery. */
  readonly epoch: number;
  readonly sequence: number;
}

export function comparePositions(a: LedgerPosition, b: LedgerPosition): number {
  return a.epoch - b.epoch || a.sequence - b.sequence;
}

/** Who a work commit is for, and which decision it shows. */
export interface WorkStamp extends LedgerPosition {
  readonly fleetId: string;
  readonly cluster: string;
  /** Differs each time a cluster of this name joins anew. */
  readonly membershipId: string;
  readonly ledgerCommit: string;
}
