import { z } from 'zod';
import type { RefusalReason } from '../api/protocol/reasons.js';
import { type WorkStamp, comparePositions, formatPosition } from '../api/protocol/work.js';
import { sameJson } from '../base/json.js';
import { workRef } from '../state/refs.js';
import { stampSchema } from '../state/work-branch.js';
import { type RepoRecord, repoRecordSchema } from './move/repo-record.js';
import type { RecordStore } from './records.js';

export interface StampRefusal {
  readonly reason: RefusalReason;
  readonly message: string;
}

/**
 * Why the agent must refuse a work commit, or undefined if it may accept it. A "stamp" is a commit's trailers, which
 * name its fleet, cluster and decision. `stamp` is the new commit's, and `accepted` is that of the last accepted
 * commit.
 */
export function reasonToRefuse(
  stamp: WorkStamp,
  accepted: WorkStamp | undefined,
  { cluster, adoptFleet }: { cluster: string; adoptFleet?: string },
): StampRefusal | undefined {
  const branch = workRef(cluster).replace('refs/heads/', '');
  if (stamp.cluster !== cluster) {
    return {
      reason: 'WrongCluster',
      message: `The commit on ${branch} is for cluster ${stamp.cluster}, not ${cluster}. Check the agent's --cluster, and who pushed to the work branch.`,
    };
  }
  if (!accepted) return undefined;
  const adopting = adoptFleet === stamp.fleetId;
  const fix = `If the change is intended, start the agent with --adopt-fleet ${stamp.fleetId}.`;
  if (stamp.fleetId !== accepted.fleetId) {
    const message = `The commit on ${branch} is from fleet ${stamp.fleetId}, but this cluster belongs to ${accepted.fleetId}, a different fleet. Check that the agent uses the right repository. ${fix}`;
    return adopting ? undefined : { reason: 'OtherFleet', message };
  }
  // Most likely the agent was given the wrong kubeconfig, and would put one cluster's workloads on another.
  if (stamp.cluster !== accepted.cluster) {
    const message = `This Kubernetes cluster joined the fleet as ${accepted.cluster}, not ${cluster}. Check the agent's kubeconfig. ${fix}`;
    return adopting ? undefined : { reason: 'OtherCluster', message };
  }
  if (/* mutant: not-older */ comparePositions(stamp, accepted) >= 0) return undefined;
  const message = `The commit on ${branch} has decision ${formatPosition(stamp)}, but this cluster has already accepted the newer decision ${formatPosition(accepted)}. The agent waits for the hub to push a newer commit.`;
  return { reason: 'Stale', message };
}

const NAME = 'gitmada-accepted';
const recordSchema = z.intersection(
  stampSchema,
  z.object({ proof: z.string().optional(), repo: repoRecordSchema.optional() }),
);

/**
 * The stamp of the last work commit that any agent accepted for this cluster. It is stored in the cluster, so that
 * neither a restarted agent nor a standby can go back to an older commit.
 */
export class AcceptedStamp {
  private constructor(
    private readonly records: RecordStore,
    public stamp: WorkStamp | undefined,
    /**
     * The text of the accepted commit, if it was signed. It proves to a hub that was restored from a backup that the
     * hub had already made this decision.
     */
    public proof: string | undefined,
    public repo: RepoRecord | undefined,
    private version: string | undefined,
  ) {}

  static async load(records: RecordStore): Promise<AcceptedStamp> {
    const record = (await records.read('accepted', recordSchema)).find(({ name }) => name === NAME);
    const { proof, repo } = record?.value ?? {};
    return new AcceptedStamp(records, record && stampSchema.parse(record.value), proof, repo, record?.version);
  }

  /** Stores a new stamp. Throws Superseded if another agent has stored one since this agent read the record. */
  async advance(stamp: WorkStamp, proof: string | undefined, repo = this.repo): Promise<void> {
    if (sameJson(stamp, this.stamp) && proof === this.proof && sameJson(repo, this.repo)) return;
    this.version = await this.records.write('accepted', NAME, this.version, { ...stamp, proof, repo });
    [this.stamp, this.proof, this.repo] = [stamp, proof, repo];
  }
}
