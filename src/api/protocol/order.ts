// The order among a cluster's objects. The hub resolves the annotations, and sends the result beside the Works and not
// in them. So a change of order changes no Work, and an agent that is too old for it just does not read it.
import { SYNC_PHASES, type SyncPhase } from '../kubernetes/foreign-hooks.js';
import { type ResourceKey, keyOf } from '../kubernetes/identity.js';
import { chartRef } from '../source/chart.js';

/** An object's place among the objects of one chart, kustomization or folder. */
export interface Wave {
  /** See `unitOf`. */
  readonly unit: string;
  readonly phase: SyncPhase;
  readonly number: number;
  /** The object was moved into the wave of an object that needs it. Later waves wait only for that other object. */
  readonly isPassive?: boolean;
}

type Rank = Pick<Wave, 'phase' | 'number'>;

export const compareWaves = (a: Rank, b: Rank): number =>
  SYNC_PHASES.indexOf(a.phase) - SYNC_PHASES.indexOf(b.phase) || a.number - b.number;

/** `wave 2`, `the PreSync phase` or `wave 1 of the PostSync phase`. */
export function describeWave({ phase, number }: Rank): string {
  if (phase === 'Sync') return `wave ${number}`;
  return number === 0 ? `the ${phase} phase` : `wave ${number} of the ${phase} phase`;
}

/** The key by which others depend on the Chart `namespace/name`. No Work has it. */
export const chartKeyOf = (chart: string): ResourceKey => keyOf(chartRef(chart));

/** How one resource takes part in the order on one cluster. A Job goes by the key of its template. */
export interface OrderEntry {
  /** The resources and Charts that must be healthy first. One without an entry on this cluster is the hub's to await. */
  readonly needs?: readonly ResourceKey[];
  /** The same, from cli-utils' annotation. */
  readonly cliUtilsNeeds?: readonly ResourceKey[];
  /** Its Namespace, CRD, ConfigMaps and the like, as far as those may have to wait. It then waits with them. */
  readonly uses?: readonly ResourceKey[];
  /** The key of its Chart, if something depends on that. */
  readonly partOf?: ResourceKey;
  readonly wave?: Wave;
  /** The gate that keeps the resource's latest revision from this cluster. What the cluster has proves nothing then. */
  readonly heldBy?: string;
  /** The hub has recorded that the Job has succeeded, which the cluster may have forgotten. */
  readonly hasSucceeded?: boolean;
  /** The resource or Chart has left this cluster while its dependents stay, and is not healthy anywhere else. */
  readonly isMissing?: boolean;
  /**
   * The sequence of the decision since which the resource is to leave the cluster. The entry stays until the agent
   * reports the object gone, because deletion needs the order too.
   */
  readonly leavingSince?: number;
}

export const allNeedsOf = ({ needs = [], cliUtilsNeeds = [] }: OrderEntry): ResourceKey[] => [
  ...needs,
  ...cliUtilsNeeds,
];
