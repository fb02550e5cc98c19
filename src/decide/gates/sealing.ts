import { type ResourceKey, keyOf } from '../../api/kubernetes/identity.js';
import { clustersOf } from '../../api/ledger/cluster-set.js';
import type { WorkFile } from '../../api/protocol/work.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import { defineGate } from '../model/gate.js';
import type { PendingChanges } from '../model/pending-changes.js';
import type { DeclaredWait } from '../model/waits.js';
import { sameRevision } from '../render/rescale.js';

export const sealingGate = defineGate({
  name: 'Sealing',
  summary:
    'Holds changes to Secrets that the hub has not sealed yet, and new revisions of the workloads that use them.',
  reasons: {
    AwaitingSeal: 'The hub seals a limited number of Secrets in each step, and has not reached this one.',
  },
  check(resources, { unsealed, interpreter }) {
    if (!unsealed) return;
    const heldSecrets = new Map<ResourceKey, DeclaredWait>();
    for (const pending of resources) {
      const changes = pending.changes.filter(({ to }) => to);
      const clusters = unsealed.get(pending.key)?.intersect(clustersOf(changes));
      if (!clusters?.size) continue;
      const message = `${pending.subject} is waiting to be sealed (encrypted to the cluster's key). The hub seals Secrets in batches, so no action is needed`;
      const wait = sealingGate.wait('AwaitingSeal', clusters, message);
      for (const change of changes) pending.hold(change, wait);
      heldSecrets.set(pending.key, wait);
    }
    for (const pending of resources) holdIfUsing(pending, heldSecrets, interpreter);
  },
});

/** Holds a new revision that uses a held Secret. Other changes, such as a new replica count, go ahead. */
function holdIfUsing(
  pending: PendingChanges,
  heldSecrets: ReadonlyMap<ResourceKey, DeclaredWait>,
  interpreter: Interpreter,
): void {
  for (let change of pending.changes) {
    const { from, to } = change;
    const waits = to ? secretsUsedBy(to.work, interpreter).flatMap((key) => heldSecrets.get(key) ?? []) : [];
    if (!to || waits.length === 0 || sameRevision(from, to, interpreter)) continue;
    for (const wait of waits) change = pending.hold(change, wait);
  }
}

/** A ConfigMap is sealed too, if a chart has put a generated or encrypted value into it. */
export function secretsUsedBy({ work }: WorkFile, interpreter: Interpreter): ResourceKey[] {
  try {
    return interpreter
      .dependencies(work.manifest)
      .flatMap(({ name, ...rest }) =>
        name && ['Secret', 'ConfigMap'].includes(rest.kind) ? [keyOf({ ...rest, name })] : [],
      );
  } catch {
    // A Lua rule has failed. Placement reports that error if the policy propagates dependencies.
    return [];
  }
}
