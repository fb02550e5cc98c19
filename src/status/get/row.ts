import type { ResourceRef } from '../../api/kubernetes/identity.js';
import type { Source } from '../../api/source/source.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import type { FleetStatus } from '../fleet-status.js';
import type { ClusterStates } from '../objects/cluster-states.js';
import type { ObjectView } from '../objects/object-view.js';
import type { Cells } from './cells.js';

/** One object in the output of `gitmada get`. */
export interface ListRow {
  /** Printed with `-o json` and `-o yaml`. */
  readonly view: ObjectView;
  readonly cells: Cells;
  /** Extra columns for `-o wide`. */
  readonly wide: Cells;
  /** For a binding or a Work, its resource. The row also matches that resource's name and namespace. */
  readonly about?: ResourceRef;
}

export interface ListingInputs {
  readonly fleet: FleetStatus;
  readonly source: Source;
  readonly interpreter: Interpreter;
  /** When each cluster was last known to be alive: see `heartbeatTimes`. */
  readonly heartbeats: ReadonlyMap<string, number>;
  readonly now: number;
  /** From `--cluster`: list only the objects on this cluster. */
  readonly cluster?: string;
}

export interface ListingContext extends ListingInputs {
  readonly states: ClusterStates;
}
