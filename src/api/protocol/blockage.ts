// How a report says that admission control blocks the agent's Lease or ConfigMaps. It is a condition of the Cluster,
// because hubs of every version show those.
import type { Condition } from '../source/cluster.js';
import type { Report } from './report.js';

const TYPE = 'AgentStateWritable';

export function blockageCondition(message: string): Condition {
  return { type: TYPE, status: 'False', reason: 'AdmissionBlocked', message };
}

export function blockageIn(report: Report | undefined): Condition | undefined {
  return report?.status.conditions?.find(({ type, status }) => type === TYPE && status === 'False');
}
