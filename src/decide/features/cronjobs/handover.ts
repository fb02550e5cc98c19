import { keyOf } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { type ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Binding, Vacated, Wait } from '../../../api/ledger/ledger.js';
import type { Template } from '../../../api/source/source.js';
import type { ReleaseContext } from '../../model/context.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import { handoverOf } from '../jobs/runs.js';
import { isCronJob, isFleetCronJob } from './spec.js';

type Witnesses = Pick<ReleaseContext, 'reports' | 'abandoned'>;

const isForced = (template: Template | undefined): boolean =>
  template !== undefined && handoverOf(template.variants[0].manifest) === 'Force';

/** The clusters that lost a CronJob's Work, and have yet to report the CronJob gone. */
export function unconfirmed(
  binding: Binding | undefined,
  template: Template | undefined,
  { reports, abandoned }: Witnesses,
): Vacated[] {
  if (!binding?.vacated || isForced(template)) return [];
  const key = keyOf(binding.resource);
  return binding.vacated.flatMap(({ clusters, sequence }) => {
    const pending = clusters.minus(abandoned).filter((name) => {
      const report = reports.get(name);
      // An earlier report may lack the CronJob only because the agent had yet to create it.
      if (!report?.accepted || report.accepted.sequence < sequence) return true;
      return report.works.get(key) !== undefined || report.deletions.some((deletion) => deletion.key === key);
    });
    return pending.size > 0 ? [{ clusters: pending, sequence }] : [];
  });
}

function awaitingRemoval(old: ClusterSet, clusters: ClusterSet, then: string): Wait {
  const wayOut = `If that agent is gone for good, run "gitmada unjoin ${old.size === 1 ? old.toString() : 'NAME'} --forget". To go ahead at the risk of a tick firing twice, annotate the CronJob ${ANNOTATIONS.jobHandover}: Force`;
  const message = `${then} once ${old.toString()} has reported it removed. ${wayOut}`;
  return { clusters, gate: 'CronHandover', reason: 'AwaitingRemoval', message };
}

/** Break before make: two copies of a CronJob that is on the move would both fire. */
export function holdUntilVacated(passage: PendingChanges, context: ReleaseContext): void {
  const { binding, previous, wanted } = passage.proposal;
  if (!isCronJob(binding.resource)) return;
  const key = keyOf(binding.resource);
  const template = context.templates.get(key);
  if (!template || isForced(template)) return;
  const old = clustersOf([...passage.before, ...unconfirmed(previous, template, context)]).minus(clustersOf(wanted));
  if (old.size > 0 && isFleetCronJob(template.variants[0].manifest))
    passage.note(awaitingRemoval(old, old, 'The hub starts to fire it'));

  for (const change of passage.changes.filter(({ from }) => !from)) {
    const { clusters } = change;
    if (old.size > 0) passage.hold(change, awaitingRemoval(old, clusters, 'It is added here'));
    else if (context.hubFiring.has(key)) {
      const message =
        "It is added once the hub's last tick is safely past, and the hub's runs have ended if it allows no overlap";
      passage.hold(change, { clusters, gate: 'CronHandover', reason: 'HubFiring', message });
    }
  }
}

/** A copy that was preserved would go on firing beside the hub, so its agent must first learn to delete it. */
export function holdUntilDeletable(passage: PendingChanges, { reports, encode }: ReleaseContext): void {
  const { binding, previous } = passage.proposal;
  const told = clustersOf((previous?.waits ?? []).filter(({ reason }) => reason === 'WasPreserved'));
  for (const deletion of passage.deletions) {
    const { work } = deletion.from.work;
    const last = { ...deletion.from, work: encode({ ...work, preserveOnDeletion: false }) };
    const clusters = (work.preserveOnDeletion ? deletion.clusters : told).filter(
      (name) => reports.get(name)?.works.get(keyOf(binding.resource))?.work !== last.work.id,
    );
    const message = 'It is removed once the agent has confirmed that it is no longer to be preserved';
    passage.hold(deletion, { clusters, gate: 'CronHandover', reason: 'WasPreserved', message }, last);
  }
}

/** What to remember for the next decision, once the gates have had their say. */
export function vacatedBy(passage: PendingChanges, context: ReleaseContext): Vacated[] | undefined {
  const { binding, previous } = passage.proposal;
  if (!isCronJob(binding.resource)) return undefined;
  const template = context.templates.get(keyOf(binding.resource));
  if (isForced(template)) return undefined;
  const holding = clustersOf(passage.released);
  const vacated = [
    ...unconfirmed(previous, template, context),
    { clusters: clustersOf(passage.deletions), sequence: context.sequence },
  ]
    .map(({ clusters, sequence }) => ({ clusters: clusters.minus(holding), sequence }))
    .filter(({ clusters }) => clusters.size > 0);
  return vacated.length > 0 ? vacated : undefined;
}
