import { z } from 'zod';
import type { Report } from '../../api/protocol/report.js';
import type { WorkStamp } from '../../api/protocol/work.js';
import type { Remote } from '../../git/remote.js';
import type { WorkSnapshot } from '../../state/work-branch.js';

export const repoRecordSchema = z.object({
  /** The state repository that the leader uses. */
  url: z.string(),
  /** The decision that its work branch had when an agent chose it. Of two choices, the later one counts. */
  at: z.object({ fleetId: z.string(), epoch: z.number(), sequence: z.number() }),
  /** The `--repo` of the agents that have moved on from it. Another `--repo` is news, and is tried. */
  flag: z.string(),
  /** The gateway's public URL, if that is not `url`. */
  gateway: z.string().optional(),
});

/** Where a cluster that uses the gateway, or has used it, finds its work branch. It is part of `gitmada-accepted`. */
export type RepoRecord = z.infer<typeof repoRecordSchema>;

/** Where agents that were given `flag` as their `--repo` have moved on to. */
export function recordedRemote(flag: Remote, record: RepoRecord | undefined): Remote {
  return record?.flag === flag.url && record.url !== flag.url ? (flag.open?.(record.url) ?? flag) : flag;
}

export interface StoredAcceptance {
  readonly stamp: WorkStamp | undefined;
  readonly repo: RepoRecord | undefined;
}

/** What the rest of the agent needs of the RepoFinder. */
export interface RepoTracking {
  /** The result of trying the `moveTo` of the newest work commit. */
  readonly trial: Report['move'];
  /** Call with each read of the record. Throws if the agent must change to the record's repository first. */
  follow(accepted: StoredAcceptance): void;
  /** The record to store before accepting this commit. */
  recordFor(snapshot: WorkSnapshot): RepoRecord | undefined;
  /** Looks at the other repositories now. Throws if the agent must change to one of them. */
  assertNewest(signal: AbortSignal): Promise<void>;
}
