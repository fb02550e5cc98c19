import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { type ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Binding } from '../../../api/ledger/ledger.js';
import { suspensionGate } from '../../gates/suspension.js';
import type { PassContext } from '../../model/context.js';
import { defineGate } from '../../model/gate.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import type { DeclaredWait } from '../../model/waits.js';
import type { WithCronFiring } from './firing.js';
import { isForced, unconfirmedRemovals } from './removals.js';
import { isCronJob } from './spec.js';

export const cronHandoverGate = defineGate({
  name: 'CronHandover',
  summary: 'Keeps a CronJob that moves between clusters, or to or from the hub, from firing in two places at once.',
  reasons: {
    AwaitingRemoval: 'The old cluster has not yet reported that its copy of the CronJob is gone.',
    HubFiring: "The hub's last tick is too recent, or its runs are still going and the CronJob allows no overlap.",
  },
  after: [suspensionGate],
  check(resources, context: PassContext & WithCronFiring) {
    for (const pending of resources) if (isCronJob(pending.binding.resource)) holdUntilRemoved(pending, context);
  },
  stateToKeep: (pending, context) =>
    isCronJob(pending.binding.resource) ? removalsToConfirm(pending, context) : undefined,
});

function holdUntilRemoved(pending: PendingChanges, context: PassContext & WithCronFiring): void {
  const { key, previous, before, wanted, subject } = pending;
  const template = context.source.templates.get(key);
  if (!template || isForced(template)) return;
  const old = clustersOf([...before, ...unconfirmedRemovals(previous, template, context)]).minus(clustersOf(wanted));
  if (old.size > 0 && pending.rules.runsOnHub)
    pending.note(awaitingRemoval(old, old, `The hub starts to fire ${subject}`));

  for (const change of pending.changes.filter(({ from }) => !from)) {
    const { clusters } = change;
    if (old.size > 0) pending.hold(change, awaitingRemoval(old, clusters, `${subject} is added here`));
    else if (context.firing.stillOnHub.has(key)) {
      const message = `${subject} is moving from the hub to this cluster. It is added shortly after the last scheduled time that the hub fired and, unless its concurrencyPolicy is Allow, once the hub's Jobs have ended`;
      pending.hold(change, cronHandoverGate.wait('HubFiring', clusters, message));
    }
  }
}

function awaitingRemoval(old: ClusterSet, clusters: ClusterSet, nextStep: string): DeclaredWait {
  const wayOut = `If that agent is gone for good, run "gitmada unjoin ${old.size === 1 ? old.toString() : 'NAME'} --forget". To go ahead at the risk of a tick firing twice, annotate the CronJob ${ANNOTATIONS.jobHandover}: Force`;
  const message = `${nextStep} once ${old.toString()} has reported it removed, so that it does not fire in two places. ${wayOut}`;
  return cronHandoverGate.wait('AwaitingRemoval', clusters, message);
}

/**
 * The clusters that may still be firing the CronJob, for the ledger's `vacated`: those that have not confirmed an
 * earlier removal of it, and those that this decision removes it from.
 */
function removalsToConfirm(pending: PendingChanges, context: PassContext): Pick<Binding, 'vacated'> | undefined {
  const template = context.source.templates.get(pending.key);
  if (isForced(template)) return undefined;
  const keeping = clustersOf(pending.released);
  const vacated = [
    ...unconfirmedRemovals(pending.previous, template, context),
    { clusters: clustersOf(pending.deletions), sequence: context.sequence },
  ]
    .map(({ clusters, sequence }) => ({ clusters: clusters.minus(keeping), sequence }))
    .filter(({ clusters }) => clusters.size > 0);
  return vacated.length > 0 ? { vacated } : undefined;
}
