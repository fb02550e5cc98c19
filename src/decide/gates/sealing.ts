import { type ResourceKey, describeResource, identityOf, keyOf } from '../../api/kubernetes/identity.js';
import { clustersOf } from '../../api/ledger/cluster-set.js';
import type { Wait } from '../../api/ledger/ledger.js';
import type { WorkFile } from '../../api/protocol/work.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import { sameRevision } from '../features/rollouts/cluster-status.js';
import type { ReleaseContext } from '../model/context.js';
import type { PendingChanges } from '../model/pending-changes.js';

/** Holds the changes to Secrets that the hub has had no time to seal, and new revisions of what uses those Secrets. */
export function holdUntilSealed(passages: readonly PendingChanges[], context: ReleaseContext): void {
  if (!context.unsealed) return;
  const held = new Map<ResourceKey, Wait>();
  for (const passage of passages) {
    const key = keyOf(passage.proposal.binding.resource);
    const changes = passage.changes.filter(({ to }) => to);
    const clusters = context.unsealed.get(key)?.intersect(clustersOf(changes));
    if (!clusters?.size) continue;
    const message = `${describeResource(identityOf(key))} is waiting to be sealed. The hub seals some Secrets at each step`;
    const wait: Wait = { clusters, gate: 'Sealing', reason: 'AwaitingSeal', message };
    for (const change of changes) passage.hold(change, wait);
    held.set(key, wait);
  }
  for (const passage of passages) holdUser(passage, held, context);
}

/** A change of replicas goes on, and so does the hub's word on a Job that is already out. */
function holdUser(passage: PendingChanges, held: ReadonlyMap<ResourceKey, Wait>, context: ReleaseContext): void {
  for (let change of passage.changes) {
    const { from, to } = change;
    const waits = to ? secretsUsedBy(to.work, context.interpreter).flatMap((key) => held.get(key) ?? []) : [];
    if (!to || waits.length === 0 || sameRevision(from, to, context)) continue;
    for (const wait of waits) change = passage.hold(change, wait);
  }
}

export function secretsUsedBy({ work }: WorkFile, interpreter: Interpreter): ResourceKey[] {
  try {
    return interpreter
      .dependencies(work.manifest)
      .flatMap(({ name, ...rest }) => (name && rest.kind === 'Secret' ? [keyOf({ ...rest, name })] : []));
  } catch {
    // Placement reports a failing rule where the policy depends on it.
    return [];
  }
}
