import { describeKey } from '../../api/kubernetes/identity.js';
import type { Pointer } from '../../api/kubernetes/ignored-fields.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import { numberAt } from '../../base/json.js';
import type { ServedObject } from '../desired/desired-state.js';
import type { InventoryEntry } from '../inventory.js';
import type { Observation, Termination } from '../live/observation.js';
import { type ApplyStatus, describeHold, describeSuspension } from './results.js';

/** One object as the work commit wants it, as the inventory recorded it, and as the cluster has it. */
export interface ObjectState {
  readonly desired: ServedObject;
  readonly entry: InventoryEntry | undefined;
  readonly live: Observation | undefined;
  /** The namespace has the annotation `gitmada.io/hold`. */
  readonly namespaceHeld: boolean;
  /** An autoscaler, or someone else, owns `spec.replicas`. */
  readonly autoscaled: boolean;
  /** An autoscaler owns this field, which is where a custom kind without `spec.replicas` keeps its count. */
  readonly scaledField?: Pointer;
}

/** `Update` follows a change to the Work. `Repair` undoes drift: a change that was made in the cluster. */
export type WriteKind = 'Create' | 'Adopt' | 'Update' | 'Repair';

/** Whether this fleet already manages the live object, so that writing to it needs no adoption. */
export function isOurs({ desired, entry, live }: ObjectState): boolean {
  if (!live) return false;
  // If the object that we applied has lost the fleet label, that is ordinary drift, and the label is put back.
  if (live.fleet === undefined) return live.uid === entry?.uid;
  return live.fleet === desired.fleet || live.fleet === entry?.fleet;
}

export function describeTermination(subject: string, { since, finalizers }: Termination): string {
  const waiting = finalizers.length > 0 ? `, and is waiting for the finalizers ${finalizers.join(', ')}` : '';
  return `${subject} has been terminating since ${since}${waiting}.`;
}

/** The write that an object needs. If it needs none, or must not be written, the status to report instead. */
export function decideWrite(state: ObjectState): WriteKind | ApplyStatus {
  const { desired, live, namespaceHeld } = state;
  if (live?.termination) {
    const message = describeTermination(describeKey(desired.key), live.termination);
    return { applied: false, reason: 'Terminating', message };
  }
  const needed = neededWrite(state);
  if (live?.held || namespaceHeld)
    return { applied: !needed, reason: 'Held', message: describeHold(desired, live?.held ? 'object' : 'namespace') };
  if (!needed) return { applied: true };
  if (desired.work.suspended) return { applied: false, reason: 'Suspended', message: describeSuspension(desired) };
  if (/* mutant: needs-adoption */ needed === 'Adopt' && desired.work.conflictResolution !== 'Overwrite') {
    const owner = live?.fleet === undefined ? `has no ${LABELS.fleet} label` : `belongs to fleet ${live.fleet}`;
    const message = `${describeKey(desired.key)} already exists and ${owner}. Set conflictResolution: Overwrite in its policy to take it over.`;
    return { applied: false, reason: 'Conflict', message };
  }
  return needed;
}

function neededWrite(state: ObjectState): WriteKind | undefined {
  const { desired, entry, live, autoscaled } = state;
  if (!live) return 'Create';
  if (!isOurs(state)) return live.implicit && live.fleet === undefined ? 'Update' : 'Adopt';
  if (entry?.applied?.digest !== desired.digest) return 'Update';
  if (entry.uid !== live.uid || live.fleet !== desired.fleet || hasDrifted(entry.applied, live)) return 'Repair';
  const replicas = entry.applied.replicas ?? numberAt(desired.work.manifest, 'spec', 'replicas');
  return autoscaled || replicas === undefined || replicas === live.replicas ? undefined : 'Repair';
}

function hasDrifted({ fingerprint, order }: NonNullable<InventoryEntry['applied']>, live: Observation): boolean {
  return fingerprint !== live.fingerprint || (order !== undefined && order !== live.order);
}
