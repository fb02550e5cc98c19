import { z } from 'zod';
import { type WorkStamp, comparePositions } from '../api/protocol/work.js';
import { canonicalJson } from '../base/json.js';
import { stampSchema } from '../state/work-branch.js';
import type { Records } from './records.js';

export interface StampRefusal {
  readonly reason: string;
  readonly message: string;
}

/** Why a commit with this stamp may not follow the accepted one, if it may not. */
export function reasonToRefuse(
  stamp: WorkStamp,
  accepted: WorkStamp | undefined,
  { cluster, adoptFleet }: { cluster: string; adoptFleet?: string },
): StampRefusal | undefined {
  if (stamp.cluster !== cluster) {
    return { reason: 'WrongCluster', message: `The commit is for cluster ${stamp.cluster}, not ${cluster}.` };
  }
  if (!accepted) return undefined;
  const adopting = adoptFleet === stamp.fleetId;
  const mend = `If that is intended, start the agent with --adopt-fleet ${stamp.fleetId}.`;
  if (stamp.fleetId !== accepted.fleetId) {
    const message = `The commit is from fleet ${stamp.fleetId}, and this cluster belongs to ${accepted.fleetId}. ${mend}`;
    return adopting ? undefined : { reason: 'OtherFleet', message };
  }
  // Most likely the wrong kubeconfig, which would put one cluster's workloads on another.
  if (stamp.cluster !== accepted.cluster) {
    const message = `This Kubernetes cluster joined the fleet as ${accepted.cluster}, not ${cluster}. ${mend}`;
    return adopting ? undefined : { reason: 'OtherCluster', message };
  }
  if (/* mutant: not-older */ comparePositions(stamp, accepted) >= 0) return undefined;
  const message = `The commit shows decision ${formatPosition(stamp)}, and ${formatPosition(accepted)} was already accepted.`;
  return { reason: 'Stale', message };
}

export function formatPosition({ epoch, sequence }: WorkStamp): string {
  return `${epoch}.${sequence}`;
}

const NAME = 'gitmada-accepted';
const recordSchema = z.intersection(stampSchema, z.object({ proof: z.string().optional() }));

/** The stamp of the last commit that any agent accepted for this cluster. */
export class AcceptedStamp {
  private constructor(
    private readonly records: Records,
    public stamp: WorkStamp | undefined,
    /** The signed commit that bore the stamp. */
    public proof: string | undefined,
    private version: string | undefined,
  ) {}

  static async load(records: Records): Promise<AcceptedStamp> {
    const record = (await records.read('accepted', recordSchema)).find(({ name }) => name === NAME);
    return new AcceptedStamp(records, record && stampSchema.parse(record.value), record?.value.proof, record?.version);
  }

  /** Throws Superseded if another agent has recorded one since we read it. */
  async advance(stamp: WorkStamp, proof: string | undefined): Promise<void> {
    if (canonicalJson(stamp) === canonicalJson(this.stamp) && proof === this.proof) return;
    this.version = await this.records.write('accepted', NAME, this.version, { ...stamp, proof });
    [this.stamp, this.proof] = [stamp, proof];
  }
}
