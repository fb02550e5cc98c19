import { ANNOTATIONS, LABELS } from '../../api/kubernetes/well-known.js';
import { numberAt } from '../../base/json.js';
import type { DesiredObject } from '../desired/desired-state.js';
import type { InventoryEntry } from '../inventory.js';
import type { Observation, Termination } from '../live/observation.js';

export interface ObjectState {
  readonly target: DesiredObject;
  readonly entry: InventoryEntry | undefined;
  readonly live: Observation | undefined;
  readonly namespaceHeld: boolean;
  /** Someone else sets the replica count. */
  readonly autoscaled: boolean;
}

export type WriteKind = 'Create' | 'Adopt' | 'Update' | 'Repair';

/** Nothing is to be written: all is well, or this is why not. */
export interface ApplyStatus {
  readonly applied: boolean;
  readonly reason?: string;
  readonly message?: string;
}

export function isOurs({ target, entry, live }: Pick<ObjectState, 'target' | 'entry' | 'live'>): boolean {
  if (!live) return false;
  // The very object that we applied has lost its label, which is drift like any other.
  if (live.fleet === undefined) return live.uid === entry?.uid;
  return live.fleet === target.fleet || live.fleet === entry?.fleet;
}

export function describeTermination({ since, finalizers }: Termination): string {
  const waiting = finalizers.length > 0 ? `, waiting for ${finalizers.join(', ')}` : '';
  return `The object is being deleted since ${since}${waiting}.`;
}

/** What to do about a listed Work. */
export function decideWrite(situation: ObjectState): WriteKind | ApplyStatus {
  const { target, live, namespaceHeld } = situation;
  if (live?.termination)
    return { applied: false, reason: 'Terminating', message: describeTermination(live.termination) };
  const needed = neededWrite(situation);
  if (live?.held || namespaceHeld) {
    const message = `The ${live?.held ? 'object' : 'namespace'} has the annotation ${ANNOTATIONS.hold}.`;
    return { applied: !needed, reason: 'Held', message };
  }
  if (!needed) return { applied: true };
  if (target.work.suspended) return { applied: false, reason: 'Suspended', message: 'Dispatching is suspended.' };
  if (/* mutant: needs-adoption */ needed === 'Adopt' && target.work.conflictResolution !== 'Overwrite') {
    const owner = live?.fleet === undefined ? `has no ${LABELS.fleet} label` : `belongs to fleet ${live.fleet}`;
    const message = `The object already exists and ${owner}. Set conflictResolution: Overwrite to take it over.`;
    return { applied: false, reason: 'Conflict', message };
  }
  return needed;
}

function neededWrite(situation: ObjectState): WriteKind | undefined {
  const { target, entry, live, autoscaled } = situation;
  if (!live) return 'Create';
  if (!isOurs(situation)) return live.implicit && live.fleet === undefined ? 'Update' : 'Adopt';
  if (entry?.applied?.digest !== target.digest) return 'Update';
  if (entry.uid !== live.uid || entry.applied.fingerprint !== live.fingerprint) return 'Repair';
  if (live.fleet !== target.fleet) return 'Repair';
  const replicas = entry.applied.replicas ?? numberAt(target.work.manifest, 'spec', 'replicas');
  return autoscaled || replicas === undefined || replicas === live.replicas ? undefined : 'Repair';
}
